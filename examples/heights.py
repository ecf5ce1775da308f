"""Men and women, told apart by height and weight alone. Run as `python heights.py [FOLDER]`."""

import sys
from pathlib import Path

import polars as pl

from mixwell import GaussianMixture

PEOPLE = pl.read_csv(Path(__file__).parent / "data" / "heights.csv")


def main(folder="."):
    table = PEOPLE.select("height", "weight")
    model = GaussianMixture(
        2,
        weights_init=[0.4, 0.6],
        means_init=[[175, 75], [160, 60]],
        covariances_init=[[[30, 7], [7, 30]], [[30, 5], [5, 30]]],
    ).fit(table)
    sex = PEOPLE["label"].replace_strict({0: "female", 1: "male"})
    print(model.summary(table, truth=sex))
    model.plot(table).figure.savefig(Path(folder, "heights.png"))
    return model


if __name__ == "__main__":
    main(*sys.argv[1:])
