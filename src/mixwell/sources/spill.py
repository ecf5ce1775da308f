"""Converted blocks kept in a temporary file, and mapped back one at a time."""

import io
import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.sources.base import Derived, Source

_LEAST_BYTES = 4096  # a smaller array stays in memory


class _Stored(NamedTuple):
    """Where an array lies in the file."""

    offset: int
    n_bytes: int
    shape: tuple[int, ...]
    dtype: Any
    order: Any


class Record(NamedTuple):
    """A block pickled without its large arrays, which are on disk or were so already."""

    pickled: bytes
    arrays: list[_Stored | Array]


class Spill(Source):
    """The file has no name, so the system removes it however the process ends.

    Views of `mapped` are on disk as it is, and are not copied. `release` gets each after use.
    """

    def __init__(
        self, mapped: Array | None = None, release: Callable[[Array], None] | None = None
    ) -> None:
        self.records: list[Record] = []
        self._mapped, self._release = mapped, release
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def keep(self, block: Any) -> Record:
        """Store a block. The caller puts its record into `records`, in the blocks' order."""
        pickled = io.BytesIO()
        pickler = _Splitter(pickled)
        pickler.dump(block)
        arrays, pickler.arrays = pickler.arrays, []
        return Record(pickled.getvalue(), [self._placed(array) for array in arrays])

    def _placed(self, array: Array) -> _Stored | Array:
        if self._mapped is not None and np.may_share_memory(array, self._mapped):
            return array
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
        return _Stored(offset, array.nbytes, array.shape, array.dtype, order)

    def _append(self, rest: memoryview) -> int:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(-self._file.tell() % mmap.ALLOCATIONGRANULARITY, io.SEEK_CUR)
        while rest:
            rest = rest[self._file.write(rest) :]
        return offset

    def _loaded(self, array: _Stored | Array) -> Array:
        if not isinstance(array, _Stored):
            return array
        assert self._file is not None
        # The pages leave the process with the array. A private map is writable, as kernels expect.
        window = mmap.mmap(
            self._file.fileno(), array.n_bytes, access=mmap.ACCESS_COPY, offset=array.offset
        )
        return np.ndarray(array.shape, array.dtype, window, order=array.order)

    def map(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> Iterator[Any]:
        for record, *arguments in zip(self.records, *per_block, strict=False):
            block = _Joiner(record.pickled, list(map(self._loaded, record.arrays))).load()
            result = function(block, *arguments)
            del block
            for array in record.arrays:
                if self._release and isinstance(array, np.ndarray):
                    self._release(array)
            yield result

    def convert(self, function: Callable[[Any], Any]) -> Derived:
        return Derived(self, function)


class _Splitter(pickle.Pickler):
    """Pickle's own out-of-band buffers would copy a map's strided views into memory."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.arrays: list[Array] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, np.ndarray) or value.nbytes < _LEAST_BYTES:
            return None
        self.arrays.append(value)
        return len(self.arrays) - 1


class _Joiner(pickle.Unpickler):
    def __init__(self, pickled: bytes, arrays: list[Array]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.arrays = arrays

    def persistent_load(self, place: int) -> Array:
        return self.arrays[place]
