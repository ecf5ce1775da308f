"""`select` beside `Mclust(x)`, over the same 126 candidates, and how often it finds the true K."""

from pathlib import Path

import numpy as np
import pandas as pd

import mixwell
from benchmarks.mclust import HAS_R, mclust
from benchmarks.timing import best_time, clusters, print_table

ROOT = Path(__file__).parent.parent
SMALL = ("faithful", "iris", "diabetes", "banknote", "galaxies", "heights")
GENERATED = [(1000, 1, 3), (1000, 2, 3), (1000, 4, 4), (2000, 10, 5), (10_000, 4, 4)]
TILTS = {"round clusters": 0, "slightly oval": 0.25, "clearly oval": 1}


def datasets():
    for name in SMALL:
        frame = pd.read_csv(next(ROOT.glob(f"[et]*/data/{name}.csv")))
        yield name, frame.drop(columns="label", errors="ignore").to_numpy(float)
    for n_rows, n, size in GENERATED:
        yield f"{n_rows:,}, {n}, {size}", clusters(n_rows, n, size, 5, seed=1)[0]


def compare(name, X):
    def choose():
        return mixwell.select(X, n_components=range(1, 10), random_state=0).best

    best, (seconds, _, bic, size, *_) = choose(), mclust(X)
    own = best_time(choose, 2, warm=False)
    return (
        name,
        f"{best.bic(X):.2f} ({best.n_components})",
        f"{bic:.2f} ({size:.0f})",
        own,
        float(seconds),
        float(seconds / own),
    )


def finds_true_size(size, tilt, seed):
    rng = np.random.default_rng([size, seed])
    n = int(rng.integers(1, 6))
    centres = rng.standard_normal((size, n))
    centres *= 7 / (np.linalg.norm(centres[:, None] - centres, axis=2) + 1e9 * np.eye(size)).min()
    tilts = np.eye(n) + rng.standard_normal((size, n, n)) * tilt / n**0.5
    tilts /= np.linalg.norm(tilts, 2, axis=(1, 2), keepdims=True)
    labels = rng.choice(size, 500, p=rng.dirichlet(np.full(size, 10)))
    X = centres[labels] + np.einsum("nd,nde->ne", rng.standard_normal((500, n)), tilts[labels])
    return mixwell.select(X, random_state=seed).best.n_components == size


def main():
    if HAS_R:
        header = [
            "data",
            "mixwell: BIC (K)",
            "mclust: BIC (K)",
            "mixwell, s",
            "mclust, s",
            "speed-up",
        ]
        print_table("Selection", header, (compare(*data) for data in datasets()))
    found = (
        (
            k,
            *(
                sum(finds_true_size(k, tilt, seed) for seed in range(100))
                for tilt in TILTS.values()
            ),
        )
        for k in (1, 2, 4)
    )
    print_table(
        "Of 100 draws of 500 rows and 1 to 5 columns, the true K found", ["true K", *TILTS], found
    )
