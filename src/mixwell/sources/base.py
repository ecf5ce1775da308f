"""The interface of a source, and the source whose blocks are already in memory."""

import functools
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

BLOCK_CELLS = 1 << 22  # 32 MB of float64: small beside memory, and long beside a block's overhead


@dataclass(frozen=True)
class Chunk:
    """Some of the user's rows as they came, with what was given for each (None if nothing)."""

    table: Any
    first_row: int = 0
    sample_weight: Any = None
    survey_weight: Any = None
    labels: Any = None
    partition: Any = None

    @staticmethod
    def of(table: Any, first_row: int = 0, **per_row: Any) -> "Chunk":
        """A per-row argument may name a column of the table, which is then taken out of it."""
        names = {key: given for key, given in per_row.items() if isinstance(given, str)}
        for key, name in names.items():
            if name not in list(getattr(table, "columns", ())):
                raise ValueError(f"{key} names the column {name!r}, but X has no such column.")
            per_row[key] = table[name]
        if names:
            table = table[[name for name in table.columns if name not in names.values()]]
        return Chunk(table, first_row, **per_row)


def is_array(given: Any) -> bool:
    """Whether a per-row argument holds a value for each row, not one value or a column's name."""
    return (
        hasattr(given, "__len__") and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
    )


def check_lengths(per_row: dict[str, Any], n_rows: int) -> None:
    for key, given in per_row.items():
        if is_array(given) and len(given) != n_rows:
            raise ValueError(
                f"{key.replace('partition', 'init_params')} needs one value for each of the "
                f"{n_rows} rows; it has {len(given)}."
            )


def cut(per_row: dict[str, Any], start: int, stop: int) -> dict[str, Any]:
    """The per-row arguments of some rows."""
    return {
        key: getattr(given, "iloc", given)[start:stop] if is_array(given) else given
        for key, given in per_row.items()
    }


class Source(ABC):
    """A sequence of blocks: `Chunk`s at first, and `Rows` once converted."""

    notes: Sequence[str] = ()  # what a user should know of how the rows were read

    @abstractmethod
    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        """`function(block, *its arguments)` for each block, in order."""

    @abstractmethod
    def convert(self, function: Callable[[Any], Any]) -> "Source":
        """A source of `function(block)`, to be read many times.

        The function may be called again for a block, and must then give the same.
        """

    def with_per_row(self, **per_row: Any) -> "Source":
        """The same chunks with these further fields, given for all rows."""
        raise ValueError(f"This source carries its own {min(per_row)}: it can't be given as well.")

    def first(self) -> Any:
        """The first block, or enough of its rows to tell the columns and their types."""
        return next(self.map(_itself))

    def gather(self, function: Callable[[Any], Any]) -> Any:
        """The arrays `function(block)`, which have an entry for each row, as one."""
        return stacked(self.map(function))

    def total(self, function: Callable[[Any], Any]) -> Any:
        """The sum of `function(block)`, added in an order that depends on the blocks alone."""
        return functools.reduce(operator.add, self.map(function))


def _itself(block: Any) -> Any:
    return block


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

    def total(self, function: Callable[[Any], Any]) -> Any:
        return function(self.blocks[0]) if len(self.blocks) == 1 else super().total(function)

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

    def convert(self, function: Callable[[Any], Any]) -> "Derived":
        return Derived(self, function)


def _after(conversion: Any, function: Any, block: Any, *arguments: Any) -> Any:
    return function(conversion(block), *arguments)
