"""One input file as bytes, and what every reader makes of it."""

import gzip
import io
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple, Protocol, cast

import polars as pl

BATCH_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Source:
    """A file by its path or, for a pipe that can be read only once, by its content."""

    name: str
    content: bytes | None = None

    @property
    def size(self) -> int:
        return os.path.getsize(self.name) if self.content is None else len(self.content)

    @property
    def is_compressed(self) -> bool:
        with self._open_stored() as file:
            return file.read(2) == b"\x1f\x8b"

    def absolute(self) -> "Source":
        return Source(os.path.abspath(self.name)) if self.content is None else self

    def _open_stored(self) -> IO[bytes]:
        return open(self.name, "rb") if self.content is None else io.BytesIO(self.content)

    def open(self) -> IO[bytes]:
        if not self.is_compressed:
            return self._open_stored()
        stored = self.name if self.content is None else io.BytesIO(self.content)
        return cast(IO[bytes], gzip.open(stored))

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def path_or_bytes(self) -> str | bytes:
        return self.name if self.content is None and not self.is_compressed else self.head(-1)


class Block(NamedTuple):
    """Consecutive rows, with the line (or row) of the file at which each starts."""

    cells: pl.DataFrame
    lines: Sequence[int]


class Reader(Protocol):
    name: str
    unit: str  # What `Block.lines` counts: "line" or "row".
    header: list[str] | None
    columns: list[str]
    decimal: str | None
    size: int  # Roughly the bytes that the rows take once unpacked.

    @property
    def notes(self) -> list[str]: ...

    def parts(self) -> "list[Reader]":
        """Readers of these rows between them, which work from any folder."""

    def blocks(self, numbers: Collection[str] = ()) -> Iterator[Block]:
        """The cells as written; columns in `numbers` may come already parsed."""
