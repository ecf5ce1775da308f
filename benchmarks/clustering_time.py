"""The whole default `MixtureClustering`, stability included, beside `Mclust(x)` and HDBSCAN."""

from functools import partial

from benchmarks.clustering import hdbscan
from benchmarks.mclust import mclust
from benchmarks.timing import best_time, clusters, print_table
from mixwell import MixtureClustering

JOBS = [
    (1000, 2, "mclust"),
    (1000, 8, "mclust"),
    (5000, 4, "mclust"),
    (50_000, 2, "HDBSCAN"),
    (50_000, 6, "HDBSCAN"),
    (100_000, 6, None),
    (1_000_000, 6, None),
]


def row(n_rows, n_columns, peer):
    X = clusters(n_rows, n_columns, 5, separation=6, seed=3)[0]
    ours = best_time(partial(MixtureClustering(random_state=0).fit, X), 1)
    if not peer:
        return f"{n_rows:,} x {n_columns}", ours, "", "", ""
    theirs = mclust(X)[0] if peer == "mclust" else best_time(partial(hdbscan, X), 1, warm=False)
    return f"{n_rows:,} x {n_columns}", ours, peer, float(theirs), float(theirs / ours)


def main():
    header = ["table", "mixwell, s", "peer", "peer, s", "times as fast"]
    print_table("Clustering", header, (row(*job) for job in JOBS))
