"""How far the density falls between each two Gaussian components."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.engine.batch import Batch, Mixture
from mixwell.engine.passes import Pass

_STEPS = expit(np.linspace(-4, 4, 17))
_NEIGHBOURS = 12


class Landscape(NamedTuple):
    """Log-densities: at each component's top, and at the lowest point of the way between two."""

    peaks: Array
    saddles: Array


def landscape(mixture: Mixture, batch: Batch) -> Landscape:
    """The way between two components is their ridgeline, which has all their modes and saddles.

    See Ray and Lindsay (2005).
    """
    family: Any = mixture.family
    params, size = batch.params[0], batch.weights.shape[1]
    means, precisions = family.location(params), np.linalg.inv(family.matrices(params))
    step = Pass.of(mixture, batch)
    peaks = step.evaluate(Rows(np.ascontiguousarray(means)), "scores").scores
    offsets = means[None] - means[:, None]
    reach = np.sqrt(np.einsum("ijd,ijd->ij", offsets @ precisions, offsets)) + 1e-300
    apart = 1 / (1 / reach + 1 / reach.T)  # in deviations, to where the two meet
    saddles = np.minimum(peaks, peaks[:, None]) - apart**2 / 2
    near = np.zeros((size, size), bool)
    np.put_along_axis(near, np.argsort(apart)[:, : _NEIGHBOURS + 1], True, 1)
    first, second = np.nonzero(np.triu(near | near.T, 1))
    if len(first):
        # Steps are even in the two components' own units, however their widths differ.
        odds = _STEPS / (1 - _STEPS) * (reach[first, second] / reach[second, first])[:, None]
        pulled = odds[..., None, None] * precisions[second, None]
        moves = np.linalg.solve(
            precisions[first, None] + pulled, pulled @ offsets[first, second, None, :, None]
        )
        points = (means[first, None] + moves[..., 0]).reshape(-1, means.shape[1])
        heights = step.evaluate(Rows(points), "scores").scores.reshape(len(first), -1)
        lowest = np.minimum(heights.min(axis=1), np.minimum(peaks[first], peaks[second]))
        saddles[first, second] = saddles[second, first] = lowest
    return Landscape(peaks, saddles)
