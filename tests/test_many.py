"""`fit_many`."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from source_cases import CASES, per_row, table

from mixwell import GaussianMixture, PoissonMixture, StudentMixture, fit_many, load


def lines(n_sets, size=2, seed=0):
    """One-column sets, each of its own length, place and scale."""
    rng, sets = np.random.default_rng(seed), []
    for _ in range(n_sets):
        group = rng.choice(size, rng.integers(150, 250), p=rng.dirichlet(np.full(size, 8)))
        values = rng.normal(group * rng.uniform(3, 6), rng.uniform(0.5, 1.5, size)[group])
        sets.append((values[:, None] + rng.normal(0, 100)) * 10 ** rng.uniform(-1, 3))
    return sets


def assert_like_single_fits(models, estimator, sets, every=7, **given):
    for i in range(0, len(sets), every):
        alone = clone(estimator).fit(sets[i], **{name: own[i] for name, own in given.items()})
        assert models[i].log_likelihood_ == pytest.approx(alone.log_likelihood_, abs=0.01)
        assert_allclose(models[i].predict_proba(sets[i]), alone.predict_proba(sets[i]), atol=0.02)


def test_likelihoods_are_at_least_scikit_learns_and_sound():
    sets = lines(150)
    for model, X in zip(fit_many(GaussianMixture(2, random_state=0), sets), sets, strict=True):
        theirs = mixture.GaussianMixture(2, random_state=0).fit(X)
        assert model.score(X) >= theirs.score(X) - 1e-7
        assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X))
        assert (model.converged_, model.notes_) == (True, [])
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("estimator", "size"),
    [
        (GaussianMixture(1), 1),
        (GaussianMixture(3), 3),
        (GaussianMixture(4), 4),
        (StudentMixture(2), 2),
    ],
)
def test_one_column(estimator, size):
    sets, estimator = lines(22, size), clone(estimator).set_params(random_state=0)
    assert_like_single_fits(fit_many(estimator, sets), estimator, sets)


def test_one_column_of_counts(rng):
    sets = [rng.poisson(rng.choice([2, 9 + i], 100)) for i in range(22)]
    assert_like_single_fits(fit_many(PoissonMixture(2), sets), PoissonMixture(2), sets)


@pytest.mark.parametrize("case", CASES)
def test_every_family_with_gaps_weights_and_labels(case):
    estimators, sets, groups = zip(
        *(table(case, 300 + i, i % 2, i) for i in range(22)), strict=True
    )
    given = {name: [per_row(group)[name] for group in groups] for name in per_row(groups[0])}
    given["labels"][::2] = [None] * 11
    assert_like_single_fits(fit_many(estimators[0], sets, **given), estimators[0], sets, **given)


def test_a_batched_fit_has_every_attribute_and_can_be_kept(tmp_path):
    sets = [X.astype(np.float32) for X in lines(22)]
    models, alone = fit_many(GaussianMixture(2), sets), GaussianMixture(2).fit(sets[0])
    assert dir(models[0]) == dir(alone)
    assert models[0].means_.dtype == np.float32
    assert models[0].history_[-1] == models[0].log_likelihood_
    assert_allclose(models[0].separation_.sizes, alone.separation_.sizes)
    assert len(pickle.dumps(models[1])) < 10_000
    models[2].save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").n_rows_ == len(sets[2])
    assert "Component" in models[3].summary().title()
    assert models[4].fit(sets[0]).n_rows_ == len(sets[0])
    assert models[5].partial_fit(sets[5]).n_rows_ == 2 * len(sets[5])


@pytest.mark.parametrize("n_sets", [3, 25])
def test_a_set_that_fails_is_reported_and_the_others_go_on(n_sets):
    sets = {f"gene {i}": X for i, X in enumerate(lines(n_sets))}
    sets |= {"short": [1.0], "infinite": [1, 2, np.inf], "text": ["a", "b"], "flat": np.ones(9)}
    sets |= {"wide": table("gaussian", 100)[1], "long": table("gaussian", 6000)[1][:, 0]}
    with pytest.warns(FitFailedWarning, match=r"3 of \d+ .*\n  'short': X has fewer rows"):
        models = fit_many(GaussianMixture(2), sets)
    assert list(models) == list(sets)
    assert [key for key, model in models.items() if not model] == ["short", "infinite", "text"]
    assert "Row 2" in str(models["infinite"])
    assert (models["wide"].means_.shape, models["long"].n_rows_) == ((2, 3), 6000)


@pytest.mark.parametrize(
    "settings",
    [
        {"init_params": "kmeans", "n_init": 1},
        {"fixed": ("weights",), "n_init": 2},
        {"means_init": [[0], [4]]},
    ],
)
def test_settings_that_a_batch_cannot_honour_give_exactly_the_single_fits(settings):
    estimator = GaussianMixture(2, random_state=0, **settings)
    sets = [table("gaussian", 100, seed=seed)[1][:, 0] for seed in range(20)]
    assert_array_equal(fit_many(estimator, sets)[13].means_, estimator.fit(sets[13]).means_)


def test_a_warm_start_goes_on_from_the_estimator_and_leaves_it_alone():
    estimator, X, _ = table("gaussian")
    before = estimator.fit(X).set_params(warm_start=True, max_iter=0).means_.copy()
    assert_array_equal(fit_many(estimator, [X + 1, X + 2])[1].means_, before)
    assert estimator.log_likelihood_ == pytest.approx(estimator.score(X) * len(X))


def test_weights_by_name_in_frames():
    frames = [pd.DataFrame({"x": X[:, 0], "w": np.arange(len(X)) % 3}) for X in lines(21)]
    models = fit_many(GaussianMixture(2), iter(frames), sample_weight="w")
    assert_like_single_fits(models, GaussianMixture(2), frames, sample_weight=["w"] * 21)
    assert models[0].feature_names_in_.tolist() == ["x"]


def test_the_result_does_not_depend_on_the_threads():
    one, two = (fit_many(GaussianMixture(2, n_jobs=n, random_state=0), lines(40)) for n in (1, 2))
    assert_array_equal([model.means_ for model in one], [model.means_ for model in two])


def test_bad_arguments_and_unfinished_fits():
    assert fit_many(GaussianMixture(2), []) == []
    with pytest.raises(ValueError, match="n_components"):
        fit_many(GaussianMixture(0), lines(2))
    with pytest.raises(ValueError, match="labels needs one entry for each of the 2"):
        fit_many(GaussianMixture(2), lines(2), labels=[None])
    with pytest.raises(TypeError, match="not one table"):
        fit_many(GaussianMixture(2), pd.DataFrame({"x": [1, 2]}))
    with pytest.warns(ConvergenceWarning, match="of 20 fits did not converge"):
        fit_many(GaussianMixture(2, max_iter=1), lines(20))
