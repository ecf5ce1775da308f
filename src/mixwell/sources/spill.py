"""Converted blocks kept in a temporary file, and mapped back one at a time."""

import io
import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np

from mixwell._types import Array
from mixwell.sources.base import Source

_LEAST_BYTES = 4096  # a smaller array stays in memory


class Spill(Source):
    """The file has no name, so the system removes it however the process ends.

    Views of `mapped` are on disk as it is, and are not copied. `release` gets each after use.
    """

    def __init__(self, mapped: Array | None = None, release: Any = None) -> None:
        self._mapped, self._release = mapped, release
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def filled(self, source: Source, function: Callable[[Any], Any]) -> "Spill":
        """Holding `function(block)` for each block of the source."""
        self._records = list(source.map(lambda block: self.keep(function(block))))
        return self

    def keep(self, block: Any) -> tuple[bytes, list[Array]]:
        """The block pickled with only the places of its large arrays, and its views of the map."""
        pickled, views = io.BytesIO(), list[Array]()
        pickler: Any = pickle.Pickler(pickled)
        # Pickle's own out-of-band buffers would copy a map's strided views into memory.
        pickler.persistent_id = partial(self._place_of, views)
        pickler.dump(block)
        return pickled.getvalue(), views

    def _place_of(self, views: list[Array], array: Any) -> Any:
        if not isinstance(array, np.ndarray) or array.nbytes < _LEAST_BYTES:
            return None
        if self._mapped is not None and np.may_share_memory(array, self._mapped):
            views.append(array)
            return len(views) - 1
        order: Any = "F" if array.flags.f_contiguous else "C"
        try:
            with self._lock:
                offset = self._append(array.ravel(order).data.cast("B"))
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: the rows can't be kept in {tempfile.gettempdir()} while they "
                "are fitted. Free some space there, or set TMPDIR to a larger disk.",
            ) from None
        return offset, array.nbytes, array.shape, array.dtype, order

    def _append(self, rest: memoryview) -> int:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(-self._file.tell() % mmap.ALLOCATIONGRANULARITY, io.SEEK_CUR)
        while rest:
            rest = rest[self._file.write(rest) :]
        return offset

    def _array_at(self, views: list[Array], place: Any) -> Array:
        if isinstance(place, int):
            return views[place]
        assert self._file is not None
        offset, n_bytes, shape, dtype, order = place
        # The pages leave the process with the array. A private map is writable, as kernels expect.
        window = mmap.mmap(self._file.fileno(), n_bytes, access=mmap.ACCESS_COPY, offset=offset)
        return np.ndarray(shape, dtype, window, order=order)

    def _block(self, pickled: bytes, views: list[Array]) -> Any:
        unpickler: Any = pickle.Unpickler(io.BytesIO(pickled))
        unpickler.persistent_load = partial(self._array_at, views)
        return unpickler.load()

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        for (pickled, views), *arguments in zip(self._records, *per_block, strict=False):
            result = function(self._block(pickled, views), *arguments)
            for view in views:
                self._release(view)
            yield result
