"""Clear clusters, and the ways in which real tables spoil them."""

import numpy as np


def three(seed=0, n_rows=3000):
    """Three round clusters in four columns, each 6 along its own axis."""
    rng, truth = np.random.default_rng(seed), np.arange(n_rows) % 3
    return rng.standard_normal((n_rows, 4)) + 6 * np.eye(4)[truth], truth


# Each returns the table, whose first rows answer to those given, and the rows that it spoilt.


def flag(X, rng):
    return np.c_[X, rng.random(len(X)) < rng.uniform(0.03, 0.5)], []


def rating(X, rng):
    levels = rng.integers(3, 8)
    return np.c_[X, rng.choice(levels, len(X), p=rng.dirichlet(np.full(levels, 2)))], []


def zeros(X, rng):
    amounts = (
        rng.exponential(size=len(X)),
        rng.lognormal(3, 0.7, len(X)),
        rng.normal(50, 10, len(X)),
    )
    return np.c_[X, amounts[rng.integers(3)] * (rng.random(len(X)) > rng.uniform(0.5, 0.9))], []


def total(X, rng):
    sums, row = X[:, 0] + X[:, 1], rng.integers(len(X))
    sums[row] += rng.choice([5, -20, 1000])
    return np.c_[X, sums], [row]


def limit(X, rng):
    X, side = X.copy(), rng.choice([-1, 1])
    column = side * X[:, -1]
    X[:, -1] = side * np.maximum(column, np.quantile(column, rng.uniform(0.05, 0.3)))
    return X, []


def rounding(X, rng):
    step = rng.choice([0.5, 1, 1.5])
    return np.round(X / step) * step, []


def repeats(X, rng):
    rows = rng.choice(len(X), rng.choice([1, 5, 30]))
    return np.r_[X, X[rng.choice(rows, len(X) // 10)]], []


def outliers(X, rng):
    X, rows = X.copy(), rng.choice(len(X), len(X) // 100, replace=False)
    X[rows] = rng.normal(0, rng.choice([20, 100, 10_000]), (len(rows), X.shape[1]))
    return X, rows


FAULTS = (flag, rating, zeros, total, limit, rounding, repeats, outliers)
