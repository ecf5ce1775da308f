"""What each column is, and so how it enters the fit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.data.transforms import Transform

# How a column may be taken, and how the summary says it. The first five can be asked for.
TREATMENTS = {
    "measurement": "fitted as it is",
    "skewed": "fitted on a logarithmic scale",
    "rating": "fitted as steps on a scale",
    "category": "fitted as categories",
    "ignored": "left out",
    "count": "fitted as whole numbers",
    "zeros": "fitted on a logarithmic scale, with its pile of zeros spread out",
    "copy": "left out, as a near copy of other columns",
    "constant": "left out, as it is constant",
    "label": "left out, as it holds categories",
}
CHOICES = tuple(TREATMENTS)[:5]
UNFITTED = ("ignored", "copy", "constant", "label")

_SKEWED = 1.0  # the skewness from which a column may want a logarithm
_MOST_RATINGS, _ZEROS = 11, 0.2  # values; the share of rows that make a pile
_NEAR_COPY = 2e-3  # the share of its variance that the other columns leave unexplained
_MOST_COLUMNS, _AXES = 40, 20  # beyond the first, the fit is made in so many principal axes


class Features(NamedTuple):
    """`rows` are the transformed columns `kept`, less their `centre` and times any `axes`."""

    rows: Rows
    treatments: list[str]
    transforms: dict[int, Transform]
    transformed: Array  # all columns
    kept: Array
    centre: Array
    scale: Array
    axes: Array | None


def features_of(sample: Rows, chosen: Mapping[int, str]) -> Features:
    """`chosen` has the treatments that the user asked for."""
    values, shares = sample.values.astype(np.float64), sample.row_weights
    treatments, transforms = [], {}
    for j, column in enumerate(values.T):
        seen = ~np.isnan(column)
        kind, transform = _treatment(column[seen], shares[seen], chosen.get(j))
        treatments.append(kind)
        if transform:
            transforms[j], column[:] = transform, transform.apply(column)
    kept = np.flatnonzero([kind not in UNFITTED for kind in treatments])
    if not len(kept):  # the rows are all alike, and make one cluster
        kept = np.arange(len(treatments))
    centre, scale = np.transpose([_moments(column, shares)[:2] for column in values.T])
    scale[scale == 0] = 1
    scores = (values - centre) / scale
    filled, axes = np.nan_to_num(scores[:, kept]) * np.sqrt(shares / shares.sum())[:, None], None
    if len(kept) > min(_MOST_COLUMNS, max(len(values) / 3, 5)):
        axes = _leading_axes(filled)
    elif not sample.gaps:
        free = np.array([j not in chosen for j in kept.tolist()])
        copies = _near_copies(filled.T @ filled, free)
        treatments = ["copy" if j in kept[copies] else kind for j, kind in enumerate(treatments)]
        kept = kept[~copies]
    fitted = scores[:, kept] if axes is None else np.nan_to_num(scores[:, kept]) @ axes
    rows = Rows(np.ascontiguousarray(fitted), sample.gaps and axes is None, sample.weights)
    return Features(rows, treatments, transforms, values, kept, centre, scale, axes)


def _moments(column: Array, weights: Array) -> tuple[float, float, float]:
    """The mean, the deviation and the skewness."""
    seen = ~np.isnan(column)
    if not seen.any():
        return 0.0, 0.0, 0.0
    shares = weights[seen] / weights[seen].sum()
    centred = column[seen] - (mean := shares @ column[seen])
    deviation = np.sqrt(shares @ centred**2) * (np.ptp(column[seen]) > 0)
    z = centred / (deviation or 1)
    return mean, deviation, shares @ (z * z * z)


def _treatment(column: Array, weights: Array, chosen: str | None) -> tuple[str, Transform | None]:
    if chosen not in (None, "skewed"):
        return str(chosen), None
    distinct = np.unique(column)
    if len(distinct) < 3 and not chosen:
        return ("label" if len(distinct) == 2 else "constant"), None
    whole = not (distinct % 1).any()
    if whole and len(distinct) <= _MOST_RATINGS and np.ptp(distinct) < _MOST_RATINGS and not chosen:
        return "rating", None
    if transform := _straightening(column, weights, bool(chosen)):
        piled = weights[column == 0].sum() > _ZEROS * weights.sum()
        return ("zeros" if piled and not chosen else "skewed"), transform
    return ("count" if whole and distinct[0] == 0 else "measurement"), None


def _straightening(column: Array, weights: Array, forced: bool) -> Transform | None:
    """The asinh that leaves least skew, if the column is an amount with a long tail.

    It is the logarithm but for the smallest values, and so takes any number in a new row.
    """
    sizes = np.abs(column[column != 0])
    if not len(sizes):
        return None
    # A few gross outliers are no tail.
    bulk = np.minimum(column, np.quantile(column, 0.98, weights=weights, method="inverted_cdf"))
    if not forced and (column.min() < 0 or _moments(bulk, weights)[2] < _SKEWED):
        return None
    cofactors = [sizes.min() / 4] * bool(column.min() > 0) + list(
        np.quantile(sizes, [0.1, 0.3, 0.6])
    )
    options = [Transform("asinh", float(cofactor)) for cofactor in cofactors]
    return min(options, key=lambda own: abs(_moments(own.apply(column), weights)[2]))


def _near_copies(correlations: Array, free: Array) -> Array:
    """Which of the `free` columns to drop, the best explained first, until none is a near copy."""
    copies = np.zeros(len(correlations), bool)
    while (~copies).sum() > 1:
        rest = np.flatnonzero(~copies)
        own = correlations[np.ix_(rest, rest)] + 1e-10 * np.eye(len(rest))
        unexplained = np.where(free[rest], 1 / np.linalg.inv(own).diagonal(), 1)
        if unexplained.min() > _NEAR_COPY:
            break
        copies[rest[unexplained.argmin()]] = True
    return copies


def _leading_axes(scores: Array) -> Array:
    n_axes = max(2, min(_AXES, len(scores) // 10))
    if len(scores) < scores.shape[1]:
        return np.linalg.svd(scores, full_matrices=False)[2][:n_axes].T
    return np.linalg.eigh(scores.T @ scores)[1][:, : -n_axes - 1 : -1]
