"""Rows of Parquet, npy and Excel files."""

import copy
import io
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import polars as pl

from . import source as sources
from .layout import unique_names
from .options import ReadOptions, TableError
from .source import Block, Reader, Source
from .text import TextReader

_BATCHES_IN_PART = 4


class _SlicedReader:
    """A file whose cells have types, and whose rows can be fetched by position."""

    unit = "row"
    decimal: str | None = None

    def __init__(self, name: str, header: list[str] | None, shape: tuple[int, int], row_bytes: int):
        self.name, self.header = name, header
        self.columns = unique_names(header or [""] * shape[1])
        self.notes: list[str] = []
        self._rows, self._row_bytes = range(shape[0]), max(row_bytes, 1)
        self.size = shape[0] * self._row_bytes

    def _batches(self, step: int) -> Iterator[pl.DataFrame]:
        """The reader's rows, at most `step` at a time."""
        raise NotImplementedError

    @property
    def _step(self) -> int:
        return max(1, sources.BATCH_BYTES // self._row_bytes)

    def _spans(self, step: int) -> list[range]:
        return [self._rows[start : start + step] for start in range(0, len(self._rows), step)]

    def parts(self) -> list[Reader]:
        parts: list[Reader] = []
        for rows in self._spans(_BATCHES_IN_PART * self._step):
            part = copy.copy(self)
            part._rows = rows
            parts.append(part)
        return parts

    def blocks(self, numbers: Collection[str] = ()) -> Iterator[Block]:
        line = self._rows.start + 1
        for cells in self._batches(self._step):
            cells.columns = self.columns
            yield Block(cells, range(line, line + cells.height))
            line += cells.height


class ParquetReader(_SlicedReader):
    """Read by PyArrow, page by page. Polars decodes a whole row group for any slice of it."""

    def __init__(self, source: Source) -> None:
        self._stored = source.absolute().path_or_bytes()
        schema = pl.scan_parquet(self._stored, glob=False).collect_schema()
        with self._open() as file:
            metadata = file.metadata
        lengths = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        self._edges, n_rows = [0, *accumulate(lengths)], sum(lengths)
        row_bytes = sum(8 if dtype.is_numeric() else 32 for dtype in schema.values())
        row_bytes = max(row_bytes, source.size // max(n_rows, 1))
        # pandas stores an unnamed index under a private name.
        header = ["" if name == "__index_level_0__" else name for name in schema]
        super().__init__(source.name, header, (n_rows, len(schema)), row_bytes)

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        stored = io.BytesIO(self._stored) if isinstance(self._stored, bytes) else self._stored
        return ParquetFile(stored, buffer_size=1 << 18, pre_buffer=False)

    def _batches(self, step: int) -> Iterator[pl.DataFrame]:
        first, last = bisect_right(self._edges, self._rows.start) - 1, self._rows.stop
        groups, start = range(first, bisect_left(self._edges, last)), self._edges[first]
        with self._open() as file:
            for batch in file.iter_batches(step, groups, use_threads=False):
                skipped = max(self._rows.start - start, 0)
                if skipped < len(batch):
                    yield self._flattened(pl.DataFrame(batch[skipped : last - start]))
                if (start := start + len(batch)) >= last:
                    return

    @staticmethod
    def _flattened(cells: pl.DataFrame) -> pl.DataFrame:
        return cells.with_columns(
            pl.Series(
                column.name, [None if v is None else str(v) for v in column.to_list()], pl.String
            )
            for column in cells
            if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration)
        )


class NpyReader(_SlicedReader):
    def __init__(self, source: Source) -> None:
        self._stored = source.absolute().path_or_bytes()
        array = self._load()
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufUV":
            raise TableError(
                f"{source.name} holds a {array.ndim}-dimensional array of {array.dtype}, "
                "not rows and columns of real numbers."
            )
        header = list(array.dtype.names or ()) or None
        width = len(header) if header else array.shape[1] if array.ndim == 2 else 1
        super().__init__(source.name, header, (len(array), width), 8 * width)

    def _load(self) -> Any:
        import numpy as np

        if isinstance(self._stored, bytes):
            return np.load(io.BytesIO(self._stored))
        return np.load(self._stored, mmap_mode="r")

    def _batches(self, step: int) -> Iterator[pl.DataFrame]:
        return (self._slice(rows.start, len(rows)) for rows in self._spans(step))

    def _slice(self, start: int, length: int) -> pl.DataFrame:
        # A fresh map for each slice, or the pages already read would stay resident.
        rows = self._load()[start : start + length]
        dtype = "f4" if rows.dtype == "f2" else rows.dtype.newbyteorder("=")
        return pl.from_numpy(
            rows.astype(dtype, subok=False), orient="row" if rows.ndim == 2 else None
        )


def excel_reader(source: Source, options: ReadOptions) -> TextReader:
    """A sheet has titles, gaps and stray words just as text has, so it is read as text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(source.head(-1))
        names = book.sheet_names
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        wanted = "1" if options.sheet is None else str(options.sheet)
        sheet = wanted if options.sheet in names else by_number.get(wanted)
        if sheet is None:
            raise TableError(
                f"{source.name} has no sheet {wanted!r}. --sheet takes one of {names}."
            )
        text, numbers = (
            book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise ValueError(error) from error
    # Numbers are rounded on their way to text, so those that changed are written again.
    exact = pl.DataFrame(
        number.cast(pl.String).zip_with(
            (cell.cast(pl.Float64, strict=False) != number).fill_null(False), cell
        )
        for cell, number in zip(text, numbers, strict=True)
    )
    content = exact.write_csv(separator="\t", include_header=False).encode() if exact.width else b""
    reader = TextReader(
        Source(source.name, content), replace(options, separator="\t", encoding="utf-8")
    )
    reader.unit = "row"
    if options.sheet is None and len(names) > 1:
        reader.layout.notes.append(f"Read sheet {sheet!r} of {len(names)} (--sheet for another).")
    return reader
