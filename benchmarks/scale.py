"""Files larger than memory, memory maps, Dask and streams. It needs Linux and 9 GB of disk."""

import pickle
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.timing import best_time, clusters, print_table
from mixwell import GaussianMixture

GIGABYTE_ROWS = 10**9 // 64  # of 8 columns


def alone(function, *arguments):
    """The result of a call in a new process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def megabytes(field):
    """VmRSS is the resident memory now, and VmHWM its peak. Mapped pages count."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def stepper(X, size, n_steps, **settings):
    """Textbook steps from a start that needs no search."""
    n_columns = X.shape[1]
    start = {
        "means_init": np.random.default_rng(1).standard_normal((size, n_columns)),
        "covariances_init": np.tile(np.eye(n_columns), (size, 1, 1)),
    }
    return GaussianMixture(size, tol=0, max_iter=n_steps, accelerate=False, **start, **settings)


def one_pass(X, size, n_steps=6, **settings):
    """The fitted estimator, and the median seconds between its iterations."""
    stamps = []
    model = stepper(
        X, size, n_steps, callback=lambda _: stamps.append(time.perf_counter()), **settings
    )
    return model.fit(X), float(np.median(np.diff(stamps)))


def write_parquet(path, n_rows, group_rows):
    """Four clusters, sorted by cluster."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(8)]
    centres = rng.normal(0, 2, (8, 4))
    with ParquetWriter(
        path, pa.schema(dict.fromkeys(names, pa.float64())), compression="none"
    ) as file:
        for start in range(0, n_rows, group_rows):
            group = np.arange(start, min(start + group_rows, n_rows)) * 4 // n_rows
            columns = [own[group] + rng.standard_normal(len(group)) for own in centres]
            file.write_table(pa.table(columns, names), group_rows)


def fit_file(path):
    began = time.perf_counter()
    model = GaussianMixture(4, random_state=0).fit(path)
    assert np.allclose(model.weights_, 0.25, atol=1e-3)
    return time.perf_counter() - began, model.n_passes_, megabytes("VmHWM")


def parquet_rows(folder):
    path = folder / "rows.parquet"
    for gigabytes, group_rows in (0.4, 1 << 20), (4, 1 << 20), (4, 1 << 24):
        n_rows = int(gigabytes * GIGABYTE_ROWS)
        alone(write_parquet, path, n_rows, group_rows)
        yield path.stat().st_size / 1e9, f"{n_rows:,}", f"{group_rows:,}", *alone(fit_file, path)
        path.unlink()


def map_rows(folder):
    for n_rows, n_columns, size in (20_000_000, 1, 3), (5_000_000, 8, 16):
        X = clusters(n_rows, n_columns, size)[0]
        np.save(folder / "rows.npy", X)
        (ours, mapped), (plain, held) = (
            one_pass(rows, size, 9) for rows in (np.load(folder / "rows.npy", mmap_mode="r"), X)
        )
        assert np.allclose(ours.means_, plain.means_, rtol=0, atol=1e-9)
        yield f"{n_rows:,} x {n_columns}, K = {size}", held * 1e3, mapped * 1e3, mapped / held


def beyond_the_data(job):
    """Peak megabytes that a call adds, once its code is loaded."""
    X = clusters(10_000_000 if job == "fit" else 14_000_000, 4, 16, separation=10)[0]
    model = GaussianMixture(16, random_state=0).fit(X[:100_000])
    Path("/proc/self/clear_refs").write_text("5")  # this process's peak starts again from here
    before = megabytes("VmRSS")
    result = getattr(model, job)(X)
    return job, f"{len(X):,}", getattr(result, "nbytes", 0) / 1e6, megabytes("VmHWM") - before


def dask_rows():
    import dask.array as da
    from distributed import Client

    from mixwell.data.blocks import Block
    from mixwell.sources.dask import Held

    centres = clusters(16, 8, 16)[0]
    rng = da.random.default_rng(0)
    array = rng.standard_normal((20_000_000, 8), chunks=(1_000_000, 8)).map_blocks(
        lambda noise: noise + np.resize(centres, noise.shape), dtype=float
    )
    plain, threads = one_pass(array.compute(), 16, n_jobs=2)
    yield "a pass over 20M x 8, K = 16, on two threads (s)", threads
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as client:
        model, workers = one_pass(array, 16)
        assert np.allclose(model.means_, plain.means_, rtol=0, atol=1e-9)
        yield "the same on two single-threaded workers (s)", workers
        yield "the workers' share of the threads' speed", threads / workers
        yield "one row on one worker (ns)", 2 * workers / len(array) * 1e9
        step, few = model.to_result().model.step, Block(centres)
        tiny = Held(client, client.scatter([few] * 1000, hash=False))
        yield (
            "one task, from 1,000 tiny blocks (ms)",
            best_time(lambda: tiny.total(step.accumulate)),
        )
        yield "the model, sent to each task (kB)", len(pickle.dumps(step.accumulate)) / 1e3
        yield "the statistics that come back (kB)", len(pickle.dumps(step.accumulate(few))) / 1e3


def stream_rows():
    for n_columns, size, separation in (2, 8, 2.5), (8, 16, 2.5), (8, 16, 8):
        X = clusters(1_000_000, n_columns, size, separation)[0]
        model, began = GaussianMixture(size, random_state=0), time.perf_counter()
        for batch in np.split(X, 1000):
            model.partial_fit(batch)
        seconds = time.perf_counter() - began
        full = GaussianMixture(size, random_state=0, tol=1e-6).fit(X)
        yield n_columns, size, separation, seconds, full.score(X) - model.score(X)


def main():
    with tempfile.TemporaryDirectory() as name:
        header = ["GB", "rows", "rows in a group", "seconds", "passes", "peak resident MB"]
        print_table("The default fit of a Parquet file, K = 4", header, parquet_rows(Path(name)))
        header = ["case", "in memory ms", "mapped ms", "ratio"]
        print_table("A pass over a cached memory map", header, map_rows(Path(name)))
    rows = (alone(beyond_the_data, job) for job in ("fit", "predict", "score"))
    header = ["call", "rows", "result MB", "peak MB added"]
    print_table("Memory beyond the data: 4 columns, K = 16", header, rows)
    print_table("Dask", ["measure", "value"], dask_rows())
    header = ["columns", "K", "separation", "seconds", "below the full fit, per row"]
    print_table("One pass of partial_fit over 1M rows, 1,000 at a time", header, stream_rows())
