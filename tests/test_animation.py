import numpy as np
import pytest
from PIL import Image, ImageSequence
from reference import blobs, textbook, two

import mixwell
from mixwell import GaussianMixture, iterations
from mixwell.model.spec import Spec
from mixwell.presentation.animation import _chosen, animate

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("seed", range(4))
def test_the_last_iteration_is_the_fit_in_the_same_order(seed):
    X, seen = blobs(300, 2, 4, separation=4, seed=seed)[0], []
    model = GaussianMixture(4, random_state=seed, callback=seen.append)
    steps = iterations(model, X)
    np.testing.assert_array_equal(steps[-1].means_, model.means_)
    assert [step.log_likelihood_ for step in steps] == pytest.approx(model.history_)
    assert steps[0].score(X) * 300 == pytest.approx(steps[0].log_likelihood_)
    assert (len(seen), model.callback) == (len(steps), seen.append)


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (GaussianMixture(2, means_init=[[2], [3]]), two()),
        (GaussianMixture(2, means_init=np.eye(2, 3)), blobs(100, 3, 2, separation=3)[0]),
        (
            mixwell.PoissonMixture(2, rates_init=[[1, 2], [2, 2]]),
            np.random.default_rng(0).poisson([[1, 5], [6, 2]] * 50),
        ),
    ],
)
def test_a_frame_for_the_start_and_each_iteration(model, X, tmp_path):
    animate(model.set_params(**textbook(2)), X, tmp_path / "em.gif")
    with Image.open(tmp_path / "em.gif") as gif:
        frames = [np.array(frame.convert("L"), int) for frame in ImageSequence.Iterator(gif)]
    assert len(frames) == 3
    assert (np.abs(frames[0] - frames[1])[40:, :400] > 50).sum() > 200
    assert not hasattr(model, "weights_")


def test_a_specification_is_fitted_with_its_side_input(tmp_path, rng):
    x = rng.normal(size=100)
    y = rng.normal(x * np.repeat([-2, 2], 50))
    spec = Spec.of("regression", n_components=2, init_params=np.arange(100) // 70, **textbook(2))
    animate(spec, x, tmp_path / "em.gif", y=y, columns=0)
    with Image.open(tmp_path / "em.gif") as gif:
        assert gif.n_frames == 3


def test_a_fit_without_iterations_has_one_frame(tmp_path):
    animate(GaussianMixture(1, max_iter=0), two(), tmp_path / "em.gif")
    with Image.open(tmp_path / "em.gif") as gif:
        assert gif.n_frames == 1


@pytest.mark.parametrize("n_steps", [2, 40, 41, 500, 10_000])
def test_long_fits_keep_their_first_and_last_iterations(n_steps):
    chosen = _chosen(n_steps)
    assert len(set(chosen)) == min(n_steps, 40)
    assert (chosen[0], chosen[1], chosen[-1]) == (0, 1, n_steps - 1)
