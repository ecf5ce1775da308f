"""What the rows themselves say of a split: a valley, or a shape that one population can't have."""

import functools
import math
from typing import Any

import numpy as np
from scipy.linalg import eigvalsh
from scipy.special import gammaln, logsumexp, ndtr, ndtri, stdtrit

from mixwell._types import Array
from mixwell.clustering.ladder import Rung

_PLACES = np.linspace(-1.0, 2.0, 25)  # along the line from one component's mean to the other's
_BETWEEN = slice(9, 16)
_DOFS = (2.0, 3.0, 5.0, 10.0, 1e4)
_SCORES = np.linspace(-5.5, 5.5, 111)
_MOST_ROWS, _ALIKE = 1500, 6.0


class Evidence:
    """About one model's components. `points` are its rows without ties or gaps."""

    def __init__(self, rung: Rung, points: Array, weights: Array) -> None:
        family: Any = rung.mixture.family
        self.rung, self.points, self.weights = rung, points, weights
        self.means = family.location(rung.batch.params[0])
        self.matrices = family.matrices(rung.batch.params[0])

    def valley(self, first: int, second: int, members: Array) -> tuple[float, float]:
        """The share by which rows thin out between two components, and that in standard errors.

        It counts their own rows, and those in a tube around the line of any component in `members`.
        """
        labels, offset = self.rung.labels, self.means[second] - self.means[first]
        rows = np.flatnonzero(members[labels])
        lower = np.linalg.cholesky((self.matrices[first] + self.matrices[second]) / 2)
        whiten = np.linalg.inv(lower).T
        white, way = (self.points[rows] - self.means[first]) @ whiten, offset @ whiten
        if (length := math.sqrt(way @ way)) < 1:
            return 0.0, 0.0
        along = white @ (way / length)
        aside = np.einsum("ij,ij->i", white, white) - along**2
        n_aside = len(way) - 1
        own = (labels[rows] == first) | (labels[rows] == second)
        inside = own | (aside < n_aside + 2 * math.sqrt(2 * n_aside) + 1)
        width = max(0.45, length / 9)
        kernels = np.exp(-0.5 * ((along[inside] - length * _PLACES[:, None]) / width) ** 2)
        weights = self.weights[rows[inside]]
        counts = kernels @ weights
        low = _BETWEEN.start + int(counts[_BETWEEN].argmin())
        high = min(counts[:low].max(), counts[low + 1 :].max())
        if high <= counts[low]:
            return 0.0, 0.0
        # Such a sum has a variance of its mean over the root of 2.
        return 1 - counts[low] / high, (high - counts[low]) / math.sqrt(
            (high + counts[low]) / 2**0.5
        )

    def concentric(self, first: int, second: int) -> bool:
        """Whether each holds the other's mean."""
        offset = self.means[second] - self.means[first]
        return bool((np.linalg.solve(self.matrices[[first, second]], offset) @ offset < 2).all())

    def alike(self, first: int, second: int) -> bool:
        """Whether they differ in little but size."""
        ratios = eigvalsh(self.matrices[first], self.matrices[second])
        return bool(ratios[-1] < _ALIKE * ratios[0])

    def dependence(self, members: Array) -> float:
        """By how much, for each further parameter, these components beat any single population.

        That has the components' own margins, joined by a Gaussian or Student-t copula. So skew,
        tails, ties and cut-offs in single columns earn nothing.
        """
        rows = np.flatnonzero(members[self.rung.labels])
        total, rows = self.weights[rows].sum(), rows[:_MOST_ROWS]
        X, shares, n = self.points[rows], self.weights[rows], self.points.shape[1]
        if n == 1 or len(rows) < 2:
            return 0.0
        means, matrices = self.means[members], self.matrices[members]
        weights = self.rung.batch.weights[0, members] / self.rung.batch.weights[0, members].sum()
        deviations = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))[:, None]
        z = (X - means[:, None]) / deviations
        whiten = np.linalg.inv(np.linalg.cholesky(matrices))
        log_roots = np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1) + np.log(weights)
        joint = logsumexp(
            log_roots[:, None] - (((X - means[:, None]) @ whiten.mT) ** 2).sum(2) / 2, 0
        )
        margins = np.tensordot(weights, np.exp(-z * z / 2) / deviations, 1)
        ours = joint - np.log(margins + 1e-300).sum(axis=1)
        scores = ndtri(np.tensordot(weights, ndtr(z), 1))
        shares = (
            shares
            * (np.abs(scores).max(axis=1) < _SCORES[-1])
            * (joint > np.median(joint) - 10 - 2 * n)
        )
        scores, shares = (
            np.clip(scores, _SCORES[0], _SCORES[-1]),
            shares / max(shares.sum(), 1e-300),
        )
        gain = shares @ ours - max(_copula(scores, shares, dof) for dof in _DOFS)
        mixture = self.rung.mixture
        return float(
            total * gain / (mixture.n_parameters(int(members.sum())) - mixture.n_parameters(1))
        )


@functools.cache
def _student_quantiles(dof: float) -> Array:
    return np.arcsinh(stdtrit(dof, ndtr(_SCORES)))


def _copula(scores: Array, shares: Array, dof: float) -> float:
    """The mean log-density of a Student-t copula, for normal scores."""
    t, n = np.sinh(np.interp(scores, _SCORES, _student_quantiles(dof))), scores.shape[1]
    weighted = scores * np.sqrt(shares)[:, None]
    for _ in range(2):
        matrix = weighted.T @ weighted + 1e-9 * np.eye(n)
        root = np.sqrt(np.diagonal(matrix))
        lower = np.linalg.cholesky(matrix / root / root[:, None])
        squared = ((t @ np.linalg.inv(lower).T) ** 2).sum(axis=1)
        weighted = t * np.sqrt(shares * (dof + n) / (dof + squared))[:, None]
    constant = gammaln((dof + n) / 2) + (n - 1) * gammaln(dof / 2) - n * gammaln((dof + 1) / 2)
    tails = (dof + 1) * np.log1p(t * t / dof).sum(axis=1) - (dof + n) * np.log1p(squared / dof)
    return float(constant - np.log(np.diagonal(lower)).sum() + shares @ tails / 2)
