"""How every function of the package is compiled."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Kernels allocate nothing, so they run without reference counts. Sums may be reordered into
# vector lanes, but NaN and infinity keep their meaning.
OPTIONS: Any = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}
_INTERNAL = OPTIONS | {"no_cpython_wrapper": True}

# Numba's cache watches only a kernel's own file, not those of the code and constants that it uses.
_FILES = sorted(Path(__file__).parent.parent.rglob("*.py"))
_SOURCES = zlib.crc32(
    b"".join(
        text for text in map(Path.read_bytes, _FILES) if b"compute.jit" in text or b"numba" in text
    )
)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls: cached on disk, and run without the GIL."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(**_INTERNAL)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into its callers, so that its vectors stay in registers."""
    return numba.njit(forceinline=True, **_INTERNAL)(function)
