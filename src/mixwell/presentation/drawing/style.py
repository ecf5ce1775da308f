"""What all pictures share: colours, fonts for users' names, and where to draw."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.lines import Line2D

from mixwell.presentation.formatting import percent
from mixwell.presentation.view import View

# Six of Okabe and Ito's colours and four of Tol's, both made for colour-blind readers.
# Components carry a number or a marker too, so that nothing rests on colour alone.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#882255", "#999933", "#332288", "#44AA99"),
)
MARKERS = "os^DvP<X>*hpd"
GREY, INK = "#8c8c8c", "#222222"
SIZE = (6.4, 4.4)  # inches


def colour(component: int) -> str:
    return COLOURS[component % len(COLOURS)]


def marker(component: int) -> str:
    return MARKERS[component % len(MARKERS)]


def literal(*texts: str) -> dict[str, Any]:
    """Text properties under which users' names are no formulas, and have their glyphs."""
    families = list(rcParams["font.family"])
    fonts = [font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))]
    for code in sorted(set(map(ord, "".join(texts)))):
        if not any(font.get_char_index(code) for font in fonts) and (entry := _font_with(code)):
            families.append(entry.name)
            fonts.append(font_manager.get_font(entry.fname))
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@functools.cache
def _font_with(code: int) -> font_manager.FontEntry | None:
    def preference(entry: font_manager.FontEntry) -> tuple[Any, ...]:
        return entry.style != "normal", entry.weight != 400, "Sans" not in entry.name, entry.name

    entries = [e for e in font_manager.fontManager.ttflist if "Last Resort" not in e.name]
    for entry in sorted(entries, key=preference):
        try:
            if font_manager.get_font(entry.fname).get_char_index(code):
                return entry
        except OSError:  # matplotlib's list outlives fonts that were removed
            continue
    return None


def label(ax: Axes, x: str = "", y: str = "") -> None:
    ax.set_xlabel(x, **literal(x))
    ax.set_ylabel(y, **literal(y))
    ax.spines[["top", "right"]].set_visible(False)


def set_asinh_scale(ax: Axes, which: str, linear_width: float) -> None:
    """Linear near zero and logarithmic beyond, with ticks at zero and at powers of ten."""
    getattr(ax, f"set_{which}scale")("asinh", linear_width=linear_width)
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(
        ticker.SymmetricalLogLocator(linthresh=10 ** np.ceil(np.log10(linear_width)), base=10)
    )
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def footnote(ax: Axes, remarks: Sequence[str]) -> None:
    if text := "; ".join(remark for remark in remarks if remark):
        ax.set_title(text, loc="right", fontsize="x-small", color="#666666", pad=3)


def legend(ax: Axes, view: View, markers: bool = False, **options: Any) -> None:
    shares = list(zip(view.component_names, view.shares, strict=True))
    key(ax, "component", shares, view.size, markers, **options)


def key(
    ax: Axes, title: str, shares: Sequence[Any], size: int, markers: bool = False, **options: Any
) -> None:
    """The colour of each (name, share), unless they are too many. Any after `size` is grey."""
    if size > len(COLOURS):
        return
    handles = [
        Line2D([], [], color=colour(k), marker=marker(k) if markers else "", linewidth=2)
        for k in range(size)
    ] + [Line2D([], [], color=GREY, marker="x", linestyle="")] * (len(shares) - size)
    names = [f"{name} ({percent(share)})" for name, share in shares]
    options.setdefault("ncols", 1 + (size > 6))
    options.setdefault("loc", "best")
    for text in ax.legend(handles, names, title=title, **LEGEND, **options).get_texts():
        text.set(**literal(text.get_text()))


BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
LEGEND: dict[str, Any] = {
    "fontsize": "small",
    "title_fontsize": "small",
    "edgecolor": "none",
    "handlelength": 1.4,
}


@dataclass
class Canvas:
    """The caller's axes, or else a new figure of the size that a picture asks for."""

    ax: Any = None
    new_figure: Callable[..., Figure] = Figure

    def single(self, size: tuple[float, float] = SIZE) -> Axes:
        return self.grid(1, 1, size)[0, 0]

    def square(self, n: int) -> Any:
        side = max(1.7 * n + 0.6, 6)
        return self.grid(n, n, (side, 0.92 * side))

    def grid(
        self,
        n_rows: int,
        n_columns: int,
        size: tuple[float, float],
        heights: Sequence[float] | None = None,
        gap: float = 0.1,
    ) -> Any:
        """An array of axes. The caller's one axes is divided, `gap` of a panel apart."""
        if self.ax is None:
            figure = self.new_figure(figsize=size, layout="constrained")
            return figure.subplots(n_rows, n_columns, squeeze=False, height_ratios=heights)
        given = np.array(self.ax, object)
        if not all(isinstance(ax, Axes) for ax in given.flat):
            raise TypeError(f"ax must be matplotlib Axes; got {type(self.ax).__name__}.")
        if given.size == n_rows * n_columns:
            return given.reshape(n_rows, n_columns)
        if given.size > 1:
            raise ValueError(
                f"This picture takes one axes, or {n_rows} x {n_columns}; got {given.size}."
            )
        host = given.item()
        host.set_axis_off()
        cells = GridSpec(n_rows, n_columns, None, 0, 0, 1, 1, gap, gap, height_ratios=heights)
        places = (cells[i].get_position(host.figure).bounds for i in range(n_rows * n_columns))
        return np.array(list(map(host.inset_axes, places))).reshape(n_rows, n_columns)

    def result(self, axes: Any) -> Axes:
        return self.ax if isinstance(self.ax, Axes) else np.ravel(axes)[0]
