"""`mixwell fit --by`: one model for each value of a column."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
from sklearn.exceptions import FitFailedWarning

from mixwell.cli.assignments import Assigner, rows_by_group, write_assignments
from mixwell.cli.findings import Findings, examine, fit_one
from mixwell.cli.inputs import Inputs
from mixwell.cli.messages import reworded, tell
from mixwell.cli.options import Request
from mixwell.cli.planning import Plan
from mixwell.cli.saved import MOST_SUMMARIES, summarise_groups
from mixwell.cli.terminal import working
from mixwell.data.encoding import sorted_levels
from mixwell.data.tables import CellError
from mixwell.files import TableError
from mixwell.presentation.text import counted, listed
from mixwell.storage import FORMAT_VERSION

_MOST_LOCATED = 20  # Finding a row's line reads the file up to it.


class _Groups:
    """Each group's rows, and what came of them."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.by, self.frame = inputs, inputs.roles["by"], inputs.whole()
        rows = rows_by_group(self.frame[self.by])
        if not rows:
            raise TableError(f"--by: the column {self.by!r} has no values.")
        self.rows = {name: rows[name] for name in sorted_levels(set(rows))}
        features, per_row = self.frame[inputs.columns], inputs.per_row(self.frame)
        self.X = {name: features[own] for name, own in self.rows.items()}
        self.per_row = {
            name: {key: values[own] for key, values in per_row.items()}
            for name, own in self.rows.items()
        }
        self.found: dict[str, Findings] = {}
        self.failed: dict[str, str] = {}

    def fail(self, name: str, error: Exception) -> None:
        if isinstance(error, CellError):
            row = int(self.rows[name][error.row])
            is_few = len(self.failed) < _MOST_LOCATED
            error = self.inputs.located(error, row) if is_few else ValueError(error.problem)
        self.failed[name] = reworded(str(error))

    def fit_together(self, plan: Plan) -> None:
        from mixwell.many import FailedFit, fit_many

        keys = self.inputs.row_columns
        per_row = {key: {name: own[key] for name, own in self.per_row.items()} for key in keys}
        with (
            working("Fitting"),
            warnings.catch_warnings(action="ignore", category=FitFailedWarning),
        ):
            fits = fit_many(plan.estimators[0], self.X, **per_row)
        for name, fit in fits.items():
            if isinstance(fit, FailedFit):
                self.fail(name, fit.error)
                continue
            if plan.start:
                plan.start.check_levels(fit)
            self.found[name] = Findings(fit)

    def fit_in_turn(self, request: Request, plan: Plan) -> None:
        for name in _counted_off(list(self.rows), "Fitting"):
            try:
                self.found[name] = fit_one(request, plan, self.X[name], self.per_row[name])
            except ValueError as error:
                self.fail(name, error)

    def examine(self, request: Request) -> None:
        for name in _counted_off(list(self.found), "Examining"):

            def frames(name: str = name) -> list[pl.DataFrame]:
                return [self.frame[self.rows[name]]]

            found, X, per_row = self.found[name], self.X[name], self.per_row[name]
            examine(found, request, self.inputs, X, per_row, frames)


def _counted_off(names: list[str], activity: str) -> Iterator[str]:
    with working(activity) as progress:
        for done, name in enumerate(names):
            progress(done, len(names))
            yield name


def fit_groups(
    request: Request, plan: Plan, inputs: Inputs, publish: Callable[..., None]
) -> list[str]:
    """Fit, publish and assign. Returns the failures that are not merely a group's."""
    groups = _Groups(inputs)
    if plan.choices is None and not request.trace:
        groups.fit_together(plan)
    else:
        groups.fit_in_turn(request, plan)
    by, found, failed = groups.by, groups.found, groups.failed
    if not found:
        name, reason = next(iter(failed.items()))
        raise ValueError(f"No group could be fitted. {by} {name!r}: {reason}")
    groups.examine(request)
    models = {name: own.estimator for name, own in found.items()}
    if n_gaps := groups.frame[by].null_count():
        inputs.left_out[counted(n_gaps, "row")] = f"no {by}"

    def document() -> dict[str, Any]:
        documents = {name: own.document(request) for name, own in found.items()}
        return {"format_version": FORMAT_VERSION, "by": by, "models": documents, "failed": failed}

    def summary() -> Any:
        asked = request.full or request.trace or request.truth or request.bootstrap or request.test
        each = (own.summary(request, title=f"{by} {name}") for name, own in found.items())
        detailed = list(each) if asked or len(found) <= MOST_SUMMARIES else []
        return summarise_groups(
            by, models, failed, inputs.left_out, inputs.notes, detailed, request.full
        )

    publish(request, inputs, document, summary)
    if failed:
        which = listed(list(map(repr, failed)), 8)
        tell("Warning", f"{counted(len(failed), 'group')} could not be fitted: {which}.")
    if request.assign:
        assigner = Assigner(inputs.columns, inputs.as_text, models, by, inputs)
        write_assignments(inputs.table, assigner, request.assign)
    return [f"{by} {name!r}: {failure}" for name, own in found.items() for failure in own.failures]
