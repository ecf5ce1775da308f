"""How alike two partitions of the same rows are. Labels count from 0."""

import numpy as np

from mixwell._types import Array


def _table(first: Array, second: Array, weights: Array | None = None) -> Array:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, weights, shape[0] * shape[1]).reshape(shape)


def adjusted_rand(first: Array, second: Array) -> float:
    return rand_index_of(_table(first, second))


def rand_index_of(table: Array) -> float:
    """The adjusted Rand index of a table of counts (Hubert and Arabie 1985)."""
    both, rows, columns, total = (
        float((counts * (counts - 1.0)).sum())
        for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum(keepdims=True))
    )
    chance = rows * columns / total if total else 0.0
    most = (rows + columns) / 2
    return (both - chance) / (most - chance) if abs(most - chance) > 1e-12 * total else 1.0


def best_jaccard(labels: Array, others: Array, weights: Array, size: int) -> Array:
    """For each of `size` clusters: its largest share of the union with one of the others."""
    table = _table(labels, others, weights)
    unions = table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table
    return np.pad((table / np.maximum(unions, 1e-300)).max(axis=1), (0, size - len(table)))


def together(labels: Array, others: Array, size: int) -> Array:
    """For each two of `size` clusters: the chance that a row of each are together in the others."""
    table = _table(labels, others)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    return np.pad(shares @ shares.T, (0, size - len(table)))
