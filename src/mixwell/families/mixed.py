"""A product of families over different columns, independent within a component."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from mixwell._types import Array
from mixwell.compute.parts import Product
from mixwell.compute.rows import Rows, namespace
from mixwell.compute.sweep import SIZE
from mixwell.families.base import Family
from mixwell.families.profile import Profile


def _spans(widths: list[int]) -> list[slice]:
    return [slice(a, b) for a, b in pairwise([0, *np.cumsum(widths).tolist()])]


class Mixed(Family):
    """The factors' columns, parameters, terms and sums each lie side by side, in the same order."""

    accepts_gaps = True

    def __init__(self, factors: list[Family]) -> None:
        super().__init__(sum(f.n_columns for f in factors), factors[0].fixed)
        self.factors = factors
        self.fields = {name: shape for f in factors for name, shape in f.fields.items()}
        self.groups_gaps = any(f.groups_gaps for f in factors)
        self.discrete = all(f.discrete for f in factors)
        self.optional = frozenset().union(*(f.optional for f in factors))
        self.needs = next((f.needs for f in factors if f.needs), "")
        self.monotone = all(f.monotone for f in factors)
        self.freezes = any(f.freezes for f in factors)
        self.positive = np.concatenate([f.positive for f in factors])
        self.columns = _spans([f.n_columns for f in factors])
        self.params = _spans([f.width for f in factors])
        plan = np.zeros((1, SIZE + 1), np.int64)  # a model without components shows the widths
        terms = [f.prepare(np.ones((1, 1, f.width)), plan) for f in factors]
        sums = [
            f.part(Rows(np.empty((0, f.n_columns))), own).collect()
            for f, own in zip(factors, terms, strict=True)
        ]
        self.terms = _spans([own.shape[2] for own in terms])
        self.sums = _spans([own.shape[2] for own in sums])

    def _each(self, *arguments: tuple[Any, list[slice]]) -> Iterator[Any]:
        """Each factor with its share of every (array, spans) pair."""
        for i, factor in enumerate(self.factors):
            shares = [array[..., spans[i]] for array, spans in arguments]
            # Kernels take the data with any strides, and everything else contiguous.
            yield (
                factor,
                *(
                    share if spans is self.columns else np.ascontiguousarray(share)
                    for share, (_, spans) in zip(shares, arguments, strict=True)
                ),
            )

    def adapted(self, profile: Profile) -> Self:
        adapted = super().adapted(profile)
        pairs = zip(self.factors, self.columns, strict=True)
        adapted.factors = [factor.adapted(profile.columns(span)) for factor, span in pairs]
        return adapted

    def n_parameters(self, size: int) -> int:
        return sum(factor.n_parameters(size) for factor in self.factors)

    def log_density(self, terms: Array, X: Any) -> Any:
        each = self._each((terms, self.terms), (X, self.columns))
        return sum(f.log_density(t, x) for f, t, x in each)

    def statistics(self, terms: Array, X: Any, resp: Any) -> Any:
        each = self._each((terms, self.terms), (X, self.columns))
        return namespace(X).concat([f.statistics(t, x, resp) for f, t, x in each], axis=1)

    def prepare(self, params: Array, plan: Array) -> Array:
        return _joined(f.prepare(p, plan) for f, p in self._each((params, self.params)))

    def part(self, rows: Rows, terms: Array) -> Any:
        each = self._each((terms, self.terms), (rows.values, self.columns))
        return functools.reduce(Product, [f.part(replace(rows, values=x), t) for f, t, x in each])

    def row_cost(self, rows: Rows) -> float:
        return sum(factor.row_cost(rows) for factor in self.factors)

    def row_constant(self, X: Any) -> Any:
        constants = [f.row_constant(x) for f, x in self._each((X, self.columns))]
        return (
            sum(c for c in constants if c is not None)
            if any(c is not None for c in constants)
            else None
        )

    def invalid_cells(self, X: Array) -> Array:
        return _joined(f.invalid_cells(x) for f, x in self._each((X, self.columns)))

    def export(self, params: Array) -> dict[str, Any]:
        exported = (f.export(p) for f, p in self._each((params, self.params)))
        return {name: value for fields in exported for name, value in fields.items()}

    def accept(self, name: str, given: Any, size: int, label: str) -> Array:
        return next(f for f in self.factors if name in f.fields).accept(name, given, size, label)

    def estimate(self, sums: Array, mass: Array, params: Array) -> Array:
        each = self._each((sums, self.sums), (params, self.params))
        return _joined(f.estimate(s, mass, p) for f, s, p in each)

    def constrain(
        self, estimates: Array, mass: Array, previous: Array, plan: Array, prior: float
    ) -> Array:
        each = self._each((estimates, self.params), (previous, self.params))
        return _joined(f.constrain(e, mass, p, plan, prior) for f, e, p in each)

    def log_prior(self, terms: Array, plan: Array, prior: float) -> Array | float:
        return sum(f.log_prior(t, plan, prior) for f, t in self._each((terms, self.terms)))

    def recentre(self, sums: Array, mass: Array, old: Array, new: Array) -> Array:
        each = self._each((sums, self.sums), (old, self.params), (new, self.params))
        return _joined(f.recentre(s, mass, a, b) for f, s, a, b in each)

    def normalised(self, params: Array) -> Array:
        return _joined(f.normalised(p) for f, p in self._each((params, self.params)))

    def expected_sums(self, params: Array) -> Array:
        return _joined(f.expected_sums(p) for f, p in self._each((params, self.params)))

    def hasten(self, estimates: Array, sums: Array, mass: Array, params: Array) -> Array:
        each = self._each((estimates, self.params), (sums, self.sums), (params, self.params))
        return _joined(f.hasten(e, s, mass, p) for f, e, s, p in each)

    def admits(self, estimates: Array, plan: Array) -> Array:
        return np.all([f.admits(e, plan) for f, e in self._each((estimates, self.params))], axis=0)

    def precision(self, estimates: Array) -> Array:
        return _joined(f.precision(e) for f, e in self._each((estimates, self.params)))

    def initial(self) -> Array:
        return _joined(factor.initial() for factor in self.factors)

    def soften(self, params: Array, plan: Array) -> Array:
        return _joined(f.soften(p, plan) for f, p in self._each((params, self.params)))

    def coordinates(self, X: Any, group: int) -> Any:
        blocks = [f.coordinates(x, group) for f, x in self._each((X, self.columns))]
        # Every column gets the same say, whatever its family.
        return _joined(
            block * np.sqrt(f.n_columns / (block.var(axis=0).sum() or 1))
            for f, block in zip(self.factors, blocks, strict=True)
        )

    def flaws(self, params: Array, mass: Array, plan: Array) -> Array:
        return np.max(
            [f.flaws(p, mass, plan) for f, p in self._each((params, self.params))], axis=0
        )

    def least_rows(self) -> int:
        return max(factor.least_rows() for factor in self.factors)

    def location(self, params: Array) -> Array | None:
        places = (f.location(p) for f, p in self._each((params, self.params)))
        return next((place for place in places if place is not None), None)

    def sample(self, component: Array, n: int, rng: np.random.Generator, like: Any) -> Array:
        pairs = zip(self.factors, self.params, strict=True)
        return _joined(f.sample(component[span], n, rng, None) for f, span in pairs)

    def impute(self, terms: Array, rows: Rows, resp: Array) -> Array:
        each = self._each((terms, self.terms), (rows.values, self.columns))
        return _joined(f.impute(t, replace(rows, values=x), resp) for f, t, x in each)


def _joined(arrays: Iterator[Array]) -> Array:
    return np.concatenate(list(arrays), axis=-1)
