"""Any kind of weights, beside a fixed share for the rows that may be outliers."""

import math

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.mixing.base import Mixing

IN_COMPANY = -1e300  # the `background` of a row that can be no outlier
_LOG_SHARE = math.log(0.01)


class Sparing(Mixing):
    """The rows' `background` says how likely each is as an outlier. Only searches use it."""

    def __init__(self, inner: Mixing) -> None:
        self.inner = inner

    def log_weights(self, weights: Array) -> Array:
        return np.column_stack([self.inner.log_weights(weights), np.full(len(weights), _LOG_SHARE)])

    def update(self, shares: Array, mass: Array, previous: Array, sizes: Array) -> Array:
        return self.inner.update(self.inner.normalised(shares), mass, previous, sizes)

    def penalty(self, weights: Array, sizes: Array) -> Array | float:
        return self.inner.penalty(weights, sizes)

    def n_parameters(self, size: int) -> int:
        return self.inner.n_parameters(size)

    def normalised(self, shares: Array) -> Array:
        return shares


def lonely_rows(mixing: Mixing, rows: Rows) -> Array:
    """The places of those that may count as outliers."""
    return (
        np.flatnonzero(rows.background > IN_COMPANY)
        if isinstance(mixing, Sparing)
        else np.empty(0, int)
    )
