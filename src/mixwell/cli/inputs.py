"""The table that `fit` was given: which columns are fitted, and what the others are for."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import polars as pl

from mixwell.cli.options import Names, Request
from mixwell.data.encoding import sorted_levels
from mixwell.data.tables import CellError
from mixwell.files import Table, TableError, choose_columns, find_columns
from mixwell.files.cells import column_of
from mixwell.presentation.text import listed

_ROLES = ("truth", "labels", "frequency", "weights", "by")
_WEIGHTS = {"frequency": "sample_weight", "weights": "survey_weight"}
_MOST_LABELS = 1000
_LEAST_SUMMED = 10  # rows; among fewer, one may be the sum of the others by chance


def split_names(table: Table, typed: Names) -> list[str]:
    """The entries of a list of columns. Commas separate them, unless they are part of a name."""
    names: list[str] = []
    for value in typed:
        parts = value.split(",")
        while parts:
            length = next((n for n in range(len(parts), 1, -1) if _has(table, parts[:n])), 1)
            names, parts = [*names, ",".join(parts[:length])], parts[length:]
    return [name for name in names if name.strip()]


def _has(table: Table, parts: list[str]) -> bool:
    return ",".join(parts).strip() in table.columns


def named_columns(table: Table, typed: Names) -> list[str]:
    return find_columns(table, split_names(table, typed))


def located(
    table: Table, error: CellError, row: int, renamed: Mapping[str, str] | None = None
) -> TableError:
    """The error with the file's own line. `renamed` has the columns behind Python's arguments."""
    column = (renamed or {}).get(error.column, error.column)
    return TableError(f"{table.locate(row)}, column {column}: {error.problem}")


class Inputs:
    """`roles` maps options such as "truth" to their column. `X` and `per_row` go to `fit`."""

    def __init__(
        self, table: Table, request: Request, family: str, default_columns: Sequence[str] | None
    ) -> None:
        self.table, self._sizes = table, request.sizes
        self._doubts: list[str] = []
        typed = {role: name for role in _ROLES if (name := getattr(request, role)) is not None}
        self.roles = dict(zip(typed, find_columns(table, typed.values()), strict=True))
        self.counts = named_columns(table, request.counts)
        named = named_columns(table, request.columns)
        choice = choose_columns(
            table,
            family,
            named + self.counts if named else default_columns,
            named_columns(table, request.exclude),
            named_columns(table, request.categorical),
            self.roles.values(),
        )
        self.columns, self.categorical = choice.used, choice.as_text
        self.left_out = choice.left_out | {name: f"--{role}" for role, name in self.roles.items()}
        classes = [name for role, name in self.roles.items() if role not in _WEIGHTS]
        self.as_text = choice.as_text + classes
        for role in self.roles.keys() & _WEIGHTS:
            if table.kinds[name := self.roles[role]] != "number" or name in classes:
                raise TableError(f"--{role} needs a column of numbers, which {name!r} is not.")

    def frames(self, columns: Iterable[str]) -> Iterable[pl.DataFrame]:
        """All rows of these columns, in parts if the table is large."""
        columns = list(dict.fromkeys(columns))
        if self.table.is_large:
            return self.table.batches(columns, self.as_text)
        return [self.table.read(columns, self.as_text)]

    @cached_property
    def components_by_label(self) -> dict[str, int]:
        """Numbers that are already components stay so. Other classes are numbered in order."""
        name = self.roles["labels"]
        cells: set[str] = set()
        for frame in self.frames([name]):
            cells.update(column_of(frame, name).drop_nulls().unique())
            if len(cells) > _MOST_LABELS:
                raise TableError(f"--labels: {name!r} has over {_MOST_LABELS} different values.")
        values = {cell: _number_or_text(cell) for cell in cells}
        classes = sorted_levels(set(values.values()) - {-1})
        size = max(self._sizes or [0])
        if size and len(classes) > size:
            raise TableError(f"--labels: {name!r} has {len(classes)} classes, but -k is {size}.")
        is_numbered = set(classes) <= set(range(min(self._sizes or [0])))
        return {
            cell: int(value) if is_numbered else classes.index(value)
            for cell, value in values.items()
            if value != -1
        }

    @property
    def expressions(self) -> dict[str, pl.Expr]:
        """The arguments of `fit` that have a value for each row."""
        found = {
            key: pl.col(self.roles[role]) for role, key in _WEIGHTS.items() if role in self.roles
        }
        if "labels" in self.roles:
            cells, known = pl.col(self.roles["labels"]), self.components_by_label
            found["labels"] = cells.replace_strict(known, default=-1, return_dtype=pl.Int64)
        return found

    def per_row(self, frame: pl.DataFrame) -> dict[str, Any]:
        """Those arguments, from a frame that has the columns of the `roles`."""
        return {
            key: frame.with_columns(value.alias(key))[key].to_numpy()
            for key, value in self.expressions.items()
        }

    def whole(self) -> pl.DataFrame:
        """The fitted columns and those of the `roles`, in memory."""
        frame = pl.concat(self.frames([*self.columns, *self.roles.values()]))
        numbers = [column for column in frame[self.columns] if column.dtype.is_float()]
        if len(frame) >= _LEAST_SUMMED and numbers and all(map(_ends_in_total, numbers)):
            self._doubts.append(
                "The last row is the sum of the others. Remove it if it is a total."
            )
        return frame

    def source(self) -> Any:
        """The rows with their weights and labels, to be read a part at a time."""
        from mixwell.sources.files import Files

        return Files(self.table, self.columns, self.as_text, **self.expressions)

    @property
    def notes(self) -> list[str]:
        notes = self.table.notes + self._doubts
        if "two-valued" in self.left_out.values():
            notes.append(
                "A two-valued column would split the rows by itself. Name it in --columns or "
                "--categorical to fit it."
            )
        if "labels" in self.roles:
            pairs = sorted((k, cell) for cell, k in self.components_by_label.items())
            if any(str(k) != cell for k, cell in pairs):
                each = [f"{cell!r} is {k}" for k, cell in pairs]
                notes.append(f"The labels as components: {listed(each, 20)}.")
        return notes

    def located(self, error: CellError, row: int) -> TableError:
        keys = {_WEIGHTS.get(role, role): repr(name) for role, name in self.roles.items()}
        return located(self.table, error, row, keys)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.located(error, error.row) from None


def _ends_in_total(column: pl.Series) -> bool:
    return bool(column[-1]) and math.isclose(2 * column[-1], float(column.sum()), rel_tol=1e-3)


def _number_or_text(cell: str) -> Any:
    with suppress(ValueError):
        if math.isfinite(number := float(cell)):
            return number
    return cell
