"""Errors name the cause and the place, and leave an earlier fit as it was."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from reference import ROOT, blobs

from mixwell import GaussianMixture, MultinomialMixture

X = blobs(40, 2, 2)[0]


def with_cell(value, base=X):
    cells = base.astype(object if isinstance(value, str) else float)
    cells[7, 1] = value
    return cells


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (with_cell(np.inf), {}, "Row 7, column 1: found inf"),
        (with_cell(1e200), {}, "Row 7, column 1: .* at most 1e"),
        (with_cell("n/a?"), {}, "Row 7, column 1: the text 'n/a\\?'"),
        (with_cell("x").tolist(), {}, "Row 7, column 1"),
        (pd.DataFrame(with_cell("x"), columns=["a", "b"]), {}, "Row 7, column 'b'"),
        (pl.DataFrame({"a": [1.0, 2.0], "b": ["3", "x"]}), {}, "Row 1, column 'b'"),
        (pd.DataFrame({"a": pd.date_range("2020", periods=9)}), {}, "Column 'a' holds dates"),
        (pd.DataFrame(X, columns=["a", "a"]), {}, "more than one column named 'a'"),
        (X * [1, np.nan], {}, "Column 1 has no values"),
        (X * [1, 1e-200], {}, "Column 1 varies by less"),
        (X[:0], {}, "no rows"),
        (X[:1], {}, "fewer rows than components"),
        (X[None], {}, "rows and columns"),
        ([[1, 2], [3]], {}, "same length"),
        (
            X,
            {"sample_weight": with_cell(-1)[:, 1] ** 2 * np.where(np.arange(40) == 7, -1, 1)},
            "Row 7.*sample_weight",
        ),
        (X, {"sample_weight": np.ones(3)}, "each of the 40 rows"),
        (X, {"sample_weight": np.zeros(40)}, "zero"),
        (X, {"sample_weight": np.ones(40), "survey_weight": np.ones(40)}, "not both"),
        (X, {"labels": np.full(40, 2)}, "component 2"),
        (X, {"labels": np.full(40, 0.5)}, "Row 0.*labels"),
    ],
)
def test_bad_data(table, arguments, message):
    model = GaussianMixture(2, random_state=0).fit(X)
    scores = model.score_samples(X)
    with pytest.raises(ValueError, match=message):
        model.fit(table, **arguments)
    assert_array_equal(model.score_samples(X), scores)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 0}, "n_components must be a whole number"),
        ({"n_components": 2.0}, "n_components must be a whole number"),
        ({"tol": -1}, "tol must be"),
        ({"covariance_type": "round"}, "covariance_type must be one of"),
        ({"init_params": "ward"}, "init_params must be one of"),
        ({"init_params": [0, 1]}, "init_params needs one value for each"),
        ({"fixed": ("rates",)}, "fixed can hold"),
        ({"fixed": "means"}, "means_init must give"),
        ({"means_init": [[0, 0]]}, r"means_init should have the shape \(2, 2\)"),
        ({"means_init": [[0, 0], [0, np.nan]]}, r"means_init\[1, 1\]"),
        ({"weights_init": [0.5, 0.2]}, "weights_init must sum to 1"),
        (
            {"precisions_init": [np.eye(2), [[1, 2], [2, 1]]]},
            r"precisions_init\[1\] is not positive definite",
        ),
        (
            {"covariances_init": [[[1, 0.5], [0, 1]], np.eye(2)]},
            r"covariances_init\[0\] is not symmetric",
        ),
        ({"transforms": {0: "log"}}, "column 0: .* has no logarithm"),
        ({"transforms": {"a": "log"}}, "no column 'a'"),
        ({"random_state": "x"}, "random_state"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**{"n_components": 2} | settings).fit(X)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("value", [-1, 0.25, np.nan])
def test_what_is_no_count(form, value):
    with pytest.raises(ValueError, match="Row 7, column 1"):
        MultinomialMixture(2).fit(form(with_cell(value, np.ones((40, 3)))))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_found_by_name_at_predict_time(frame):
    model = GaussianMixture(2).fit(frame({"a": X[:, 0], "b": X[:, 1]}))
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_array_equal(
        model.score_samples(frame({"b": X[:, 1], "a": X[:, 0]})), model.score_samples(X)
    )
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        model.predict(frame({"a": X[:, 0], "c": X[:, 1]}))
    with pytest.raises(ValueError, match=r"X has 3 features, but .* expecting 2"):
        model.predict(np.ones((5, 3)))


ENDLESS = """
import numpy as np, mixwell
X = np.random.default_rng(0).standard_normal((300_000, 4))
show = lambda model: model.n_iter_ == 2 and print("running", flush=True)
mixwell.GaussianMixture(8, means_init=X[:8], tol=0, max_iter=10**9, callback=show).fit(X)
"""


def test_ctrl_c_stops_a_fit():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        [sys.executable, "-c", listen + ENDLESS], cwd=ROOT / "src", **pipes
    ) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()
