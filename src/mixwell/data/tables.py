"""Arrays, lists, pandas and Polars frames: their names, their numbers and their levels."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import is_sparse, namespace, to_host


class CellError(ValueError):
    """A value that can't be used. `row` counts from 0, and `column` is as it is printed."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"Row {self.row}, column {self.column}: {self.problem}"


class _CellTypeError(CellError, TypeError):
    """What scikit-learn raises for a cell that is neither a number nor text."""


def is_frame(table: Any) -> bool:
    return hasattr(table, "iloc") or hasattr(table, "get_column")


def as_table(X: Any) -> Any:
    """A frame, a CSR matrix or a two-dimensional array, without a copy where X is one already."""
    if type(X) is not np.ndarray:
        X = _from_other_type(X)
    if len(X.shape) == 1:
        X = X[:, None]
    if len(X.shape) != 2:
        raise ValueError(f"X must be a table of rows and columns; got the shape {tuple(X.shape)}.")
    if not X.shape[1]:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={tuple(X.shape)}) while a minimum of 1 is "
            "required."
        )
    return X


def _from_other_type(X: Any) -> Any:
    if hasattr(X, "collect_schema"):
        return X if is_frame(X) else X.collect()
    if hasattr(X, "to_frame") and len(X.shape) == 1:
        return X.to_frame()
    if is_frame(X):
        return X
    if hasattr(X, "tocsr"):
        X = X.tocsr()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(np.float64 if X.dtype.kind in "biu" else X.dtype), np.nan)
    if hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray):
        return X
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError("The rows of X don't all have the same length.") from None
    # NumPy turns the numbers of a list into text if any other cell is text.
    return np.array(X, object) if array.dtype.kind == "U" and isinstance(X, list) else array


def column_names(table: Any) -> tuple[str, ...] | None:
    if not is_frame(table) or not all(isinstance(name, str) and name for name in table.columns):
        return None
    names = tuple(table.columns)
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has more than one column named {repeated!r}.")
    return names


def is_single(table: Any) -> bool:
    """Whether every column is float32."""
    dtypes = table.dtypes if is_frame(table) else [table.dtype]
    return all("float32" in str(dtype).lower() for dtype in dtypes)


def take_columns(table: Any, places: Sequence[int]) -> Any:
    if hasattr(table, "iloc"):
        return table.iloc[:, list(places)]
    if is_frame(table) or is_sparse(table) or isinstance(table, np.ndarray):
        return table[:, list(places)]
    xp = namespace(table)
    return xp.take(table, xp.asarray(list(places), device=table.device), axis=1)


def column_at(table: Any, place: int) -> Any:
    if is_frame(table):
        return table.iloc[:, place] if hasattr(table, "iloc") else table.to_series(place).alias("")
    return table[:, [place]].toarray()[:, 0] if is_sparse(table) else to_host(table[:, place])


def is_gap(cell: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if cell is None or (pandas and cell is pandas.NA):
        return True
    return bool(cell != cell)


def is_numeric(table: Any, place: int) -> bool:
    column = column_at(table, place)
    if hasattr(column.dtype, "is_numeric"):
        return bool(column.dtype.is_numeric())
    if column.dtype == object:
        return all(is_gap(cell) or isinstance(cell, int | float | np.number) for cell in column)
    return column.dtype.kind in "iuf"


def to_numbers(table: Any, labels: Sequence[str], first_row: int) -> Any:
    """float32 or float64 values with NaN for a gap. `labels` name the columns in errors."""
    if is_frame(table):
        table = _frame_values(table, labels)
    if not isinstance(table.dtype, np.dtype) or not (
        is_sparse(table) or isinstance(table, np.ndarray)
    ):
        xp = namespace(table)
        return table if table.dtype in (xp.float32, xp.float64) else xp.astype(table, xp.float64)
    kind = table.dtype.kind
    if table.dtype in (np.float64, np.float32):
        return table
    if kind in "biuf":
        return table.astype(np.float64)
    if kind == "c":
        raise ValueError("Complex data not supported.")
    if kind in "mM":
        raise ValueError("X holds dates or times. Convert them to numbers, such as days.")
    try:
        return table.astype(np.float64)
    except (TypeError, ValueError):
        return _cell_by_cell(table, labels, first_row)


def _frame_values(frame: Any, labels: Sequence[str]) -> Array:
    dtypes = list(frame.dtypes)
    for label, dtype in zip(labels, dtypes, strict=True):
        if dtype.kind in "mM" if hasattr(dtype, "kind") else dtype.is_temporal():
            raise ValueError(f"Column {label} holds dates or times. Convert it to numbers.")
    if hasattr(frame, "iloc") and not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        numeric = all(dtype.kind in "biuf" for dtype in dtypes)
        return frame.to_numpy(np.float64 if numeric else object, na_value=np.nan)
    if not hasattr(frame, "iloc") and not all(dtype.is_numeric() for dtype in dtypes):
        return np.column_stack([column.to_numpy() for column in frame])
    return frame.to_numpy()


def _cell_by_cell(cells: Array, labels: Sequence[str], first_row: int) -> Array:
    values = np.full(cells.shape, np.nan)
    for (row, place), cell in np.ndenumerate(cells):
        try:
            values[row, place] = np.nan if is_gap(cell) else float(cell)
        except ValueError:
            problem = f"the text {str(cell)[:40]!r} is not a number. "
            problem += "Only the mixed and categorical families take text."
            raise CellError(first_row + row, labels[place], problem) from None
        except TypeError as error:
            raise _CellTypeError(first_row + row, labels[place], f"{error}.") from None
    return values


def factorise(table: Any, place: int) -> tuple[Array, list[Any]]:
    """A column's distinct values, of which some may be gaps, and each row's place among them."""
    column = column_at(table, place)
    if hasattr(column, "factorize"):
        codes, distinct = column.factorize(use_na_sentinel=False)
        return codes, distinct.tolist()
    if hasattr(column, "replace_strict"):
        if column.dtype.is_numeric():
            column = column.to_numpy()
        else:
            distinct = column.unique()
            codes = column.replace_strict(
                distinct, type(column)(np.arange(len(distinct))), default=None
            )
            return codes.to_numpy(), distinct.to_list()
    if column.dtype != object:
        distinct = np.unique(column)
        return np.searchsorted(distinct, column), distinct.tolist()
    seen: dict[Any, int] = {}
    codes = [seen.setdefault(None if is_gap(cell) else cell, len(seen)) for cell in column]
    return np.array(codes, np.intp), list(seen)
