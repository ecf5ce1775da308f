"""For a fitted model, the peers' models with the same parameters, behind scikit-learn's methods."""

import importlib.util
from types import SimpleNamespace

import numpy as np
from scipy.special import gammaln, logsumexp, softmax
from sklearn import mixture
from stepmix import StepMix
from studenttmixture import EMStudentMixture

HAS_POMEGRANATE = importlib.util.find_spec("pomegranate") is not None


def scikit_learn_twin(model):
    peer = mixture.GaussianMixture(model.n_components)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        setattr(peer, name, getattr(model, name))
    return peer


def student_twin(model):
    peer = EMStudentMixture(model.n_components)
    peer.mix_weights_, peer.location_, peer.df_ = model.weights_, model.means_, model.dofs_
    peer.scale_, peer.converged_ = model.covariances_.transpose(1, 2, 0), True
    peer.scale_cholesky_ = np.linalg.cholesky(model.covariances_).transpose(1, 2, 0)
    return peer


def stepmix_twin(model, X):
    """StepMix learns its shapes from a first step, and then takes our parameters."""
    pis = np.hstack(model.probabilities_)
    measurement, n = "categorical", len(model.probabilities_)
    if mixed := hasattr(model, "means_"):
        measurement = {
            "scores": {"model": "gaussian_diag", "n_columns": X.shape[1] - n},
            "answers": {"model": "categorical", "n_columns": n},
        }
    peer = StepMix(model.n_components, measurement=measurement, max_iter=1, progress_bar=0)
    parameters = peer.fit(X[:2000]).get_parameters()
    parameters["weights"], own = model.weights_, parameters["measurement"]
    (own["answers"] if mixed else own)["pis"] = pis
    if mixed:
        own["scores"] |= {"means": model.means_, "covariances": model.covariances_}
        own["scores"]["precisions_cholesky"] = model.covariances_**-0.5
    peer.set_parameters(parameters)
    return SimpleNamespace(
        predict=peer.predict, predict_proba=peer.predict_proba, score=peer.score, sample=peer.sample
    )


def pomegranate_twin(model):
    import torch
    from pomegranate.distributions import Normal, Poisson
    from pomegranate.gmm import GeneralMixtureModel

    if hasattr(model, "rates_"):
        parts = [Poisson(torch.tensor(rates)) for rates in model.rates_]
    else:
        pairs = zip(model.means_, model.covariances_, strict=True)
        parts = [Normal(torch.tensor(mean), torch.tensor(matrix)) for mean, matrix in pairs]
    peer = GeneralMixtureModel(parts, torch.tensor(model.weights_))
    return SimpleNamespace(
        predict=lambda X: peer.predict(torch.from_numpy(X)).numpy(),
        predict_proba=lambda X: peer.predict_proba(torch.from_numpy(X)).numpy(),
        score_samples=lambda X: peer.log_probability(torch.from_numpy(X)).numpy(),
    )


def formula_twin(model):
    """Poisson and multinomial mixtures as one would write them in NumPy and SciPy."""
    poisson = hasattr(model, "rates_")
    table = model.rates_ if poisson else model.probabilities_
    constants = np.log(model.weights_) - poisson * table.sum(axis=1)

    def joint(X):
        return X @ np.log(table).T + constants

    def scores(X):
        arrangements = 0 if poisson else gammaln(X.sum(axis=1) + 1)
        return logsumexp(joint(X), axis=1) + arrangements - gammaln(X + 1).sum(axis=1)

    def sample(n_rows):
        rng = np.random.default_rng(0)
        own = table[rng.choice(len(table), n_rows, p=model.weights_)]
        return rng.poisson(own) if poisson else rng.multinomial(model.n_trials_, own)

    return SimpleNamespace(
        predict=lambda X: joint(X).argmax(axis=1),
        predict_proba=lambda X: softmax(joint(X), axis=1),
        score_samples=scores,
        sample=sample,
    )
