"""A memory-mapped array, read a block at a time."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from mixwell._types import Array
from mixwell.sources import base
from mixwell.sources.base import Chunk, Source, check_lengths, cut
from mixwell.sources.spill import Spill


def map_behind(X: Any) -> Any:
    """The `numpy.memmap` that X is, or is a view of, or None."""
    while isinstance(X, np.ndarray):
        if isinstance(X, np.memmap) and isinstance(X.base, mmap.mmap):
            return X
        X = X.base
    return None


class Mapped(Source):
    """Floats are read where they lie. Rows that need converting are converted once, and spilled."""

    def __init__(self, array: Array, **per_row: Any) -> None:
        check_lengths(per_row, len(array))
        self.array, self.per_row = array, per_row

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        step = max(1, base.BLOCK_CELLS * len(self.array) // self.array.size)
        for start, *arguments in zip(range(0, len(self.array), step), *per_block, strict=False):
            table, own = self.array[start : start + step], cut(self.per_row, start, start + step)
            result = function(Chunk.of(table, start, **own), *arguments)
            for array in (table, *own.values()):
                _release(array)
            yield result

    def convert(self, function: Callable[[Any], Any]) -> Spill:
        return Spill(self.array, _release).filled(self, function)


def _release(view: Any) -> None:
    """Hand a view's pages back to the system's cache, so that they don't count as ours."""
    whole = map_behind(view)
    # A copy-on-write map would lose the user's changes, and Windows has no such call.
    if whole is None or whole.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return
    origin = whole.ctypes.data - whole.offset % mmap.ALLOCATIONGRANULARITY
    low, high = (address - origin for address in byte_bounds(view))
    low -= low % mmap.PAGESIZE
    whole.base.madvise(mmap.MADV_DONTNEED, low, high - low)
