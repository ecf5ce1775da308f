"""How often `MixtureClustering` finds one cluster in draws from one population."""

from itertools import cycle, islice

import numpy as np

from benchmarks.timing import print_table
from mixwell import MixtureClustering

SHAPES = [(n, d) for n in (200, 500, 1000, 3000) for d in (1, 2, 3, 5, 10)] * 2
SHAPES += [(20_000, 2), (100_000, 1), (100_000, 4), (20_000, 10)]


def normal(rng, n, d):
    """With a correlation of 0 or 0.5."""
    return rng.standard_normal((n, d)) + rng.integers(2) * rng.standard_normal((n, 1))


POPULATIONS = {
    "normal": normal,
    "log-normal": lambda rng, n, d: np.exp(0.8 * normal(rng, n, d)),
    "Student-t": lambda rng, n, d: normal(rng, n, d) / np.sqrt(rng.chisquare(3, (n, 1)) / 3),
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "truncated": lambda rng, n, d: (X := normal(rng, 4 * n, d))[X[:, 0] > 0][:n],
    "rounded": lambda rng, n, d: np.round(normal(rng, n, d)),
    "negative binomial": lambda rng, n, d: rng.negative_binomial(2, 0.3, (n, d)),
}


def row(name, n_draws=100):
    rng, split = np.random.default_rng(7), []
    for seed, shape in enumerate(islice(cycle(SHAPES), n_draws)):
        model = MixtureClustering(random_state=seed).fit(POPULATIONS[name](rng, *shape))
        split += ["{} x {}".format(*shape)] * (model.n_clusters_ > 1)
    return name, f"{n_draws - len(split)} of {n_draws}", ", ".join(split)


def main():
    print_table("One population", ["population", "one cluster", "split"], map(row, POPULATIONS))
