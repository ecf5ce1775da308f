"""EM step by step on one column, and how many components the data can show.

Two of the three groups overlap so much that BIC sees only one, until they are made narrower.
Run as `python one_column.py [FOLDER]`.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from mixwell import GaussianMixture, iterations, select
from mixwell.presentation.plots import plot_iterations


def draw(deviation, seed=0):
    """1,000 values around each of 6, 8 and 20."""
    return np.random.default_rng(seed).normal(np.repeat([6, 8, 20], 1000), deviation)


def main(folder="."):
    values = draw(3)
    model = GaussianMixture(
        3,
        covariance_type="spherical",
        means_init=[[2], [9], [18]],
        covariances_init=[9, 9, 9],
        fixed=("weights",),
    )
    steps = iterations(model, values)
    print(model.summary(trace=steps))

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="tight")
    model.plot(values, ax=axes[0])
    plot_iterations(steps, ax=axes[1:])
    figure.savefig(Path(folder, "one-column.png"))

    chosen = {s: select(draw(s), random_state=0).best.n_components for s in (3, 0.5)}
    for deviation, size in chosen.items():
        print(f"With a standard deviation of {deviation}, BIC chooses {size} components.")
    return steps, chosen


if __name__ == "__main__":
    main(*sys.argv[1:])
