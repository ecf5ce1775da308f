import io
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from reference import ROOT, blobs, dataset, two
from rich.cells import cell_len
from rich.console import Console
from scipy import sparse

import mixwell
from mixwell import GaussianMixture, MultinomialMixture, StudentMixture, iterations
from mixwell.presentation.formatting import number, printable, shortened
from mixwell.presentation.summary import summarise

NAMES = ["<script>x</script>", "$x^$", "[red]", "_x", 'a"b', "\x1b[2J\n", "身長", ":smile:"]


def table(summary, heading):
    """The rows of the section whose heading starts so."""
    return next(s.rows for s in summary.document.sections if s.heading.startswith(heading))


def all_rows(summary):
    return [section.rows for section in summary.document.sections]


def on_terminal(summary, width):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(summary)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def faithful():
    X = dataset("faithful")[0]
    return GaussianMixture(2, random_state=0).fit(X), X


def test_it_has_the_published_values(faithful):
    model, X = faithful
    summary = model.summary()
    for text in ("272 rows, 2 columns: eruptions, waiting", "-1130.26", "BIC 2322.19", "converged"):
        assert text in summary
    assert f"AIC {model.aic(X):.2f}, ICL {model.icl(X):.2f}" in summary
    assert re.search(r"\d+ starts reached this optimum", summary)
    assert [row[:3] for row in table(summary, "Components")] == [
        ("0", "35.6%", "97"),
        ("1", "64.4%", "175"),
    ]
    assert table(summary, "Means")[1] == ["waiting", "54.48 (5.80)", "79.97 (6.00)"]
    assert table(summary, "Correlations") == [["eruptions, waiting", "0.29", "0.38"]]
    assert all_rows(model.summary(X)) == all_rows(summary)
    assert "sample" not in summary


def test_it_says_where_the_sizes_come_from_a_sample():
    X = np.random.default_rng(0).normal([0, 6], 1, (40_000, 2)).ravel()
    model = GaussianMixture(2, random_state=0).fit(X)
    assert "counts a sample" in " ".join(model.summary().split())
    assert "sample" not in model.summary(X)


def test_it_is_text_everywhere(faithful):
    summary = faithful[0].summary()
    assert isinstance(summary, str)
    assert repr(summary) == summary
    assert pickle.loads(pickle.dumps(summary))._repr_html_() == summary.html()
    assert "<table>" in summary.html()


def test_a_loaded_model_says_the_same(faithful, tmp_path):
    faithful[0].save(tmp_path / "model.json")
    assert mixwell.load(tmp_path / "model.json").summary() == faithful[0].summary()


def test_other_rows_are_told_from_those_of_the_fit(faithful):
    model, X = faithful
    summary = model.summary(X[:100])
    assert f"100, with log-likelihood {100 * model.score(X[:100]):.2f}" in summary
    assert f"ICL {model.icl(X):.2f}" in summary
    sizes = [int(row[2]) for row in table(summary, "Components")]
    assert sizes == np.bincount(model.predict(X[:100])).tolist()


def test_a_file_with_a_column_of_weights():
    path, frame = ROOT / "tests/data/hasselblad.csv", dataset("hasselblad")[0]
    model = mixwell.PoissonMixture(2).fit(frame[["count"]], sample_weight=frame["frequency"])
    summary = model.summary(path, sample_weight="frequency", truth=model.predict(frame[["count"]]))
    assert "(1,096 of 1,096 rows)" in summary
    assert table(summary, "Rates") == [["count", "1.26", "2.66"]]


def test_survey_weights_count_the_real_rows(faithful, rng):
    X, weights = faithful[1], rng.uniform(500, 1500, 272)
    model = GaussianMixture(2).fit(X, survey_weight=weights)
    assert all_rows(model.summary(X, survey_weight=weights)) == all_rows(model.summary())
    assert "272 rows" in model.summary()


def test_cut_points_of_given_parameters():
    model = GaussianMixture.from_parameters([0.9, 0.1], [[0], [4]], [[[1]], [[1]]])
    assert table(model.summary(), "Cut points") == [["2.549", "0", "1"]]
    assert "BIC" not in model.summary()
    assert f"BIC {model.bic(two()):.2f}" in model.summary(two())


def test_noise_transforms_and_what_was_left_out():
    X = dataset("faithful_noisy")[0]
    model = StudentMixture(2, noise=True, transforms={"waiting": ("asinh", 5)}).fit(X)
    summary = model.summary(left_out={"a": "text", "b": "text"}, notes=["Mind this."], title="f")
    for text in ("asinh(waiting / 5)", "a, b: text", "- Mind this.", "dofs", "f: Student"):
        assert text in summary
    assert table(summary, "Components")[-1][:2] == ("noise", f"{model.noise_weight_:.1%}")


def test_a_fit_that_stopped_early_says_so():
    with pytest.warns(match="did not converge"):
        model = GaussianMixture(2, max_iter=1, means_init=[[0], [1]]).fit(two())
    assert "NOT converged after 1 iteration" in model.summary()


def test_a_more_likely_optimum_that_lost_is_shown(faithful):
    result = faithful[0].to_result()
    optima = [
        {"log_likelihood": result.log_likelihood, "n_starts": 7, "kept": True, "reason": None},
        {"log_likelihood": -1100.0, "n_starts": 2, "kept": False, "reason": "spurious"},
        {"log_likelihood": -1200.0, "n_starts": 1, "kept": False, "reason": "less likely"},
    ]
    summary = summarise(replace(result, optima=optima))
    assert "7 starts reached this optimum, and 3 ended" in summary
    assert table(summary, "Optima") == [["-1100.00", "2", "spurious"]]


def test_selection_bootstrap_and_test(faithful):
    model, X = faithful
    selection = mixwell.select(X, n_components=[1, 2], covariance_types=["full"])
    errors = mixwell.bootstrap(model, X, 30, random_state=0)
    test = mixwell.likelihood_ratio_test(GaussianMixture(1).fit(X), X, 19, random_state=0)
    summary = model.summary(selection=selection, bootstrap=errors, test=test)
    assert [row[1:5] for row in table(summary, "Chosen by BIC")] == [
        ["2", "-1130.26", "2322.19", "chosen"],
        ["1", "-1289.80", "2607.62", "+285.43"],
    ]
    assert "test of 1 against 2" in summary
    assert "Statistic 319.07, p-value 0.05" in summary
    shown = {tuple(row[:2]): float(row[3]) for row in table(summary, "Uncertainty")}
    for label, name, place in [
        ("mean of waiting", "means", (1, 1)),
        ("covariance of eruptions, waiting", "covariances", (1, 0, 1)),
    ]:
        assert shown[label, "1"] == pytest.approx(errors.standard_errors[name][place], rel=0.05)


@pytest.mark.parametrize("structure", ["tied", "diag", "spherical", "EEI"])
def test_the_bootstrap_of_every_layout(structure):
    X = blobs(200, 2, 2)[0]
    model = StudentMixture(2, covariance_type=structure, noise=True).fit(X)
    rows = table(model.summary(bootstrap=mixwell.bootstrap(model, X, 10)), "Uncertainty")
    shown = {tuple(row[:2]): float(row[2]) for row in rows}
    place = {"tied": (1, 1), "diag": (0, 1), "spherical": 0, "EEI": (0, 1, 1)}[structure]
    assert shown["squared scale of column 1", "0"] == pytest.approx(model.covariances_[place], 0.02)
    assert ("share", "noise") in shown


def test_a_mixed_table_has_each_parameter_under_its_own_column(rng):
    group = np.repeat([0, 1], 200)
    X = pd.DataFrame(
        {
            "colour": np.array(["red", "blue"])[group],
            "visits": rng.poisson(3 + 20 * group),
            "size": rng.normal(10 * group),
        }
    )
    summary = mixwell.MixedMixture(2, families={"visits": "poisson"}).fit(X).summary()
    assert table(summary, "Probabilities")[1] == ["colour = red", "1.000", "0.000"]
    rates = [f"{rate:.1f}" for rate in X["visits"].groupby(group).mean()]
    assert table(summary, "Rates") == [["visits", *rates]]
    assert table(summary, "Means")[0][0] == "size"


def test_latent_classes_have_g_squared(rng):
    X = rng.integers(2, size=(300, 4))
    model = mixwell.CategoricalMixture(1).fit(X)
    assert f"G^2 {model.g_squared_:.2f} with 11 degrees of freedom" in model.summary()


def test_a_large_vocabulary_shows_each_topic_s_own_words(rng):
    rates = np.full((2, 20_000), 0.002)
    rates[:, 0], rates[0, 7], rates[1, 19_000] = 50, 10, 10
    X = sparse.csr_array(rng.poisson(rates[np.repeat([0, 1], [30, 20])]))
    summary = MultinomialMixture(2, random_state=0).fit(X).summary()
    first, second = (row[1] for row in table(summary, "Probabilities"))
    assert first.startswith("column 7 (")
    assert second.startswith("column 19000 (")
    assert len(summary.splitlines()) < 40


@pytest.mark.parametrize(("size", "n_columns"), [(50, 2), (3, 200), (12, 30)])
def test_large_models_fit_a_narrow_terminal_with_whole_numbers(size, n_columns, rng):
    means = rng.normal(size=(size, n_columns))
    means[:, -1] = 1000 + 50 * np.arange(size)
    names = [f"とても長い名前の列で、最後だけが違います {j}" for j in range(n_columns)]
    summary = GaussianMixture.from_parameters(
        np.full(size, 1 / size), means, np.ones(size), covariance_type="spherical", columns=names
    ).summary()
    shown = on_terminal(summary, 80)
    assert max(map(cell_len, shown.splitlines())) <= 80
    assert all(f"{mean:.2f} (1.00)" in shown for mean in means[:, -1])
    assert len(table(summary, "Means")) <= max(size, 40)


@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e-5, 0), (1e8, 0), (1e30, 0), (1, 1e9)])
def test_digits_follow_the_spread(unit, offset):
    model = GaussianMixture(2).fit(two() * unit + offset)
    for cell, mean in zip(table(model.summary(), "Means")[0][1:], model.means_[:, 0], strict=True):
        assert abs(float(cell.split()[0]) - mean) < 0.006 * unit
        assert len(cell) < 26


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (-1e-9, 1, "0.00"),
        (0, 0, "0"),
        (np.nan, 1, "-"),
        (1234.56, 0, "1235"),
        (2e-9, 0, "2.00e-09"),
    ],
)
def test_number(value, scale, text):
    assert number(value, scale) == text


def test_names_stay_text(rng):
    X = pd.DataFrame(rng.normal(size=(50, len(NAMES))), columns=NAMES)
    summary = GaussianMixture(1).fit(X).summary(X, truth=np.resize(NAMES, 50), title="[/b]<i>\a")
    for shown in (summary, on_terminal(summary, 120)):
        assert all(printable(name) in shown for name in [*NAMES, "[/b]<i>"])
        assert not {"\x1b", "\a"} & set(shown)
    assert "<script" not in summary.html()
    assert "&lt;script&gt;x" in summary.html()
    assert shortened("x" * 100 + "1") != shortened("x" * 100 + "2")


def test_the_trace_lists_every_iteration():
    model = GaussianMixture(2, means_init=[[1], [2]], covariances_init=[[[4]], [[4]]])
    steps = iterations(model, two())
    rows = table(model.summary(trace=steps), "Trace")
    assert list(map(float, rows[0][2:])) == pytest.approx([0.5, 1, 2, 0.5, 2, 2])
    assert [row[:2] for row in rows[1:]] == table(model.summary(trace=True), "Trace")


def test_it_needs_no_library_that_is_slow_to_import():
    code = """
import sys, numpy as np
from mixwell.model.fitting import fit
from mixwell.model.spec import Spec
from mixwell.presentation.summary import summarise
X = np.random.default_rng(0).normal([0, 6], 1, (50, 2)).reshape(-1, 1)
assert "Cut points" in summarise(fit(Spec.of("gaussian", n_components=2), X), X)
slow = {"sklearn", "scipy.stats", "scipy.optimize", "matplotlib", "polars"} & set(sys.modules)
assert not slow, slow
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "src", check=True)


def test_a_choice_of_one_component_is_told_in_words(rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 2]], 300)
    selection = mixwell.select(X, n_components=[1, 2], random_state=0)
    summary = selection.best.summary(selection=selection, full=True)
    assert summary.startswith("Gaussian mixture of 1 component, full covariance")
    assert "no evidence of separate groups" in summary
    alone = [row[0] for row in table(summary, "Chosen") if row[1] == "1"]
    assert alone == ["full", "diagonal", "spherical"]


def test_structures_of_one_column_are_named_by_their_spreads(faithful):
    selection = mixwell.select(faithful[1]["waiting"], n_components=[1, 2], random_state=0)
    summary = selection.best.summary(selection=selection)
    names = [row[0] for row in table(summary, "Chosen")]
    assert names == ["equal spreads", "own spreads", "one spread"]
    assert "letters" not in summary
    assert "no evidence" not in summary


@pytest.mark.parametrize(("gap", "is_close"), [(1.9, True), (2.1, False)])
def test_a_close_choice_of_size_is_pointed_out(faithful, gap, is_close):
    found = mixwell.select(faithful[1], n_components=[2, 3], covariance_types="VVV", random_state=0)
    ranking = found.table.with_columns(ranked_by=np.array([2000, 2000 + gap]))
    selection = SimpleNamespace(
        winner=found.winner, rows=ranking.to_dicts(), criterion="bic", notes=[]
    )
    summary = found.best.summary(selection=selection)
    assert ("The choice is close" in summary) == is_close
    assert "letters" in summary


def test_accuracy_is_explained_where_components_outnumber_classes():
    model = GaussianMixture.from_parameters([1 / 3] * 3, [[0], [10], [20]], np.ones((3, 1, 1)))
    summary = model.summary([0, 0, 10, 10, 20, 20, 20, 20], truth=list("aaaabbba"))
    assert "Accuracy 62.5%" in summary
    assert "87.5% of the rows agree" in " ".join(summary.split())


def test_full_names_every_column(faithful):
    left_out = {f"q{j}": "text" for j in range(50)}
    assert "and 20 more" in " ".join(faithful[0].summary(left_out=left_out).split())
    assert "q49" in faithful[0].summary(left_out=left_out, full=True)
