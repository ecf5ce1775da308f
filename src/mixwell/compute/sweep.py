"""The fused pass: density, responsibilities and statistics, one tile at a time."""

from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.jit import helper, kernel
from mixwell.compute.parts import add_log_density, add_sums, read_tile
from mixwell.compute.simd import (
    TILE,
    WIDE,
    exp_above,
    first_lanes,
    lane_sum,
    load_wide,
    log,
    maximum,
    splat_wide,
    store,
    where_greater,
)
from mixwell.compute.tiles import padded, scratch

# Columns of a plan, which has one row for each model of a batch: its number of components, its
# range of rows, the line of the row weights and of the labels that it uses, and its data set.
SIZE, START, STOP, WEIGHTS, LABELS, GROUP = range(6)
# Columns of the totals that come before the components' masses.
LOG_LIKELIHOOD, TOTAL_WEIGHT, MASS = range(3)
# Lines of the work tile that come before the components' densities.
_WEIGHT, _LABEL, _SCORE, _BEST, EXTRA_LINES = range(5)

_IMPOSSIBLE = -1e300  # finite, so that differences of log-densities are never NaN
_NEGLIGIBLE = -50.0  # a responsibility of exp(-50) changes no sum in float64
_UNDERFLOW = -700.0


@helper
def _keep_labelled(work: Array, slots: int, width: int) -> None:
    """Rule out every component of a labelled row but its own."""
    for i in range(0, width, WIDE):
        label = load_wide(work, _LABEL, i)
        for k in range(slots):
            density = load_wide(work, EXTRA_LINES + k, i)
            miss = (label - k) * (label - k)
            if_known = where_greater(miss, 0.5, _IMPOSSIBLE, density)
            store(work, EXTRA_LINES + k, i, where_greater(label, -0.5, if_known, density))


@helper
def _normalise(work: Array, slots: int, width: int, cutoff: float, by_row: bool) -> float:
    """Turn log-densities into weighted responsibilities, and return the log-likelihood.

    Unless weights or scores need a logarithm `by_row`, one serves the product of a lane's totals.
    """
    log_likelihood, product = splat_wide(0.0), splat_wide(1.0)
    for i in range(0, width, WIDE):
        peak = splat_wide(_IMPOSSIBLE)
        for k in range(EXTRA_LINES, EXTRA_LINES + slots):
            peak = maximum(load_wide(work, k, i), peak)
        total = splat_wide(0.0)
        for k in range(EXTRA_LINES, EXTRA_LINES + slots):
            ratio = exp_above(maximum(load_wide(work, k, i), _IMPOSSIBLE) - peak, cutoff)
            store(work, k, i, ratio)
            total += ratio
        weight = load_wide(work, _WEIGHT, i)
        share = weight / total
        for k in range(EXTRA_LINES, EXTRA_LINES + slots):
            store(work, k, i, load_wide(work, k, i) * share)
        if by_row:
            peak += log(total)
            store(work, _SCORE, i, peak)
        else:
            product *= where_greater(weight, 0.0, total, 1.0)
        log_likelihood += weight * peak
    return lane_sum(log_likelihood + log(product))


@helper
def _line_sum(work: Array, line: int, width: int) -> float:
    total = splat_wide(0.0)
    for i in range(0, width, WIDE):
        total += load_wide(work, line, i)
    return lane_sum(total)


@helper
def _write_rows(work: Array, slots: int, row: int, count: int, outputs: Any) -> None:
    scores, posterior, best = outputs
    if len(scores):
        for i in range(count):
            scores[row + i] = work[_SCORE, i]
    if len(posterior):
        for i in range(count):
            for k in range(slots):
                posterior[row + i, k] = work[EXTRA_LINES + k, i]
    if len(best):
        for i in range(0, count, WIDE):
            peak = index = splat_wide(-1.0)
            for k in range(slots):
                share = load_wide(work, EXTRA_LINES + k, i)
                index, peak = where_greater(share, peak, k, index), maximum(share, peak)
            store(work, _BEST, i, index)
        for i in range(count):
            best[row + i] = work[_BEST, i]


@helper
def _begin_model(
    work: Array, plan: Array, log_weights: Array, per_row: Any, start: int, count: int
) -> int:
    """Fill in the rows' weights and labels and the log-priors; return the number of slots."""
    weights, labels, background = per_row
    size, width = plan[SIZE], padded(count)
    for i in range(0, width, WIDE):
        store(work, _WEIGHT, i, first_lanes(count - i, splat_wide(1.0), 0.0))
        for k in range(size):
            store(work, EXTRA_LINES + k, i, splat_wide(log_weights[k]))
    if len(weights):
        own_weights = weights[plan[WEIGHTS], start:]
        for i in range(count):
            work[_WEIGHT, i] = own_weights[i]
    if len(labels):
        own_labels = labels[plan[LABELS], start:]
        for i in range(count):
            work[_LABEL, i] = own_labels[i]
    if not len(background):
        return size
    for i in range(count):
        work[EXTRA_LINES + size, i] = log_weights[-1] + background[start + i]
    return size + 1


@kernel
def sweep(
    part: Any,
    plan: Array,
    log_weights: Array,
    per_row: Any,
    begin: int,
    end: int,
    work: Array,
    totals: Array,
    with_sums: bool,
    outputs: Any,
) -> None:
    """Run every model of `plan` over its rows between `begin` and `end`.

    `per_row` holds the rows' weights, labels and noise log-density, and `outputs` the arrays for
    their scores, posteriors and best components. An empty array among them is left out. With
    noise, the last of `log_weights` is its weight.
    """
    density = work[EXTRA_LINES:]
    cutoff = _NEGLIGIBLE if with_sums else _UNDERFLOW
    by_row = len(per_row[0]) > 0 or len(outputs[0]) > 0
    first = 0
    while first < len(plan):
        # Neighbours with the same rows share each tile.
        low, high, last = plan[first, START], plan[first, STOP], first + 1
        while last < len(plan) and plan[last, START] == low and plan[last, STOP] == high:
            last += 1
        high = min(high, end)
        for start in range(max(low, begin), high, TILE):
            count = min(TILE, high - start)
            width = padded(count)
            read_tile(part, start, count)
            for model in range(first, last):
                size = plan[model, SIZE]
                slots = _begin_model(work, plan[model], log_weights[model], per_row, start, count)
                add_log_density(part, model, size, count, density)
                if len(per_row[1]):
                    _keep_labelled(work, slots, width)
                totals[model, LOG_LIKELIHOOD] += _normalise(work, slots, width, cutoff, by_row)
                for line in range(size + 1):
                    source = EXTRA_LINES + line - 1 if line else _WEIGHT
                    totals[model, TOTAL_WEIGHT + line] += _line_sum(work, source, width)
                _write_rows(work, slots, start, count, outputs)
                if with_sums:
                    add_sums(part, model, size, start, count, density)
        first = last


def add_given_sums(part: Any, resp: Array) -> None:
    """Fill the sums and outputs of a part with one model, under given responsibilities."""
    size = resp.shape[1]
    _replay(part, np.ascontiguousarray(resp, np.float64), scratch("work", EXTRA_LINES + size))


@kernel
def _replay(part: Any, resp: Array, work: Array) -> None:
    n_rows, size = resp.shape
    for start in range(0, n_rows, TILE):
        count = min(TILE, n_rows - start)
        read_tile(part, start, count)
        add_log_density(part, 0, size, count, work)  # for what it leaves in the part's tiles
        for k in range(size):
            for i in range(padded(count)):
                work[k, i] = resp[start + i, k] if i < count else 0.0
        add_sums(part, 0, size, start, count, work)
