"""The interface of a source, and the source whose blocks are already in memory."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Chunk:
    """Some of the user's rows as they came, with what was given for each (None if nothing)."""

    table: Any
    first_row: int = 0
    sample_weight: Any = None
    survey_weight: Any = None
    labels: Any = None
    partition: Any = None


class Source(ABC):
    """A sequence of blocks: `Chunk`s at first, and `Rows` once converted."""

    @abstractmethod
    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        """`function(block, *its arguments)` for each block, in order."""

    @abstractmethod
    def convert(self, function: Callable[[Any], Any]) -> "Source":
        """A source of `function(block)`, to be read many times."""

    def first(self) -> Any:
        """The first block, or enough of its rows to tell the columns and their types."""
        return next(self.map(_itself))

    def gather(self, function: Callable[[Any], Any]) -> Any:
        """The arrays `function(block)`, which have an entry for each row, as one."""
        arrays = list(self.map(function))
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def total(self, function: Callable[[Any], Any]) -> Any:
        """The sum of `function(block)`, added in an order that depends on the blocks alone."""
        return functools.reduce(operator.add, self.map(function))


def _itself(block: Any) -> Any:
    return block


class InMemory(Source):
    def __init__(self, *blocks: Any) -> None:
        self.blocks = blocks

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        return map(function, self.blocks, *per_block)

    def convert(self, function: Callable[[Any], Any]) -> "InMemory":
        return InMemory(*self.map(function))
