"""Rows in the colours of their clusters: a histogram, or a scatter of columns or directions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mixwell._types import Array
from mixwell.clustering.description import Sample
from mixwell.data.transforms import Transform
from mixwell.presentation.drawing import style
from mixwell.presentation.drawing.axes import (
    Axis,
    direction_name,
    discriminants,
    limits_of,
    scaled_name,
)
from mixwell.presentation.drawing.densities import bin_edges
from mixwell.presentation.drawing.ellipses import draw_marks, draw_name, scatter_remarks
from mixwell.presentation.portrait import Portrait, column_name

_LEAST_MARKS = 60  # of a cluster, however small its share
_UNEVEN, _LEAST_ROWS = 6, 10  # the ratio of two clusters' spreads; the rows that tell a spread
_FEW_VALUES = 30  # in a column whose marks would hide each other


@dataclass(frozen=True)
class Cloud:
    """`simulated` rows were drawn from the mixture."""

    portrait: Portrait
    sample: Sample
    simulated: bool

    @cached_property
    def weights(self) -> Array:
        return self.sample.weights

    def _scaled(self, key: Any) -> tuple[Array, Transform | None]:
        encoding, values = self.portrait.clustering.mixture.model.encoding, self.sample.cells[key]
        transform = encoding.transforms.get(encoding.place(key)) if key in encoding.keys else None
        transform = transform or self._evening(values)
        return transform.apply(values) if transform else values, transform

    def _evening(self, values: Array) -> Transform | None:
        """For an amount whose spread grows with its size, so that low clusters would be slivers."""
        parts = [
            values[(self.sample.groups == k) & (values > 0)] for k in range(self.portrait.size)
        ]
        quartiles = [
            np.quantile(own, [0.25, 0.5, 0.75]) for own in parts if len(own) >= _LEAST_ROWS
        ]
        if not quartiles or (values < 0).any():
            return None
        low, high = (pick(quartiles, key=lambda own: own[1]) for pick in (min, max))
        uneven = min(high[1] / low[1], np.ptp(high) / (np.ptp(low) or np.inf)) > _UNEVEN
        return Transform("asinh", float(low[0]) / 4) if uneven else None

    def _axis(self, label: str, values: Array, transform: Transform | None = None) -> Axis:
        """With limits that hold every cluster, and the outliers that aren't far."""
        seen = ~np.isnan(values)
        parts = [values[seen & (self.sample.groups == k)] for k in range(self.portrait.size)]
        ends = [np.quantile(own, [0.01, 0.99]) for own in parts if len(own)] or values[seen]
        limits = limits_of(values, np.min(ends), np.max(ends))
        return Axis(label, values, np.empty(0), limits, transform)

    def along(self, key: Any) -> Axis:
        values, transform = self._scaled(key)
        return self._axis(scaled_name(column_name(key), transform), values, transform)

    def directions(self, keys: list[Any]) -> list[Axis]:
        """The two that best tell the clusters apart. A gap counts as its cluster's mean."""
        values = np.column_stack([self._scaled(key)[0] for key in keys])
        groups, n = self.sample.groups, self.portrait.size
        weights = self.weights * (groups < n if (groups < n).any() else 1)
        members, seen = np.equal.outer(np.arange(n + 1), groups) * weights, ~np.isnan(values)
        values = np.where(seen, values - np.nanmean(values, axis=0), 0)
        means = members @ values / np.maximum(members @ seen, 1e-300)
        values, shares = np.where(seen, values, means[groups]), weights / weights.sum()
        centre = shares @ values
        scale = np.sqrt(shares @ (values - centre) ** 2)
        values, means = ((own - centre) / np.where(scale, scale, 1) for own in (values, means))
        rest = values - means[groups]
        # The ridge keeps chance, or a column that is constant in a cluster, from leading.
        within = rest.T * shares @ rest + (0.1 + len(keys) / len(values)) * np.eye(len(keys))
        axes = []
        for turn, own in enumerate(
            discriminants(means, np.bincount(groups, shares, n + 1), within).T
        ):
            label, sign = direction_name(turn, own, list(map(column_name, keys)))
            axes.append(self._axis(label, values @ own * sign))
        return axes

    def marked(self, most: int) -> Array:
        """A fair choice of the rows, but for some more of the smallest clusters."""
        groups, priorities = self.sample.groups, self.sample.rows["priorities"]
        least = max(
            self.sample.thresholds.max(), np.sort(priorities)[: -most or None].max(initial=0)
        )
        kept = priorities > least
        for k in range(self.portrait.size):
            own = np.flatnonzero(groups == k)
            kept[own[np.argsort(-priorities[own])[:_LEAST_MARKS]]] = True
        return np.flatnonzero(kept)

    def remarks(self, axes: list[Axis], n_shown: int) -> list[str]:
        n_rows = int(self.sample.counts.sum())
        if self.simulated:
            return ["rows drawn from the model"]
        crosses = (
            len(axes) > 1 and self.portrait.size > len(style.COLOURS) and self.sample.counts[-1]
        )
        return [
            f"{n_shown:,} of {n_rows:,} rows" * (n_shown < n_rows),
            *scatter_remarks(None, axes, ())[: None if axes[1:] else 2],
            "crosses: outliers" * bool(crosses),
        ]

    def key(self, ax: Axes, **options: Any) -> None:
        portrait = self.portrait
        shares = list(zip([*portrait.names, "outliers"], portrait.shares, strict=True))
        style.key(ax, "cluster", shares[: None if shares[-1][1] else -1], portrait.size, **options)

    def histogram(self, ax: Axes, x: Axis, bare: bool = False) -> None:
        """Stacked, so that its outline is that of all rows."""
        edges, groups, n = bin_edges(x), self.sample.groups, self.portrait.size
        seen, below = ~np.isnan(x.values), np.zeros(len(edges) - 1)
        for k in np.unique(groups[seen]):
            own = seen & (groups == k)
            bars = np.histogram(x.values[own], edges, weights=self.weights[own])[0]
            colour = style.colour(k) if k < n else style.GREY
            ax.stairs(
                below + bars, x.shown(edges), baseline=below, fill=True, color=colour, alpha=0.8
            )
            below, peak = below + bars, bars.argmax()
            if k == n:
                place = x.shown(x.values[own]), np.full(own.sum(), 0.03)
                ax.scatter(*place, 20, colour, marker="x", transform=ax.get_xaxis_transform())
            elif not bare and n > 1:
                middle = float(x.shown(edges[peak : peak + 2].mean()))
                draw_name(ax, self.portrait.names[k], (middle, below[peak]), n > len(style.COLOURS))
        x.apply(ax, "x")
        ax.set_ylim(0, 1.1 * below.max() or 1)
        if not bare:
            style.label(ax, x.label, "rows")
            style.footnote(ax, self.remarks([x], len(groups)))

    def scatter(self, ax: Axes, x: Axis, y: Axis, marked: Array, bare: bool = False) -> None:
        x, y = (_spread_out(axis, marked, seed) for seed, axis in enumerate((x, y)))
        x.apply(ax, "x")
        y.apply(ax, "y")
        groups, n = self.sample.groups[marked], self.portrait.size
        origin, spans = np.array([(a.limits[0], np.ptp(a.limits)) for a in (x, y)]).T
        places = _name_places((np.column_stack([x.values, y.values]) - origin) / spans, groups, n)
        palette = list(map(style.colour, range(n))) if bare else _palette(places)
        draw_marks(
            ax, x, y, groups, palette, self.sample.rows["weights"][marked], 0.45 if bare else 1
        )
        for k, (across, up) in enumerate(places * spans + origin if n > 1 else ()):
            if not np.isnan(across):
                place = float(x.shown(across)), float(y.shown(up))
                draw_name(
                    ax,
                    str(k) if bare else self.portrait.names[k],
                    place,
                    bare or n > len(style.COLOURS),
                )
        if not bare:
            style.label(ax, x.label, y.label)
            style.footnote(ax, self.remarks([x, y], len(marked)))


def _spread_out(axis: Axis, marked: Array, seed: int) -> Axis:
    """The marked rows, moved a little at random if the axis has few values."""
    values, (low, high) = axis.values[marked], axis.limits
    distinct = np.unique(values[~np.isnan(values)])
    if not 1 < len(distinct) <= min(_FEW_VALUES, len(values) / 5):
        return replace(axis, values=values)
    reach = 0.3 * np.diff(distinct).min()
    values = values + np.random.default_rng(seed).uniform(-reach, reach, len(values))
    return replace(axis, values=values, limits=(low - reach, high + reach))


def _name_places(points: Array, groups: Array, n: int) -> Array:
    """In the unit square, each cluster's row nearest its median that is clear of earlier names."""
    places = np.full((n, 2), np.nan)
    for k in range(n):
        own = points[(groups == k) & ((points >= 0) & (points <= 1)).all(axis=1)]
        if len(own):
            in_the_way = (np.abs(own[:, None] - places[:k]).max(axis=2) < 0.05).any(axis=1)
            places[k] = own[(np.hypot(*(own - np.median(own, axis=0)).T) + in_the_way).argmin()]
    return places


def _palette(places: Array) -> list[str]:
    """Where colours repeat, a cluster gets that whose nearest use is farthest."""
    n_colours = len(style.COLOURS)
    chosen = list(range(min(len(places), n_colours)))
    for k in range(n_colours, len(places)):
        nearest = np.full(n_colours, np.inf)
        np.fmin.at(nearest, chosen, np.hypot(*(places[:k] - places[k]).T))
        chosen.append(int(nearest.argmax()))
    return list(map(style.colour, chosen))
