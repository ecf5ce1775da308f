"""The example of docs/own-family.md, run as it is printed."""

import re

import numpy as np
import pytest
from reference import ROOT, assert_never_falls
from scipy import optimize, stats

import mixwell


@pytest.fixture(scope="module")
def page():
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/own-family.md").read_text(), re.S
    ):
        exec(block, names)
    return names


def test_the_selected_model_is_scipys_maximum(page):
    def loss(values):
        densities = stats.expon.pdf(page["X"], scale=values[1:])
        return -np.log(densities @ [values[0], 1 - values[0]]).sum()

    model, best = page["model"], optimize.minimize(loss, [0.7, 1, 12], method="Nelder-Mead")
    assert (model.n_components, model.n_parameters_) == (2, 3)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-3)
    assert_never_falls(model)
    errors = page["result"].standard_errors["scales"]
    assert (np.abs(model.scales_ - [[1], [12]]) < 3 * errors).all()
    assert (errors < model.scales_ / 10).all()
    assert f"{model.scales_[1, 0]:.1f}" in str(model.summary())


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_weights_labels_and_units(page, unit):
    X, labels = page["truth"].sample(500, random_state=1)
    weights = np.arange(500) % 3
    model = page["ExponentialMixture"](2).fit(X * unit, sample_weight=weights, labels=1 - labels)
    expected = [np.average(X[:, 0], weights=weights * (labels == k)) for k in (1, 0)]
    assert model.scales_[:, 0] / unit == pytest.approx(expected)
    scaled = page["ExponentialMixture"](2, random_state=0).fit(page["X"] * unit)
    assert scaled.scales_ / unit == pytest.approx(page["model"].scales_, rel=0.01)


def test_the_test_rejects_one_component(page):
    single = page["ExponentialMixture"]().fit(page["X"][:300])
    assert mixwell.likelihood_ratio_test(single, page["X"][:300], 19, 0).p_value == 0.05


def test_bad_values_are_named(page):
    with pytest.raises(ValueError, match=r"Row 1.*can't be negative"):
        page["ExponentialMixture"]().fit([1, -1])


def test_a_saved_model_loads(page, tmp_path):
    page["model"].save(tmp_path / "model.json")
    assert mixwell.load(tmp_path / "model.json").score(page["X"]) == page["model"].score(page["X"])
