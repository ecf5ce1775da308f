"""Choosing a picture that suits a clustering, and the clusters column by column."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mixwell.clustering.description import Column, described_by, sample_of
from mixwell.clustering.result import Clustering
from mixwell.messages import listed
from mixwell.presentation.drawing import style
from mixwell.presentation.drawing.cloud import Cloud
from mixwell.presentation.drawing.ellipses import fill_pairs
from mixwell.presentation.drawing.subject import MOST_MARKS, asked_for
from mixwell.presentation.drawing.tree import draw_tree
from mixwell.presentation.formatting import percent
from mixwell.presentation.portrait import Line, Portrait

KINDS = ("auto", "density", "scatter", "pairs", "projection", "profiles", "overview", "tree")
_MOST_SHOWN = {"density": 1, "scatter": 2, "pairs": 4, "projection": 50, "overview": 50}  # columns
_MOST_LINES = {"profiles": 30, "overview": 14}
_MOST_WRITTEN = 12  # clusters whose values have room in their cells
_SIMULATED_ROWS = 3000


class ClusterSubject:
    """Clusters and their rows. Without X, rows drawn from the mixture stand in."""

    def __init__(self, clustering: Clustering, X: Any, columns: Any = None, **per_row: Any) -> None:
        self.clustering, self.X, self.per_row = clustering, X, per_row
        self.named = asked_for(columns)

    @cached_property
    def cloud(self) -> Cloud:
        clustering, X, per_row = self.clustering, self.X, self.per_row
        if X is None:
            X, per_row = clustering.mixture.sample(_SIMULATED_ROWS, np.random.default_rng(0))[0], {}
        sample = sample_of(clustering, X, **per_row)
        if self.X is not None or clustering.description is None:
            clustering = described_by(clustering, sample)
        return Cloud(Portrait(clustering), sample, self.X is None)

    @cached_property
    def columns(self) -> list[Column]:
        portrait = self.cloud.portrait
        every = {column.key: column for column in portrait.clustering.description.columns}
        if not self.named:
            return portrait.columns(fitted=True) or list(every.values())
        place, keys = self.clustering.mixture.model.encoding.place, portrait.keys
        known = {*every, *self.cloud.sample.cells}
        asked = [key if key in known else keys[place(key)] for key in self.named]
        if absent := [repr(key) for key in asked if key not in every]:
            raise ValueError(f"There is nothing to draw in the column {listed(absent)}.")
        return [every[key] for key in dict.fromkeys(asked)]

    @property
    def numbers(self) -> list[Column]:
        cells = self.cloud.sample.cells
        return [c for c in self.columns if not c.levels and c.key in cells]

    def suitable_kind(self, one_panel: bool = False) -> str:
        n = len(self.numbers)
        if n < len(self.columns) and n < 2:
            return "profiles"
        if n == len(self.columns) <= 2:
            return "density" if n == 1 else "scatter"
        paired = n == len(self.columns) and (n <= _MOST_SHOWN["pairs"] or self.named)
        if paired and not one_panel:
            return "pairs"
        return "projection" if one_panel or self.clustering.n_clusters == 1 else "overview"

    def _keys(self, kind: str) -> list[Any]:
        """Of the columns along the axes."""
        numbers, least, most = self.numbers, 1 if kind == "density" else 2, _MOST_SHOWN[kind]
        if len(numbers) < least:
            raise ValueError(
                f'kind="{kind}" needs {least} or more columns of numbers that vary; there are '
                f'{len(numbers)}. Try kind="{self.suitable_kind()}".'
            )
        if self.named and len(numbers) > most == least:
            raise ValueError(f'kind="{kind}" shows {most} of the columns; got {len(numbers)}.')
        contrasts = [column.contrasts for column in numbers]
        places = self.cloud.portrait.most_telling(contrasts, None if self.named else most)
        return [numbers[j].key for j in places]

    def draw(self, canvas: style.Canvas, kind: str = "auto") -> Axes:
        if kind not in KINDS:
            raise ValueError(f"For clusters, kind must be one of {', '.join(KINDS)}; got {kind!r}.")
        if kind == "tree":
            width = np.clip(0.15 * self.clustering.n_clusters, style.SIZE[0], 14)
            draw_tree(ax := canvas.single((width, style.SIZE[1])), Portrait(self.clustering))
            return ax
        kind = self.suitable_kind(isinstance(canvas.ax, Axes)) if kind == "auto" else kind
        cloud, beside = self.cloud, {"ncols": 1, **style.BESIDE} if canvas.ax is None else {}
        if kind in _MOST_LINES:
            return self._with_profiles(canvas, kind)
        keys = self._keys(kind)
        axes = cloud.directions(keys) if kind == "projection" else list(map(cloud.along, keys))
        if kind == "pairs":
            grid, marked = canvas.square(len(axes)), cloud.marked(MOST_MARKS[kind])
            pair = partial(cloud.scatter, marked=marked, bare=True)
            corner = fill_pairs(grid, axes, partial(cloud.histogram, bare=True), pair)
            cloud.key(corner, loc="upper right")
            style.footnote(corner, cloud.remarks(axes, len(marked)))
            return canvas.result(grid)
        ax = canvas.single((style.SIZE[0] + 0.8, style.SIZE[1] + 0.6 * (kind != "density")))
        if kind == "density":
            cloud.histogram(ax, axes[0])
        else:
            cloud.scatter(ax, axes[0], axes[1], cloud.marked(MOST_MARKS[kind]))
        cloud.key(ax, **beside)
        return ax

    def _with_profiles(self, canvas: style.Canvas, kind: str) -> Axes:
        cloud, portrait = self.cloud, self.cloud.portrait
        lines, n_lines = portrait.telling(self.columns, None if self.named else _MOST_LINES[kind])
        width = np.clip(2.8 + 0.7 * portrait.size, style.SIZE[0], 11)
        heights = [4.2] * (kind == "overview") + [1.1 + 0.26 * len(lines)]
        keys = self._keys(kind) if kind == "overview" else []
        axes = cloud.directions(keys) if keys[2:] else list(map(cloud.along, keys))
        grid = canvas.grid(len(heights), 1, (width + bool(axes), sum(heights)), heights, 0.3)[:, 0]
        if axes:
            cloud.scatter(grid[0], axes[0], axes[1], cloud.marked(MOST_MARKS["projection"]))
            cloud.key(grid[0], **({"ncols": 1, **style.BESIDE} if canvas.ax is None else {}))
        _draw_table(grid[-1], portrait, lines)
        remarks = [
            "rows drawn from the model" * (self.X is None and not self.clustering.description),
            f"the {len(lines)} most telling of {n_lines:,}" * (len(lines) < n_lines),
            "medians" * (bool(self.numbers) and portrait.size <= _MOST_WRITTEN),
            "orange: above the other rows; purple: below" * (portrait.size > 1),
        ]
        style.footnote(grid[-1], remarks)
        return canvas.result(grid)


def _draw_table(ax: Axes, portrait: Portrait, lines: list[Line]) -> None:
    """Each cluster's typical values beside those of all rows, shaded by how they stand out."""
    n, names = portrait.size, portrait.names
    contrasts = np.array([[*line.contrasts, 0] for line in lines])
    # The scale is wider than the contrasts, so that black text is legible on all.
    ax.imshow(contrasts, "PuOr_r", vmin=-1.7, vmax=1.7, aspect="auto", interpolation="nearest")
    if written := n <= _MOST_WRITTEN:
        names = [f"{name}\n{percent(s)}" for name, s in zip(names, portrait.shares, strict=False)]
        for row, k in np.ndindex(contrasts.shape):
            ax.text(k, row, lines[row].typical(k), ha="center", va="center", fontsize="small")
    titles = [line.title if written else line.label for line in lines]
    ax.set_yticks(range(len(lines)), titles, **style.literal(*titles))
    names, turned = [*names, *["all"] * written], max(map(len, portrait.names)) * n > 80
    ax.set_xticks(range(len(names)), names, rotation=90 * turned, **style.literal(*names))
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.axvline(n - 0.5, color="white", linewidth=4)
    ax.tick_params(length=0, labelsize="small")
    style.label(ax, "cluster")
    ax.spines[:].set_visible(False)
