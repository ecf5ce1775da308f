"""The default fit and the default choice on ties, flags, totals, outliers and few rows."""

import os

import numpy as np
import pandas as pd
import pytest
from messy import FAULTS, three
from reference import blobs, dataset, textbook
from sklearn import mixture
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from mixwell import (
    GaussianMixture,
    MixedMixture,
    StudentMixture,
    bootstrap,
    fit_many,
    likelihood_ratio_test,
    load,
    select,
)

# MESSY_SEEDS=10 runs each case under ten seeds.
SEEDS = range(int(os.environ.get("MESSY_SEEDS", 2)))
each_seed = pytest.mark.parametrize("seed", SEEDS)


def with_outliers(seed, n_rows=1000):
    (X, truth), rng = three(seed, n_rows), np.random.default_rng(seed)
    rows = np.sort(rng.choice(n_rows, 10, replace=False))
    X[rows] = rng.normal(0, 20, (10, 4))
    return X, truth, rows


def with_column(kind, seed):
    (X, truth), rng = three(seed), np.random.default_rng(seed)
    flag, total = rng.random(len(X)) < 0.5, X[:, 0] + X[:, 1] + 5 * (np.arange(len(X)) == 7)
    columns = {"zeros": flag * rng.exponential(size=len(X)), "flag": flag, "total": total}
    return np.c_[X, columns[kind]], truth


def agreement(model, X, truth, spoilt=()):
    clean = np.setdiff1d(np.arange(len(truth)), spoilt)
    return adjusted_rand_score(truth[clean], np.asarray(model.predict(X))[clean])


@pytest.mark.parametrize("fault", FAULTS)
def test_no_fault_changes_the_partition_of_clear_clusters(fault):
    kept = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        shape = int(rng.choice([300, 1000, 3000])), rng.choice([2, 3, 4, 8]), rng.integers(2, 6)
        X, truth = blobs(*shape, separation=7, seed=seed) if seed % 2 else three(seed, shape[0])
        X, spoilt = fault(X, rng)
        model = GaussianMixture(int(truth.max()) + 1, random_state=seed).fit(X)
        kept += agreement(model, X, truth, spoilt) >= 0.95
    assert kept >= 98


@each_seed
@pytest.mark.parametrize("kind", ["zeros", "flag", "total"])
@pytest.mark.parametrize("family", [GaussianMixture, StudentMixture, MixedMixture])
@pytest.mark.parametrize("gaps", [0, 0.01])
def test_an_unrelated_column_leaves_the_clusters(kind, family, gaps, seed):
    X, truth = with_column(kind, seed)
    X[np.random.default_rng(seed).random(X.shape) < gaps] = np.nan
    model = family(3, random_state=seed).fit(X)
    assert agreement(model, X, truth) > 0.98
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X))


@each_seed
@pytest.mark.parametrize("family", [GaussianMixture, StudentMixture, MixedMixture])
@pytest.mark.parametrize("n_rows", [1000, 30_000])
def test_outliers_are_named_and_merge_nothing(family, n_rows, seed):
    X, truth, rows = with_outliers(seed, n_rows)
    X = np.c_[X, truth == 0] if family is MixedMixture else X
    model = family(3, random_state=seed).fit(X)
    assert agreement(model, X, truth, rows) > 0.98
    assert set(model.outliers_) <= set(rows)
    assert len(model.outliers_) >= 9
    assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X))


def test_outliers_keep_their_positions_in_every_source(tmp_path):
    da = pytest.importorskip("dask.array")
    X, _, rows = with_outliers(0)
    X[np.setdiff1d(np.arange(0, 1000, 7), rows), 3] = np.nan
    weights = np.where(np.isin(np.arange(1000), rows), 1, np.arange(1000) % 5 > 0)
    pd.DataFrame(X).add_prefix("x").to_csv(path := tmp_path / "rows.csv", index=False)
    model = GaussianMixture(3, random_state=0)
    fits = [fit_many(model, [X] * 20, sample_weight=[weights] * 20)[5].outliers_]
    for source in X, path, da.from_array(X, chunks=(130, 4)):
        fits.append(model.fit(source, sample_weight=weights).outliers_)
    model.save(tmp_path / "model.json")
    for found in *fits, load(tmp_path / "model.json").outliers_:
        assert found.tolist() == rows.tolist()


def test_a_batch_of_data_sets_is_protected_too():
    sets = [with_column(("zeros", "flag")[seed % 2], seed) for seed in range(20)]
    models = fit_many(GaussianMixture(3, random_state=0), [X[:600] for X, _ in sets])
    for model, (X, truth) in zip(models, sets, strict=True):
        assert agreement(model, X, truth) > 0.95
        assert model.log_likelihood_ == pytest.approx(model.score(X[:600]) * 600)


def test_inference_keeps_the_protection():
    X, _, _ = with_outliers(0)
    X = np.c_[X, np.arange(1000) % 3 == 0]
    model = GaussianMixture(3, random_state=0).fit(X)
    result = bootstrap(model, X, 50, random_state=0)
    assert (result.n_resamples, result.notes) == (50, [])
    assert result.standard_errors["means"][:, :4] == pytest.approx(330**-0.5, rel=0.5)
    X = with_outliers(0)[0]
    assert likelihood_ratio_test(model.fit(X), X, 39, random_state=0).p_value > 0.05


@each_seed
@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_small_compact_group_is_no_outlier(size, seed):
    model = GaussianMixture(size, random_state=seed).fit(X := dataset("galaxies")[0])
    assert not len(model.outliers_)
    assert size == 2 or (model.predict(X) == size - 1).sum() == 3


@each_seed
@pytest.mark.parametrize("n_small", [30, 200])
def test_a_small_group_in_large_data_gets_its_component(n_small, seed):
    X = three(seed, 200_000)[0]
    X[:n_small] = np.random.default_rng(seed).normal(
        [0, 0, 6, 8 + 4 * (n_small < 100)], 1, (n_small, 4)
    )
    model = GaussianMixture(4, random_state=seed).fit(X)
    assert np.bincount(model.predict(X)).min() == pytest.approx(n_small, abs=3)
    assert not len(model.outliers_)


@each_seed
def test_a_pile_at_a_limit_is_no_component(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(2000) < 0.3
    x = np.maximum(rng.normal(4 * truth), -0.5)
    assert (GaussianMixture(2, random_state=seed).fit_predict(x) == truth).mean() > 0.95


@each_seed
def test_digits_are_clustered_and_scored_no_worse_than_by_scikit_learn(seed):
    X, digit = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    train, test, found = order[:1400], order[1400:], []
    for kind in GaussianMixture, mixture.GaussianMixture:
        model = kind(10, random_state=seed).fit(X[train])
        others = kind(9, random_state=seed).fit(X[train[digit[train] != seed]])
        flagging = roc_auc_score(digit[test] == seed, -others.score_samples(X[test]))
        found.append([agreement(model, X[train], digit[train]), model.score(X[test]), flagging])
    # scikit-learn's index and score swing with its seed: these are its usual ones.
    assert (np.array(found[0]) > [0.61, -1289, found[1][2]]).all()


@each_seed
def test_few_rows_for_each_column_score_new_rows_well(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 0.7, (10, 64))[rng.integers(10, size=1000)] + rng.standard_normal((1000, 64))
    X = X / np.sqrt(np.arange(1, 65)) @ np.linalg.qr(rng.standard_normal((64, 64)))[0]
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    ours, theirs = (
        kind(10, random_state=seed).fit(X[:500]).score_samples(X[500:])
        for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    assert ours.mean() > max(theirs.mean(), np.median(theirs), 0)


@pytest.mark.parametrize(
    ("name", "size"), [("iris", 3), ("heights", 2), ("faithful", 2), ("diabetes", 3)]
)
@each_seed
def test_an_undistorted_fit_ends_at_its_textbook_maximum(name, size, seed):
    model = GaussianMixture(size, random_state=seed).fit(X := dataset(name)[0])
    reached = model.log_likelihood_
    assert (model.protected_, len(model.outliers_)) == (False, 0)
    assert (
        model.set_params(warm_start=True, **textbook(500)).fit(X).log_likelihood_ < reached + 0.01
    )


def test_a_start_with_a_ridge_is_textbook_and_one_without_is_protected():
    X, truth = with_column("flag", 0)
    X[:, 4] = truth == 0
    means = np.array([X[truth == k].mean(axis=0) for k in range(3)])
    plain = GaussianMixture(3, means_init=means, reg_covar=1e-6).fit(X)
    assert plain.covariances_[:, 4, 4] == pytest.approx(1e-6)
    assert GaussianMixture(3, means_init=means).fit(X).covariances_[:, 4, 4].min() > 0.05


@pytest.mark.parametrize("constant", [0, 1e-9, 0.1, 101325, 1.7e9])
def test_a_change_in_a_constant_column_is_an_anomaly(constant):
    X = np.c_[three()[0], np.full(3000, constant)]
    model, changed = GaussianMixture(3, random_state=0).fit(X), X[:1].copy()
    changed[0, 4] += 20 if constant > 1 or not constant else constant / 1000
    assert model.score_samples(changed) < model.score_samples(X).min() - 100
    changed[0, 4] = np.float32(constant)
    assert model.score_samples(changed) > model.score_samples(X[:1]) - 1


@each_seed
def test_deviations_describe_the_rows_of_a_mixed_table(seed):
    X = dataset("credit_cards")[0]
    model = MixedMixture(5, random_state=seed).fit(X)
    X, components = X.drop(index=model.outliers_), np.delete(model.predict(X), model.outliers_)
    place = [name for name, kind in model.families_.items() if kind == "gaussian"].index("age")
    own = X.groupby(components)["age"].std()
    assert np.sqrt(model.covariances_[:, place, place]) == pytest.approx(own, rel=0.35)


def test_rows_without_a_value_do_not_count():
    X = three()[0][:300]
    model = GaussianMixture(3, random_state=0).fit(more := np.r_[X, np.full((300, 4), np.nan)])
    assert model.n_rows_ == 300
    assert model.bic(more) == pytest.approx(model.bic(X))
    assert select(more, n_components=3, covariance_types="full").rows[0]["bic"] == pytest.approx(
        model.bic(X)
    )


def scale_with_means(rng):
    x = np.clip(np.rint(rng.normal(4, 1.2, 2000)), 1, 7)
    return np.where(rng.random(2000) < 0.1, x.mean(), x)


def heaped(rng):
    x = rng.normal(7, 1.1, 2000)
    return np.where(rng.random(2000) < 0.7, x.round(), x.round(1))


def percents(rng):
    centres = np.array([[60, 25, 15], [20, 60, 20], [25, 15, 60]])
    return np.vstack([np.rint(100 * rng.dirichlet(own, 200)) for own in centres])


CHOICES = {
    "three draws": (lambda rng: rng.normal(size=3), {1}),
    "scale with means": (scale_with_means, {1, 2}),
    "heaped": (heaped, {1, 2}),
    "percents": (percents, {3}),
    "outliers": (lambda rng: with_outliers(rng.integers(99))[0], {3}),
    "ecoli": (lambda rng: dataset("ecoli")[0], set(range(3, 10))),
}


@each_seed
@pytest.mark.parametrize("name", CHOICES)
def test_no_choice_rests_on_ties_or_a_few_rows(name, seed):
    make, right = CHOICES[name]
    assert select(make(np.random.default_rng(seed)), random_state=seed).best.n_components in right


@each_seed
@pytest.mark.parametrize("name", ["thyroid", "testosterone", "visits"])
def test_a_winner_has_rows_and_rivals(name, seed):
    found = select(
        X := dataset(name)[0].select_dtypes("number").iloc[:, : 1 if name == "visits" else None],
        random_state=seed,
    )
    assert found.best.weights_.min() * len(X) > 5
    assert found.table["passed_over"].null_count() > len(found.table) / 2


@each_seed
def test_copied_rows_are_named(seed):
    rng = np.random.default_rng(seed)
    X = blobs(300, 2, 2, seed=seed)[0].repeat(rng.integers(1, 41, 300), axis=0)
    best = select(X, n_components=[1, 2, 3], random_state=seed).best
    assert any("exact copies" in note for note in best.notes_)


@pytest.mark.parametrize("name", ["faithful", "personality", "thyroid"])
@each_seed
def test_each_row_of_the_table_has_converged_or_is_a_bound(name, seed):
    X = dataset(name)[0].select_dtypes("number").iloc[:, -5:]
    found = select(X, n_components=range(1, 9), covariance_types="EEI", random_state=seed)
    assert found.table["ranked_by"].is_sorted()
    assert not found.table["bound"].any()
    for row in found.rows:
        model = found.model(row["n_components"])
        assert model.bic(X) == pytest.approx(row["bic"], abs=0.05)
        if name == "faithful" and row["smallest"] > 10:
            assert row["ranked_by"] == pytest.approx(row["bic"])


def test_the_summary_marks_bounds_and_shows_what_was_passed_over():
    found = select(dataset("galaxies")[0], random_state=0, n_components=range(1, 13))
    brief, full = (found.best.summary(selection=found, full=full) for full in (False, True))
    assert "* marks a bound" in full
    assert ("passed over" in brief, "passed over" in full) == (False, True)
