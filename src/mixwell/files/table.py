"""A user's table, whatever its format: typed rows, cells as written, and where each row is."""

import copy
import glob
import os
import sys
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from .atomic import PathLike
from .binary import NpyReader, ParquetReader, excel_reader
from .cells import Kind, column_of, kind_of, to_numbers, to_text, with_points
from .options import ReadOptions, TableError
from .source import Block, Reader, Source
from .text import TextReader

LARGE_BYTES = 2**28
_SAMPLE_CELLS = 300
_DEFAULTS = ReadOptions()


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except (pl.exceptions.PolarsError, ValueError, EOFError, zlib.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
            raise
        cause = str(error).partition("\n")[0]
        raise TableError(f"{name} is damaged or cannot be read: {cause}") from error


def _find_sources(path: str) -> list[Source]:
    if path == "-":
        return [Source("standard input", sys.stdin.buffer.read())]
    if os.path.isdir(path):
        raise IsADirectoryError(f"{path} is a folder. Name its files, as in '{path}/*.parquet'.")
    if os.path.exists(path):
        return [Source(path, None if os.path.isfile(path) else Path(path).read_bytes())]
    matches = sorted(filter(os.path.isfile, glob.glob(os.path.expanduser(path), recursive=True)))
    if not matches:
        raise FileNotFoundError(f"No such file: {path}")
    return [Source(match) for match in matches]


def _open_reader(source: Source, options: ReadOptions) -> Reader:
    with _reporting_damage(source.name):
        magic = source.head(6)
        if not magic:
            raise TableError(f"{source.name} is empty.")
        if magic.startswith((b"PAR1\x15", b"PAR1\x19")):
            return ParquetReader(source)
        if magic == b"\x93NUMPY":
            return NpyReader(source)
        if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return excel_reader(source, options)
        return TextReader(source, options)


def open_table(path: PathLike, options: ReadOptions = _DEFAULTS) -> "Table":
    """Open a file, a glob of files with the same columns, or ``"-"`` for standard input."""
    return Table(os.fspath(path), options)


class Table:
    """Rows from one or more files.

    Attributes
    ----------
    name : the path or pattern, for messages.
    paths : the files behind the table.
    columns : unique, non-empty column names.
    unnamed : the columns that the header leaves without a name.
    kinds : ``"number"``, ``"text"``, ``"date"`` or ``"empty"`` for each column.
    has_header : whether the names come from the file.
    na : the user's own marks of a gap.
    sample : the first rows, as written.
    is_large : whether the table should be streamed instead of read whole.
    """

    def __init__(self, path: str, options: ReadOptions) -> None:
        sources = _find_sources(path)
        first = _open_reader(sources[0], options)
        if isinstance(first, TextReader):
            # A short part may hold too little to tell these from.
            options = replace(options, decimal=first.decimal, header=first.header is not None)
        self._readers = [first, *(_open_reader(source, options) for source in sources[1:])]
        for reader in self._readers[1:]:
            if odd := set(reader.columns) ^ set(first.columns):
                raise TableError(
                    f"Column {min(odd)!r} is in only one of {first.name} and {reader.name}."
                )
        self.name = first.name if len(sources) == 1 else path
        self.paths = [source.name for source in sources if source.content is None]
        self.columns = first.columns
        names = list(zip(first.header or (), first.columns, strict=False))
        self.unnamed = [name for written, name in names if not written]
        self._renamed = [
            f"Renamed a repeated {old!r} to {new!r}." for old, new in names if old and old != new
        ]
        self.is_large = sum(reader.size for reader in self._readers) > LARGE_BYTES
        self.has_header = first.header is not None
        # "98,99" is two marks, unless the file writes its numbers in that way.
        marks = list(map(str, options.na))
        self.na = marks if first.decimal == "," else [p for mark in marks for p in mark.split(",")]
        self._parsed: tuple[set[str], list[tuple[Reader, Block]]] | None = None
        self._find_kinds()

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed. Skipped lines are counted as far as rows have been read."""
        several = len(self._readers) > 1
        return self._renamed + [
            f"{reader.name}: {note}" if several else note
            for reader in self._readers
            for note in reader.notes
        ]

    def parts(self) -> "list[Table]":
        """Tables that hold these rows between them, and can be sent to other processes."""
        parts = []
        for whole in self._readers:
            readers = whole.parts()
            for number, reader in enumerate(readers, 1):
                part = copy.copy(self)
                part._readers, part._parsed, part.is_large = [reader], None, False
                part.name = reader.name + f", part {number}" * (len(readers) > 1)
                if len(readers) > 1 or next(part._blocks(), None):
                    parts.append(part)
        return parts

    def _blocks(self, numbers: Collection[str] = ()) -> Iterator[tuple[Reader, Block]]:
        for reader in self._readers:
            with _reporting_damage(reader.name):
                for block in reader.blocks(numbers):
                    if block.cells.height:
                        yield reader, block

    def _find_kinds(self) -> None:
        self.kinds: dict[str, Kind] = dict.fromkeys(self.columns, "empty")
        blocks = (block.cells for _, block in self._blocks())
        cells = next(blocks, None)
        if cells is None:
            raise TableError(f"{self.name} has no rows of data.")
        self.sample = cells.head(_SAMPLE_CELLS)
        while cells is not None:
            for name in self.columns:
                if self.kinds[name] == "empty":
                    self.kinds[name] = self._kind(column_of(cells, name))
            # A column's first value may come late.
            cells = next(blocks, None) if "empty" in self.kinds.values() else None

    def _kind(self, cells: pl.Series) -> Kind:
        if cells.null_count() == len(cells):
            return "empty"
        if cells.dtype.is_numeric():
            return "number"
        if cells.dtype.is_temporal():
            return "date"
        text = to_text(cells, self.na).drop_nulls()
        return kind_of(text.gather_every(1 + len(text) // _SAMPLE_CELLS).to_list(), self.na)

    def _numbers(self, as_text: Collection[str]) -> set[str]:
        numeric = {name for name, kind in self.kinds.items() if kind in ("number", "empty")}
        return numeric - set(as_text)

    def _typed(
        self, reader: Reader, block: Block, columns: Sequence[str] | None, numbers: set[str]
    ) -> pl.DataFrame:
        typed = []
        for name in self.columns if columns is None else columns:
            cells = column_of(block.cells, name)
            if name not in numbers:
                typed.append(to_text(cells, self.na).alias(name))
                continue
            values, stray = to_numbers(cells, reader.decimal, self.na)
            if stray is not None:
                cell = str(cells[stray]).strip()
                marks = ", --decimal to name the decimal mark" * bool({*",."} & {*cell})
                raise TableError(
                    f"{reader.name}, {reader.unit} {block.lines[stray]}, column {name!r}: "
                    f"{cell[:40]!r} is not a finite number.\nUse --na if it marks a gap{marks}, "
                    "or --exclude or --categorical for the column."
                )
            is_single = self.sample[name].dtype == pl.Float32
            typed.append(values.cast(pl.Float32 if is_single else pl.Float64).alias(name))
        return pl.DataFrame(typed)

    def read(
        self, columns: Sequence[str] | None = None, as_text: Collection[str] = ()
    ) -> pl.DataFrame:
        """All rows: numbers as floats, the rest and `as_text` as String, gaps as null."""
        numbers = self._numbers(as_text)
        as_written = set(self.columns if columns is None else columns) - numbers
        if self._parsed is None or self._parsed[0] & as_written:
            self._parsed = numbers, list(self._blocks(numbers))
        return pl.concat([self._typed(*part, columns, numbers) for part in self._parsed[1]])

    def batches(
        self, columns: Sequence[str] | None = None, as_text: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """The rows of `read`, in frames of bounded size and one schema."""
        numbers = self._numbers(as_text)
        for reader, block in self._blocks(numbers):
            yield self._typed(reader, block, columns, numbers)

    def batches_with_cells(
        self, columns: Sequence[str] | None = None, as_text: Collection[str] = ()
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Pairs of a typed batch and the same rows with every column as it was written.

        Only decimal commas change, to points, as in the numbers that will stand beside them.
        """
        numbers = self._numbers(as_text)
        for reader, block in self._blocks():
            written = [block.cells[name] for name in self.columns]
            if reader.decimal == ",":
                written = [
                    with_points(cells.alias("cells")).alias(cells.name)
                    if self.kinds[cells.name] == "number"
                    else cells
                    for cells in written
                ]
            yield self._typed(reader, block, columns, numbers), pl.DataFrame(written)

    def locate(self, row: int) -> str:
        """Where data row `row` (from 0) is, such as ``"data.csv, line 12"``. Reads up to it."""
        rest = row
        for reader, block in self._blocks():
            if 0 <= rest < len(block.lines):
                return f"{reader.name}, {reader.unit} {block.lines[rest]}"
            rest -= len(block.lines)
        raise IndexError(f"{self.name} has no row {row}.")
