"""`MixtureClustering` on labelled sets, beside its peers, and how its count varies by seed."""

from collections import Counter

import numpy as np
from genieclust import Genie
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from benchmarks.labelled import further, labelled, recorded
from benchmarks.mclust import mclust
from benchmarks.timing import print_table
from mixwell import MixtureClustering

SEEDS = range(10)


def index(truths, labels):
    """The best over the columns of true labels, without their rows of noise."""
    return max(adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]) for truth in truths)


def hdbscan(X):
    return HDBSCAN(max(5, len(X) // 100), copy=True).fit_predict(X)


def by_mclust(X, count=None):
    arguments = f", G = {count}" * bool(count) + ", modelNames = c('EEI', 'VVI')" * (
        X.shape[1] > 40
    )
    return found[-1] if (found := mclust(X, arguments)) else np.zeros(len(X))


def peers(X, truths, count):
    """As the recorded figures were made: distances get standardised columns."""
    given = {
        "mclust": by_mclust(X, count),
        "scikit-learn": GaussianMixture(count, random_state=0).fit_predict(X),
        "k-means": KMeans(count, n_init=10, random_state=0).fit_predict(scale(X)),
        "Genie": Genie(n_clusters=count).fit_predict(scale(X)),
    }
    auto = {"mclust": by_mclust(X), "HDBSCAN": hdbscan(scale(X))}
    return {
        "given": {name: index(truths[:1], labels) for name, labels in given.items()},
        "auto": {name: index(truths, labels) for name, labels in auto.items()},
    }


def score_rows(title, sets, folder=None):
    scores = {"given": [], "auto": []}
    for name, X, truths in sets:
        count = len(set(truths[0]) - {-1})
        theirs = (
            {t: recorded(folder, name, t) for t in scores} if folder else peers(X, truths, count)
        )
        for task, n, known in ("given", count, truths[:1]), ("auto", None, truths):
            labels = MixtureClustering(n, random_state=0).fit_predict(X)
            scores[task].append({"mixwell": index(known, labels), **theirs[task]})
    for task, rows in scores.items():
        means = (
            {key: np.mean([row.get(key) or 0 for row in rows]) for key in rows[0]} if rows else {}
        )
        yield f"{title} ({len(rows)})", task, ", ".join(f"{k} {v:.3f}" for k, v in means.items())


def quality():
    yield from score_rows("tables", labelled("tables"), "tables")
    yield from score_rows("shapes", labelled("shapes"), "shapes")
    yield from score_rows("further tables, tuned on", further(False))
    yield from score_rows("further tables, unseen", further(True))


def by_seed(folder):
    steady, matched, unmatched = [], [], []
    for _, X, truths in labelled(folder):
        models = [MixtureClustering(random_state=seed).fit(X) for seed in SEEDS]
        steady.append(Counter(model.n_clusters_ for model in models).most_common(1)[0][1] >= 9)
        for k, stability in enumerate(models[0].stability_ if models[0].n_clusters_ > 1 else ()):
            own, classes = models[0].labels_ == k, (t == c for t in truths for c in set(t))
            overlap = max((own & other).sum() / (own | other).sum() for other in classes)
            (matched if overlap > 0.75 else unmatched).append(stability)
    return folder, f"{sum(steady)} of {len(steady)}", np.mean(matched), np.mean(unmatched)


def main():
    print_table("Mean adjusted Rand index", ["sets", "count", "index"], quality())
    header = ["sets", "same count in 9 of 10 seeds", "stability of true clusters", "of others"]
    print_table("Steadiness", header, map(by_seed, ("tables", "shapes")))
