"""The test of K against K + 1 components."""

import numpy as np
import pandas as pd
import pytest
from reference import dataset, two
from scipy import sparse

import mixwell
from mixwell import GaussianMixture, likelihood_ratio_test
from mixwell.inference.refit import refit
from mixwell.inference.simulation import Simulator


def test_faithful_has_mclusts_statistic():
    X, seen = dataset("faithful")[0], []
    model = GaussianMixture().fit(X)
    result = likelihood_ratio_test(model, X, 199, 0, lambda *counts: seen.append(counts))
    assert result.statistic == pytest.approx(319.07, abs=0.01)
    assert (result.p_value, seen[-1][0] / seen[-1][1]) == (1 / 200, 1)
    assert result.alternative.log_likelihood_ == pytest.approx(-1130.264, abs=1e-3)
    assert str(result).startswith("1 against 2 components: likelihood ratio 319.07, p = 0.005")
    again = likelihood_ratio_test(model.set_params(n_jobs=1), X, 199, 0)
    assert (again.simulated == result.simulated).all()


def test_p_values_are_uniform_where_the_model_is_true():
    p_values = []
    for seed in range(60):
        X = np.random.default_rng(seed).standard_normal((80, 2))
        model = GaussianMixture(n_init=4).fit(X)
        p_values.append(likelihood_ratio_test(model, X, 19, seed).p_value)
    assert np.mean(p_values) == pytest.approx(0.525, abs=0.11)  # three standard errors
    assert np.sum(np.array(p_values) <= 0.05) <= 8


def two_groups(name, rng):
    group = np.arange(400) % 2
    x = rng.standard_normal((400, 2)) + 5 * group[:, None]
    answers = rng.random((400, 5)) < 0.15 + 0.7 * group[:, None]
    counts = rng.multinomial(rng.integers(5, 60, 400), np.array([[3, 1, 1], [1, 1, 3]])[group] / 5)
    gaps = rng.random((400, 5)) < 0.1
    return {
        "gaps": (GaussianMixture(), np.where(gaps[:, :2], np.nan, x)),
        "noise": (GaussianMixture(noise=True), np.vstack([x, rng.uniform(-20, 20, (40, 2))])),
        "log": (GaussianMixture(transforms={0: "log"}, covariance_type="tied"), np.exp(x[:, 0])),
        "constant": (GaussianMixture(), np.column_stack([x, np.ones(400)])),
        "equal weights": (GaussianMixture(fixed="weights"), x),
        "student": (mixwell.StudentMixture(dofs_init=30, fixed="dofs"), x),
        "poisson": (mixwell.PoissonMixture(), rng.poisson(2 + 6 * group)),
        "multinomial": (mixwell.MultinomialMixture(), counts),
        "sparse": (mixwell.MultinomialMixture(), sparse.csr_array(counts)),
        "categorical": (mixwell.CategoricalMixture(), np.where(gaps, np.nan, answers)),
        "mixed": (mixwell.MixedMixture(), pd.DataFrame({"x": x[:, 0], "a": answers[:, 0]})),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        "gaps",
        "noise",
        "log",
        "constant",
        "equal weights",
        "student",
        "poisson",
        "multinomial",
        "sparse",
        "categorical",
        "mixed",
    ],
)
def test_one_component_is_rejected_and_two_are_not(name, rng):
    model, X = two_groups(name, rng)
    first = likelihood_ratio_test(model.fit(X), X, 99, 0)
    assert first.p_value == 0.01
    gain = first.alternative.score(X) - model.score(X)
    assert first.statistic == pytest.approx(2 * X.shape[0] * gain, abs=0.01)
    assert likelihood_ratio_test(first.alternative, X, 99, 0).p_value > 0.02


def simulated(model, X, rng, **row_args):
    data, _, _, null, _ = refit(model.fit(X, **row_args).to_result(), X, rng, row_args)
    return Simulator(null, data).draw(3, rng)


def test_simulations_keep_gaps_totals_and_the_number_of_rows(rng):
    model, X = two_groups("categorical", rng)
    counts = rng.integers(1, 4, 400)
    rows, owner = simulated(model, X, rng, sample_weight=counts)
    for one in range(3):
        weights = rows.row_weights[owner == one]
        assert weights.sum() == counts.sum()
        assert (weights @ np.isnan(rows.values[owner == one]) == counts @ np.isnan(X)).all()
    model, X = two_groups("multinomial", rng)
    assert (simulated(model, X, rng).rows.values.sum(axis=1) == np.tile(X.sum(axis=1), 3)).all()


def test_the_scale_of_survey_weights_changes_nothing(rng):
    X, weights = rng.standard_normal(500), rng.uniform(500, 1500, 500)
    model = GaussianMixture().fit(X, survey_weight=weights)
    large, small = (
        likelihood_ratio_test(model, X, 99, 0, survey_weight=w) for w in (weights, weights / 1e6)
    )
    assert large.p_value == pytest.approx(small.p_value, abs=0.03)
    assert large.p_value > 0.05


def test_a_small_far_group_is_found(rng):
    X = rng.standard_normal((2000, 6))
    X[:30, 3] += 7
    assert likelihood_ratio_test(GaussianMixture().fit(X), X, 19, 0).p_value == 0.05


@pytest.mark.parametrize(
    ("settings", "row_args", "message"),
    [
        ({"means_init": [0], "fixed": "means"}, {}, "where to fix the means"),
        ({}, {"labels": np.zeros(600)}, "no labels"),
        ({}, {"sample_weight": np.full(600, 1.5)}, "whole numbers"),
        ({}, {"sample_weight": np.full(600, 1e9)}, "in memory"),
    ],
)
def test_what_cannot_be_tested_is_refused(settings, row_args, message):
    with pytest.raises(ValueError, match=message):
        likelihood_ratio_test(GaussianMixture(**settings).fit(two()), two(), **row_args)
