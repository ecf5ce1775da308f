"""`mixwell fit`, from the file to the outputs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from mixwell.cli.assignments import Assigner, write_assignments
from mixwell.cli.findings import Findings, examine, fit_one
from mixwell.cli.inputs import Inputs
from mixwell.cli.messages import tell, tell_notes
from mixwell.cli.options import Request
from mixwell.cli.planning import Plan, families_of, make_plan
from mixwell.cli.terminal import print_summary, working, write_json
from mixwell.files import open_table
from mixwell.files.atomic import check_outputs, is_standard_output
from mixwell.storage.starts import Start

_CONNECTING_SECONDS = 10


def run_fit(request: Request) -> int:
    """Returns the exit code."""
    _check_picture_names(request)
    start = Start(request.start) if request.start else None
    families = families_of(request, start)
    with working("Reading"):
        table = open_table(request.file, request.reading)
        check_outputs(request.outputs, table.paths)
        inputs = Inputs(
            table, request, str(families[0].column_kind), start.columns if start else None
        )
    plan = make_plan(request, inputs, families, start)
    with inputs.locating_errors():
        if request.by is None:
            failures = _fit_table(request, plan, inputs)
        else:
            from mixwell.cli.groups import fit_groups

            failures = fit_groups(request, plan, inputs, _publish)
    for failure in failures:
        tell("Error", failure)
    return int(bool(failures))


def _check_picture_names(request: Request) -> None:
    if request.animate and Path(request.animate).suffix.lower() not in ("", ".gif"):
        raise click.UsageError("--animate writes a GIF, so its name must end in .gif.")
    if request.plot:
        from mixwell.presentation.plots import picture_format

        try:
            picture_format(request.plot)
        except ValueError as error:
            raise click.UsageError(str(error)) from None


@contextmanager
def _on_cluster(address: str | None, X: Any) -> Iterator[Any]:
    """The rows as the workers at the address read them, or else X."""
    if address is None:
        yield X
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'mixwell[dask]'") from None
    from mixwell.sources.dask import from_files

    with Client(address, timeout=_CONNECTING_SECONDS):
        yield from_files(X)


def _fit_table(request: Request, plan: Plan, inputs: Inputs) -> list[str]:
    per_row: dict[str, Any] = {}
    if inputs.table.is_large or request.scheduler:
        X = inputs.source()
    else:
        frame = inputs.whole()
        X, per_row = frame[inputs.columns], inputs.per_row(frame)
    with _on_cluster(request.scheduler, X) as rows:
        found = fit_one(request, plan, rows, per_row)
        wanted = [*inputs.columns, *inputs.roles.values()]
        examine(found, request, inputs, rows, per_row, lambda: inputs.frames(wanted))
    context = {"left_out": inputs.left_out, "notes": inputs.notes}
    weights = {name: values for name, values in per_row.items() if name != "labels"}
    # A large fit's sizes come from a sample, which will not do beside counts of all rows.
    recounts = (request.assign or request.truth) and request.labels is None
    counted = {"X": X, **weights} if recounts else {}
    summary = partial(found.summary, request, **context, **counted)
    _publish(request, inputs, partial(found.document, request), summary)
    if path := request.assign:
        assigner = Assigner(inputs.columns, inputs.as_text, found.estimator, labelled=inputs)
        with found.surviving("--assign"):
            write_assignments(inputs.table, assigner, path)
    _draw(request, found, X, weights, context | {"title": Path(inputs.table.name).name})
    return found.failures


def _publish(request: Request, inputs: Inputs, document: Any, summary: Any) -> None:
    """Save the model and print it. `document` and `summary` are called only where needed."""
    if paths := [*filter(None, [request.output]), *["-"] * request.json]:
        reading = {"left_out": inputs.left_out, "na": list(inputs.table.na)}
        content = document() | {key: value for key, value in reading.items() if value}
        for path in paths:
            write_json(content, path)
    if request.json:
        tell_notes(inputs.notes)
    else:
        is_taken = any(map(is_standard_output, request.outputs))
        print_summary(summary(), sys.stderr if is_taken else sys.stdout)


def _draw(
    request: Request, found: Findings, X: Any, weights: dict[str, Any], context: dict[str, Any]
) -> None:
    if request.plot:
        from mixwell.presentation.plots import save_plot

        with found.surviving("--plot"), working("Drawing"):
            save_plot(found.estimator, X, request.plot, **weights)
    if request.animate:
        from mixwell.presentation.animation import animate

        with found.surviving("--animate"), working("Animating"):
            animate(found.steps, X, request.animate, **weights)
    if request.report:
        from mixwell.presentation.report import report

        options = found.summary_options(request) | context | weights
        with found.surviving("--report"), working("Writing the report"):
            report(found.estimator, X, request.report, **options)
