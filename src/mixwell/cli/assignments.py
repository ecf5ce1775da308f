"""A table's rows with their components, as `--assign` and `predict` write them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mixwell._types import Array
from mixwell.cli.inputs import Inputs, located
from mixwell.cli.terminal import working
from mixwell.data.tables import CellError
from mixwell.estimators.base import BaseMixture
from mixwell.files import Table, write_csv
from mixwell.files.dialect import unique_names

_ROWS_AT_ONCE = 2**22  # divided by the number of components


@dataclass(frozen=True)
class Assigner:
    """Applies one model, or the one of each row's value in the column `by`, to the `columns`.

    The rows to which `labelled` gives a label keep that component.
    """

    columns: Sequence[str]
    as_text: Sequence[str]
    models: BaseMixture | Mapping[str, BaseMixture]
    by: str | None = None
    labelled: Inputs | None = None

    @property
    def estimators(self) -> list[BaseMixture]:
        return list(self.models.values()) if isinstance(self.models, Mapping) else [self.models]

    @property
    def needed(self) -> list[str]:
        roles = self.labelled.roles.values() if self.labelled else ()
        return list(dict.fromkeys([*self.columns, *roles, *filter(None, [self.by])]))


def rows_by_group(groups: pl.Series) -> dict[str, Array]:
    """The positions of the rows with each value, in order of appearance and without gaps."""
    frame = groups.alias("group").to_frame().with_row_index("row").drop_nulls()
    found = frame.group_by("group", maintain_order=True).agg("row")
    ends = np.cumsum(found["row"].list.len().to_numpy())
    rows = np.split(found["row"].explode().to_numpy(), ends[:-1]) if len(ends) else []
    return dict(zip(found["group"], rows, strict=True))


def _for_model(estimator: BaseMixture, frame: pl.DataFrame) -> pl.DataFrame:
    """The frame under the model's names, with truth values spelt as its levels are."""
    encoding, columns = estimator._model.encoding, frame.get_columns()
    for j, levels in encoding.levels.items():
        if columns[j].dtype == pl.String and all(isinstance(level, bool) for level in levels):
            columns[j] = columns[j].alias("cells").str.to_titlecase()
    return pl.DataFrame(dict(zip(encoding.names or frame.columns, columns, strict=True)))


def _scored(estimator: BaseMixture, rows: Any) -> tuple[Array, Array, Array]:
    """Components, probabilities and log-densities."""
    if isinstance(rows, pl.DataFrame):
        rows = _for_model(estimator, rows)
    probabilities = estimator.predict_proba(rows)
    components = probabilities.argmax(axis=1)
    components[components == len(estimator.weights_)] = -1
    return components, probabilities, estimator.score_samples(rows)


def _results(assigner: Assigner, frame: pl.DataFrame, size: int, noise: bool) -> list[pl.Series]:
    features: Any = frame[list(assigner.columns)]
    if set(features.dtypes) == {pl.Float64}:  # An array is much quicker to cut into groups.
        features = features.to_numpy()
    if not isinstance(assigner.models, Mapping):
        components, probabilities, scores = _scored(assigner.models, features)
    else:
        assert assigner.by is not None
        components, scores = np.full((2, len(frame)), np.nan)
        probabilities = np.full((len(frame), size + noise), np.nan)
        for group, rows in rows_by_group(frame[assigner.by]).items():
            if (estimator := assigner.models.get(group)) is None:
                continue
            try:
                components[rows], own, scores[rows] = _scored(estimator, features[rows])
            except CellError as error:
                raise CellError(int(rows[error.row]), error.column, error.problem) from None
            places = [*range(len(estimator.weights_)), *[size] * estimator.noise]
            probabilities[rows[:, None], places] = own
    if assigner.labelled and "labels" in assigner.labelled.roles:
        labels = assigner.labelled.per_row(frame)["labels"]
        components = np.where((labels >= 0) & ~np.isnan(scores), labels, components)
    numbers = [pl.Series(values, nan_to_null=True) for values in (*probabilities.T, scores)]
    return [pl.Series(components, nan_to_null=True).cast(pl.Int64), *numbers]


def assignments(table: Table, assigner: Assigner) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Pairs of the rows as the models saw them, and as they are to be written."""
    size = max(len(estimator.weights_) for estimator in assigner.estimators)
    noise = any(estimator.noise for estimator in assigner.estimators)
    slots = [*range(size), *["noise"] * noise]
    added = ["component", *(f"probability_{slot}" for slot in slots), "log_density"]
    names = unique_names([*table.columns, *added])[len(table.columns) :]
    first_row, step = 0, max(1, _ROWS_AT_ONCE // size)
    for typed, written in table.batches_with_cells(assigner.needed, assigner.as_text):
        for frame, cells in zip(typed.iter_slices(step), written.iter_slices(step), strict=True):
            try:
                results = _results(assigner, frame, size, noise)
            except CellError as error:
                raise located(table, error, first_row + error.row) from None
            yield frame, cells.hstack([s.alias(n) for s, n in zip(results, names, strict=True)])
            first_row += len(frame)


def write_assignments(table: Table, assigner: Assigner, path: str) -> None:
    with working("Assigning", path):
        write_csv((written for _, written in assignments(table, assigner)), path)
