"""Rows of Parquet, npy and Excel files."""

import copy
import io
from collections.abc import Collection, Iterator
from dataclasses import replace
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

    def _slice(self, start: int, length: int) -> pl.DataFrame:
        raise NotImplementedError

    def _spans(self, n_bytes: int) -> list[range]:
        step = max(1, n_bytes // self._row_bytes)
        return [self._rows[start : start + step] for start in range(0, len(self._rows), step)]

    def parts(self) -> list[Reader]:
        parts: list[Reader] = []
        for rows in self._spans(_BATCHES_IN_PART * sources.BATCH_BYTES):
            part = copy.copy(self)
            part._rows = rows
            parts.append(part)
        return parts

    def blocks(self, numbers: Collection[str] = ()) -> Iterator[Block]:
        for rows in self._spans(sources.BATCH_BYTES):
            cells = self._slice(rows.start, len(rows))
            cells.columns = self.columns
            yield Block(cells, range(rows.start + 1, rows.stop + 1))


class ParquetReader(_SlicedReader):
    def __init__(self, source: Source) -> None:
        self._scan = pl.scan_parquet(source.absolute().path_or_bytes(), glob=False)
        schema = self._scan.collect_schema()
        n_rows = self._scan.select(pl.len()).collect().item()
        row_bytes = sum(8 if dtype.is_numeric() else 32 for dtype in schema.values())
        row_bytes = max(row_bytes, source.size // max(n_rows, 1))
        # pandas stores an unnamed index under a private name.
        header = ["" if name == "__index_level_0__" else name for name in schema]
        super().__init__(source.name, header, (n_rows, len(schema)), row_bytes)

    def _slice(self, start: int, length: int) -> pl.DataFrame:
        cells = self._scan.slice(start, length).collect()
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
