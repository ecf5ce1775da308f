"""A sample from all of a source's rows, on which the search runs."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows, is_sparse, join
from mixwell.sources.base import Source

_WORTH_SAMPLING = 2.5  # times the sample's size
_LABELLED_ROWS = 50  # of each known component, added to a sample


def draw_sample(source: Source, lengths: list[int], size: int, rng: np.random.Generator) -> Rows:
    """All rows if they are few, or else about `size` of them: shuffled, in memory on the host.

    Rows are drawn in proportion to their weights, so the sample is like one of the rows repeated.
    """
    if sum(lengths) <= _WORTH_SAMPLING * size:
        blocks = source.map(_whole)
    else:
        starts = np.cumsum([0, *source.map(_total_weight)])
        interval = starts[-1] / size
        marks = (np.arange(size) + rng.random(size)) * interval
        parts = np.split(marks, np.searchsorted(marks, starts[1:-1]))
        n_known = max(2, _LABELLED_ROWS // math.isqrt(len(lengths)))
        own = [part - start for part, start in zip(parts, starts, strict=False)]
        blocks = source.map(partial(_marked, n_known, interval), own)
    sample = join(list(blocks))
    sample = sample.take(rng.permutation(len(sample)))
    if is_sparse(sample.values) or type(sample.values) is np.ndarray:
        return sample
    return replace(sample, values=np.asarray(sample.values))


def _total_weight(block: Rows) -> float:
    return float(block.weights[0].sum()) if len(block.weights) else len(block)


def _whole(block: Rows) -> Rows:
    return block.plain().on_host()


def _marked(n_known: int, interval: float, block: Rows, marks: Array) -> Rows:
    """The rows on which marks fall, when all lie along a line with their weights as lengths."""
    weighted = len(block.weights) > 0
    hits = np.cumsum(block.weights[0]).searchsorted(marks) if weighted else marks.astype(np.intp)
    picks = [np.minimum(hits, len(block) - 1)]
    if len(block.labels):  # a few known rows may be all that names a component
        known = np.flatnonzero(block.labels[0] >= 0)
        names = block.labels[0, known]
        picks += [known[names == k][:n_known] for k in np.unique(names)]
    rows = block.plain().take(np.unique(np.concatenate(picks))).on_host()
    return replace(rows, weights=np.maximum(rows.weights / interval, 1)) if weighted else rows
