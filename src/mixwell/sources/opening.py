"""The source that suits what the user passed as X."""

from typing import Any

from mixwell.sources.base import Chunk, InMemory, Source


def open_source(X: Any, **per_row: Any) -> Source:
    """A source of `Chunk`s. `per_row` holds the other fields of a chunk, for all rows."""
    if isinstance(X, Source):
        return X
    return InMemory(Chunk(X, **per_row))
