"""The three things that the sweep asks of a family's compiled code.

A part is a named tuple of arrays: its data, the models' terms, scratch tiles, and the sums that it
fills. `implements` ties a function to a part's class, and Numba resolves the call when it compiles.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from mixwell._types import Array
from mixwell.compute.jit import OPTIONS


def read_tile(part: Any, start: int, count: int) -> None:
    """Bring `count` rows from `start` on into the part's tile."""


def add_log_density(part: Any, model: int, size: int, count: int, density: Array) -> None:
    """Add each component's log-density of the tile's rows to its line of `density`."""


def add_sums(part: Any, model: int, size: int, start: int, count: int, resp: Array) -> None:
    """Add the tile's statistics, under the responsibilities `resp`, to the part's sums."""


def implements(step: Any, part_class: type) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        def choose(part: Any, *_: Any, **__: Any) -> Any:
            return function if getattr(part, "instance_class", None) is part_class else None

        overload(step, jit_options=OPTIONS, strict=False, prefer_literal=False)(choose)
        return function

    return register


class Pair(NamedTuple):
    """Two parts over different columns, independent within a component."""

    first: Any
    second: Any

    def collect(self) -> Array:
        return np.concatenate([self.first.collect(), self.second.collect()], axis=2)


@implements(read_tile, Pair)
def _read_both(part: Pair, start: int, count: int) -> None:
    read_tile(part.first, start, count)
    read_tile(part.second, start, count)


@implements(add_log_density, Pair)
def _add_both_densities(part: Pair, model: int, size: int, count: int, density: Array) -> None:
    add_log_density(part.first, model, size, count, density)
    add_log_density(part.second, model, size, count, density)


@implements(add_sums, Pair)
def _add_both_sums(part: Pair, model: int, size: int, start: int, count: int, resp: Array) -> None:
    add_sums(part.first, model, size, start, count, resp)
    add_sums(part.second, model, size, start, count, resp)
