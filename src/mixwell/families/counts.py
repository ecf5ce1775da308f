"""What the families of counts and levels share: a log-density that is linear in the row."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln

from mixwell._types import Array
from mixwell.compute.linear import dense_part, sparse_part
from mixwell.compute.rows import Rows, beside, is_sparse, to_host
from mixwell.compute.sweep import GROUP
from mixwell.compute.tiles import describe
from mixwell.families.base import Family

# Probabilities and rates count as at least this, so that a value which a component has never seen
# lowers its density without ruling it out.
LEAST_RATE = 1e-15
_SOFTENING = 0.05  # the share of a start that comes from all rows together
_LOG_FACTORIALS = gammaln(np.arange(1, 4097))


class LogLinear(Family):
    """Terms are a constant, then one coefficient for each of the row's `features`."""

    freezes = True

    def features(self, X: Any) -> Any:
        return X

    def prepare(self, params: Array, plan: Array) -> Array:
        terms = np.zeros((*params.shape[:2], 1 + self.width))
        np.log(np.maximum(params, LEAST_RATE), out=terms[..., 1:])
        return terms

    def log_density(self, terms: Array, X: Any) -> Any:
        return self.features(X) @ beside(X, terms[:, 1:].T) + beside(X, terms[:, 0])

    def statistics(self, terms: Array, X: Any, resp: Any) -> Any:
        return resp.mT @ self.features(X)

    @cached_property
    def positive(self) -> Array:
        return np.ones(self.width, bool)

    def precision(self, estimates: Array) -> Array:
        return (estimates + 1e-3 * estimates.mean() + 1e-300) ** -0.5

    def soften(self, params: Array, plan: Array) -> Array:
        if self.fixed & set(self.fields):
            return params
        return params + _SOFTENING * (self.initial()[plan[:, GROUP], None] - params)


class Counts(LogLinear):
    """Columns of counts, dense or sparse."""

    needs = "counts are whole numbers. Negative values in data and proportions are refused"
    accepts_sparse = True

    def part(self, rows: Rows, terms: Array) -> Any:
        X = rows.values
        if is_sparse(X):
            return sparse_part(X.indptr, X.indices, X.data, terms)
        return dense_part(describe(X), self.n_columns, rows.gaps, terms, self.slot)

    def row_cost(self, rows: Rows) -> float:
        X = rows.values
        return 2 + (X.nnz / max(len(rows), 1) / 4 if is_sparse(X) else self.n_columns / 10)

    def invalid_cells(self, X: Array) -> Array:
        return (X < 0) | (np.floor(X) < X)


def log_factorial(counts: Array) -> Array:
    """log(count!), and 0 for a gap."""
    if counts.size and counts.max() < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS[counts.astype(np.intp)]
    return gammaln(np.nan_to_num(counts, nan=0.0).astype(np.float64) + 1)


def row_log_factorials(X: Any) -> Array:
    X = to_host(X)
    if not is_sparse(X):
        return log_factorial(X) @ np.ones(X.shape[1])
    return type(X)((log_factorial(X.data), X.indices, X.indptr), X.shape) @ np.ones(X.shape[1])
