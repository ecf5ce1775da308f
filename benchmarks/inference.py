"""The bootstrap and the likelihood-ratio test, beside mclust's. Needs Rscript with mclust."""

from pathlib import Path

import numpy as np

from benchmarks.mclust import HAS_R, run_r
from benchmarks.timing import best_time, clusters, print_table
from mixwell import GaussianMixture, bootstrap, likelihood_ratio_test

FAITHFUL = Path(__file__).parent.parent / "examples/data/faithful.csv"

# The test is of 1 against 2 components, as mclust can't skip the steps before a later one.
MCLUST = """
model <- Mclust(x, {}, "VVV", verbose = FALSE)
first <- system.time(resamples <- MclustBootstrap(model, {}, verbose = FALSE))[3]
second <- system.time(test <- mclustBootstrapLRT(x, "VVV", {}, maxG = 1, verbose = FALSE))[3]
cat(first, mean(summary(resamples, what = "se")$mean), second, test$obs)
"""


def spread(model, n_rows):
    """The true mean standard error: that of fits to new data from the model."""
    refit = GaussianMixture(model.n_components, means_init=model.means_)
    return np.std([refit.fit(model.sample(n_rows)[0]).means_ for _ in range(100)], axis=0).mean()


def compare(name, X, size, n_resamples, n_simulations):
    their_bootstrap, their_error, their_test, their_statistic = run_r(
        MCLUST.format(size, n_resamples, n_simulations), X
    ).tolist()
    model, single = (GaussianMixture(k, random_state=0).fit(X) for k in (size, 1))

    def error():
        return bootstrap(model, X, n_resamples, 0).standard_errors["means"].mean()

    def statistic():
        return likelihood_ratio_test(single, X, n_simulations, 0).statistic

    ours = error(), statistic()
    # mclust ends a resample's EM early, which shrinks its errors where the clusters overlap.
    assert min(abs(ours[0] / e - 1) for e in (their_error, spread(model, len(X)))) < 0.15, ours
    assert ours[1] > their_statistic - 0.01, (ours, their_statistic)
    for task, count, function, theirs, *answers in (
        ("bootstrap", n_resamples, error, their_bootstrap, ours[0], their_error),
        ("test", n_simulations, statistic, their_test, ours[1], their_statistic),
    ):
        seconds = best_time(function, repeats=1, warm=False)
        yield name, task, count, seconds, theirs, theirs / seconds, *answers


def main():
    if not HAS_R:
        return print("\nThe benchmark of inference needs R with mclust.")
    cases = [
        ("faithful", np.loadtxt(FAITHFUL, delimiter=",", skiprows=1), 2, 999, 999),
        ("10,000 x 4", clusters(10_000, 4, 3, separation=4)[0], 3, 999, 199),
    ]
    print_table(
        "Uncertainty; the answer is the mean standard error of the means, or the statistic",
        ["data", "task", "resamples", "mixwell s", "mclust s", "ratio", "answer", "mclust's"],
        (row for case in cases for row in compare(*case)),
    )
