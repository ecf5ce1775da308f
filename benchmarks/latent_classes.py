"""Default categorical and mixed fits, beside StepMix with ten starts."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from stepmix import StepMix

from benchmarks.timing import best_time, clusters, print_table
from mixwell import CategoricalMixture, MixedMixture

GSS82 = Path(__file__).parents[2] / "shared/reference/data/gss82.csv"
N_ROWS, SIZE = 100_000, 4


def answers(classes, n_columns):
    rng = np.random.default_rng(1)
    bounds = rng.dirichlet(np.full(3, 2.0), (SIZE, n_columns)).cumsum(axis=2)[classes]
    return (rng.random((len(classes), n_columns, 1)) > bounds[..., :2]).sum(axis=2)


def cases():
    if GSS82.exists():
        frame = pd.read_csv(GSS82)
        codes = np.column_stack([pd.factorize(frame[name])[0] for name in frame])
        yield "gss82", codes, CategoricalMixture(3), "categorical"
    scores, classes = clusters(N_ROWS, 10, SIZE)
    yield "100,000 x 20 categorical", answers(classes, 20), CategoricalMixture(SIZE), "categorical"
    mixed = MixedMixture(
        SIZE, covariance_type="diag", families=dict.fromkeys(range(10, 20), "categorical")
    )
    blocks = {
        "scores": {"model": "gaussian_diag", "n_columns": 10},
        "answers": {"model": "categorical", "n_columns": 10},
    }
    yield "100,000 x 20 mixed", np.hstack([scores, answers(classes, 10)]), mixed, blocks


def compare(name, X, model, measurement):
    ours = best_time(lambda: model.set_params(random_state=0).fit(X))
    peer = StepMix(
        model.n_components, measurement=measurement, n_init=10, random_state=0, progress_bar=0
    )
    began = time.perf_counter()
    peer.fit(X)
    theirs = time.perf_counter() - began
    lead = model.log_likelihood_ - peer.score(X) * len(X)
    assert lead > -0.01, lead
    return name, model.n_components, ours, theirs, theirs / ours, lead


def main():
    print_table(
        "Latent classes",
        ["data", "components", "mixwell s", "StepMix s", "ratio", "lead in log-likelihood"],
        (compare(*case) for case in cases()),
    )
