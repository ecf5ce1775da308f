"""The whole default fit, search included, and what acceleration saves."""

import time

import numpy as np
from sklearn import mixture

import mixwell
from benchmarks.timing import best_time, clusters, print_table

APART = [(200_000, 1, 2, 12), (200_000, 2, 3, 12), (200_000, 4, 8, 12), (200_000, 8, 4, 12)]
APART += [(200_000, 8, 16, 12), (2_000_000, 4, 5, 12), (200_000, 32, 8, 12)]
OVERLAPPING = [(200_000, 2, 3, 2.5), (200_000, 8, 8, 2.5)]
SMALL = [(100, 1, 2, 6), (300, 2, 2, 6), (300, 4, 3, 4), (500, 8, 4, 4), (400, 3, 6, 4)]
PATIENCE = 30  # times our own time, after which the peer's is given as a bound


def time_to_reach(X, size, target, limit):
    """Seconds of scikit-learn's EM, restarted where it stalls, to come within 1 of the target."""
    began, seed = time.perf_counter(), 0
    while True:
        peer = mixture.GaussianMixture(
            size, tol=1e-8, max_iter=3, warm_start=True, random_state=seed
        )
        while not getattr(peer, "converged_", False):
            reached = peer.fit(X).lower_bound_ * len(X) > target - 1
            if reached or time.perf_counter() - began > limit:
                return time.perf_counter() - began, reached
            peer.max_iter += 3  # each call ends with a pass that one long fit wouldn't make
        seed += 1


def large_row(n_rows, n, size, separation):
    X = clusters(n_rows, n, size, separation, seed=1)[0]
    ours, peer = (m.GaussianMixture(size, random_state=0) for m in (mixwell, mixture))
    own, default = best_time(lambda: ours.fit(X), 2), best_time(lambda: peer.fit(X), 1)
    gain = ours.log_likelihood_ - peer.score(X) * n_rows
    seconds, reached = default, True
    if gain > 1:
        seconds, reached = time_to_reach(X, size, ours.log_likelihood_, PATIENCE * own)
    same = f"{'' if reached else 'over '}{seconds / own:.1f}"
    kind = "apart" if separation > 5 else "overlapping"
    return f"{n_rows:,}, {n}, {size}", kind, own * 1e3, default / own, f"{gain:,.1f}", same


def small_row(n_rows, n, size, separation):
    X = clusters(n_rows, n, size, separation, seed=1)[0]
    ours = mixwell.GaussianMixture(size, random_state=0)
    peer = mixture.GaussianMixture(size, n_init=10, random_state=0)
    own, theirs = best_time(lambda: ours.fit(X)), best_time(lambda: peer.fit(X))
    return f"{n_rows}, {n}, {size}", own * 1e3, theirs * 1e3, theirs / own


def passes_needed(seed):
    """Plain and accelerated, from one start to within 1e-6 of the optimum."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(20_000) + 1.5 * rng.integers(2, size=20_000)
    start = {"weights_init": [0.5, 0.5], "means_init": np.quantile(x, [0.25, 0.75]), "tol": 0}
    start["covariances_init"] = [x.var()] * 2
    fast = mixwell.GaussianMixture(2, max_iter=400, **start).fit(x)
    plain = mixwell.GaussianMixture(2, max_iter=15_000, accelerate=False, **start).fit(x)
    target = max(fast.log_likelihood_, plain.log_likelihood_) - 1e-6
    steps = [np.count_nonzero(model.history_ <= target) + 1 for model in (plain, fast)]
    return steps[0] + 1, fast.set_params(max_iter=int(steps[1])).fit(x).n_passes_


def main():
    header = ["N, D, K", "clusters", "mixwell, ms", "speed-up on the default"]
    header += ["log-likelihood gained", "speed-up to the same likelihood"]
    print_table(
        "Default fit beside scikit-learn", header, (large_row(*c) for c in APART + OVERLAPPING)
    )
    header = ["N, D, K", "mixwell, ms", "scikit-learn with n_init=10, ms", "speed-up"]
    print_table("Default fit to small data", header, (small_row(*case) for case in SMALL))
    plain, fast = np.sum([passes_needed(seed) for seed in range(20)], axis=0)
    title = "Passes on N(0, 1) and N(1.5, 1), 20,000 rows, over 20 seeds"
    print_table(
        title,
        ["plain, at most 15,000 a seed", "accelerated", "share"],
        [(plain, fast, float(fast / plain))],
    )
