import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from reference import FAMILIES, ROOT

from mixwell import GaussianMixture, MultinomialMixture


def example(name):
    return SimpleNamespace(**runpy.run_path(ROOT / "examples" / f"{name}.py"))


@pytest.fixture(autouse=True)
def _no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def is_picture(path):
    with Image.open(path) as image:
        return np.array(image.convert("L")).std() > 10


@pytest.mark.parametrize("start", [None, np.full((3, 4), 0.25)])
def test_counts_are_recovered_under_every_seed(start):
    counts = example("counts")
    for seed in range(20):
        model = MultinomialMixture(3, probabilities_init=start, random_state=seed)
        found = model.fit(counts.draw(seed)[0]).probabilities_
        errors = np.abs(found[:, None] - counts.PROBABILITIES).max(axis=2)
        assert errors.min(axis=0).max() < 0.005


def test_counts(tmp_path, capsys):
    assert example("counts").main(tmp_path).weights_ == pytest.approx([0.5, 0.3, 0.2], abs=0.04)
    assert "Accuracy 100.0%" in capsys.readouterr().out
    assert is_picture(tmp_path / "counts.png")


def test_heavy_tails(tmp_path):
    gaussian, student = example("heavy_tails").main(tmp_path)
    known = FAMILIES["student_faithful_noisy_k2"]
    assert student.log_likelihood_ == pytest.approx(known["log_likelihood"], abs=0.01)
    np.testing.assert_allclose(student.means_[::-1], known["means"], atol=0.002)
    np.testing.assert_allclose(student.dofs_[::-1], known["dofs"], atol=0.005)
    assert np.linalg.norm(gaussian.means_ - student.means_, axis=1).min() > 0.5
    assert is_picture(tmp_path / "student-vs-gaussian.png")
    with Image.open(tmp_path / "heavy-tails.gif") as gif:
        assert gif.n_frames == student.n_iter_


def test_heights(tmp_path, capsys):
    heights = example("heights")
    model = heights.main(tmp_path)
    assert model.log_likelihood_ == pytest.approx(-761.50, abs=0.005)
    np.testing.assert_allclose(model.weights_, [0.461, 0.539], atol=0.002)
    np.testing.assert_allclose(model.means_, [[171.12, 64.09], [159.86, 55.24]], atol=0.03)
    assert "94 of 114" in capsys.readouterr().out
    default = GaussianMixture(2, random_state=0).fit(heights.PEOPLE.drop("label"))
    assert default.log_likelihood_ == pytest.approx(-761.50, abs=0.005)
    assert is_picture(tmp_path / "heights.png")


def test_one_column(tmp_path):
    steps, chosen = example("one_column").main(tmp_path)
    assert steps[0].means_[:, 0].tolist() == [2, 9, 18]
    assert all(step.weights_ == pytest.approx([1 / 3] * 3) for step in steps)
    assert steps[-1].means_[:, 0] == pytest.approx([6, 8, 20], abs=1)
    assert np.sqrt(steps[-1].covariances_) == pytest.approx([3, 3, 3], abs=0.7)
    assert chosen == {3: 2, 0.5: 3}
    assert is_picture(tmp_path / "one-column.png")
