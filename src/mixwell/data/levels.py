"""Finding the levels of a source's columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mixwell.data import tables
from mixwell.data.encoding import Encoding, sorted_levels
from mixwell.sources.base import Chunk, Source

MOST_LEVELS = 10_000
_FIRST_LOOK = 100  # rows, which settle for most columns that they have many values


def _distinct(places: Sequence[int], most: int, chunk: Chunk) -> list[set[Any]]:
    """Each column's values; or more than `most` of them, if it has so many."""
    table, found = tables.as_table(chunk.table), []
    head = (
        table.head(_FIRST_LOOK)
        if tables.is_frame(table)
        else table[: min(_FIRST_LOOK, table.shape[0]), :]
    )
    for place in places:
        for rows in (head, table) if most < _FIRST_LOOK else (table,):
            cells = tables.factorise(rows, place)[1][: most + 2]
            cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
            values = {cell for cell in cells if not tables.is_gap(cell)}
            if len(values) > most:
                break
        found.append(values)
    return found


def distinct_values(chunks: Source, places: Sequence[int], most: int) -> dict[int, set[Any]]:
    found: dict[int, set[Any]] = {place: set() for place in places}
    for sets in chunks.map(partial(_distinct, places, most)) if places else ():
        for values, more in zip(found.values(), sets, strict=True):
            values |= more if len(values) <= most else set()
    return found


def find_levels(chunks: Source, encoding: Encoding, places: Sequence[int]) -> dict[int, list[Any]]:
    found = distinct_values(chunks, places, MOST_LEVELS)
    for place, values in found.items():
        label = encoding.labels[place]
        if len(values) > MOST_LEVELS:
            raise ValueError(
                f"Column {label} has more than {MOST_LEVELS:,} different values, which is too many "
                "for a categorical column. Is it an identifier or a measurement?"
            )
        if not values:
            raise ValueError(f"Column {label} has no values: X has no rows, or only gaps there.")
        if values & {np.inf, -np.inf}:
            raise ValueError(f"Column {label} holds infinity, which is no category.")
    return {place: sorted_levels(values) for place, values in found.items()}


def given_levels(categories: Any, probabilities: Any) -> list[list[Any]]:
    """The levels of parameters that a user gives: the named `categories`, or 0, 1, 2 and so on."""
    try:
        if categories is None:
            return [list(range(len(table[0]))) for table in probabilities]
        levels = [[v.item() if isinstance(v, np.generic) else v for v in own] for own in categories]
        if all(len(set(own)) == len(own) > 0 for own in levels):
            return levels
    except (TypeError, IndexError):
        pass
    raise ValueError(
        "probabilities must hold a table of (components, levels) for each column, and categories "
        "a list of that column's different levels."
    )
