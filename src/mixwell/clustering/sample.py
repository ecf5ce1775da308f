"""The rows on which clusters are sought."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows, is_sparse
from mixwell.data.blocks import Reader
from mixwell.data.dataset import Dataset
from mixwell.messages import Message, Setting
from mixwell.sources.base import Source

FEW_COLUMNS = 3  # up to which the rows can show a shape
_MOST_ROWS, _MOST_WIDE_ROWS, _ROWS_FOR_EACH = 10_000, 4000, 100
_FINE = 10  # times its least step: the usual one between the values of an unrounded column


class Sample(NamedTuple):
    """`rows` are shuffled and encoded, and stand for `n_rows`."""

    rows: Rows
    n_rows: float


def sample_for(
    chunks: Source, reader: Reader, count: int | None, rng: np.random.Generator
) -> Sample:
    """Enough for `count` clusters. A table's order doesn't matter, if all of it is drawn."""
    most = _MOST_ROWS if reader.encoding.n_columns <= FEW_COLUMNS else _MOST_WIDE_ROWS
    most, surveyed = (
        max(most, _ROWS_FOR_EACH * (count or 0)),
        "survey_weight" in chunks.first().per_row,
    )
    data = Dataset.read(chunks, reader, surveyed, most, np.random.default_rng(rng.integers(2**63)))
    rows, weights = data.sample, data.sample.row_weights
    if count and count > max(data.n_given, data.n_rows):
        problem = " has fewer rows than clusters: ", Setting("n_samples", data.n_given), " against "
        raise ValueError(Message(Setting("X"), *problem, Setting("n_clusters", count), "."))
    if is_sparse(rows.values):
        return Sample(rows, data.n_rows)
    order = np.lexsort(rows.values.T)
    if not (weights % 1).any():  # frequencies: the tests of a split count rows
        total = int(weights.sum())
        marks = rng.choice(total, min(total, most), replace=False)
        order = order[np.cumsum(weights[order]).searchsorted(marks, "right")]
        rows = rows.take(order)
        worth = _worth_of_repeats(rows.values)
        return Sample(
            replace(rows, weights=np.full((int(worth < 1), len(rows)), worth)), data.n_rows
        )
    rows = rows.take(rng.permutation(order)[:most])
    # As many rows' worth as would give a mean of the same precision.
    weights = rows.weights * (rows.weights.sum() / (rows.weights**2).sum())
    return Sample(replace(rows, weights=weights), data.n_rows)


def _worth_of_repeats(values: Array) -> float:
    """What a row is worth as evidence. Equal rows of fine measurements are copies, not chance."""
    steps = (np.diff(np.unique(column[~np.isnan(column)])) for column in values.T)
    if not any(len(own) and np.median(own) > _FINE * own.min() for own in steps):
        return 1.0
    counts = np.unique(np.nan_to_num(values), axis=0, return_counts=True)[1]
    counts = np.minimum(counts, np.quantile(counts, 0.9))  # a pile is no copy
    return float(counts.sum() / (counts @ counts))
