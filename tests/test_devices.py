"""The pass in array-API calls, which GPUs use, against the compiled one."""

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from source_cases import CASES, assert_same_fit, per_row, stepped, table

from mixwell import GaussianMixture, PoissonMixture, select
from mixwell.compute.rows import to_host


@pytest.fixture(params=["CPU_DEVICE", "device1", "torch"])
def move(request, monkeypatch):
    """Puts an array on a device. NumPy can't read the second, as it can't read a GPU's memory."""
    monkeypatch.setattr("mixwell.engine.passes._DEVICE_CELLS", 4000)
    if request.param != "torch":
        return lambda X: xp.asarray(X, device=xp.Device(request.param))
    monkeypatch.setattr("mixwell.sources.opening._in_main_memory", lambda X: False)
    return pytest.importorskip("torch").asarray


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_device_gives_the_fit_and_the_answers_of_the_host(case, awkward, move):
    estimator, X, group = table(case, 700, gaps=awkward)
    given, there = per_row(group) if awkward else {}, move(X)
    found = stepped(estimator, move(group), there, **{k: move(v) for k, v in given.items()})
    expected = stepped(estimator, group, X, **given)
    assert_same_fit(found, expected)
    for method in ("predict", "predict_proba", "score_samples", "impute", "robust_weights"):
        if hasattr(found, method):
            answer = getattr(found, method)(there)
            assert (type(answer), answer.device) == (type(there), there.device)
            assert_allclose(to_host(answer), getattr(expected, method)(X), rtol=1e-8, atol=1e-8)
    assert found.icl(there) == pytest.approx(expected.icl(X))


@pytest.mark.parametrize("case", ["student", "mixed"])
def test_the_default_fit_on_a_device(case, move):
    estimator, X, _ = table(case, 6000)
    expected = estimator.fit(X).log_likelihood_
    assert estimator.fit(move(X)).log_likelihood_ == pytest.approx(expected, abs=0.01)


def test_select_and_partial_fit_on_a_device(move):
    estimator, X, _ = table("poisson", 6000)
    best = select(move(X), "poisson", [1, 2]).best
    assert best.log_likelihood_ == pytest.approx(estimator.fit(X).log_likelihood_, abs=0.01)
    streamed = PoissonMixture(2)
    for start in range(0, len(X), 1500):
        streamed.partial_fit(move(X[start : start + 1500]))
    assert_allclose(streamed.rates_, best.rates_, rtol=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_other_types_one_column_and_a_constant_column(dtype, move):
    _, X, group = table("poisson", 500)
    X[:, 2] = 7
    for rows in (X.astype(dtype), X[:, 0].astype(dtype)):
        found, expected = (stepped(GaussianMixture(2), group, x) for x in (move(rows), rows))
        assert_same_fit(found, expected)
        assert to_host(found.score_samples(move(rows))).dtype == expected.score_samples(rows).dtype


def test_a_bad_cell_on_a_device_is_named(move):
    estimator, X, _ = table("poisson", 500)
    X[321, 2] = 0.5
    with pytest.raises(ValueError, match="Row 321, column 2"):
        estimator.fit(move(X))


def test_a_tensor_in_main_memory_is_read_in_place():
    torch = pytest.importorskip("torch")
    estimator, X, _ = table("gaussian")
    tensor = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    posterior = estimator.fit(tensor).predict_proba(tensor)
    assert posterior.dtype == torch.float32
    assert_allclose(posterior.numpy(), estimator.predict_proba(X), atol=1e-5)
