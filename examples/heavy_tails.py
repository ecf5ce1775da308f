"""Outliers pull a Gaussian mixture away from the groups, and leave a Student-t mixture in place.

The data are Old Faithful's eruptions, standardised, among 150 points of uniform noise.
Run as `python heavy_tails.py [FOLDER]`.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

from mixwell import GaussianMixture, StudentMixture, animate, iterations


def main(folder="."):
    table = pl.read_csv(Path(__file__).parent / "data" / "faithful_noisy.csv").drop("label")
    gaussian = GaussianMixture(2, random_state=0).fit(table)
    student = StudentMixture(2, random_state=0)
    steps = iterations(student, table)  # fits it, and keeps every iteration
    print(student.summary())

    figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 4.4), sharey=True, layout="tight")
    gaussian.plot(table, ax=left, levels=[0.5]).set_title("Gaussian", loc="left")
    student.plot(table, ax=right, levels=[0.5]).set_title("Student-t", loc="left")
    right.set_ylabel("")
    figure.savefig(Path(folder, "student-vs-gaussian.png"), dpi=110)
    animate(steps, table, Path(folder, "heavy-tails.gif"), levels=[0.5])
    return gaussian, student


if __name__ == "__main__":
    main(*sys.argv[1:])
