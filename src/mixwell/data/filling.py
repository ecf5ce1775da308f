"""Writing guesses into the gaps of a table, and leaving everything else as it was."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import beside, is_sparse, to_host
from mixwell.data import tables
from mixwell.data.encoding import Encoding
from mixwell.sources.base import Chunk


def filled(encoding: Encoding, guess: Callable[[Chunk], Array | None], chunk: Chunk) -> Any:
    """A copy of the chunk's table, of the same kind. `guess` gives None if there are no gaps."""
    table, guesses = tables.as_table(chunk.table), guess(chunk)
    if tables.is_frame(table):
        fill = _fill_pandas if hasattr(table, "iloc") else _fill_polars
        result = table.copy() if hasattr(table, "iloc") else table.clone()
        names = tables.column_names(table) if encoding.names else None
        for j, column in enumerate(() if guesses is None else guesses.T):
            place = names.index(encoding.names[j]) if names and encoding.names else j
            result = fill(result, place, column, j in encoding.levels)
        return result if len(np.shape(chunk.table)) == 2 else tables.column_at(result, 0)
    if is_sparse(table):
        return table.copy()
    result = to_host(table).copy()
    if guesses is not None:
        gaps = np.vectorize(tables.is_gap)(result) if result.dtype == object else result != result
        result[gaps] = guesses[gaps]
    return beside(table, result.reshape(np.shape(chunk.table)))


def _fill_pandas(frame: Any, place: int, guesses: Array, categorical: bool) -> Any:
    column = frame.iloc[:, place]
    gaps = column.isna().to_numpy()
    if gaps.any():
        column = column.copy() if categorical or column.dtype.kind == "f" else column.astype(float)
        column.iloc[gaps] = np.array(
            guesses[gaps].tolist(), column.dtype if column.dtype == np.float32 else None
        )
        frame.isetitem(place, column)
    return frame


def _fill_polars(frame: Any, place: int, guesses: Array, categorical: bool) -> Any:
    column = frame.to_series(place)
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if not column.null_count():
        return frame
    column = column if categorical or column.dtype.is_float() else column.cast(float)
    own = type(column)(guesses.tolist() if guesses.dtype == object else guesses, strict=False)
    return frame.with_columns(column.fill_null(own.cast(column.dtype)))
