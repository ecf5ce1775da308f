"""A model's parameters under the names of their columns, whatever its family."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.model.model import Model
from mixwell.presentation.formatting import shortened


@dataclass(frozen=True)
class Field:
    """One parameter as (components, labels). `columns` has the user's column behind each label."""

    name: str
    labels: list[str]
    values: Array
    columns: list[int]
    has_levels: bool = False  # the labels are the levels of categorical columns

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    def flat(self, given: Any) -> Array:
        """Values in the shape of the estimator's attribute, laid out like `values`."""
        return _flat(given, len(self.values))


def _flat(given: Any, size: int) -> Array:
    return np.hstack(given) if isinstance(given, list) else np.reshape(given, (size, -1))


@dataclass(frozen=True)
class Shapes:
    """Components over continuous columns. `dofs` is infinite for those without heavy tails."""

    columns: list[int]
    means: Array
    covariances: Array  # matrices, or only their diagonals
    dofs: Array
    layout: Any

    @cached_property
    def deviations(self) -> Array:
        stored = self.covariances
        return np.sqrt(stored if stored.ndim == 2 else np.diagonal(stored, axis1=1, axis2=2))

    @property
    def heavy(self) -> bool:
        return bool(np.isfinite(self.dofs).any())

    def projected(self, directions: Array) -> Array:
        """The covariance matrices of `rows @ directions`."""
        if self.covariances.ndim == 2:
            return (directions.T * self.covariances[:, None]) @ directions
        return directions.T @ self.covariances @ directions


class View:
    """`shapes` describes any continuous columns, and `fields` every other parameter."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.model: Model = estimator._model
        self.encoding = encoding = self.model.encoding
        exported = estimator._export(self.model)
        self.weights: Array = exported["weights"]
        self.size, self.noise = len(self.weights), bool(self.model.mixture.noise)
        self.shapes: Shapes | None = None
        self.fields: list[Field] = []
        family: Any = self.model.family
        groups = list(encoding.groups.values()) or [list(range(encoding.n_columns))]
        for own, columns in zip(
            family.factors if encoding.groups else [family], groups, strict=True
        ):
            names = list(own.fields)
            if hasattr(own, "layout"):
                stored = own.layout.stored(exported["covariances"], self.size, len(columns))
                dofs = exported.get("dofs", np.full(self.size, np.inf))
                self.shapes = Shapes(columns, exported["means"], stored, dofs, own.layout)
                names = [name for name in names if name not in ("means", "covariances")]
            self.fields += [self._field(name, exported[name], columns) for name in names]

    def _field(self, name: str, given: Any, columns: list[int]) -> Field:
        values, names = _flat(given, self.size), self.names
        if isinstance(given, list) and all(j in self.encoding.levels for j in columns):
            pairs = [(j, level) for j in columns for level in self.encoding.levels[j]]
            labels = [f"{names[j]} = {shortened(level, 24)}" for j, level in pairs]
            return Field(name, labels, values, [j for j, _ in pairs], has_levels=True)
        if not isinstance(given, list) and np.shape(given)[1:] == (len(columns),):
            return Field(name, [names[j] for j in columns], values, columns)
        places = [""] if values.shape[1] == 1 else [f"[{i}]" for i in range(values.shape[1])]
        return Field(name, [name + place for place in places], values, [])

    @cached_property
    def plain_names(self) -> list[str]:
        numbered = (f"column {j}" for j in range(self.encoding.n_columns))
        return [shortened(name) for name in self.encoding.names or numbered]

    @cached_property
    def names(self) -> list[str]:
        """The columns as the parameters see them: after any transform."""
        names = list(self.plain_names)
        for j, transform in self.encoding.transforms.items():
            divisor = f" / {transform.cofactor:g}" * (transform.cofactor != 1)
            names[j] = f"{transform.name}({names[j]}{divisor})"
        return names

    @property
    def constant(self) -> set[int]:
        redundancy = self.encoding.redundancy
        return set(redundancy.dropped[~redundancy.slopes.any(axis=1)]) if redundancy else set()

    @property
    def takes_counts(self) -> bool:
        """Whether the model is of one column of whole numbers."""
        family = self.model.family
        if self.shapes or self.encoding.n_columns > 1:
            return False
        half, one = family.invalid_cells(np.array([[0.5], [1.0]]))[:, 0]
        return bool(family.discrete or (half and not one))

    @property
    def shares(self) -> Array:
        """The weights, and then that of any noise."""
        return np.append(self.weights, [max(1 - self.weights.sum(), 0)] * self.noise)

    @property
    def component_names(self) -> list[str]:
        return [*map(str, range(self.size)), *["noise"] * self.noise]

    def average(self, values: Array) -> Array:
        return np.average(values, axis=0, weights=self.weights)

    def spread(self, values: Array) -> Array:
        """The standard deviation between components."""
        return np.sqrt(self.average((values - self.average(values)) ** 2))

    def telling_columns(self, most: int | None) -> Array:
        """Places in `shapes` of the columns whose means differ most, in their own order."""
        assert self.shapes
        contrast = self.spread(self.shapes.means) / self.average(self.shapes.deviations)
        return highest(contrast, most)

    def telling_labels(self, field: Field, most: int | None) -> Array:
        """Places of the labels whose values differ most between components, in their own order."""
        sizes = self.average(np.abs(field.values))
        return highest(self.spread(field.values) / np.sqrt(np.where(sizes > 0, sizes, 1)), most)

    def characteristic(self, field: Field, most: int) -> Array:
        """(components, most): for rates or shares, those that are both high and above the usual."""
        values = field.values + 1e-300
        lift = values * np.log(values / self.average(values)) if self.size > 1 else values
        return np.argsort(-lift, axis=1, kind="stable")[:, :most]

    def cuts(self) -> tuple[Array, Array]:
        """For one column: where the predicted component changes, and those between the places."""
        if self.encoding.n_columns > 1 or not hasattr(self.estimator, "cut_points"):
            return np.empty(0), np.empty(0, int)
        return self.estimator.cut_points(), self.estimator.cut_components()


def highest(scores: Array, most: int | None) -> Array:
    return np.sort(np.argsort(-scores, kind="stable")[:most])
