"""The 14 structures, alone and together with gaps, noise, labels, weights and fixed values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import FAMILIES, MCLUST, assert_never_falls, blobs, dataset, two
from sklearn.metrics import adjusted_rand_score

from mixwell import GaussianMixture, StudentMixture
from mixwell.families.structures import NAMES


def assert_obeys(name, matrices):
    n = matrices.shape[1]
    volumes = np.linalg.det(matrices) ** (1 / n)
    scaled = matrices / volumes[:, None, None]
    if name[0] == "E":
        assert_allclose(volumes, volumes[0], rtol=1e-7)
    if name[1] != "V":
        shapes = np.linalg.eigvalsh(scaled)
        assert_allclose(
            shapes, np.broadcast_to(1 if name[1] == "I" else shapes[0], shapes.shape), rtol=1e-7
        )
    if name[2] == "I":
        assert_array_equal(matrices, matrices * np.eye(n))
    if name[2] != "V":  # matrices with common axes commute
        assert_allclose(
            scaled @ scaled[0], scaled[0] @ scaled, atol=1e-9 * np.abs(scaled).max() ** 2
        )
    if name[1] == "E" and name[2] != "V":
        assert_allclose(scaled, np.broadcast_to(scaled[0], scaled.shape), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("data", ["iris", "diabetes", "banknote"])
def test_mclusts_values_are_reached_from_the_labels(data, name):
    X, labels = dataset(data)
    partition = np.unique(labels, return_inverse=True)[1]
    model = GaussianMixture(
        int(partition.max()) + 1, covariance_type=name, init_params=partition
    ).fit(X)
    reference = MCLUST["from_labels"][data][name]
    assert model.log_likelihood_ > reference["log_likelihood"] - 0.01
    assert model.n_parameters_ == reference["n_parameters"]
    assert_obeys(name, model.covariances_)
    assert_never_falls(model)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", [GaussianMixture, StudentMixture])
def test_everything_combines(kind, name, rng):
    X, truth = blobs(450, 3, 3, separation=12)
    X[-30:] = rng.uniform(X.min(axis=0) - 10, X.max(axis=0) + 10, (30, 3))
    X[rng.random(X.shape) < 0.08] = np.nan
    labels, weights = np.where(np.arange(450) < 15, truth, -1), rng.integers(1, 4, 450)
    model = kind(3, covariance_type=name, noise=True, fixed=("weights",), random_state=0)
    model.fit(X, sample_weight=weights, labels=labels)
    assert model.converged_
    assert np.mean(model.predict(X[:-30]) == truth[:-30]) > 0.95
    assert_allclose(model.weights_, (1 - model.noise_weight_) / 3)
    assert_obeys(name, model.covariances_)
    assert_never_falls(model)


def test_parameter_counts():
    X = blobs(300, 4, 3)[0]
    assert GaussianMixture(3, covariance_type="diag").fit(X).n_parameters_ == 26
    assert StudentMixture(3, covariance_type="diag").fit(X).n_parameters_ == 29
    shared = StudentMixture(3, covariance_type="diag", shared_dof=True).fit(X)
    assert shared.n_parameters_ == 27
    assert np.ptp(shared.dofs_) == 0


def test_values_missing_at_random_leave_the_mean_alone(rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 50_000)
    X[X[:, 0] > 0.5, 1] = np.nan
    model = GaussianMixture().fit(X)
    assert abs(model.means_[0, 1]) < 0.05
    assert model.impute([[2, np.nan]])[0] == pytest.approx([2, 1.6], abs=0.1)


def test_airquality_reaches_the_reference_maximum():
    model, reference = (
        GaussianMixture().fit(dataset("airquality")[0]),
        FAMILIES["gaussian_airquality_k1"],
    )
    assert model.log_likelihood_ == pytest.approx(reference["log_likelihood"], abs=1e-3)
    assert_allclose(model.means_[0], reference["mean"], atol=0.01)
    assert_allclose(model.covariances_[0], reference["covariance"], rtol=2e-3)


def test_a_row_of_gaps_gets_the_weights_as_its_probabilities():
    model = GaussianMixture(2).fit(np.vstack([two(), [[np.nan]]]))
    assert_allclose(model.predict_proba([[np.nan]])[0], model.weights_)
    assert model.score_samples([[np.nan]])[0] == pytest.approx(0, abs=1e-12)


def test_noise_takes_the_outliers():
    X, labels = dataset("faithful_noisy")
    clean, model = GaussianMixture(2).fit(X[labels != -1]), GaussianMixture(2, noise=True).fit(X)
    assert_allclose(model.means_, clean.means_, atol=0.1)
    assert model.noise_weight_ == pytest.approx(150 / 422, abs=0.06)
    assert model.predict_proba(X).shape == (422, 3)
    assert adjusted_rand_score(labels == -1, model.predict(X) == -1) > 0.6


def test_known_labels_steer_the_fit_and_keep_their_component():
    X, labels = two(), np.full(600, -1)
    labels[:5], labels[-5:], labels[10] = 1, 0, 0
    model = GaussianMixture(2, random_state=0)
    assert model.fit_predict(X, labels=labels)[10] == 0
    assert model.means_[0, 0] > 5 > 1 > model.means_[1, 0]


def test_all_labels_known_is_discriminant_analysis():
    X, labels = dataset("iris")
    model = GaussianMixture(3).fit(X, labels=labels)
    assert_allclose(model.means_, X.groupby(labels).mean(), atol=1e-10)
    assert_allclose(model.covariances_[1], np.cov(X[labels == 1].T, bias=True), atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_a_component_that_the_protection_only_turns_keeps_its_textbook_maximum(seed):
    X, labels = dataset("diabetes")
    partition = np.unique(labels, return_inverse=True)[1]
    model = GaussianMixture(3, covariance_type="VEV", init_params=partition, random_state=seed)
    expected = MCLUST["from_labels"]["diabetes"]["VEV"]["log_likelihood"]
    assert model.fit(X).log_likelihood_ > expected - 0.01
