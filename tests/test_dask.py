"""Dask arrays and frames, on local threads and on a cluster of worker processes."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from source_cases import CASES, NAMES, assert_carried, assert_same_fit, per_row, stepped, table

from mixwell import GaussianMixture, MixedMixture, select
from mixwell.files import open_table
from mixwell.sources.dask import Held, from_collection, from_files
from mixwell.sources.files import Files

UNEVEN = ((0, 1, 40, 0, 859, 600, 0), (2, 1))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # or it takes a fixed port
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.fixture(params=["threads", "cluster"])
def _scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.mark.usefixtures("_scheduler")
@pytest.mark.parametrize("case", CASES)
def test_an_array_gives_the_fit_and_the_answers_of_memory(case):
    estimator, X, group = table(case, gaps=True)
    given, array = per_row(group), da.from_array(X, UNEVEN)
    weights = da.from_array(given["sample_weight"], 700)
    found = stepped(estimator, group, array, sample_weight=weights, labels=given["labels"])
    expected = stepped(estimator, group, X, **given)
    assert_same_fit(found, expected)
    methods = ["predict", "predict_proba", "score_samples", "impute"]
    lazy = [getattr(found, method)(array) for method in methods]
    for method, promised, answer in zip(methods, lazy, dask.compute(*lazy), strict=True):
        assert (promised.shape, promised.dtype) == (answer.shape, answer.dtype)
        assert_allclose(answer, getattr(expected, method)(X), rtol=1e-8, atol=1e-8)
    assert found.icl(array) == pytest.approx(expected.icl(X))


@pytest.mark.parametrize("case", CASES)
def test_a_frame_of_unknown_and_empty_partitions(case):
    estimator, X, group = table(case, gaps=True)
    frame = pd.DataFrame(X, columns=NAMES).assign(**per_row(group), keep=np.arange(len(X)) >= 640)
    lazy = dd.from_pandas(frame, npartitions=5)
    lazy, frame = lazy[lazy.keep].drop(columns="keep"), frame[frame.keep].drop(columns="keep")
    named = {"survey_weight": "sample_weight", "labels": "labels"}
    expected = stepped(estimator, group[640:], frame, **named)
    series = {key: lazy[name] for key, name in named.items()}
    assert_same_fit(stepped(estimator, group[640:], lazy[NAMES], **series), expected)
    found = estimator.fit(lazy, **named)
    assert found.log_likelihood_ == pytest.approx(
        estimator.fit(frame, **named).log_likelihood_, abs=0.01
    )
    assert_array_equal(expected.predict(lazy).compute(), expected.predict(frame))
    pd.testing.assert_frame_equal(expected.impute(lazy).compute(), expected.impute(frame))


@pytest.mark.usefixtures("_scheduler")
def test_a_frame_with_text():
    _, X, group = table("gaussian")
    frame = pd.DataFrame({"x": X[:, 0], "word": np.where(group, "yes", "no")})
    frame.loc[1490:, "word"], frame.loc[:3, "word"] = "late", None
    lazy = dd.from_pandas(frame, npartitions=3)
    found, expected = (stepped(MixedMixture(2), group, rows) for rows in (lazy, frame))
    assert_same_fit(found, expected)
    assert found.impute(lazy).compute().word.tolist() == expected.impute(frame).word.tolist()


def test_any_input_by_row_travels_with_the_rows():
    _, X, _ = table("gaussian")
    frame = pd.DataFrame(X, columns=NAMES)
    lazy, array = dd.from_pandas(frame, npartitions=4), da.from_array(X, UNEVEN)
    given = {"block": X, "frame": frame, "array": array, "lazy": lazy, "series": lazy.a}
    expected = dict.fromkeys([*given, "table"], X) | {"series": X[:, 0]}
    for source in (array, lazy, X):
        assert_carried(source, expected, **given)
    expected = {"one": X[:, 0], "some": X[:, [2, 0]], "table": X[:, [1]]}
    assert_carried(lazy, expected, one="a", some=["c", "a"])


def test_a_frame_from_parquet_with_its_weights_and_without_its_index(tmp_path):
    estimator, X, group = table("gaussian")
    frame = pd.DataFrame(X, columns=NAMES).assign(**per_row(group)).query("a > -1")
    frame["labels"] = frame.labels.astype("Int64").mask(frame.labels < 0)
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    lazy, start = dd.read_parquet(tmp_path), group[frame.index]
    expected = stepped(estimator, start, frame, sample_weight="sample_weight", labels="labels")
    stored = lazy[NAMES].assign(__null_dask_index__=lazy.index)
    for rows in (lazy[NAMES], stored):
        found = stepped(
            estimator, start, rows, sample_weight=lazy.sample_weight, labels=lazy.labels
        )
        assert_same_fit(found, expected)


@pytest.mark.parametrize("case", ["gaussian", "poisson", "categorical", "mixed"])
def test_whole_numbers_are_imputed_in_the_promised_types(case, tmp_path):
    estimator, X, _ = table(case)
    X = X.round().astype(int)
    frame = pd.DataFrame(X, columns=NAMES).astype({"b": "Int64", "c": "int64[pyarrow]"})
    frame.loc[1499, ["b", "c"]] = None
    lazy = estimator.fit(frame).impute(dd.from_pandas(frame, npartitions=3))
    lazy.to_parquet(tmp_path)  # which refuses a partition of other types
    pd.testing.assert_frame_equal(lazy.compute(), estimator.impute(frame))
    assert_array_equal(estimator.impute(da.from_array(X, 500)).compute(), X, strict=True)
    one = GaussianMixture().fit(frame.b).impute(dd.from_pandas(frame.b, npartitions=3))
    assert one.compute().iloc[-1] == pytest.approx(frame.b.mean(), abs=0.01)


def test_an_array_of_unknown_sizes_and_one_of_one_column():
    estimator, X, group = table("gaussian")
    array, keep = da.from_array(X, (400, 3)), X[:, 0] > 0
    filtered = array[array[:, 0] > 0]
    assert_same_fit(*(stepped(estimator, group[keep], rows) for rows in (filtered, X[keep])))
    assert_array_equal(estimator.fit(filtered).predict(filtered), estimator.predict(X[keep]))
    assert_same_fit(*(stepped(estimator, group, rows[:, 0]) for rows in (array, X)))


def test_predictions_compute_nothing_until_asked():
    def fail(block):
        raise RuntimeError("computed")

    estimator, X, _ = table("gaussian")
    lazy = estimator.fit(X).predict_proba(da.from_array(X, 500).map_blocks(fail, meta=X[:0]))
    assert lazy.shape == (1500, 2)
    with pytest.raises(RuntimeError, match="computed"):
        lazy.compute()
    with pytest.raises(ValueError, match="X has 2 features"):
        estimator.predict(da.from_array(X[:, :2]))


def test_small_chunks_are_joined_into_few_tasks():
    assert len(from_collection(da.zeros((3200, 2), chunks=(10, 1))).chunks) == 16


@pytest.mark.usefixtures("_scheduler")
def test_bad_input_is_named():
    estimator, X, _ = table("poisson")
    with pytest.raises(ValueError, match=r"sample_weight .* 1500 rows; it has 9"):
        estimator.fit(da.from_array(X, 500), sample_weight=da.ones(9))
    X[1234, 1] = -1
    with pytest.raises(ValueError, match="Row 1234, column 1"):
        estimator.fit(da.from_array(X, 500))
    with pytest.raises(ValueError, match="Row 234, column 'b'") as caught:
        estimator.fit(dd.from_pandas(pd.DataFrame(X, columns=NAMES), npartitions=3))
    assert "partition 2" in caught.value.__notes__[0]


def test_the_order_of_a_sum_is_fixed(client, monkeypatch, rng):
    monkeypatch.setattr("mixwell.sources.dask._FAN_IN", 3)
    source = from_collection(da.arange(14, chunks=1)).convert(lambda chunk: chunk.table.tolist())
    assert isinstance(source, Held)
    assert source.total(list) == list(range(14))


def test_the_default_fit_select_and_partial_fit_on_a_cluster(client):
    estimator, X, group = table("gaussian", 12_000)
    array, expected = da.from_array(X[np.argsort(group)], 4000), estimator.fit(X).log_likelihood_
    assert estimator.fit(array).log_likelihood_ == pytest.approx(expected, abs=0.01)
    best = select(array, n_components=[1, 2], covariance_types=["VVV"]).best
    assert best.log_likelihood_ == pytest.approx(expected, abs=0.01)
    assert estimator.partial_fit(array).n_rows_ == 2 * len(X)


def test_workers_read_files(client, tmp_path):
    estimator, X, group = table("gaussian")
    frame = pd.DataFrame(X, columns=NAMES).assign(w=per_row(group)["sample_weight"])
    frame[:700].to_parquet(tmp_path / "0.parquet", index=False)
    frame[700:].to_parquet(tmp_path / "1.parquet", index=False)
    source = from_files(Files(open_table(tmp_path / "*.parquet"), NAMES, sample_weight="w"))
    expected = estimator.fit(frame, sample_weight="w").log_likelihood_
    assert estimator.fit(source).log_likelihood_ == pytest.approx(expected, abs=0.01)
    assert_array_equal(estimator.predict(source), estimator.predict(frame))


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client):
    def kill_a_worker(snapshot):
        if snapshot.n_iter_ == 2:
            holder = max(client.has_what().items(), key=lambda pair: len(pair[1]))[0]
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], 9)

    _, X, group = table("gaussian")
    array, killed = da.from_array(X, (200, 3)), []
    undisturbed = stepped(GaussianMixture(2), group, array)
    assert_same_fit(
        stepped(GaussianMixture(2, callback=kill_a_worker), group, array), undisturbed, 0
    )
    client.wait_for_workers(2, timeout=60)  # a cluster can't close while a worker restarts
    assert killed[0] not in client.run(os.getpid).values()
