"""Pictures, the summary and the report, beside a script of scikit-learn and matplotlib.

The script predicts every row and draws it as a point or into a histogram, and nothing else.
"""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers import scikit_learn_twin
from benchmarks.timing import best_time, clusters, peak_megabytes, print_table
from mixwell import GaussianMixture, animate, iterations, report
from mixwell.presentation.drawing.style import SIZE
from mixwell.presentation.plots import DPI, save_plot

SHAPES = (300, 2, 2), (1_000_000, 1, 3), (1_000_000, 2, 8), (1_000_000, 8, 16)


def script(peer, X):
    ax, labels = Figure(SIZE).subplots(), peer.predict(X)
    if X.shape[1] == 1:
        ax.hist([X[labels == k, 0] for k in range(peer.n_components)], 100, stacked=True)
    else:
        for k in range(peer.n_components):
            ax.plot(*X[labels == k, :2].T, ".", markersize=2)
    ax.figure.savefig(io.BytesIO(), dpi=DPI)


def measure(folder, n_rows, n_columns, size):
    X = clusters(n_rows, n_columns, size, separation=6)[0]
    model = GaussianMixture(size, means_init=X[:size], tol=1e-3)
    steps, peer = iterations(model, X[:20_000]), scikit_learn_twin(model)
    assert np.mean(peer.predict(X[:20_000]) == model.predict(X[:20_000])) > 0.9999
    plot, baseline = partial(save_plot, model, X, folder / "plot.png"), partial(script, peer, X)
    others = (
        partial(model.summary, X),
        partial(report, model, X),
        partial(animate, steps[:10], X, folder / "em.gif"),
    )
    own, theirs = best_time(plot), best_time(baseline, 1)
    return (
        f"{n_rows:,} x {n_columns}, K = {size}",
        *(own, theirs, theirs / own, peak_megabytes(plot), peak_megabytes(baseline)),
        *(best_time(other, 1, warm=False) for other in others),
    )


def main():
    header = "data", "plot", "script", "ratio", "plot MB", "script MB"
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Drawing, in seconds",
            (*header, "summary(X)", "report", "animation of up to 10 frames"),
            (measure(Path(folder), *shape) for shape in SHAPES),
        )
