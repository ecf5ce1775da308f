"""CSV output that is safe to open in a spreadsheet."""

import io
from collections.abc import Iterable

import polars as pl

from mixwell.files.atomic import PathLike, atomic_write

_FORMULA = r"^[\t\r]|^\s*[=+\-@]."
_SIGNED_NUMBER = r"(?i)^\s*[+-]([\d.,'\s]+(e[+-]?\d+)?%?|inf|infinity)\s*$"
_ROWS_PER_WRITE = 100_000


def _kept_as_text(cells: pl.Expr) -> pl.Expr:
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return pl.when(is_formula).then("'" + cells).otherwise(cells)


def write_csv(frames: Iterable[pl.DataFrame] | pl.DataFrame, path: PathLike | None = None) -> None:
    """Stream frames into one UTF-8 CSV file, atomically, or to standard output for ``None``."""
    with atomic_write("-" if path is None else path) as file:
        for index, frame in enumerate([frames] if isinstance(frames, pl.DataFrame) else frames):
            if index == 0:
                file.write(_encode(pl.DataFrame([frame.columns], orient="row")))
            for rows in frame.iter_slices(_ROWS_PER_WRITE):
                file.write(_encode(rows))


def _encode(frame: pl.DataFrame) -> memoryview:
    # Python does the writing, so a full disk or a closed pipe raises the usual OSError.
    buffer = io.BytesIO()
    frame.select(
        _kept_as_text(pl.nth(index).cast(pl.String)).alias(str(index))
        if dtype in (pl.String, pl.Categorical, pl.Enum)
        else pl.nth(index).alias(str(index))
        for index, dtype in enumerate(frame.dtypes)
    ).write_csv(buffer, include_header=False)
    return buffer.getbuffer()
