"""What every benchmark shares: a clock, test data and a table to print."""

import time
import tracemalloc

import numpy as np


def best_time(function, repeats=3, warm=True):
    """The shortest of several calls, in seconds, after one call that compiles and fills caches."""
    if warm:
        function()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def peak_megabytes(function):
    """What a call allocates at most, NumPy's arrays included."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def clusters(n_rows, n_columns, size, separation=2.5, seed=0):
    """Rows and their components: unit noise around centres N(0, 1) x separation / sqrt(columns).

    At the default separation the clusters overlap, so that no arithmetic can be skipped.
    """
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((size, n_columns)) * separation / np.sqrt(n_columns)
    labels = rng.integers(size, size=n_rows)
    X = rng.standard_normal((n_rows, n_columns))
    for column, means in zip(X.T, centres.T, strict=True):
        column += means[labels]
    return X, labels


def print_table(title, header, rows):
    """Print Markdown, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
