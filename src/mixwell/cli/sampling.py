"""`mixwell sample`: rows drawn from a saved model, a part at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from mixwell._types import Array
from mixwell.cli.saved import Saved
from mixwell.cli.terminal import working
from mixwell.files import write_csv
from mixwell.files.dialect import unique_names
from mixwell.model.result import Result

_CELLS_AT_ONCE = 2**20


def run_sample(
    model: str, output: str | None, n_rows: int, seed: int | None, group: str | None
) -> None:
    saved = Saved(model, group)
    if saved.by:
        raise ValueError(f"{model} has a model for each {saved.by!r}. Choose one with --group.")
    with working("Sampling", output or "-") as report:
        write_csv(_drawn(saved.models[""], n_rows, np.random.default_rng(seed), report), output)


def _drawn(
    result: Result, n_rows: int, rng: np.random.Generator, report: Callable[[float], None]
) -> Iterator[pl.DataFrame]:
    encoding = result.model.encoding
    names = unique_names([*(encoding.names or [""] * encoding.n_columns), "component"])
    step = max(1, _CELLS_AT_ONCE // encoding.n_columns)
    for done in range(0, n_rows, step):
        values, components = result.sample(min(step, n_rows - done), rng)
        yield pl.DataFrame(dict(zip(names, [*map(_column, values.T), components], strict=True)))
        report(len(components) / n_rows)


def _column(values: Array) -> pl.Series:
    """Counts and levels are written as whole numbers, also where other columns are not."""
    column = pl.Series(values.tolist() if values.dtype == object else values, strict=False)
    whole = column.cast(pl.Int64, strict=False) if column.dtype.is_float() else column
    return whole if whole.equals(column) else column
