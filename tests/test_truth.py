import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from mixwell.presentation.truth import compare


@pytest.mark.parametrize("seed", range(20))
def test_against_scikit_learn_and_every_matching(seed):
    rng = np.random.default_rng(seed)
    found, known = (rng.integers(rng.integers(1, 5), size=30) for _ in range(2))
    weights = rng.integers(0, 5, 30)
    result = compare(found, known, weights)
    found, known = found.repeat(weights), known.repeat(weights)
    assert result.ari == pytest.approx(adjusted_rand_score(known, found))
    best = max(np.mean(np.array(p)[found] == known) for p in itertools.permutations(range(4)))
    assert result.accuracy == pytest.approx(best)


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series, lambda v: np.array(v, object)])
@pytest.mark.parametrize("truth", [["b", None, "a", "a", "b"], [2.0, np.nan, 1.0, 1.0, 2.0]])
def test_rows_of_unknown_class_are_left_out(kind, truth):
    result = compare([0, 0, -1, -1, 0], kind(truth))
    assert (result.accuracy, result.ari, result.n_unknown) == (1, 1, 1)
    assert result.components == [-1, 0]
    assert result.table.tolist() == [[2, 0], [0, 2]]


def test_the_scale_of_survey_weights_changes_nothing(rng):
    found, known, weights = rng.integers(3, size=50), rng.integers(2, size=50), rng.random(50)
    small, large = (compare(found, known, survey_weight=weights * f) for f in (1e-3, 1e3))
    assert small.ari == pytest.approx(large.ari)
    assert large.table.sum() == pytest.approx(50)


@pytest.mark.parametrize(
    ("truth", "message"),
    [([1, 2], "each of the 3 rows"), ("label", "each of the 3 rows"), ([None] * 3, "no class")],
)
def test_bad_truth(truth, message):
    with pytest.raises(ValueError, match=message):
        compare([0, 1, 1], truth)
