"""The interface of a source, and the source whose blocks are already in memory."""

import functools
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixwell.messages import Message, Setting
from mixwell.sources.frames import as_frame

BLOCK_CELLS = 1 << 22  # 32 MB of float64: small beside memory, and long beside a block's overhead
added = functools.partial(functools.reduce, operator.add)


@dataclass(frozen=True)
class Chunk:
    """Some of the user's rows as they came, and whatever was given by row, under its keyword."""

    table: Any
    first_row: int = 0
    per_row: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(table: Any, first_row: int = 0, **per_row: Any) -> "Chunk":
        """A per-row argument may name columns of the table, which are then taken out of it."""
        taken = {name: key for key, given in per_row.items() for name in names_in(given)}
        if not taken:
            return Chunk(table, first_row, per_row)
        frame = as_frame(table)
        place = {} if frame is None else {name: j for j, name in enumerate(frame.columns)}
        for name in (name for name in taken if name not in place):
            problem = f" names the column {name!r}, but ", Setting("X"), " has no such column."
            raise ValueError(Message(Setting(taken[name]), *problem))
        for key, given in per_row.items():
            if places := [place[name] for name in names_in(given)]:
                per_row[key] = frame[:, places[0] if isinstance(given, str) else places].to_native()
        rest = [j for name, j in place.items() if name not in taken]
        return Chunk(frame[:, rest].to_native(), first_row, per_row)

    def rows(self, start: int, stop: int) -> "Chunk":
        own = cut(self.per_row, start, stop)
        return Chunk(rows_of(self.table, start, stop), self.first_row + start, own)


def names_in(given: Any) -> list[str]:
    """The columns that a per-row argument names. Text by row comes as an array or a series."""
    names = given if isinstance(given, list) else [given]
    return names if all(isinstance(name, str) for name in names) else []


def is_array(given: Any) -> bool:
    """Whether a per-row argument holds something for each row, not one value or columns' names."""
    return hasattr(given, "__len__") and getattr(given, "ndim", 1) > 0 and not names_in(given)


def check_lengths(per_row: dict[str, Any], n_rows: int) -> None:
    for key, given in per_row.items():
        if is_array(given) and len(given) != n_rows:
            problem = f" needs one value for each of the {n_rows} rows; it has {len(given)}."
            raise ValueError(Message(Setting(key), problem))


def rows_of(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def cut(per_row: dict[str, Any], start: int, stop: int) -> dict[str, Any]:
    """The per-row arguments of some rows."""
    return {
        key: rows_of(given, start, stop) if is_array(given) else given
        for key, given in per_row.items()
    }


class Source(ABC):
    """A sequence of blocks: `Chunk`s at first, and `Rows` once converted."""

    notes: Sequence[str] = ()  # what a user should know of how the rows were read

    @abstractmethod
    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        """`function(block, *its arguments)` for each block, in order."""

    def convert(self, function: Callable[[Any], Any]) -> "Source":
        """A source of `function(block)`, to be read many times.

        The function may be called again for a block, and must then give the same.
        """
        return Derived(self, function)

    def with_per_row(self, **per_row: Any) -> "Source":
        """The same chunks with these further arguments, given for all rows."""
        own = Setting(min(per_row))
        raise ValueError(
            Message("This source carries its own ", own, ": it can't be given as well.")
        )

    def first(self) -> Any:
        """The first block, or enough of its rows to tell the columns and their types."""
        return next(self.map(lambda block: block))

    def gather(self, function: Callable[[Any], Any]) -> Any:
        """The arrays `function(block)`, which have an entry for each row, as one."""
        return stacked(self.map(function))

    def total(self, function: Callable[[Any], Any]) -> Any:
        """The sum of `function(block)`, added in an order that depends on the blocks alone."""
        return added(self.map(function))


def stacked(results: Iterable[Any]) -> Any:
    """Arrays or frames, one below the other."""
    parts = list(results)
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], np.ndarray):  # frames, which their own library joins
        library = sys.modules[type(parts[0]).__module__.partition(".")[0]]
        return library.concat(parts)
    # Each part is freed as it is copied, so the result is held only once.
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    whole = np.empty(shape, np.result_type(*{part.dtype for part in parts}))
    end = len(whole)
    while parts:
        part = parts.pop()
        whole[end - len(part) : end], end = part, end - len(part)
    return whole


class InMemory(Source):
    def __init__(self, *blocks: Any) -> None:
        self.blocks = blocks

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        return map(function, self.blocks, *per_block)

    def convert(self, function: Callable[[Any], Any]) -> "InMemory":
        return InMemory(*self.map(function))


class Derived(Source):
    """Converts blocks as they are read, where a second copy of them all would cost more."""

    def __init__(self, parent: Source, conversion: Callable[[Any], Any]) -> None:
        self.parent, self.conversion = parent, conversion

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        return self.parent.map(functools.partial(_after, self.conversion, function), *per_block)

    def total(self, function: Callable[[Any], Any]) -> Any:
        return self.parent.total(functools.partial(_after, self.conversion, function))


def _after(conversion: Any, function: Any, block: Any, *arguments: Any) -> Any:
    return function(conversion(block), *arguments)


class PerBlock(Source):
    """Converts each block as it is read, with an argument of its own."""

    def __init__(self, parent: Source, conversion: Any, arguments: Sequence[Any]) -> None:
        self.parent, self.conversion, self.arguments = parent, conversion, arguments

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        both = functools.partial(_after_own, self.conversion, function)
        return self.parent.map(both, self.arguments, *per_block)


def _after_own(conversion: Any, function: Any, block: Any, own: Any, *arguments: Any) -> Any:
    return function(conversion(block, own), *arguments)
