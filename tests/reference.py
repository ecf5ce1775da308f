"""Reference data, reference values and small generators for the tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
_SHARED = ROOT.parent / "shared/reference/data", ROOT.parent / "shared/groups/tables"
_FOLDERS = ROOT / "tests/data", ROOT / "examples/data", *_SHARED
MCLUST = json.loads((ROOT / "tests/data/mclust.json").read_text())
FAMILIES = json.loads((ROOT / "tests/data/families.json").read_text())
SKLEARN_TYPES = ("full", "tied", "diag", "spherical")


def dataset(name):
    """The features as a frame, and the known classes or None. Skips if the file is absent."""
    for path in (folder / f"{name}.csv" for folder in _FOLDERS):
        if path.exists():
            frame = pd.read_csv(path)
            return frame.drop(columns="label", errors="ignore"), frame.get("label")
    pytest.skip(f"{name}.csv may not be redistributed")


def two(seed=0):
    """300 draws of N(0, 1) and 300 of N(6, 1), as one column."""
    return (np.random.default_rng(seed).standard_normal(600) + np.repeat([0, 6], 300))[:, None]


def blobs(n_rows, n_columns, size, separation=8.0, seed=0):
    """Rows and their components: tilted clusters whose centres are at least `separation` apart."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((size, n_columns))
    distances = np.linalg.norm(centres[:, None] - centres, axis=2) + 1e9 * np.eye(size)
    centres *= separation / distances.min()
    tilts = (
        np.eye(n_columns) + rng.standard_normal((size, n_columns, n_columns)) * 0.3 / n_columns**0.5
    )
    labels = rng.permutation(n_rows) % size
    noise = rng.standard_normal((n_rows, n_columns))
    for k in range(size):
        noise[labels == k] = noise[labels == k] @ tilts[k]
    return centres[labels] + noise, labels


def textbook(steps):
    return {"max_iter": steps, "tol": 0, "accelerate": False}


def start_for(X, size, kind="full"):
    """A complete start in scikit-learn's shapes."""
    n = X.shape[1]
    precisions = {"tied": np.eye(n), "diag": np.ones((size, n)), "spherical": np.ones(size)}
    return {
        "covariance_type": kind,
        "weights_init": np.full(size, 1 / size),
        "means_init": np.nan_to_num(X[:size]),
        "precisions_init": precisions.get(kind, np.tile(np.eye(n), (size, 1, 1))),
    }


def assert_never_falls(model):
    assert np.diff(model.history_).min(initial=0) >= -1e-9 * max(1, abs(model.log_likelihood_))
