"""Files and memory maps give what arrays in memory give, in bounded memory."""

import errno
import gc
import mmap
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from source_cases import CASES, NAMES, assert_carried, assert_same_fit, per_row, stepped, table

from mixwell import CategoricalMixture, GaussianMixture, MixedMixture, select
from mixwell.files import open_table
from mixwell.files.delimited import DelimitedRows
from mixwell.sources.files import Files


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("mixwell.sources.base.BLOCK_CELLS", 1999)
    monkeypatch.setattr("mixwell.files.table.LARGE_BYTES", 5000)
    monkeypatch.setattr("mixwell.files.stored.BATCH_BYTES", 16_000)


def mapped(folder, X, mode="r", name="x.npy"):
    np.save(folder / name, X)
    return np.load(folder / name, mmap_mode=mode)


def written(folder, X, suffix, **more):
    """Three files of uneven lengths, the second without rows."""
    frame = pl.DataFrame(X, NAMES, nan_to_null=True).with_columns(**more)
    for i, part in enumerate([frame[:37], frame[:0], frame[37:]]):
        write = partial(part.write_csv, null_value="NA") if suffix == "csv" else part.write_parquet
        write(folder / f"{i}.{suffix}")
    return str(folder / f"*.{suffix}")


@pytest.mark.parametrize("kind", ["map", "parquet", "csv"])
@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_source_gives_the_fit_and_the_answers_of_memory(case, awkward, kind, tmp_path):
    estimator, X, group = table(case, gaps=awkward)
    given = per_row(group) if awkward else {}
    source = mapped(tmp_path, X) if kind == "map" else written(tmp_path, X, kind)
    found, expected = (stepped(estimator, group, rows, **given) for rows in (source, X))
    assert_same_fit(found, expected)
    for method in ("predict", "predict_proba", "score_samples", "bic", "icl", "impute"):
        ours, theirs = getattr(found, method)(source), getattr(expected, method)(X)
        assert_allclose(np.asarray(ours), theirs, rtol=1e-8, atol=1e-8, err_msg=method)


@pytest.mark.parametrize("name", ["sample_weight", "survey_weight"])
def test_weights_and_labels_may_be_columns(name, tmp_path):
    estimator, X, group = table("gaussian")
    weights, labels = per_row(group).values()
    expected = stepped(estimator, group, X, labels=labels, **{name: weights})
    frame = pd.DataFrame(X, columns=NAMES).assign(w=weights, known=labels)
    for source in (written(tmp_path, X, "csv", w=weights, known=labels), frame):
        found = stepped(estimator, group, source, labels="known", **{name: "w"})
        assert_same_fit(found, expected)
        assert list(found.feature_names_in_) == NAMES
        assert found.bic(source, **{name: "w"}) == pytest.approx(expected.bic(X, **{name: weights}))
        predicted = estimator.fit_predict(source, labels="known", **{name: "w"})
        assert_array_equal(predicted[labels >= 0], labels[labels >= 0])


@pytest.mark.parametrize("library", [pd, pl])
def test_any_input_by_row_travels_with_the_rows(library, tmp_path):
    _, X, _ = table("gaussian")
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    given = {"line": X[:, 0], "series": frame["a"], "block": X, "frame": frame}
    expected = {"line": X[:, 0], "series": X[:, 0], "block": X, "frame": X, "table": X}
    path = written(tmp_path, X, "parquet")
    for source in (X, frame, mapped(tmp_path, X), path):
        assert_carried(source, expected, **given)
    for source in (frame, path):
        expected = {"one": X[:, 0], "some": X[:, [2, 0]], "table": X[:, [1]]}
        assert_carried(source, expected, one="a", some=["c", "a"])
        with pytest.raises(ValueError, match="column 'z'"):
            assert_carried(source, expected, some=["c", "z"])


def test_files_carry_their_own_weights(tmp_path):
    estimator, X, group = table("gaussian")
    weights = per_row(group)["sample_weight"]
    files = open_table(written(tmp_path, X, "parquet", w=weights))
    source = Files(files, NAMES, survey_weight=pl.col("w") * 100)
    model = estimator.fit(source)
    assert model.n_rows_ == np.count_nonzero(weights)
    assert model.icl(source) == pytest.approx(model.icl(X, survey_weight=weights))


@pytest.mark.parametrize("extra", [-700, -1, 1])
def test_weights_of_another_length_are_refused(extra, tmp_path):
    estimator, X, _ = table("gaussian")
    for source in (mapped(tmp_path, X), written(tmp_path, X, "csv")):
        with pytest.raises(ValueError, match=f"sample_weight .* 1500 rows; it has {1500 + extra}"):
            estimator.fit(source, sample_weight=np.ones(1500 + extra))


def test_a_path_leaves_out_what_the_command_would_and_says_so(tmp_path):
    estimator, X, group = table("gaussian")
    path = written(tmp_path, X, "csv", id=np.arange(len(X)), sex=group + 1)
    model = estimator.fit(path)
    assert list(model.feature_names_in_) == NAMES
    assert "'sex' (two-valued)" in model.notes_[0]
    assert model.impute(path).columns == [*NAMES, "id", "sex"]


def test_a_bad_cell_is_found_in_its_file(tmp_path):
    estimator, X, _ = table("poisson")
    X[1400, 1] = -2
    with pytest.raises(ValueError, match="Row 1400, column 'b'") as caught:
        estimator.fit(written(tmp_path, X, "csv"))
    assert "2.csv, line 1365" in caught.value.__notes__[0]
    with pytest.raises(ValueError, match="Row 1400, column 1"):
        estimator.fit(mapped(tmp_path, X))


def test_text_levels_that_come_late_in_a_file(tmp_path):
    _, X, group = table("gaussian")
    words = np.where(np.arange(len(X)) > 1400, "late", np.where(group, "one", "two"))
    model = MixedMixture(2).fit(written(tmp_path, X, "csv", word=pl.Series(words)))
    assert model.categories_[0].tolist() == ["late", "one", "two"]


@pytest.mark.parametrize("kind", ["map", "parquet"])
def test_rows_sorted_by_group_reach_the_likelihood_of_shuffled_ones(kind, tmp_path, rng):
    group = np.repeat(np.arange(5), [9000, 6000, 3000, 1700, 300])
    X = rng.standard_normal((len(group), 3)) + rng.normal(0, 4, (5, 3))[group]
    source = mapped(tmp_path, X) if kind == "map" else written(tmp_path, X, kind)
    found, expected = (GaussianMixture(5).fit(rows) for rows in (source, rng.permutation(X)))
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=0.01)


@pytest.mark.parametrize("criterion", ["bic", "cv"])
def test_select_from_a_source(criterion, tmp_path):
    _, X, _ = table("student", 6000, gaps=True)
    options = {"n_components": [1, 2], "covariance_types": ["VVV"], "criterion": criterion}
    expected = select(X, **options).best
    for source in (mapped(tmp_path, X), written(tmp_path, X, "parquet")):
        found = select(source, **options).best
        assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=0.01)


@pytest.mark.parametrize("estimator", [GaussianMixture, CategoricalMixture])
def test_text_is_not_parsed_again_for_an_iteration(estimator, tmp_path, monkeypatch):
    _, X, group = table("categorical", 20_000)
    source = Files(open_table(written(tmp_path, X, "csv")), NAMES)
    parsed, parse = [], DelimitedRows._parse
    monkeypatch.setattr(DelimitedRows, "_parse", lambda *a: parsed.append(len(a[1])) or parse(*a))
    stepped(estimator(2), group, source)
    # Levels are collected in a pass of their own, and the first batch shows the columns.
    passes = sum(parsed) / sum(path.stat().st_size for path in tmp_path.iterdir())
    assert passes < (1.5 if estimator is GaussianMixture else 2.5)


@pytest.mark.parametrize("dtype", ["f4", "f2", ">f8", "i2", "u1"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_map_of_any_type_and_order(dtype, order, tmp_path):
    _, X, group = table("poisson")
    source = mapped(tmp_path, X.astype(dtype, order=order))
    for view in (np.s_[:], np.s_[::-1, 1:], np.s_[5:, 0]):
        rows = view[0] if isinstance(view, tuple) else view
        found, expected = (stepped(GaussianMixture(2), group[rows], x[view]) for x in (source, X))
        assert_same_fit(found, expected)


def test_changes_to_a_copy_on_write_map_are_kept(tmp_path):
    estimator, X, _ = table("gaussian")
    source = mapped(tmp_path, X, "c")
    source += 100
    assert estimator.fit(source).means_.min() > 99
    assert_array_equal(source, X + 100)


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_a_map_is_never_copied_whole(dtype, tmp_path, monkeypatch, rng):
    monkeypatch.setattr("mixwell.sources.base.BLOCK_CELLS", 1 << 15)
    X = (rng.standard_normal((600_000, 4)) * 100).astype(dtype)
    source, weights = mapped(tmp_path, X), mapped(tmp_path, rng.random(len(X)), name="w.npy")
    estimator = GaussianMixture(transforms={0: "asinh"})
    estimator.fit(X[:5000], survey_weight=weights[:5000])
    tracemalloc.start()
    estimator.fit(source, survey_weight=weights).score(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 5


@pytest.fixture
def spills(tmp_path, monkeypatch):
    """The temporary files that are opened, in a folder of their own."""
    (tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))
    opened, original = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **k: opened.append(original(**k)) or opened[-1]
    )
    return opened


@pytest.mark.parametrize("order", ["C", "F"])
def test_floats_in_a_map_are_read_where_they_lie(order, tmp_path, spills):
    estimator, X, _ = table("gaussian")
    estimator.fit(mapped(tmp_path, np.array(X, order=order)))
    assert not spills


def test_an_interrupted_fit_leaves_nothing(tmp_path, spills):
    def interrupt(_):
        assert not os.listdir(tempfile.gettempdir())  # so a kill leaves nothing either
        raise KeyboardInterrupt

    estimator, X, _ = table("gaussian")
    with pytest.raises(KeyboardInterrupt):
        estimator.set_params(callback=interrupt).fit(written(tmp_path, X, "csv"))
    gc.collect()
    assert [file.closed for file in spills] == [True]


@pytest.mark.skipif(not hasattr(mmap, "MAP_PRIVATE"), reason="needs Unix's limit on file size")
def test_a_full_disk_is_named_and_leaves_nothing(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(10_000).reshape(-1, 2))
    (tmp_path / "spill").mkdir()
    script = (
        "import resource, numpy; from mixwell.sources.spill import Spill; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)); Spill().keep(numpy.load('x.npy'))"
    )
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"TMPDIR": str(tmp_path / "spill"), "PYTHONPATH": paths}
    command = [sys.executable, "-c", script]
    message = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True).stderr
    assert f"[Errno {errno.EFBIG}]" in message.decode()
    assert "spill while they are fitted. Free some space there, or set TMPDIR" in message.decode()
    assert not os.listdir(tmp_path / "spill")
