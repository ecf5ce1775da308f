"""Threads and memory stay within what the user allows and the job needs."""

import threading
import tracemalloc

import joblib
import numpy as np
import pytest
from source_cases import table
from threadpoolctl import threadpool_info, threadpool_limits

from mixwell import GaussianMixture, fit_many, select
from mixwell.compute import threads
from mixwell.engine.passes import Pass


@pytest.fixture
def busy(monkeypatch):
    """The threads that run a pass, on a machine of four cores."""
    seen, run = set(), Pass._run
    monkeypatch.setattr(threads, "_cores", lambda: 4)
    monkeypatch.setattr(Pass, "_run", lambda *a: seen.add(threading.get_ident()) or run(*a))
    return seen


def work(**settings):
    _, X, _ = table("gaussian", 100_000)
    estimator = GaussianMixture(2, **settings)
    estimator.fit(X).partial_fit(X).predict(X)
    fit_many(estimator, np.split(X[:5000, 0], 25))
    select(X[:3000], estimator, [1, 2], ["VVV", "EEE"])


def test_n_jobs_counts_the_threads(busy):
    work(n_jobs=1)
    assert busy == {threading.get_ident()}
    work(n_jobs=2)
    assert 1 <= len(busy - {threading.get_ident()}) <= 2


def test_the_environments_limits_hold(busy, monkeypatch):
    with threadpool_limits(1):
        work()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    work()
    assert busy == {threading.get_ident()}


def test_joblib_workers_share_the_cores():
    counts = joblib.Parallel(2)(joblib.delayed(threads.resolve)(None) for _ in range(2))
    assert max(counts) <= max(1, joblib.cpu_count() // 2)


def test_overlapping_fits_give_blas_its_threads_back():
    def blas():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = threads.quiet_blas(), threads.quiet_blas()
    with threadpool_limits(2):
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas() == {1}
        second.__exit__(None, None, None)
        assert blas() == {2}


def test_work_on_the_pool_may_ask_for_threads_itself():
    def inner(n):
        with threads.using(2):
            return sum(threads.in_order(abs, range(n)))

    with threads.using(2):
        assert list(threads.in_order(inner, range(6))) == [0, 0, 1, 3, 6, 10]


@pytest.mark.parametrize(("method", "result_bytes"), [("fit", 0), ("predict", 8), ("bic", 0)])
def test_little_is_allocated_but_the_result(method, result_bytes, rng, monkeypatch):
    monkeypatch.setattr("mixwell.sources.base.BLOCK_CELLS", 1 << 18)
    X = rng.standard_normal((2_000_000, 2)) + 9 * rng.integers(2, size=(2_000_000, 2))
    model = GaussianMixture(4, random_state=0).fit(X[:5000])
    tracemalloc.start()
    getattr(model, method)(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (result_bytes + 3) * len(X)
