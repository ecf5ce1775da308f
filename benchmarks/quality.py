"""Default fits to public data with known classes, at the true K with full covariances.

The data come from R's packages mclust, MASS, cluster and mlbench, and from scikit-learn.
"""

import numpy as np
from sklearn import datasets, mixture
from sklearn.metrics import adjusted_rand_score

import mixwell
from benchmarks.mclust import HAS_R, mclust, r_dataset
from benchmarks.timing import best_time, print_table

SEEDS = 20
R_DATA = {
    "iris": ("datasets", "iris", "1:4", "d$Species"),
    "diabetes": ("mclust", "diabetes", "-1", "d$class"),
    "banknote": ("mclust", "banknote", "-1", "d$Status"),
    "thyroid": ("mclust", "thyroid", "-1", "d$Diagnosis"),
    "wdbc, means": ("mclust", "wdbc", "3:12", "d$Diagnosis"),
    "wdbc": ("mclust", "wdbc", "3:32", "d$Diagnosis"),
    "crabs": ("MASS", "crabs", "4:8", "paste(d$sp, d$sex)"),
    "cats": ("MASS", "cats", "2:3", "d$Sex"),
    "Pima": ("MASS", "Pima.te", "1:7", "d$type"),
    "synth": ("MASS", "synth.te", "1:2", "d$yc"),
    "ruspini": ("cluster", "ruspini", "1:2", "rep(1:4, c(20, 23, 17, 15))"),
    "Vehicle": ("mlbench", "Vehicle", "1:18", "d$Class"),
    "Vowel": ("mlbench", "Vowel", "2:10", "d$Class"),
    "Satellite, centre": ("mlbench", "Satellite", "17:20", "d$classes"),
    "Satellite": ("mlbench", "Satellite", "1:36", "d$classes"),
}


def public_data():
    yield "wine", *datasets.load_wine(return_X_y=True)
    for name, where in R_DATA.items():
        yield name, *r_dataset(*where)


def is_sound(model, X):
    """By the plain rule: enough rows in each component, and none on scikit-learn's ridge."""
    enough = model.weights_.min() * len(X) >= 2 * (X.shape[1] + 1)
    return enough and np.linalg.eigvalsh(model.covariances_).min() > 2e-6 * min(
        1, X.var(axis=0).min()
    )


def compare(name, X, classes):
    size, n = len(set(classes)), X.shape[1]
    fits = [mixwell.GaussianMixture(size, random_state=s).fit(X) for s in range(SEEDS)]
    peers = [mixture.GaussianMixture(size, random_state=s).fit(X) for s in range(SEEDS)]
    no_fit = np.nan, np.nan, 0, 0, 0, None
    found = mclust(X, f", G = {size}, modelNames = 'VVV'") or no_fit
    seconds, likelihood, _, _, smallest, found = found
    bars = [peer.score(X) * len(X) if is_sound(peer, X) else -np.inf for peer in peers]
    bars = np.maximum(bars, likelihood if smallest >= 2 * (n + 1) else -np.inf)
    reached = np.array([fit.log_likelihood_ for fit in fits])
    sound = [not any("spurious" in note for note in fit.notes_) for fit in fits]
    ours, peer = fits[0], peers[0]
    ten = mixture.GaussianMixture(size, n_init=10, random_state=0)
    return (
        f"{name} ({len(X)}, {n}, {size})",
        f"{ours.log_likelihood_:.2f} / {peer.score(X) * len(X):.2f} / {likelihood:.2f}",
        " / ".join(
            "nan" if c is None else f"{adjusted_rand_score(classes, c):.2f}"
            for c in (ours.predict(X), peer.predict(X), found)
        ),
        " / ".join(
            f"{t * 1e3:.0f}"
            for t in (best_time(lambda: ours.fit(X)), best_time(lambda: peer.fit(X)), seconds)
        ),
        best_time(lambda: ten.fit(X), 1, warm=False) * 1e3,
        int(np.sum((reached > bars - 0.01) & sound)),
        int(np.max(np.sum(np.abs(reached - reached[:, None]) < 0.01, axis=1))),
    )


def main():
    if not HAS_R:
        return print("\nThe benchmark of quality needs R with mclust, MASS, cluster and mlbench.")
    header = ["data (N, D, K)", "log-likelihood", "adjusted Rand index", "ms", "n_init=10, ms"]
    header += [f"seeds of {SEEDS} that match both", "that agree"]
    title = "Default fits: mixwell / scikit-learn / mclust"
    print_table(title, header, (compare(*data) for data in public_data()))
