"""Pictures of a fitted model: choosing one that suits it, and the calls that users make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from mixwell.files import atomic_write, check_outputs
from mixwell.presentation.drawing import curves
from mixwell.presentation.drawing.axes import Axis, along_column, discriminant_axes
from mixwell.presentation.drawing.densities import draw_density
from mixwell.presentation.drawing.ellipses import LEVELS, draw_pairs, draw_scatter
from mixwell.presentation.drawing.points import Points
from mixwell.presentation.drawing.profiles import draw_profiles
from mixwell.presentation.drawing.style import Canvas
from mixwell.presentation.view import View
from mixwell.sources.opening import is_path

KINDS = ("auto", "density", "scatter", "pairs", "projection", "profiles", "uncertainty", "trace")
DPI = 150
_MOST_PAIRED = 5  # columns, unless the user names more
_MOST_MARKS = {"scatter": 10_000, "projection": 10_000, "pairs": 3000}


@dataclass
class Subject:
    """A model and its rows, which are read once however many pictures show them."""

    view: View
    X: Any = None
    named_columns: Any = None
    sample_weight: Any = None
    survey_weight: Any = None

    @cached_property
    def points(self) -> Points | None:
        if self.X is None:
            return None
        with self.view.estimator._threads(self.X):
            return Points.of(self.view, self.X, self.sample_weight, self.survey_weight)

    @cached_property
    def named(self) -> list[int] | None:
        given = self.named_columns
        if given is None:
            return None
        given = [given] if isinstance(given, str | int | np.integer) else given
        if not len(given):
            raise ValueError("columns must name at least one column.")
        return list(dict.fromkeys(map(self.view.encoding.place, given)))

    @property
    def columns(self) -> list[int]:
        constant = self.view.constant
        return self.named or [j for j in range(self.view.encoding.n_columns) if j not in constant]

    @property
    def continuous(self) -> list[int]:
        own = set(self.view.shapes.columns if self.view.shapes else ())
        return [j for j in self.columns if j in own]

    def suitable_kind(self, one_panel: bool = False) -> str:
        n = len(self.columns)
        if len(self.continuous) < n:
            is_number = self.view.encoding.n_columns == 1 and not self.view.encoding.levels
            return "density" if is_number else "profiles"
        if n <= 2:
            return "density" if n == 1 else "scatter"
        return "pairs" if (n <= _MOST_PAIRED or self.named) and not one_panel else "projection"

    def axes(self, kind: str) -> tuple[Points | None, list[Axis]]:
        """The points and the axes of a density, a scatter, pairs or a projection."""
        view, columns, least = self.view, self.continuous, 1 if kind == "density" else 2
        if kind == "density" == self.suitable_kind():
            columns = self.columns
        if len(columns) < least:
            raise ValueError(
                f'kind="{kind}" needs {least} or more continuous columns that vary; there are '
                f'{len(columns)}. Try kind="{self.suitable_kind()}".'
            )
        points = self.points
        if points and kind in _MOST_MARKS:
            points = points.fewer(_MOST_MARKS[kind])
        if kind == "projection":
            return points, discriminant_axes(view, points, columns)
        most = _MOST_PAIRED if kind == "pairs" else least
        if len(columns) > most and self.named and kind != "pairs":
            raise ValueError(f'kind="{kind}" shows {most} of the columns; got {len(columns)}.')
        if len(columns) > most and not self.named:
            assert view.shapes
            columns = [view.shapes.columns[j] for j in view.telling_columns(most)]
        return points, [along_column(view, points, j) for j in columns]

    def draw(self, canvas: Canvas, kind: str = "auto", levels: Sequence[float] = LEVELS) -> Axes:
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}.")
        if np.ndim(levels) != 1 or not all(0 < level < 1 for level in levels):
            raise ValueError(f"levels must be a list of shares between 0 and 1; got {levels!r}.")
        view = self.view
        kind = self.suitable_kind(isinstance(canvas.ax, Axes)) if kind == "auto" else kind
        if kind == "profiles":
            return canvas.result(draw_profiles(canvas, view, self.named))
        if kind == "trace":
            history = getattr(view.estimator, "history_", ())
            if not len(history):
                raise ValueError("This model has no history_ of iterations to draw.")
            curves.draw_trace(ax := canvas.single(), np.arange(len(history)) + 1, history)
            return ax
        if kind == "uncertainty":
            if not self.points:
                raise ValueError('The uncertainty needs rows: plot(X, kind="uncertainty").')
            curves.draw_uncertainty(ax := canvas.single(), view, self.points)
            return ax
        points, axes = self.axes(kind)
        if kind == "pairs":
            side = max(1.7 * len(axes) + 0.6, 6)
            grid = canvas.grid(len(axes), len(axes), (side, 0.92 * side))
            draw_pairs(grid, view, points, axes, levels)
            return canvas.result(grid)
        if kind == "density":
            draw_density(ax := canvas.single(), view, points, axes[0])
        else:
            draw_scatter(ax := canvas.single(), view, points, axes[0], axes[1], levels)
        return ax


def _shown_figure(**options: Any) -> Figure:
    """One that `pyplot.show` and notebooks display. Files need no pyplot, and no backend."""
    from matplotlib import pyplot

    return pyplot.figure(**options)


def plot(
    estimator: Any,
    X: Any = None,
    *,
    kind: str = "auto",
    ax: Any = None,
    columns: Any = None,
    levels: Sequence[float] = LEVELS,
    sample_weight: Any = None,
    survey_weight: Any = None,
) -> Axes:
    """Draw a fitted model, over the rows X if they are given.

    Parameters
    ----------
    kind : one of `KINDS`
        By default it follows from the model's columns.
    ax : matplotlib Axes, optional
        Where to draw. A picture of several panels divides it, or takes an array of axes.
    columns : names or numbers, optional
        The columns to show. By default all, or those that best tell the components apart.
    levels : the share of a component that each of its ellipses holds
    sample_weight, survey_weight : as in `fit`

    Returns
    -------
    The axes, or the first of several. Its `figure` has them all.
    """
    subject = Subject(View(estimator), X, columns, sample_weight, survey_weight)
    return subject.draw(Canvas(ax, _shown_figure), kind, levels)


def plot_selection(selection: Any, ax: Any = None) -> Axes:
    """Draw the criterion of every candidate that `select` tried."""
    own = Canvas(ax, _shown_figure).single()
    curves.draw_selection(own, selection, beside=ax is None)
    return own


def plot_iterations(steps: Sequence[Any], column: Any = 0, ax: Any = None) -> Axes:
    """Draw the path of each component's parameters in one column, from what `iterations` gave."""
    canvas = Canvas(ax, _shown_figure)
    return canvas.result(curves.draw_paths(canvas, steps, View(steps[-1]).encoding.place(column)))


def picture_format(path: Any) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lstrip(".").lower() or "png"
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(
            f"Cannot write a picture as .{suffix}. End the name in .png, .svg or .pdf."
        )
    return suffix


def check_target(path: Any, X: Any) -> None:
    """Raise before any work if `path` can't be written, or is the file that X names."""
    check_outputs([path], [X] if is_path(X) else [])


def save_plot(
    estimator: Any,
    X: Any,
    path: Any,
    *,
    kind: str = "auto",
    columns: Any = None,
    levels: Sequence[float] = LEVELS,
    **weights: Any,
) -> None:
    """Write what `plot` draws to a file, whole or not at all."""
    suffix = picture_format(path)
    check_target(path, X)
    figure: Any = (
        Subject(View(estimator), X, columns, **weights).draw(Canvas(), kind, levels).figure
    )
    with atomic_write(path) as file:
        figure.savefig(file, format=suffix, dpi=DPI)
