"""Some columns of a table in files: read whole if it is small, and otherwise a batch at a time."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from mixwell.files import Table, choose_columns, find_columns, open_table
from mixwell.messages import Message, Setting
from mixwell.sources import base
from mixwell.sources.base import Chunk, InMemory, Source, check_lengths, cut, is_array, names_in
from mixwell.sources.spill import Spill


class Files(Source):
    """The `columns` of a table, of which those in `as_text` are read as text.

    A per-row argument is one name or a list of them, a Polars expression, or holds all rows.
    """

    def __init__(
        self, table: Table, columns: Sequence[str], as_text: Collection[str] = (), **per_row: Any
    ) -> None:
        self.table, self.columns, self.as_text = table, list(columns), as_text
        self.per_row = _resolved(table, per_row)

    @staticmethod
    def of_kind(path: Any, kind: str, **per_row: Any) -> "Files":
        """With the columns that the command would choose."""
        table = open_table(path)
        choice = choose_columns(table, kind, reserved=_read_by(_resolved(table, per_row)))
        source = Files(table, choice.used, choice.as_text, **per_row)
        reasons = [f"{name!r} ({reason})" for name, reason in choice.left_out.items()]
        source.notes = table.notes + [f"Left out of the fit: {', '.join(reasons)}."] * bool(reasons)
        return source

    @staticmethod
    def for_model(
        path: Any, names: Sequence[str] | None, text: Collection[str], **per_row: Any
    ) -> "Files":
        """With the named columns, or else all but those that the per-row arguments use."""
        table = open_table(path)
        taken = [*_read_by(_resolved(table, per_row)), *table.set_aside]
        columns = names or [name for name in table.columns if name not in taken]
        return Files(table, find_columns(table, columns), find_columns(table, text), **per_row)

    def with_per_row(self, **per_row: Any) -> "Files":
        source = copy.copy(self)
        source.per_row = self.per_row | _resolved(self.table, per_row)
        return source

    def parts(self) -> "list[Files]":
        """Sources that can be read apart from each other, and hold these rows between them."""
        if given := [key for key, given in self.per_row.items() if is_array(given)]:
            problem = Setting(given[0]), " must be a column, not an array."
            raise ValueError(Message("With files on a cluster, ", *problem))
        return [
            Files(part, self.columns, self.as_text, **self.per_row) for part in self.table.parts()
        ]

    def chunks(self) -> Iterator[Chunk]:
        wanted = list(dict.fromkeys(self.columns + _read_by(self.per_row)))
        frames: Iterable[pl.DataFrame]
        if self.table.is_large:
            frames = _regrouped(self.table.batches(wanted, self.as_text))
        else:
            frames = [self.table.read(wanted, self.as_text)]
        start, lengths = 0, [len(given) for given in self.per_row.values() if is_array(given)]
        for frame in frames:
            stop = start + frame.height
            if stop <= min(lengths, default=stop):  # or only count on, for the message below
                own = cut(self.per_row, start, stop)
                own = {key: _taken(frame, key, given) for key, given in own.items()}
                yield Chunk(frame[self.columns], start, own)
            start = stop
        check_lengths(self.per_row, start)

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        try:
            yield from map(function, self.chunks(), *per_block)
        except ValueError as error:
            if hasattr(error, "row"):
                error.add_note(f"That row is at {self.table.locate(error.row)}.")
            raise

    def convert(self, function: Callable[[Any], Any]) -> Source:
        if not self.table.is_large:
            return InMemory(*self.map(function))
        spill = Spill()
        spill.records = list(self.map(lambda chunk: spill.keep(function(chunk))))
        return spill


def _resolved(table: Table, per_row: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were given, with names as the table spells them."""
    resolved = {key: given for key, given in per_row.items() if given is not None}
    for key, given in resolved.items():
        if names := find_columns(table, names_in(given)):
            resolved[key] = names[0] if isinstance(given, str) else names
    return resolved


def _read_by(per_row: dict[str, Any]) -> list[str]:
    return [
        name
        for given in per_row.values()
        for name in (given.meta.root_names() if isinstance(given, pl.Expr) else names_in(given))
    ]


def _taken(frame: pl.DataFrame, key: str, given: Any) -> Any:
    if isinstance(given, pl.Expr):
        return frame.with_columns(given.alias(key))[key]
    return frame[given] if names_in(given) else given


def _regrouped(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join small batches, since every block costs a little in every pass."""
    held: list[pl.DataFrame] = []
    cells = 0
    for frame in frames:
        held.append(frame)
        cells += frame.height * frame.width
        if cells >= base.BLOCK_CELLS // 4:
            yield pl.concat(held)
            held, cells = [], 0
    if held:
        yield pl.concat(held)
