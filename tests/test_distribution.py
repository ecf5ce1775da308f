"""cdf, ppf, cut points, marginals and conditionals, against integration and grids."""

import numpy as np
import pandas as pd
import pytest
from reference import SKLEARN_TYPES, blobs, dataset
from scipy import integrate, stats

from mixwell import GaussianMixture, StudentMixture, load
from mixwell.families.structures import NAMES

ONE_COLUMN = {"weights": [0.5, 0.3, 0.2], "means": [0, 1, 2.5], "covariances": [0.3, 0.05, 0.6]}
NOISY = ONE_COLUMN | {"weights": [0.5, 0.2, 0.2], "noise": True, "noise_box": [[-3], [4]]}
MODELS = {
    "gaussian": GaussianMixture.from_parameters(**ONE_COLUMN),
    "student": StudentMixture.from_parameters(**ONE_COLUMN, dofs=[2, 5, 1e6]),
    "log": GaussianMixture.from_parameters(**ONE_COLUMN, transforms={0: "log"}),
    "asinh": StudentMixture.from_parameters(**ONE_COLUMN, dofs=9, transforms={0: ("asinh", 5)}),
    "noise": GaussianMixture.from_parameters(**NOISY),
}


def integral(model, rows, grid):
    return integrate.simpson(np.exp(model.score_samples(rows)), x=grid)


@pytest.mark.parametrize("name", MODELS)
def test_cdf_is_the_integral_of_the_density(name):
    model, grid = MODELS[name], np.linspace(0.2, 3.5, 2001)
    assert model.cdf(3.5) - model.cdf(0.2) == pytest.approx(integral(model, grid, grid), abs=1e-8)
    assert model.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    drawn = model.sample(3000, random_state=0)[0]
    assert stats.kstest(drawn[:, 0], model.cdf).pvalue > 0.01


@pytest.mark.parametrize("name", MODELS)
def test_ppf_inverts_cdf(name):
    model, shares = MODELS[name], np.array([1e-9, 0.01, 0.5, 0.77, 1 - 1e-9])
    assert model.cdf(model.ppf(shares)) == pytest.approx(shares, rel=1e-9)


def test_shapes_and_edges_are_as_in_scipy():
    model = GaussianMixture.from_parameters([1], [1], [4], transforms={0: "log"})
    twin, shares = stats.lognorm(2, scale=np.e), [0, 1e-200, 0.3, 1, np.nan]
    np.testing.assert_allclose(model.ppf(shares), twin.ppf(shares), rtol=1e-12)
    np.testing.assert_allclose(model.cdf([-1, 0, 2, np.nan]), twin.cdf([-1, 0, 2, np.nan]))
    assert isinstance(model.cdf(1), float)
    assert isinstance(model.ppf(0.5), float)
    assert model.cdf(pd.DataFrame({"x": [1, 2]})).shape == (2,)
    assert model.cut_points().shape == (0,)


def test_the_cut_follows_the_weights():
    model = GaussianMixture.from_parameters([0.9, 0.1], [0, 4], [1, 1])
    assert model.cut_points() == pytest.approx([2 + np.log(9) / 4], abs=1e-12)
    assert model.cut_components().tolist() == [0, 1]


def assert_cuts_are_where_predict_changes(model, grid):
    cuts, around = model.cut_points(), model.cut_components()
    assert (around[np.searchsorted(cuts, grid)] == model.predict(grid)).all()
    assert (model.predict(cuts - 1e-7 * np.abs(cuts)) == around[:-1]).all()
    assert (model.predict(cuts + 1e-7 * np.abs(cuts)) == around[1:]).all()
    assert (np.diff(around) != 0).all()


@pytest.mark.parametrize("seed", range(40))
def test_cuts_of_random_models(seed):
    rng, size = np.random.default_rng(seed), 2 + seed % 5
    values = [rng.dirichlet(np.ones(size)), rng.normal(0, 3, size), rng.lognormal(0, 3, size)]
    settings = {}
    if seed % 3 == 0:
        values[0], settings = values[0] * 0.9, {"noise": True, "noise_box": [[-9], [9]]}
    if seed % 2:
        model = StudentMixture.from_parameters(*values, rng.lognormal(1.5, 2, size), **settings)
    else:
        model = GaussianMixture.from_parameters(*values, **settings)
    assert_cuts_are_where_predict_changes(model, np.sinh(np.linspace(-9, 9, 20_000)))


@pytest.mark.parametrize("name", ["log", "asinh"])
def test_cuts_are_in_the_users_units(name):
    assert_cuts_are_where_predict_changes(MODELS[name], np.geomspace(1e-3, 1e4, 5000))


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (1e9, 1), (0, 1e12)])
def test_a_needle_has_two_cuts_at_any_scale(origin, unit):
    variances = np.array([1, 1e-8]) * unit**2
    model = GaussianMixture.from_parameters([0.5, 0.5], [origin, origin], variances)
    half = 1e-4 * np.sqrt(2 * np.log(1e4))
    assert (model.cut_points() - origin) / unit == pytest.approx([-half, half], rel=1e-3)


@pytest.mark.parametrize("weights", [[0.5, 0.5], [0.3, 0.7], [0, 1]])
def test_equal_components_have_no_cut(weights):
    assert not len(GaussianMixture.from_parameters(weights, [1, 1], [2, 2]).cut_points())


def quick_fit(cls, X, labels, **settings):
    return cls(labels.max() + 1, init_params=labels, tol=1e-2, **settings).fit(X)


@pytest.mark.parametrize("kind", [*SKLEARN_TYPES, *NAMES])
@pytest.mark.parametrize("cls", [GaussianMixture, StudentMixture])
def test_marginal_integrates_and_condition_divides(cls, kind, tmp_path):
    X, labels = blobs(150, 3, 2, separation=3)
    held = {"dofs_init": [4, 9], "fixed": "dofs"} if cls is StudentMixture else {}
    model = quick_fit(cls, X * [1, 2, 3], labels, covariance_type=kind, **held)
    grid, row = np.sinh(np.linspace(-7, 7, 3001)), X[0]
    rows = np.column_stack([np.full(len(grid), row[0]), grid, np.full(len(grid), row[2])])
    marginal = model.marginal([2, 0])
    density = np.exp(marginal.score_samples([row[[2, 0]]])[0])
    assert density == pytest.approx(integral(model, rows, grid), rel=1e-6)

    rows = np.column_stack([X[:, 0], np.full(len(X), 5.0), X[:, 2]])
    expected = model.score_samples(rows) - model.marginal(1).score_samples([5.0])
    given = model.condition({1: 5.0})
    assert given.score_samples(X[:, [0, 2]]) == pytest.approx(expected)
    given.save(tmp_path / "given.json")  # the attributes alone must describe it
    assert load(tmp_path / "given.json").score_samples(X[:, [0, 2]]) == pytest.approx(expected)


@pytest.mark.parametrize("cls", [GaussianMixture, StudentMixture])
def test_names_transforms_and_noise_carry_over(cls):
    frame = dataset("iris")[0]
    a, b, c, d = frame.columns
    model = cls(2, noise=True, transforms={b: "log", d: ("asinh", 2)}, random_state=0).fit(frame)
    marginal = model.marginal([d, a])
    assert marginal.feature_names_in_.tolist() == [d, a]
    assert marginal.transforms == {d: ("asinh", 2)}
    unobserved = frame.assign(**{b: np.nan, c: np.nan})
    assert marginal.score_samples(frame) == pytest.approx(model.score_samples(unobserved))
    given, rows = model.condition({b: 3.0, a: 5}), frame.assign(**{b: 3.0, a: 5})
    expected = model.score_samples(rows) - model.marginal([a, b]).score_samples(rows)
    assert given.score_samples(rows) == pytest.approx(expected)
    # The noise's weight is what the others leave, and here that has few digits.
    np.testing.assert_allclose(given.predict_proba(rows), model.predict_proba(rows), atol=1e-4)


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("kind", ["full", "tied", "spherical"])
@pytest.mark.parametrize("cls", [GaussianMixture, StudentMixture])
def test_constant_and_summed_columns(cls, kind, noise):
    X, labels = blobs(200, 2, 2, separation=4)
    wide = np.column_stack([np.full(200, 7.0), X, X.sum(axis=1)])
    model = quick_fit(cls, wide, labels, covariance_type=kind, noise=noise)
    assert model.marginal([3, 0, 2, 1]).score(wide[:, [3, 0, 2, 1]]) == pytest.approx(
        model.score(wide)
    )
    np.testing.assert_allclose(
        model.condition({0: 7}).predict_proba(wide[:, 1:]), model.predict_proba(wide), atol=1e-9
    )
    given = model.condition({1: X[0, 0]})
    assert given.predict_proba(wide[:1, [0, 2, 3]]) == pytest.approx(model.predict_proba(wide[:1]))
    assert model.marginal(3).cdf(np.median(wide[:, 3])) == pytest.approx(0.5, abs=0.05)
    assert model.marginal(0).ppf(0.5) == pytest.approx(7, abs=1e-3)
    if kind != "spherical" and noise:
        with pytest.raises(ValueError, match="Column 3 is a combination"):
            model.condition({3: 4})
    elif kind != "spherical":
        assert model.condition({1: 1, 3: 4}).marginal(1).ppf(0.5) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.cdf(1), r"marginal\(\['a'\]\)"),
        (lambda m: m.cut_points(), "one column"),
        (lambda m: m.marginal("a").ppf(50), "from 0 to 1; got 50"),
        (lambda m: m.marginal("a").cdf("x"), "must be numbers"),
        (lambda m: m.marginal([]), "at least one"),
        (lambda m: m.marginal(["a", 0]), "more than once"),
        (lambda m: m.marginal(["c"]), "no column 'c'"),
        (lambda m: m.condition({"a": 1, "b": 1}), "leave a column"),
        (lambda m: m.condition({"a": np.nan}), "column 'a' must be a number"),
        (lambda m: m.condition({"a": -np.inf}), "finite"),
        (lambda m: m.condition({"b": -1}), "no logarithm"),
        (lambda m: m.condition([1]), "column: value"),
    ],
)
def test_bad_calls(call, message):
    model = GaussianMixture.from_parameters(
        [1], [[0, 0]], [np.eye(2)], columns=["a", "b"], transforms={"b": "log"}
    )
    with pytest.raises(ValueError, match=message):
        call(model)
