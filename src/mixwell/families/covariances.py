"""Kernels of the Gaussian M-step: from moments to scatter, and from covariances to terms.

A component's parameters begin with its n means and its covariance: n values for a diagonal model,
else n x n. `lower` is scratch of n x n, or of 0 x 0 for a diagonal model.
"""

import math

import numpy as np

from mixwell._types import Array
from mixwell.compute.elliptical import (
    BLUR,
    CONSTANT,
    COUNTED,
    DATA_SET,
    FIRST,
    LOG_ROOT_PRECISION,
    MEAN,
)
from mixwell.compute.jit import kernel
from mixwell.compute.linalg import RELATIVE_FLOOR, cholesky, invert_lower
from mixwell.compute.sweep import GROUP, SIZE


@kernel
def estimate_moments(
    sums: Array, mass: Array, n: int, diagonal: bool, move_means: bool, out: Array
) -> None:
    """`out` holds the parameters on whose means the sums are centred."""
    for b in range(len(sums)):
        for k in range(sums.shape[1]):
            if not sums[b, k, COUNTED] > 1e-200:
                continue
            first, second, scatter = sums[b, k, FIRST:], sums[b, k, FIRST + n :], out[b, k, n:]
            per_row = 1 / mass[b, k]
            for p in range(n):
                move = first[p] / sums[b, k, COUNTED] if move_means else 0.0
                out[b, k, p] += move
                if diagonal:
                    scatter[p] = (second[p] - move * first[p]) * per_row
                for q in range(0 if diagonal else p + 1):
                    entry = (second[p * n + q] - move * first[q]) * per_row
                    scatter[p * n + q] = scatter[q * n + p] = entry


@kernel
def floor_diagonals(
    params: Array, plan: Array, ridge: float, floor: Array, lower: Array, low: Array
) -> int:
    """Add the ridge, and floor the diagonal.

    Marks in `low`, and counts, the matrices that are still below the floor in some direction.
    """
    n, n_low = floor.shape[1], 0
    stride = n + 1 if len(lower) else 1
    for b in range(len(plan)):
        group = plan[b, GROUP]
        for k in range(plan[b, SIZE]):
            scatter = params[b, k, n:]
            for d in range(n):
                variance = max(scatter[d * stride], 0.0) + ridge
                scatter[d * stride] = variance if len(lower) else max(variance, floor[group, d])
            if len(lower) and not cholesky(scatter, floor[group], lower):
                low[b, k], n_low = True, n_low + 1
    return n_low


def raise_to_floor(scatter: Array, floor: Array) -> Array:
    """The most likely matrices that are at least diag(floor), for a stack of both."""
    variances = np.diagonal(scatter, axis1=1, axis2=2)
    root = np.sqrt(np.maximum(floor, 10 * scatter.shape[1] * RELATIVE_FLOOR * variances))
    units = root[:, :, None] * root[:, None, :]
    values, vectors = np.linalg.eigh(scatter / units)
    # Adding only what is lacking leaves the other directions' digits alone.
    lacking = (vectors * np.maximum(1 - values, 0)[:, None, :]) @ vectors.transpose(0, 2, 1)
    return scatter + (lacking + lacking.transpose(0, 2, 1)) / 2 * units


@kernel
def all_definite(params: Array, plan: Array, margin: Array, lower: Array, out: Array) -> None:
    for b in range(len(plan)):
        for k in range(plan[b, SIZE]):
            out[b] &= cholesky(params[b, k, len(lower) :], margin[plan[b, GROUP]], lower)


@kernel
def factorise(
    params: Array, plan: Array, blur: Array, no_shift: Array, lower: Array, terms: Array
) -> None:
    """`blur` has each data set's variance of a cell in each column, or is empty."""
    n = len(no_shift)
    for b in range(len(plan)):
        for k in range(plan[b, SIZE]):
            out, log_root = terms[b, k], 0.0
            factor, precisions = out[MEAN + n :], out[len(out) - n :]
            for d in range(n):
                out[MEAN + d] = params[b, k, d]
            if len(lower):
                cholesky(params[b, k, n:], no_shift, lower)
                log_root = invert_lower(lower, factor)
            for d in range(0 if len(lower) else n):
                factor[d] = 1 / math.sqrt(params[b, k, n + d])
                log_root += math.log(factor[d])
            out[LOG_ROOT_PRECISION] = log_root
            out[CONSTANT] = log_root - n / 2 * math.log(2 * math.pi)
            if not len(blur):
                continue
            out[DATA_SET] = plan[b, GROUP]
            for j in range(n if len(lower) else 1):
                line = factor[j * n :]
                for d in range(j + 1 if len(lower) else n):
                    precisions[d] += line[d] * line[d]
            for d in range(n):
                out[BLUR] += blur[plan[b, GROUP], d] * precisions[d]
