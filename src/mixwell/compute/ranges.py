"""Each column's lowest and highest value and its number of gaps, in one pass."""

import numpy as np

from mixwell._types import Array
from mixwell.compute.jit import kernel
from mixwell.compute.rows import is_on_host, is_sparse, namespace, to_host
from mixwell.compute.simd import LANES, TILE, load, maximum, splat, store
from mixwell.compute.threads import in_order
from mixwell.compute.tiles import Matrix, describe, scratch, transpose_rows

_CELLS_PER_TASK = 1 << 20


def column_ranges(values: Array) -> Array:
    """(3, columns): lowest, highest and gaps. A column without values runs from inf to -inf."""
    n_rows, n_columns = values.shape
    if is_sparse(values) and n_rows:
        ends = [end(axis=0).toarray().ravel() for end in (values.min, values.max)]  # type: ignore[attr-defined]
        return np.array([*ends, np.isnan(ends[0])], np.float64)
    if not is_on_host(values) and n_rows:
        xp = namespace(values)
        missing, far = xp.isnan(values), xp.full_like(values[:1, :], xp.inf)
        low, high = xp.where(missing, far, values), xp.where(missing, -far, values)
        found = xp.min(low, axis=0), xp.max(high, axis=0), xp.count_nonzero(missing, axis=0)
        return np.array([to_host(line) for line in found], np.float64)
    step = max(TILE, _CELLS_PER_TASK // max(n_columns, 1))

    def scan(start: int) -> Array:
        out = np.full((3, n_columns), -np.inf)
        out[2] = 0
        if n_rows:
            tile = scratch("ranges", n_columns + 2)
            _scan(describe(values), start, min(start + step, n_rows), tile, out)
        out[0] *= -1
        return out

    return scan(0) if n_rows <= step else merge_ranges(list(in_order(scan, range(0, n_rows, step))))


def merge_ranges(ranges: list[Array]) -> Array:
    if len(ranges) == 1:
        return ranges[0]
    low, high, gaps = np.stack(ranges, axis=1)
    return np.array([low.min(axis=0), high.max(axis=0), gaps.sum(axis=0)])


@kernel
def _scan(matrix: Matrix, begin: int, end: int, tile: Array, out: Array) -> None:
    n = out.shape[1]
    for start in range(begin, end, TILE):
        count = min(TILE, end - start)
        transpose_rows(matrix, n, start, count, tile)
        for d in range(n):
            negated, high, gaps, line = splat(out[0, d]), splat(out[1, d]), 0, tile[d]
            for i in range(0, count, LANES):
                x = load(tile, d, i)
                negated, high = maximum(0.0 - x, negated), maximum(x, high)
            for i in range(count):
                gaps += line[i] != line[i]
            store(tile, n, 0, negated)
            store(tile, n + 1, 0, high)
            for i in range(LANES):
                out[0, d], out[1, d] = max(out[0, d], tile[n, i]), max(out[1, d], tile[n + 1, i])
            out[2, d] += gaps
