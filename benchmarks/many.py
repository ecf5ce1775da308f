"""`fit_many` beside a loop over scikit-learn's default, on many small data sets."""

import time

import numpy as np
from sklearn import mixture
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_time, print_table
from mixwell import GaussianMixture, fit_many

N_ROWS = 200
MOST_LOOPED = 2000  # sets that scikit-learn fits; its time is scaled up to all


def data_sets(n_sets, n_columns, size, gaps):
    """Groups of uneven sizes and widths, with their centres `gaps` deviations apart."""
    rng, sets = np.random.default_rng(0), []
    for _ in range(n_sets):
        group = rng.choice(size, N_ROWS, p=rng.dirichlet(np.full(size, 8)))
        direction = rng.standard_normal(n_columns)
        centres = np.outer(np.arange(size), direction / np.linalg.norm(direction))
        noise = rng.standard_normal((N_ROWS, n_columns)) * rng.uniform(0.5, 1.5, size)[group, None]
        sets.append(centres[group] * rng.uniform(*gaps) + noise)
    return sets


def compare(n_sets, n_columns, size, gaps):
    sets = data_sets(n_sets, n_columns, size, gaps)
    estimator = GaussianMixture(size, random_state=0)
    fit_many(estimator, sets[:50])
    results = []
    ours = best_time(lambda: results.append(fit_many(estimator, sets)), 1, warm=False)
    models, looped = results[0], sets[:MOST_LOOPED]
    with threadpool_limits(1):  # its threads only slow it down on sets this small
        began = time.perf_counter()
        others = [mixture.GaussianMixture(size, random_state=0).fit(X) for X in looped]
        theirs = (time.perf_counter() - began) * n_sets / len(looped)
    triples = zip(models, others, looped, strict=False)
    lead = np.array([m.log_likelihood_ - other.score(X) * N_ROWS for m, other, X in triples])
    assert np.median(lead) > -1e-6
    spurious = np.mean([any("spurious" in n for n in m.notes_) for m in models[: len(looped)]])
    case = f"{n_sets:,} x {n_columns}, K = {size}, {gaps[0]} to {gaps[1]} apart"
    return (
        case,
        ours,
        theirs,
        theirs / ours,
        lead.mean(),
        f"{np.mean(lead < -1e-6):.2%}",
        f"{spurious:.2%}",
    )


def main():
    header = [
        "sets x columns",
        "fit_many s",
        "scikit-learn s",
        "ratio",
        "mean lead",
        "lower",
        "spurious",
    ]
    cases = [
        (10_000, 1, 2, (3, 6)),
        (10_000, 1, 2, (0, 3)),
        (2000, 1, 3, (3, 6)),
        (1000, 3, 3, (3, 6)),
    ]
    title = f"Data sets of {N_ROWS} rows. The lead is in total log-likelihood"
    print_table(title, header, (compare(*case) for case in cases))
