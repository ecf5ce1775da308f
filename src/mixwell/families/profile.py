"""What a family knows of the columns before it fits: their centres, scales and ties."""

import math
from dataclasses import dataclass, fields

import numpy as np

from mixwell._types import Array
from mixwell.compute.jit import kernel
from mixwell.compute.rows import Rows, is_sparse

_ENOUGH_ROWS = 4096
_MOST_COLUMNS = 512  # for which correlations are worth their cost
_MAX_ATOMS = 4
_ATOM_EXCESS = 10  # times as frequent as the values next to it


@dataclass(frozen=True)
class Profile:
    """Each array is (data sets, columns); `atoms` has a third axis, padded with NaN.

    `spread` is the deviation, or less where the values crowd into narrow clusters or a few lie far
    out. `step` is the grid that a column was recorded on, or 0. An atom is a value that occurs far
    more often than its neighbours. `unexplained` is the share of a column's variance that the other
    columns can't predict.
    """

    mean: Array
    deviation: Array
    spread: Array
    step: Array
    atoms: Array
    unexplained: Array

    def columns(self, index: Array | slice) -> "Profile":
        return Profile(*(getattr(self, f.name)[:, index] for f in fields(self)))

    @staticmethod
    def stack(profiles: "list[Profile]") -> "Profile":
        names = [f.name for f in fields(Profile)]
        return Profile(*(np.concatenate([getattr(p, name) for p in profiles]) for name in names))


def profile_of(sample: Rows) -> Profile:
    """Describe a shuffled sample. Sparse counts need only their means."""
    n_columns = sample.values.shape[1]
    out = np.zeros((4 + _MAX_ATOMS, n_columns))
    unexplained = np.ones(n_columns)
    if is_sparse(sample.values):
        out[0] = sample.row_weights @ sample.values / sample.row_weights.sum()
    else:
        columns = np.array(sample.values[:_ENOUGH_ROWS].T, np.float64, order="C")
        work = np.empty((4, columns.shape[1]))
        _describe(columns, np.argsort(columns), sample.row_weights, work, out)
        if 1 < n_columns < min(columns.shape[1] / 2, _MOST_COLUMNS):
            unexplained = _unexplained(columns, sample.row_weights[:_ENOUGH_ROWS], out[0], out[1])
    return Profile(out[:1], out[1:2], out[2:3], out[3:4], out[4:].T[None], unexplained[None])


def _unexplained(columns: Array, weights: Array, mean: Array, deviation: Array) -> Array:
    scores = (columns - mean[:, None]) / np.where(deviation > 0, deviation, 1)[:, None]
    scores[np.isnan(scores)] = 0
    correlation = (scores * (weights / weights.sum())) @ scores.T
    np.fill_diagonal(correlation, 1 + 1e-9)
    return 1 / np.linalg.inv(correlation).diagonal()


@kernel
def _describe(columns: Array, order: Array, weights: Array, work: Array, out: Array) -> None:
    values, counts = work[0], work[1]
    for d in range(len(columns)):
        n, total, mean = 0, 0.0, 0.0
        for i in order[d]:
            value = columns[d, i]
            if value == value and weights[i] > 0:
                if n == 0 or value != values[n - 1]:
                    values[n], counts[n], n = value, 0.0, n + 1
                counts[n - 1] += weights[i]
                total += weights[i]
                mean += weights[i] * (value - values[0])
        mean = values[0] + mean / total if n else 0.0
        variance, tied, n_atoms = 0.0, 0.0, 0
        for j in range(_MAX_ATOMS):
            out[4 + j, d] = math.nan
        for i in range(n):
            variance += counts[i] / total * (values[i] - mean) * (values[i] - mean)
            tied += counts[i] / total if counts[i] >= 2 else 0.0
            around = 1.0
            for j in range(max(i - 2, 0), min(i + 3, n)):
                around = max(around, counts[j] if j != i else 0.0)
            if counts[i] >= _ATOM_EXCESS * around and n > 5 and n_atoms < _MAX_ATOMS:
                out[4 + n_atoms, d], n_atoms = values[i], n_atoms + 1
        out[0, d], out[1, d], out[2, d] = mean, math.sqrt(variance), math.sqrt(variance)

        # The width of the narrowest quarter of the distinct values, were all as dense as those.
        quarter = max(n // 4, 4)
        for i in range(n - quarter):
            out[2, d] = min(out[2, d], (values[i + quarter] - values[i]) * n / quarter)

        # The step is the median gap, each weighted by how often both of its ends occur.
        gaps, support, n_gaps, last = work[2], work[3], 0, -1
        for i in range(n if tied >= 0.5 else 0):
            if counts[i] >= 2 or tied < 0.9:
                if last >= 0:
                    gaps[n_gaps] = values[i] - values[last]
                    support[n_gaps], n_gaps = min(counts[i], counts[last]), n_gaps + 1
                last = i
        bound = values[n - 1] - values[0] if n_gaps else 0.0
        for _ in range(200 if n_gaps else 0):  # halve a bound until most gaps exceed it
            balance, largest_below = 0.0, 0.0
            for i in range(n_gaps):
                balance += support[i] if gaps[i] <= bound else -support[i]
                largest_below = max(largest_below, gaps[i] if gaps[i] <= bound else 0.0)
            if balance < 0:
                break
            out[3, d], bound = largest_below, largest_below * 0.7
