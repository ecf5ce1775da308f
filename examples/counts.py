"""Three kinds of rows among counts over four items. Run as `python counts.py [FOLDER]`."""

import sys
from pathlib import Path

import numpy as np

from mixwell import MultinomialMixture

WEIGHTS = [0.2, 0.5, 0.3]
PROBABILITIES = np.array(
    [[0.418, 0.068, 0.118, 0.396], [0.096, 0.201, 0.396, 0.308], [0.200, 0.274, 0.282, 0.244]]
)
PROBABILITIES /= PROBABILITIES.sum(axis=1, keepdims=True)


def draw(seed):
    """1,000 rows of 500 to 599 trials, and the kind of each."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(3, 1000, p=WEIGHTS)
    return rng.multinomial(rng.integers(500, 600, 1000), PROBABILITIES[kinds]), kinds


def main(folder="."):
    counts, kinds = draw(seed=0)
    model = MultinomialMixture(3, random_state=0).fit(counts)
    print(model.summary(counts, truth=kinds))
    model.plot().figure.savefig(Path(folder, "counts.png"))
    return model


if __name__ == "__main__":
    main(*sys.argv[1:])
