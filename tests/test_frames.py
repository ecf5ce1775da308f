"""Frames of pandas, Polars and Arrow, with every type of column, mean what their values mean."""

import copy
import pickle
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixwell import CategoricalMixture, GaussianMixture, MixedMixture, load
from mixwell.cli import run
from mixwell.messages import message_of, worded

LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
}
SIZES = ["small", "medium", "large"]
ORDERED = {
    "pandas": lambda v: pd.DataFrame({"c": pd.Categorical(v, [*SIZES, "unused"], ordered=True)}),
    "polars": lambda v: pl.DataFrame({"c": v}, {"c": pl.Enum([*SIZES, "unused"])}),
    "arrow": lambda v: pa.table(ORDERED["pandas"](v)),
    "pandas on arrow": lambda v: ORDERED["arrow"](v).to_pandas(types_mapper=pd.ArrowDtype),
}
CODES = np.array([0, 1, 1, 1, 0, 1, 1, 0, 1, 1])


def cells(frame, name):
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    return frame[name].to_pylist() if hasattr(frame[name], "to_pylist") else frame[name].to_list()


@pytest.mark.parametrize("names", [["a", "b", "w"], ["^a$", "*", "^.*$"]])
@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_columns_are_found_by_name(library, names, rng):
    X, weights = rng.normal([0, 50], 1, (30, 2)), rng.random(30)
    X[3, 0] = np.nan
    columns = dict(zip(names, [*X.T, weights], strict=True))
    model = GaussianMixture().fit(library(columns), sample_weight=names[2])
    expected = GaussianMixture().fit(X, sample_weight=weights)
    assert list(model.feature_names_in_) == names[:2]
    turned = library(dict(reversed(columns.items())))
    assert_allclose(model.score_samples(turned), expected.score_samples(X))
    assert_allclose(cells(model.impute(turned), names[0]), expected.impute(X)[:, 0])
    with pytest.raises(ValueError, match="lacks the column"):
        model.predict(library({"other": X[:, 0], names[1]: X[:, 1]}))


@pytest.mark.parametrize("labels", [[1, 0], [0, 0], pd.MultiIndex.from_tuples(["ab", "ac"])])
def test_labels_that_are_no_names_go_by_position(labels, rng):
    X = rng.normal([0, 50], 1, (30, 2))
    X[3, 0] = np.nan
    frame = pd.DataFrame(X, index=np.arange(30) % 7, columns=labels)
    filled = MixedMixture().fit(frame).impute(frame)
    expected = pd.DataFrame(MixedMixture().fit(X).impute(X), frame.index, labels)
    pd.testing.assert_frame_equal(filled, expected)
    assert np.isnan(frame.iloc[3, 0])


@pytest.mark.parametrize("series", [pd.Series, pl.Series, lambda v: pa.chunked_array([v])])
def test_a_series_is_one_column(series):
    given = series([1.0, None, 3.0])
    filled = GaussianMixture().fit(given).impute(given)
    assert type(filled) is type(given)
    assert getattr(filled, "name", None) == getattr(given, "name", None)
    assert_allclose(np.asarray(filled), [1, 2, 3], rtol=1e-3)


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_a_stored_index_is_left_out(library, rng):
    frame = pd.DataFrame({"x": rng.random(30)}).query("x > 0.3")
    stored = library(pa.table(frame).to_pydict())
    model = GaussianMixture().fit(stored)
    assert list(model.feature_names_in_) == ["x"]
    assert "'__index_level_0__' (the rows' index)" in model.notes_[0]
    assert_allclose(model.score_samples(stored), model.score_samples(frame))


SPELLINGS = [(False, True), ("false", "true"), ("FALSE", "TRUE"), ("F", "T"), ("no", "Yes"), (0, 1)]


@pytest.mark.parametrize("fitted", SPELLINGS, ids=str)
def test_truth_values_in_any_spelling_are_the_same_levels(fitted, tmp_path):
    def forms(spelling):
        frame = pl.DataFrame({"c": [*(spelling[i] for i in CODES), None], "d": [*"ababababaab"]})
        frame.write_csv(tmp_path / "t.csv")
        frame.write_parquet(tmp_path / "t.parquet")
        return frame, frame.to_pandas(), tmp_path / "t.csv", tmp_path / "t.parquet"

    models = [CategoricalMixture().fit(X) for X in forms(fitted)[::2]]
    expected = models[0].score_samples(forms(fitted)[0])
    for spelling in SPELLINGS:
        tables = forms(spelling)
        for model in models:
            for X in tables:
                assert_allclose(model.score_samples(X), expected)
                filled = cells(model.impute(X), "c")
                assert filled[-1] == filled[1]
            assert len(copy.deepcopy(model).partial_fit(tables[0]).categories_[0]) == 2


@pytest.mark.parametrize("spelling", SPELLINGS, ids=str)
def test_the_command_reads_truth_values_in_any_spelling(spelling, tmp_path):
    model = CategoricalMixture().fit(pd.DataFrame({"c": CODES == 1}))
    saved, given, written = (str(tmp_path / name) for name in ("m.json", "t.csv", "out.csv"))
    model.save(saved)
    pl.DataFrame({"c": [spelling[i] for i in CODES]}).write_csv(given)
    assert run(["predict", saved, given, "-o", written]) == 0
    assert_allclose(pl.read_csv(written)["log_density"], np.log([0.3, 0.7])[CODES], rtol=1e-5)


def test_intervals_are_the_same_levels_beside_a_gap():
    whole, gapped = (pd.cut(pd.Series([1, 7, 7, *more]), [0, 5, 10]) for more in ([], [None]))
    for fitted in (whole, gapped, pd.Series(["(0.0, 5.0]", "(5.0, 10.0]", "(5.0, 10.0]"])):
        scores = CategoricalMixture().fit(fitted).score_samples(gapped)
        assert_allclose(np.exp(scores), [1 / 3, 2 / 3, 2 / 3, 1], rtol=1e-6)


def test_a_gap_in_a_dictionary_of_numbers_stays_a_gap():
    frame = pa.table({"c": pa.array([1.0, None, 2.0, 6.0]).dictionary_encode()})
    assert_allclose(GaussianMixture().fit(frame).means_, [[3]])


def test_other_text_is_not_taken_for_truth_values():
    for levels, others in [([*"ACGT"], ["t", "yes", True]), (["T", "t"], ["true", 1])]:
        model = CategoricalMixture().fit(levels)
        assert_allclose(model.score_samples(np.array(others, object)), 0, atol=1e-12)


def test_truth_values_that_were_fitted_as_numbers_are_read_from_a_file(tmp_path, rng):
    frame = pd.DataFrame({"flag": CODES == 1, "x": rng.random(10)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    model = GaussianMixture().fit(frame)
    assert_allclose(model.score_samples(tmp_path / "t.csv"), model.score_samples(frame))


@pytest.mark.parametrize(
    "library",
    [*LIBRARIES.values(), lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype)],
    ids=[*LIBRARIES, "pandas on arrow"],
)
def test_decimals_are_numbers(library):
    frame = library({"c": [Decimal("0.10"), Decimal("2.00"), None, Decimal("3.90")]})
    model = MixedMixture().fit(frame)
    assert model.families_ == {"c": "gaussian"}
    assert_allclose(cells(model.impute(frame), "c"), [0.1, 2, 2, 3.9], rtol=1e-3)
    model = CategoricalMixture().fit(frame)
    assert model.categories_[0].tolist() == [0.1, 2, 3.9]
    assert_allclose(np.exp(model.score_samples(frame)), [1 / 3, 1 / 3, 1, 1 / 3], rtol=1e-6)


@pytest.mark.parametrize("estimator", [CategoricalMixture, MixedMixture])
@pytest.mark.parametrize("ordered", ORDERED.values(), ids=ORDERED)
def test_ordered_levels_keep_their_order(ordered, estimator, tmp_path):
    model = estimator().fit(ordered(["large", "small", None, "large"]))
    model.save(tmp_path / "m.json")
    for own in (model, load(tmp_path / "m.json")):
        assert own.categories_[0].tolist() == ["small", "large"]
        assert_allclose(own.probabilities_[0], [[1 / 3, 2 / 3]], rtol=1e-6)
        assert own.partial_fit(ordered(["medium"])).categories_[0].tolist() == SIZES
        own.partial_fit(pd.DataFrame({"c": ["another"]}))
        assert own.categories_[0].tolist() == [*SIZES, "another"]
    stream = estimator().partial_fit(ordered(["large", "small"]))
    stream = pickle.loads(pickle.dumps(stream.partial_fit(ordered(["medium"]))))
    assert stream.partial_fit(ordered(["small"] * 9)).categories_[0].tolist() == SIZES


DAYS = [date(2024, 1, 1), date(2024, 2, 3)]
MOMENTS = [datetime(2024, 1, 1), datetime(2024, 2, 3, 4, 5)]
SPANS = [timedelta(hours=1), timedelta(days=2, seconds=3)]
TYPED = {
    "pandas cut": lambda: pd.cut(pd.Series([1, 7, None]), [0, 5, 10]),
    "pandas category": lambda: pd.Series(["a", "b", None], dtype="category"),
    "pandas sparse": lambda: pd.Series([0, 7, np.nan], dtype=pd.SparseDtype(float, 0)),
    "pandas dates": lambda: pd.Series([*DAYS, None]),
    "pandas moments": lambda: pd.Series([*MOMENTS, None]),
    "pandas zoned": lambda: pd.Series([*MOMENTS, None]).dt.tz_localize("Asia/Kolkata"),
    "pandas periods": lambda: pd.Series([*MOMENTS, None]).dt.to_period("M"),
    "pandas spans": lambda: pd.Series([*SPANS, None]),
    "pandas integers": lambda: pd.Series([1, 2, None], dtype="Int8"),
    "pandas truths": lambda: pd.Series([False, True, None], dtype="boolean"),
    "polars enum": lambda: pl.Series(["a", "b", None], dtype=pl.Enum(["b", "a"])),
    "polars category": lambda: pl.Series(["a", "b", None], dtype=pl.Categorical),
    "arrow dictionary": lambda: pa.chunked_array([pa.array(["a", "b", None]).dictionary_encode()]),
}
for kind, pair in {
    "dates": DAYS,
    "moments": MOMENTS,
    "spans": SPANS,
    "times": [time(1), time(2, 3)],
    "decimals": [Decimal("0.10"), Decimal("0.30")],
    "integers": [1, 2],
    "truths": [False, True],
    "text": ["a", "b"],
}.items():
    TYPED[f"polars {kind}"] = lambda pair=pair: pl.Series([*pair, None])
    TYPED[f"arrow {kind}"] = lambda pair=pair: pa.chunked_array([[*pair, None]])


@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 2], [2]], ids=["shown", "absent", "only a gap"])
@pytest.mark.parametrize("kind", TYPED)
def test_a_level_is_imputed_in_the_type_of_its_column(kind, rows):
    column, library = TYPED[kind](), LIBRARIES[kind.split()[0]]
    if rows == [2] and kind == "pandas dates":  # objects, whose type only a value shows
        rows = [0, 2]
    take = column.gather if isinstance(column, pl.Series) else column.take
    model = CategoricalMixture().fit(library({"c": take([0, 1, 1, 2])}))
    frame = library({"c": take(rows)})
    filled, expected = model.impute(frame), library({"c": take([min(row, 1) for row in rows])})
    assert cells(filled, "c") == cells(expected, "c")
    assert getattr(filled["c"], "dtype", None) == getattr(column, "dtype", None)
    assert getattr(filled["c"], "type", None) == getattr(column, "type", None)
    assert pd.isna(cells(frame, "c")[-1])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"c": pd.Categorical(["a", None])}),
        pd.DataFrame({"c": ["a", np.nan]})[1:].astype(float),
        pl.DataFrame({"c": ["a", None]}, {"c": pl.Enum(["a"])}),
        pl.DataFrame({"c": [None]}),
        pa.table({"c": [None]}),
        pa.table({"c": pa.array(["a", None]).dictionary_encode()}),
    ],
)
def test_a_level_that_the_type_of_a_column_cannot_hold_is_imputed_all_the_same(frame):
    model = CategoricalMixture().fit(pd.DataFrame({"c": [*"abb"]}))
    assert cells(model.impute(frame), "c") == ["a", "b"][-len(frame) :]


@pytest.mark.parametrize(
    ("dtype", "after"),
    [
        ("float32", "float32"),
        ("Float64", "Float64"),
        ("Int64", "float64"),
        ("object", "float64"),
        ("Sparse[float64, nan]", "Sparse[float64, nan]"),
        ("double[pyarrow]", "double[pyarrow]"),
    ],
)
def test_a_number_is_imputed_in_a_type_that_holds_it(dtype, after):
    frame = pd.DataFrame({"c": [1, 2, np.nan, 4]}, index=[5, 5, 1, 0]).astype(dtype)
    filled = MixedMixture().fit(frame).impute(frame)
    assert str(filled.c.dtype) == after
    assert_allclose(filled.c.to_numpy(float), [1, 2, 7 / 3, 4], rtol=1e-3)
    assert_array_equal(filled.index, frame.index)


@pytest.mark.parametrize(
    ("X", "settings", "words"),
    [
        (np.ones((2, 2, 2)), {}, "<X> must be a table"),
        ([[1, 2], [3]], {}, "rows of <X> don't"),
        ([1, 0], {"transforms": "log"}, "<transforms> must be like"),
        ([1, 0], {"transforms": {0: "log"}}, "Row 1, column 0: 0 has no logarithm. <transforms>"),
    ],
)
def test_errors_keep_the_arguments_that_they_name(X, settings, words):
    with pytest.raises(ValueError, match=words.split(">")[1] or "asinh") as caught:
        GaussianMixture(**settings).fit(X)
    error = pickle.loads(pickle.dumps(caught.value))
    assert words in worded(message_of(error), lambda setting: f"<{setting.name}>")


def test_an_array_needs_no_frame_library():
    script = (
        "import sys, numpy; from mixwell.data import filling, levels, tables; "
        "from mixwell.sources.opening import open_source; "
        "tables.to_numbers(tables.as_table(open_source(numpy.ones(3)).first().table), ['0'], 0); "
        "sys.exit(bool({'narwhals', 'pandas', 'polars', 'pyarrow'} & {*sys.modules}))"
    )
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {script}"], check=True
    )
