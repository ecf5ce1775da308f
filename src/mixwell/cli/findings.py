"""One fitted model, with all else that was asked about it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from mixwell.cli.inputs import Inputs
from mixwell.cli.messages import describe, reworded
from mixwell.cli.options import Request
from mixwell.cli.planning import Plan
from mixwell.cli.terminal import working
from mixwell.estimators.base import BaseMixture
from mixwell.files.cells import column_of
from mixwell.presentation.steps import iterations
from mixwell.presentation.summary import summarise
from mixwell.presentation.truth import Comparison, compare
from mixwell.storage import to_document
from mixwell.storage.values import plain

_SAME_OPTIMUM = 0.01  # in log-likelihood


@dataclass
class Findings:
    """`failures` are the messages of the extras that failed. The fit is kept all the same."""

    estimator: BaseMixture
    selection: Any = None
    steps: list[BaseMixture] = field(default_factory=list)
    truth: Comparison | None = None
    bootstrap: Any = None
    test: Any = None
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def surviving(self, option: str) -> Iterator[None]:
        """Note a failure of the option's work, and go on."""
        try:
            yield
        except BrokenPipeError:
            raise
        except (ValueError, OSError) as error:
            self.failures.append(f"{option}: {describe(error)}")

    def summary_options(self, request: Request) -> dict[str, Any]:
        return {
            "truth": self.truth,
            "selection": self.selection,
            "bootstrap": self.bootstrap,
            "test": self.test,
            "trace": request.trace and (self.steps or True),
            "full": request.full,
        }

    def summary(self, request: Request, **options: Any) -> Any:
        return summarise(self.estimator, **self.summary_options(request), **options)

    def document(self, request: Request) -> dict[str, Any]:
        extras: dict[str, Any] = {}
        if truth := self.truth:
            table = {"classes": truth.classes, "components": truth.components, "rows": truth.table}
            extras |= {"accuracy": truth.accuracy, "ari": truth.ari, "confusion": table}
        if self.selection is not None:
            extras["criterion"] = self.selection.criterion
            extras["selection"] = self.selection.table.to_dicts()
        if self.bootstrap is not None:
            extras["n_resamples"] = self.bootstrap.n_resamples
            extras["standard_errors"] = self.bootstrap.standard_errors
            extras["intervals"] = self.bootstrap.intervals()
        if self.test is not None:
            names = ("statistic", "p_value", "n_resamples")
            extras["test"] = {name: getattr(self.test, name) for name in names}
        if request.trace:
            extras["trace"] = [
                {"iteration": step.n_iter_, "log_likelihood": step.log_likelihood_}
                | step._export(step._model)
                for step in self.steps
            ]
        return to_document(self.estimator) | plain(extras)


def fit_one(request: Request, plan: Plan, X: Any, per_row: dict[str, Any]) -> Findings:
    """Fit the plan's estimator, or choose among its candidates."""
    wants_steps = request.trace or request.animate
    if plan.choices is None:
        found = Findings(clone(plan.estimators[0]))
        with working("Fitting"):
            if wants_steps:
                found.steps = iterations(found.estimator, X, **per_row)
            else:
                found.estimator.fit(X, **per_row)
        if plan.start:
            plan.start.check_levels(found.estimator)
        return found
    from mixwell.selection import select

    with working("Comparing models") as progress:
        selection = select(X, plan.estimators, progress=progress, **plan.choices, **per_row)
    found = Findings(selection.best, selection)
    if wants_steps:
        with working("Retracing the iterations"):
            found.steps = iterations(again := clone(selection.best), X, **per_row)
        if abs(again.log_likelihood_ - found.estimator.log_likelihood_) > _SAME_OPTIMUM:
            found.estimator.notes_.append(
                "The iterations shown are those of another fit of the chosen model, which reached "
                f"the log-likelihood {again.log_likelihood_:.2f}."
            )
    return found


def examine(
    found: Findings,
    request: Request,
    inputs: Inputs,
    X: Any,
    per_row: dict[str, Any],
    frames: Callable[[], Iterable[pl.DataFrame]],
) -> None:
    """Add what the request asks about a fit. `frames()` gives its rows with all their roles."""
    estimator = found.estimator
    estimator.notes_ = list(map(reworded, estimator.notes_))
    if request.truth is not None:
        with found.surviving("--truth"), working("Comparing with the truth"):
            found.truth = _compare(estimator, inputs, frames())
    if request.bootstrap:
        from mixwell.inference import bootstrap

        with found.surviving("--bootstrap"), working("Resampling") as progress:
            found.bootstrap = bootstrap(
                estimator, X, request.bootstrap, request.seed, progress, **per_row
            )
    if request.test:
        from mixwell.inference import likelihood_ratio_test

        with found.surviving("--test"), working("Testing") as progress:
            found.test = likelihood_ratio_test(
                estimator, X, request.test, request.seed, progress, **per_row
            )


def _compare(estimator: BaseMixture, inputs: Inputs, frames: Iterable[pl.DataFrame]) -> Comparison:
    """From the totals of each class in each component, so that no frame has to be kept."""
    weights = inputs.roles.get("frequency") or inputs.roles.get("weights")
    totals = pl.concat(
        pl.DataFrame(
            {
                "component": estimator.predict(frame[inputs.columns]),
                "class": frame[inputs.roles["truth"]],
                "weight": column_of(frame, weights).cast(pl.Float64)
                if weights
                else np.ones(len(frame)),
            }
        )
        .filter(pl.col("weight") > 0)
        .group_by("component", "class", maintain_order=True)
        .agg(pl.col("weight").sum(), rows=pl.len().cast(pl.Int64))
        for frame in frames
    )
    known = totals.drop_nulls()
    mass, n_rows = known["weight"].to_numpy(), int(known["rows"].sum())
    if n_rows and ("weights" in inputs.roles or mass.sum() < n_rows):
        mass = mass * (n_rows / mass.sum())
    comparison = compare(known["component"].to_numpy(), known["class"], mass)
    return replace(comparison, n_unknown=int(totals["rows"].sum()) - n_rows)
