"""Clusters under their names, and what sets each apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.clustering.columns import UNFITTED
from mixwell.clustering.description import Column, Description, described
from mixwell.clustering.result import Clustering
from mixwell.presentation.formatting import counted, number, shortened
from mixwell.presentation.view import highest

_CLEAR, _FAINT = 0.3, 0.15  # contrasts
_NARROW, _WIDE = 0.75, 1.5  # a cluster's interquartile range over that of all rows


class Line(NamedTuple):
    """A column of numbers, or one level. Arrays are by cluster, and `values` ends with all rows.

    `values` has a level's share, or the quartiles and the mean; NaN where there are only gaps.
    """

    label: str
    values: Array
    contrasts: Array

    @property
    def is_level(self) -> bool:
        return self.values.ndim == 1

    @property
    def by_mean(self) -> bool:
        """Whether medians would hide the differences, as in a column of mostly zeros."""
        if self.is_level or len(self.contrasts) < 2:
            return False
        medians = self.values[:, 1]
        return np.nanmin(medians) == np.nanmax(medians)

    @property
    def title(self) -> str:
        return self.label + " (mean)" * int(self.by_mean)

    def text(self, value: float) -> str:
        if np.isnan(value):
            return "-"
        if self.is_level:
            return f"{value:.0%}"
        if value.is_integer() and abs(value) < 1e12:
            return f"{value:z.0f}"
        spread = self.values[-1, 2] - self.values[-1, 0]
        text = number(value, np.clip(abs(value), spread / 10, spread))
        return text if "e" in text or "." not in text else text.rstrip("0").rstrip(".")

    def typical(self, k: int) -> str:
        return self.text(self.values[k] if self.is_level else self.values[k, 1 + 2 * self.by_mean])

    def middle_half(self, k: int) -> str:
        return " to ".join(map(self.text, self.values[k, [0, 2]]))

    def trait(self, k: int) -> tuple[float, str]:
        """How strongly this sets the cluster apart, and the words for it."""
        contrast, own, overall = self.contrasts[k], self.values[k], self.values[-1]
        if self.is_level:
            return contrast, f"{self.label} in {self.text(own)} (all: {self.text(overall)})"
        if abs(contrast) < _CLEAR:
            spread, usual = own[2] - own[0], overall[2] - overall[0]
            if spread < _NARROW * usual or spread > _WIDE * usual > 0:
                word = "middling" if spread < usual else "varied"
                halves = f"{self.middle_half(k)} (all: {self.middle_half(-1)})"
                unusual = 1 - min(spread, usual) / max(spread, usual)
                strength = max(_FAINT + unusual * (0.99 * _CLEAR - _FAINT), abs(contrast))
                return strength, f"{word} {self.label}: {halves}"
        tied = (own[1] - overall[1]) * contrast <= 0
        mine, usual = (line[3 if tied else 1] for line in (own, overall))
        word, values = (
            "high" if mine > usual else "low",
            f"{self.text(mine)} (all: {self.text(usual)})",
        )
        return abs(contrast), f"{word} {self.label}: {'mean ' * int(tied)}{values}"


def column_name(key: Any) -> str:
    return shortened(key) if isinstance(key, str) else f"column {key}"


@dataclass(frozen=True)
class Portrait:
    """Without a description, it knows only the clusters' shares in the mixture."""

    clustering: Clustering

    @staticmethod
    def of(clustering: Clustering, X: Any, per_row: dict[str, Any]) -> "Portrait":
        return Portrait(clustering if X is None else described(clustering, X, **per_row))

    @property
    def description(self) -> Description | None:
        return self.clustering.description

    @property
    def size(self) -> int:
        return self.clustering.n_clusters

    @cached_property
    def given_names(self) -> list[str]:
        """None are left after a cut into another number of clusters."""
        names = self.clustering.settings.get("names")
        fitting = names is not None and len(names) == self.size
        return [shortened(name, 24) for name in names or ()] if fitting else []

    @property
    def names(self) -> list[str]:
        return self.given_names or list(map(str, range(self.size)))

    @cached_property
    def sizes(self) -> Array:
        """Of the clusters, and then of the outliers."""
        if self.description:
            return np.array([*self.description.sizes, self.description.n_outliers])
        weights = self.clustering.mixture.model.batch.weights[0]
        return np.bincount(self.clustering.of_component, weights, self.size + 1)

    @property
    def shares(self) -> Array:
        return self.sizes / self.sizes.sum()

    @property
    def heading(self) -> str:
        text = counted(self.size, "cluster")
        if not self.description:
            return text
        outliers = f" and {counted(self.sizes[-1], 'outlier')}" * bool(self.sizes[-1])
        return f"{text}{outliers} in {counted(self.sizes.sum(), 'row')}"

    @property
    def keys(self) -> Any:
        """Of the mixture's columns."""
        return self.clustering.mixture.model.encoding.keys

    @cached_property
    def fitted_keys(self) -> set[Any]:
        treatments, keys = self.clustering.treatments, self.keys
        return {key for key in keys if treatments.get(key) not in UNFITTED} or set(keys)

    def columns(self, fitted: bool) -> list[Column]:
        every = self.description.columns if self.description else []
        return [c for c in every if (c.key in self.fitted_keys) == fitted and len(c.levels) != 1]

    def lines(self, column: Column) -> list[Line]:
        name, width = column_name(column.key), len(column.levels) or 4
        values = np.array([line or [np.nan] * width for line in column.values])
        several = self.size > 1  # or else the other rows are only a few outliers
        if not column.levels:
            return [Line(name, values, np.array(column.contrasts) * several)]
        rest = 1 - self.shares[:-1, None]
        # A level's share in a cluster, less that in all other rows.
        contrasts = np.nan_to_num(values[:-1] - values[-1]) / np.where(
            several & (rest > 0), rest, 1
        )
        return [
            Line(f"{name} = {shortened(level, 24)}", values[:, i], contrasts[:, i].clip(-1, 1))
            for i, level in enumerate(column.levels)
        ]

    def telling(self, columns: list[Column], most: int | None) -> tuple[list[Line], int]:
        """Those of the columns' lines that differ most between clusters, and the number of all."""
        # Of two levels, the second says it all.
        lines = [line for c in columns for line in self.lines(c)[len(c.levels) == 2 :]]
        if not lines:
            return [], 0
        return [lines[i] for i in self.most_telling([line.contrasts for line in lines], most)], len(
            lines
        )

    def most_telling(self, contrasts: Any, most: int | None) -> Array:
        """Places in (lines, clusters): each cluster's best first, and then the best overall."""
        sizes = np.abs(contrasts)
        scores = sizes**2 @ self.shares[:-1]
        scores[sizes.argmax(axis=0)[sizes.max(axis=0) >= _CLEAR]] += 1
        return highest(scores, most)

    @cached_property
    def _fitted_lines(self) -> list[list[Line]]:
        return [self.lines(column) for column in self.columns(fitted=True)]

    def traits(self, k: int, most: int) -> Iterator[str]:
        """The strongest first, one to a column, and faint ones only for want of others."""
        found = [max(line.trait(k) for line in lines) for lines in self._fitted_lines]
        for turn, (strength, words) in enumerate(sorted(found, key=lambda t: -t[0])[:most]):
            if strength >= (_FAINT if turn < 2 else _CLEAR):
                yield words
