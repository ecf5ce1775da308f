"""Default fits on the kinds of input that mislead other tools."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    MCLUST,
    SKLEARN_TYPES,
    assert_never_falls,
    blobs,
    dataset,
    start_for,
    textbook,
    two,
)
from scipy import stats
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

from mixwell import GaussianMixture, MultinomialMixture, StudentMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fit(X, size=2, seed=0, kind=GaussianMixture, **settings):
    return kind(size, random_state=seed, **settings).fit(X)


def has_note(model, words):
    return any(words in note for note in model.notes_)


@pytest.mark.parametrize("seed", range(10))
def test_endless_em_gains_nothing_more(seed):
    rng = np.random.default_rng(seed)
    X = np.vstack(
        [
            rng.multivariate_normal([2, 4], [[5, 2], [2, 6]], 300),
            rng.multivariate_normal([0, 0], [[4, 2], [2, 3]], 100),
        ]
    )
    model = fit(X, seed=seed)
    assert model.converged_
    assert_never_falls(model)
    reached = model.log_likelihood_
    assert (
        model.set_params(warm_start=True, **textbook(3000)).fit(X).log_likelihood_ < reached + 0.01
    )


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize("unit", [1e-100, 1e-5, 1e8, 1e100])
def test_units_change_no_label(kind, unit):
    plain, scaled = fit(two(), covariance_type=kind), fit(two() * unit, covariance_type=kind)
    assert_array_equal(scaled.predict(two() * unit), plain.predict(two()))
    assert_allclose(scaled.covariances_ / unit**2, plain.covariances_, rtol=1e-4)


def test_splits_along_the_narrow_column(rng):
    truth = np.repeat([0, 1], 300)
    X = np.column_stack([rng.normal(0, 30, 600), rng.normal(3 * truth, 0.3)])
    assert adjusted_rand_score(truth, fit(X).predict(X)) == 1


@pytest.mark.parametrize(
    ("shift", "dtype", "kind"),
    [(1e4, np.float32, "full"), (1e4, np.float32, "diag"), (1e9, np.float64, "full")],
)
def test_a_far_origin_only_shifts_the_fit(shift, dtype, kind):
    plain, far = (
        fit(two(), covariance_type=kind),
        fit((two() + shift).astype(dtype), covariance_type=kind),
    )
    assert far.means_.dtype == far.covariances_.dtype == dtype
    assert_allclose(far.means_ - shift, plain.means_, atol=2e-3)
    assert_allclose(far.covariances_, plain.covariances_, atol=1e-3)


@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture])
def test_an_atom_is_a_component_with_a_note(kind, rng):
    X = np.append(np.zeros(700), rng.normal(5, 1, 300))
    model = fit(X, kind=kind)
    assert_allclose(model.weights_, [0.7, 0.3], atol=1e-3)
    assert np.isfinite(model.score_samples(X)).all()
    assert has_note(model, "Component 0 is a single value")


@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture])
@pytest.mark.parametrize(
    "rest", [{}, {"weights_init": [0.5, 0.5], "precisions_init": np.ones((2, 1, 1))}]
)
def test_a_start_far_from_all_rows_is_revived(kind, rest):
    model = fit(two(), kind=kind, means_init=[[0.0], [1e6]], **rest)
    assert_allclose(np.sort(model.means_[:, 0]), [0, 6], atol=0.2)
    assert has_note(model, "restarted")


@pytest.mark.parametrize("shape", [(100, 99), (20, 60)])
@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture])
def test_too_many_columns_give_a_finite_fit_and_a_note(shape, kind, rng):
    X = rng.standard_normal(shape).astype(np.float32)
    model = fit(X, kind=kind)
    assert np.isfinite(model.score_samples(X)).all()
    assert np.isfinite(model.precisions_cholesky_).all()
    assert has_note(model, "too few rows")


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_redundant_columns_change_no_label(kind, dtype):
    X = dataset("iris")[0].astype(dtype)
    labels = fit(X, 3, covariance_type=kind).predict(X)
    extras = {"constant": X.assign(extra=dtype(7))}
    if kind in ("full", "tied"):
        extras["collinear"] = X.assign(extra=X.iloc[:, 0] + X.iloc[:, 1])
    for cause, wider in extras.items():
        model = fit(wider, 3, covariance_type=kind)
        assert_array_equal(model.predict(wider), labels)
        assert has_note(model, f"'extra' is {cause}")
        assert model.score(wider) * 150 == pytest.approx(model.log_likelihood_)


def test_scores_with_a_dropped_column_follow_from_the_attributes():
    X = blobs(200, 2, 2)[0]
    X = np.column_stack([X, X @ [1, 2], np.full(200, 3.0)])
    model = fit(X)
    laws = (stats.Covariance.from_cholesky(np.linalg.cholesky(c)) for c in model.covariances_)
    densities = [
        stats.multivariate_normal(m, law).pdf(X) for m, law in zip(model.means_, laws, strict=True)
    ]
    assert_allclose(model.score_samples(X), np.log(model.weights_ @ densities), atol=1e-5)


@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture])
def test_whole_weights_are_repeated_rows(kind, rng):
    X = blobs(200, 2, 3, separation=3)[0]
    counts = rng.integers(0, 5, 200)
    repeated = np.repeat(X, counts, axis=0)
    for settings, tolerance in (
        (start_for(X, 3) | textbook(10), 1e-9),
        ({"random_state": 0}, 0.01),
    ):
        weighted, plain = (
            kind(3, **settings).fit(X, sample_weight=counts),
            kind(3, **settings).fit(repeated),
        )
        assert weighted.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=tolerance)
        assert weighted.bic(X, sample_weight=counts) == pytest.approx(
            plain.bic(repeated), abs=2 * tolerance
        )
        assert_allclose(weighted.means_, plain.means_, atol=tolerance)


def test_fit_predict_answers_from_the_kept_start():
    X = blobs(300, 2, 4, separation=2)[0]
    model = GaussianMixture(4, n_init=5, random_state=1)
    assert_array_equal(model.fit_predict(X), model.fit(X).predict(X))


@pytest.mark.parametrize("name", ["weights", "means", "covariances", "dofs"])
def test_fixed_values_stay_bit_for_bit(name):
    values = {
        "weights": [0.3, 0.7],
        "means": [[0.1], [5.7]],
        "covariances": [[[1.1]], [[0.7]]],
        "dofs": [3.3, 9.1],
    }
    model = fit(two(), kind=StudentMixture, fixed=(name,), **{f"{name}_init": values[name]})
    assert_array_equal(getattr(model, f"{name}_"), values[name])
    assert model.n_parameters_ == 7 - (1 if name == "weights" else 2)
    assert_never_falls(model)


def test_samples_are_shuffled_and_each_call_advances_the_stream():
    model = fit(two())
    (first, labels), second = model.sample(1000), model.sample(1000)[0]
    assert np.count_nonzero(np.diff(labels)) > 300
    assert not np.isin(first, second).any()
    assert_array_equal(fit(two()).sample(1000)[0], first)
    assert_array_equal(model.sample(5, random_state=3)[0], model.sample(5, random_state=3)[0])


@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture])
def test_a_fit_to_samples_recovers_the_model(kind):
    scales = [[[2, 1], [1, 1]], [[1, -0.5], [-0.5, 3]]]
    model = kind.from_parameters(
        [0.3, 0.7], [[0, 0], [9, 3]], scales, *[[4, 4]] * (kind is StudentMixture)
    )
    again = fit(model.sample(40_000, random_state=0)[0], kind=kind)
    for name in ("weights", *kind.parameter_names):
        assert_allclose(
            getattr(again, f"{name}_"), getattr(model, f"{name}_"), atol=0.03, rtol=0.08
        )


@pytest.mark.parametrize("dof", [0.5, 1, 4, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_any_df_is_reached(dof, seed):
    x = stats.t.rvs(dof, size=2000, random_state=seed)
    model = fit(x, 1, kind=StudentMixture)
    assert model.converged_
    assert model.log_likelihood_ > stats.t.logpdf(x, *stats.t.fit(x)).sum() - 0.01


def test_long_sparse_documents_keep_their_topics(rng):
    topics, truth = rng.dirichlet(np.full(20_000, 0.05), 4), np.arange(200) % 4
    X = scipy.sparse.csr_array(np.array([rng.multinomial(5000, topics[k]) for k in truth]))
    model = fit(X, 4, kind=MultinomialMixture)
    assert adjusted_rand_score(truth, model.predict(X)) == 1


def test_an_unseen_word_changes_no_probability(rng):
    X = np.vstack([rng.multinomial(9, p, 50) for p in ([0.7, 0.3, 0], [0.2, 0.8, 0])])
    model = fit(X, kind=MultinomialMixture)
    assert_allclose(model.predict_proba([[3, 2, 40]]), model.predict_proba([[3, 2, 0]]))


@pytest.mark.parametrize(
    ("name", "size"), [("iris", 3), ("diabetes", 3), ("banknote", 2), ("heights", 2)]
)
def test_every_seed_matches_both_peers_on_real_data(name, size):
    X = dataset(name)[0].astype(float)  # scikit-learn truncates the scores of integers
    models = [fit(X, size, seed) for seed in range(20)]
    peer = mixture.GaussianMixture(size, random_state=0).fit(X).score(X) * len(X)
    bar = max(peer, MCLUST["selection"][name]["full_known_k"]["log_likelihood"])
    for model in models:
        assert model.log_likelihood_ > bar - 0.01
        assert model.weights_.min() * len(X) >= 2 * (X.shape[1] + 1)
        assert_array_equal(model.predict(X), models[0].predict(X))


def test_heights_gets_its_meaningful_optimum():
    model = fit(dataset("heights")[0])
    assert model.log_likelihood_ == pytest.approx(-761.50, abs=0.01)
    assert_allclose(model.weights_, [0.539, 0.461], atol=0.02)
    assert model.optima_[0]["kept"]
    assert model.optima_[0]["n_starts"] > 1
    assert all(optimum["reason"] for optimum in model.optima_[1:])


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize("seed", range(5))
def test_moving_columns_and_rows_keeps_the_partition(kind, seed):
    X, rng = blobs(400, 4, 4, separation=6, seed=seed)[0], np.random.default_rng(seed)
    units = 10 ** rng.uniform(-6, 6, 1 if kind == "spherical" else 4)
    rows = rng.permutation(400)
    moved = ((X + rng.normal(0, 100, 4)) * units)[rows][:, rng.permutation(4)]
    before, after = (fit(x, 4, seed, covariance_type=kind).predict(x) for x in (X, moved))
    assert adjusted_rand_score(before[rows], after) == 1


@pytest.mark.parametrize(
    ("n_rows", "n_columns"), [(1000, 2), (3000, 6), (100_000, 1), (100_000, 10)]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_small_distinct_group_is_found(n_rows, n_columns, seed):
    X, truth = blobs(n_rows, n_columns, 4, separation=9, seed=seed)
    kept = (truth < 3) | (np.cumsum(truth == 3) <= 0.0076 * n_rows)
    assert adjusted_rand_score(truth[kept], fit(X[kept], 4, seed).predict(X[kept])) > 0.98


@pytest.mark.parametrize(("n_columns", "size"), [(2, 25), (8, 40)])
def test_many_components_are_all_found(n_columns, size):
    X, truth = blobs(200 * size, n_columns, size, separation=6)
    assert adjusted_rand_score(truth, fit(X, size).predict(X)) > 0.99


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("n_init", [None, 1, 4])
def test_named_starts_work_well(method, n_init):
    model = fit(dataset("faithful")[0], init_params=method, n_init=n_init)
    assert model.log_likelihood_ == pytest.approx(-1130.264, abs=0.01)
    assert 1 <= model.optima_[0]["n_starts"] <= (n_init or 10)


def test_acceleration_needs_a_fifth_of_the_passes():
    passes = {False: 0, True: 0}
    for seed in range(4):
        x = np.random.default_rng(seed).standard_normal(20_000) + np.repeat([0, 1.5], 10_000)
        start = start_for(x[:, None], 2) | {"means_init": [-1, 2], "tol": 0}
        fast = GaussianMixture(2, max_iter=150, **start).fit(x)
        slow = GaussianMixture(2, max_iter=6000, accelerate=False, **start).fit(x)
        assert_never_falls(fast)
        steps = np.argmax(fast.history_ > fast.log_likelihood_ - 1e-6) + 1
        passes[True] += fast.set_params(max_iter=int(steps)).fit(x).n_passes_
        passes[False] += np.count_nonzero(slow.history_ <= fast.log_likelihood_ - 1e-6)
    assert passes[True] <= passes[False] / 5


def test_callback_and_verbose_see_every_iteration(capsys):
    seen = []
    frame = pd.DataFrame(two(), columns=["x"])
    model = fit(frame, callback=seen.append, verbose=2, verbose_interval=1)
    assert [step.log_likelihood_ for step in seen] == list(model.history_)
    assert seen[0].score(frame) * 600 == pytest.approx(model.history_[0])
    assert capsys.readouterr().out.count("Iteration") == model.n_iter_
