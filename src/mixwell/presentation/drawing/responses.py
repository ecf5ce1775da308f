"""A model of a side input given the columns: its rows, and the ridge of each component."""

import numpy as np
from matplotlib.axes import Axes

from mixwell.presentation.drawing import style
from mixwell.presentation.drawing.axes import Axis
from mixwell.presentation.drawing.ellipses import draw_rows, scatter_remarks
from mixwell.presentation.drawing.points import Points
from mixwell.presentation.view import View

_ACROSS, _UP = 25, 2000  # places at which to look for the ridges


def draw_response(ax: Axes, view: View, points: Points, x: Axis, y: Axis) -> None:
    draw_rows(ax, view, points, x, y)
    across, up = np.linspace(*x.limits, _ACROSS), np.linspace(*y.limits, _UP)
    usual = np.average(points.family_rows(view).values, axis=0, weights=points.weights)
    rows, peaks = np.tile(usual, (_UP, 1)), []
    rows[:, view.encoding.n_columns] = up
    for place in across:
        rows[:, x.column] = place
        peaks.append(view.model.family.log_density(view.model.step.terms[0], rows).argmax(axis=0))
    up[[0, -1]] = np.nan  # a peak at the edge lies beyond it
    for k, ridge in enumerate(up[np.transpose(peaks)]):
        ax.plot(across, ridge, color=style.colour(k), marker=style.marker(k), markevery=6)
    style.label(ax, x.label, y.label)
    style.legend(ax, view, markers=True)
    others = ", with the other columns at their means" * (view.encoding.n_columns > 1)
    remark = f"lines: the most likely {y.label}{others}"
    style.footnote(ax, [*scatter_remarks(points, [x, y], ()), remark])
