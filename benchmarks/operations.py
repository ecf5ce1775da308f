"""What a fitted model does, for every family, beside the fastest peer with the same parameters."""

import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import mixwell
from benchmarks import peers
from benchmarks.timing import best_time, clusters, peak_megabytes, print_table

SIZE, N_COLUMNS = 16, 8
METHODS = ("predict", "predict_proba", "score_samples", "score", "sample")


def models():
    """Each family's model, and the number of rows that counts as large."""
    rng = np.random.default_rng(0)
    weights, means = np.full(SIZE, 1 / SIZE), rng.standard_normal((SIZE, N_COLUMNS))
    matrices = [np.cov(rng.standard_normal((N_COLUMNS, 50))) for _ in range(SIZE)]
    shares, tables = (
        rng.dirichlet([5] * N_COLUMNS, SIZE),
        list(rng.dirichlet([5] * 3, (N_COLUMNS, SIZE))),
    )
    yield "gaussian", mixwell.GaussianMixture.from_parameters(weights, means, matrices), 1_000_000
    yield "student", mixwell.StudentMixture.from_parameters(weights, means, matrices, 5), 200_000
    yield "poisson", mixwell.PoissonMixture.from_parameters(weights, 40 * shares), 200_000
    yield (
        "multinomial",
        mixwell.MultinomialMixture.from_parameters(weights, shares, n_trials=40),
        200_000,
    )
    yield "categorical", mixwell.CategoricalMixture.from_parameters(weights, tables), 200_000
    families = dict(enumerate(["gaussian"] * N_COLUMNS + ["categorical"] * N_COLUMNS))
    parameters = {"means": means, "covariances": np.ones(means.shape), "probabilities": tables}
    mixed = mixwell.MixedMixture.from_parameters(
        weights, **parameters, families=families, covariance_type="diag"
    )
    yield "mixed", mixed, 200_000


def twins(family, model, X):
    if family in ("gaussian", "poisson") and peers.HAS_POMEGRANATE:
        yield "pomegranate", peers.pomegranate_twin(model)
    if family == "gaussian":
        yield "scikit-learn", peers.scikit_learn_twin(model)
    elif family == "student":
        yield "studenttmixture", peers.student_twin(model)
    elif family in ("categorical", "mixed"):
        yield "StepMix", peers.stepmix_twin(model, X)
    else:
        yield "NumPy formula", peers.formula_twin(model)


def milliseconds(call, n_rows):
    return best_time(call, 200 if n_rows < 1000 else 2) * 1e3


def compare(model, others, method, X):
    argument = len(X) if method == "sample" else X
    own = partial(getattr(model, method), argument)
    calls = {
        name: partial(getattr(peer, method), argument)
        for name, peer in others.items()
        if hasattr(peer, method)
    }
    if method != "sample":
        for call in calls.values():
            assert np.mean(np.isclose(own(), call(), atol=1e-4)) > 0.9999
    times = {name: milliseconds(call, len(X)) for name, call in calls.items()}
    fastest, time = min(times, key=times.get), milliseconds(own, len(X))
    return (
        time,
        fastest,
        times[fastest],
        times[fastest] / time,
        *map(peak_megabytes, (own, calls[fastest])),
    )


def method_rows():
    for family, model, n_rows in models():
        X = model.sample(n_rows, random_state=0)[0].astype(float)
        others = dict(twins(family, model, X))
        by_row = any(hasattr(peer, "score_samples") for peer in others.values())
        for method in (m for m in METHODS if m != ("score" if by_row else "score_samples")):
            for rows in (X[: 300 if method == "sample" else 1], X):
                yield family, method, f"{len(rows):,}", *compare(model, others, method, rows)


def other_rows(path):
    """No peer does these alike, so each has a baseline."""
    for family, model, n_rows in models():
        X = model.sample(min(n_rows, 200_000), random_state=0)[0].astype(float)
        if family != "multinomial":
            gapped = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
            pair = partial(model.impute, gapped), partial(model.predict_proba, X)
            yield f"impute, {family}, {len(X):,} rows", "predict_proba without gaps", pair
    model = mixwell.GaussianMixture(SIZE).fit(clusters(5000, N_COLUMNS, SIZE, 12)[0])

    def pickled():
        path.write_bytes(pickle.dumps(model))
        return pickle.loads(path.read_bytes())

    yield "save and load", "pickle", (lambda: (model.save(path), mixwell.load(path)), pickled)
    lines = (f"from {name} import GaussianMixture" for name in ("mixwell", "sklearn.mixture"))
    yield (
        "import",
        "scikit-learn",
        [partial(subprocess.check_call, [sys.executable, "-c", line]) for line in lines],
    )


def main():
    header = ["family", "operation", "rows", "mixwell, ms", "fastest peer", "peer, ms", "speed-up"]
    title = f"Fitted models of {SIZE} components and {N_COLUMNS} columns (mixed: twice that)"
    print_table(title, [*header, "mixwell, MB", "peer, MB"], method_rows())
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            (name, best_time(own) * 1e3, baseline, best_time(other) * 1e3, peak_megabytes(own))
            for name, baseline, (own, other) in other_rows(Path(folder, "model.json"))
        )
        print_table(
            "Other operations",
            ["operation", "mixwell, ms", "baseline", "baseline, ms", "mixwell, MB"],
            rows,
        )
