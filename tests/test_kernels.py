"""Compiled code against naive twins."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import FAMILIES, assert_never_falls, blobs, dataset, start_for, textbook
from scipy import optimize, special, stats

from mixwell import GaussianMixture, MultinomialMixture, StudentMixture
from mixwell.compute.kmeans import kmeans
from mixwell.compute.ranges import column_ranges

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def naive_step(X, weights, means, scales, dofs):
    """One EM step of a Student-t mixture with gaps, row by row. Infinite dofs are Gaussian."""
    (n_rows, n), size = X.shape, len(weights)
    joint, discount, expected_log = np.empty((3, n_rows, size))
    filled, extra = np.empty((size, n_rows, n)), np.zeros((size, n_rows, n, n))
    for (i, k), _ in np.ndenumerate(joint):
        seen, scale, dof = ~np.isnan(X[i]), scales[k], dofs[k]
        block, centred = scale[np.ix_(seen, seen)], X[i, seen] - means[k, seen]
        slopes = np.linalg.solve(block, scale[seen]).T
        filled[k, i], extra[k, i] = means[k] + slopes @ centred, scale - slopes @ scale[seen]
        law = (
            stats.multivariate_t(None, block, dof)
            if dof < np.inf
            else stats.multivariate_normal(None, block)
        )
        joint[i, k] = np.log(weights[k]) + law.logpdf(centred)
        squared, dof = centred @ np.linalg.solve(block, centred), min(dof, 1e300)
        discount[i, k] = (dof + seen.sum()) / (dof + squared)
        expected_log[i, k] = special.digamma((dof + seen.sum()) / 2) - np.log((dof + squared) / 2)
    resp = special.softmax(joint, axis=1)
    mass, counted = resp.sum(axis=0), resp * discount
    new_means = np.einsum("nk,knd->kd", counted, filled) / counted.sum(axis=0)[:, None]
    centred = filled - new_means[:, None]
    scatter = np.einsum("nk,knd,kne->kde", counted, centred, centred) + np.einsum(
        "nk,knde->kde", resp, extra
    )
    targets = (resp * (expected_log - discount)).sum(axis=0) / mass + 1
    return {
        "scores": special.logsumexp(joint, axis=1),
        "discounts": counted.sum(axis=1),
        "imputed": np.einsum("nk,knd->nd", resp, filled),
        "means": new_means,
        "scales": scatter / mass[:, None, None],
        "dofs": [_dof(target) for target in targets] if dofs[0] < np.inf else None,
    }


def _dof(target):
    return optimize.brentq(
        lambda v: np.log(v / 2) - special.digamma(v / 2) + target, 0.01, 1e5, xtol=1e-13
    )


@pytest.mark.parametrize("dofs", [[np.inf] * 2, [2.5, 30.0]])
@pytest.mark.parametrize("gaps", [0, 0.25])
@pytest.mark.parametrize(("n", "kind"), [(1, "VVV"), (3, "VVV"), (9, "VVV"), (5, "VVI")])
def test_a_step_equals_the_naive_one(dofs, gaps, n, kind, rng):
    X = blobs(270, n, 2, separation=2)[0]
    means, weights, roots = X[:2].copy(), [0.3, 0.7], rng.standard_normal((2, n, n))
    mask = np.eye(n) if kind == "VVI" else 1
    scales = (roots @ roots.swapaxes(1, 2) / n + np.eye(n)) * mask
    missing = rng.random(X.shape) < gaps
    X[missing & ~missing.all(axis=1, keepdims=True)] = np.nan
    naive = naive_step(X, weights, means, scales, dofs)

    estimator, own = (
        (GaussianMixture, {}) if dofs[0] == np.inf else (StudentMixture, {"dofs": dofs})
    )
    parameters = {"weights": weights, "means": means, "covariances": scales, **own}
    before = estimator.from_parameters(**parameters, covariance_type=kind)
    assert_allclose(before.score_samples(X), naive["scores"], atol=1e-11)
    assert_allclose(before.impute(X), naive["imputed"], atol=1e-11)
    start = {f"{name}_init": value for name, value in parameters.items()}
    after = estimator(2, covariance_type=kind, **start, **textbook(1)).fit(X)
    assert_allclose(after.means_, naive["means"], atol=1e-11)
    assert_allclose(after.covariances_, naive["scales"] * mask, atol=1e-11)
    if own:
        assert_allclose(before.robust_weights(X), naive["discounts"], atol=1e-11)
        assert_allclose(after.dofs_, naive["dofs"], rtol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.coo_array])
@pytest.mark.parametrize(("n", "size"), [(2, 1), (7, 3), (40, 11), (30, 37)])
def test_a_multinomial_step_equals_scipys(form, n, size, rng):
    X = rng.poisson(rng.exponential(0.7, n), (531, n))
    weights, start = rng.dirichlet(np.ones(size)), rng.dirichlet(np.full(n, 3), size)
    model = MultinomialMixture(
        size, weights_init=weights, probabilities_init=start, **textbook(1)
    ).fit(form(X))

    def joint(weights, probabilities):
        return np.log(weights) + stats.multinomial.logpmf(
            X[:, None], X.sum(axis=1)[:, None], probabilities
        )

    counts = special.softmax(joint(weights, start), axis=1).T @ X
    assert_allclose(model.probabilities_, counts / counts.sum(axis=1, keepdims=True), atol=1e-12)
    scores = special.logsumexp(joint(model.weights_, model.probabilities_), axis=1)
    assert_allclose(model.score_samples(form(X)), scores, atol=1e-9)
    assert model.log_likelihood_ == pytest.approx(scores.sum(), abs=1e-7)


def test_exp_and_log_keep_their_digits_over_the_whole_range():
    x = np.linspace(-300, 300, 20_001)
    model = GaussianMixture.from_parameters(
        [0.5, 0.5], [[-1.0], [1.0]], [1.0, 1.0], covariance_type="spherical"
    )
    assert_allclose(model.predict_proba(x)[:, 1], special.expit(2 * x), rtol=1e-10)
    heavy = StudentMixture.from_parameters([1.0], [[0.0]], [[[1.0]]], [3.0])
    far = np.geomspace(1e-9, 1e100, 5000)
    assert_allclose(heavy.score_samples(far), stats.t.logpdf(far, 3), rtol=1e-13)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(">f8"),
    ],
)
def test_memory_order_changes_no_bit(form):
    X = blobs(777, 5, 3)[0]
    fits = [GaussianMixture(3, **start_for(X, 3), **textbook(3)).fit(x) for x in (X, form(X))]
    assert_array_equal(fits[0].covariances_, fits[1].covariances_)


@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture, MultinomialMixture])
def test_thread_count_changes_no_bit(kind):
    X = np.floor(np.abs(blobs(60_000, 4, 4, separation=3)[0]) * 10)
    one, two = (kind(4, n_jobs=n, random_state=0).fit(X) for n in (1, 2))
    assert_array_equal(one.history_, two.history_)
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_ranges_equal_numpys(rng):
    X = np.where(rng.random((400_001, 3)) < 0.1, np.nan, rng.standard_normal((400_001, 3)))
    assert_array_equal(column_ranges(X), [np.nanmin(X, 0), np.nanmax(X, 0), np.isnan(X).sum(0)])


def test_kmeans_finds_plain_clusters_and_keeps_known_labels(rng):
    X, labels = blobs(500, 3, 4, separation=20)
    known = np.where(np.arange(500) < 30, labels, -1).astype(np.int32)
    assert_array_equal(kmeans(X.T.copy(), np.ones(500), 4, known, 3, rng), labels)


def test_student_reaches_the_reference_maximum():
    X, labels = dataset("faithful_noisy")
    model, reference = (
        StudentMixture(2, random_state=0).fit(X),
        FAMILIES["student_faithful_noisy_k2"],
    )
    assert model.log_likelihood_ == pytest.approx(reference["log_likelihood"], abs=0.01)
    assert_allclose(model.dofs_[::-1], reference["dofs"], atol=0.01)
    assert_allclose(model.covariances_[::-1], reference["scales"], atol=0.002)
    assert_never_falls(model)
    counted = model.robust_weights(X)
    assert np.median(counted[labels == -1]) < 0.3 < 1 < np.median(counted[labels != -1])


@pytest.mark.parametrize("size", [2, 3])
def test_multinomial_reaches_the_reference_maximum(size):
    X, best = dataset("mite")[0], FAMILIES[f"multinomial_mite_k{size}"]["log_likelihood"]
    for seed in range(20):
        assert MultinomialMixture(size, random_state=seed).fit(X).log_likelihood_ > best - 0.01
