"""A fitted model as a person reads it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.data.blocks import row_weights
from mixwell.estimators import criteria
from mixwell.estimators.base import EXACT_SEPARATION
from mixwell.model.model import Model
from mixwell.estimators.registry import family_title
from mixwell.estimators.separation import Separation
from mixwell.presentation.sections import evidence
from mixwell.presentation.document import Document, Section, Summary
from mixwell.presentation.sections.parameters import bootstrap_section, cut_section, parameter_sections
from mixwell.presentation.structures import structure_meaning, structure_name
from mixwell.presentation.formatting import count, counted, listed, number, percent, shortened, total
from mixwell.presentation.truth import Comparison, compare
from mixwell.presentation.view import View
from mixwell.sources.base import Chunk

_MOST_NAMES = 30
_CLARITY = {0.95: "clear", 0.8: "some overlap", 0.0: "heavy overlap"}  # by mean probability


class _Measures(NamedTuple):
    """Of a model on some rows."""

    n_rows: float
    log_likelihood: float
    separation: Separation | None


def summarise(
    estimator: Any,
    X: Any = None,
    *,
    truth: Any = None,
    selection: Any = None,
    bootstrap: Any = None,
    test: Any = None,
    left_out: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    sample_weight: Any = None,
    survey_weight: Any = None,
    title: str | None = None,
    trace: Sequence[Any] | bool = False,
    full: bool = False,
) -> Summary:
    """Describe a fitted estimator.

    Parameters
    ----------
    X : rows, optional
        On which to count each component's rows, with their `sample_weight` or `survey_weight`.
        By default the counts are those of the fit.
    truth : one known class for each row of X, or a `Comparison`, optional
    selection, bootstrap, test : optional
        What `select`, `bootstrap` and `likelihood_ratio_test` returned.
    left_out : dict, optional
        The columns or rows that the fit was not given, each with the reason.
    notes : further remarks
    title : where the data came from
    trace : bool, or what `iterations` returned
        List the log-likelihood by iteration; from `iterations`, the components too.
    full : bool
        Don't shorten long tables.
    """
    view = View(estimator)
    weights = {"sample_weight": sample_weight, "survey_weight": survey_weight}
    if truth is not None and not isinstance(truth, Comparison):
        truth = _compared(estimator, X, truth, weights)
    fitted, given = _of_fit(estimator), None if X is None else _on_rows(estimator, X, weights)
    if fitted and given and math.isclose(fitted.n_rows, given.n_rows, rel_tol=1e-9):
        fitted = fitted._replace(separation=given.separation)
    remarks = list(dict.fromkeys([*getattr(estimator, "notes_", ()), *notes]))
    facts = [*_data_facts(view, fitted, left_out or {}, full), *_fit_facts(view, fitted, given)]
    sections = [
        Section(rows=facts, ends_in_prose=True),
        Section("Notes", remarks=remarks),
        _components(view, given or fitted, exact=given is not None),
        *parameter_sections(view, full),
        cut_section(view, bootstrap),
        evidence.optima_section(estimator, full),
    ]
    if truth is not None:
        sections.append(evidence.truth_section(truth, full))
    if selection is not None:
        sections.append(evidence.selection_section(selection, full))
    if test is not None:
        sections.append(evidence.ratio_test_section(test))
    if bootstrap is not None:
        sections.append(bootstrap_section(view, bootstrap, full))
    if trace:
        sections.append(evidence.trace_section(estimator, trace))
    heading = f"{title}: " * bool(title) + describe(view)
    return Summary(Document(heading, [s for s in sections if s.rows or s.remarks]))


def describe(view: View) -> str:
    """Such as "Gaussian mixture of 2 components, full covariance"."""
    text = f"{family_title(view.estimator)} of {counted(view.size, 'component')}"
    text += " and noise" * view.noise
    if view.shapes and len(view.shapes.columns) > 1:
        name = view.estimator.covariance_type
        text += f", {structure_name(name, view.size, len(view.shapes.columns))} covariance"
    return text


def _of_fit(estimator: Any) -> _Measures | None:
    n_rows, likelihood, separation = (
        getattr(estimator, name, None) for name in ("n_rows_", "log_likelihood_", "separation_")
    )
    return _Measures(n_rows, likelihood, separation) if n_rows and likelihood is not None else None


def _on_rows(estimator: Any, X: Any, weights: dict[str, Any]) -> _Measures:
    likelihood, n_rows = estimator._likelihood(X, **weights)
    with estimator._threads(X):
        separation = estimator._open(X, **weights).total(estimator._model.separation)
    return _Measures(n_rows, likelihood, separation.scaled_to(n_rows))


def _compared(estimator: Any, X: Any, truth: Any, weights: dict[str, Any]) -> Comparison:
    if X is None:
        raise ValueError("To compare with truth, give its rows too: summary(X, truth=...).")
    # A weight may be the name of a column, so the source says what each row's is.
    found = np.asarray(estimator._by_row(partial(_assigned, estimator._model), X, **weights))
    is_survey = weights["survey_weight"] is not None
    mass = {"survey_weight" if is_survey else "weights": found[:, 1]}
    return compare(found[:, 0].astype(np.intp), truth, **mass)


def _assigned(model: Model, chunk: Chunk) -> Array:
    components = model.components(chunk)
    given = row_weights(chunk, len(components))
    return np.column_stack([components, given[0] if len(given) else np.ones(len(components))])


def _data_facts(
    view: View, fitted: _Measures | None, left_out: Mapping[str, str], full: bool
) -> Iterator[tuple[str, str]]:
    encoding, most = view.encoding, None if full else _MOST_NAMES
    data = f"{counted(fitted.n_rows, 'row')}, " if fitted else ""
    data += counted(encoding.n_columns, "column")
    if (encoding.names or encoding.transforms) and not encoding.groups:
        data += f": {listed(view.names, most)}"
    yield "Data", data
    for kind, columns in encoding.groups.items():
        yield "", f"{kind}: {listed([view.names[j] for j in columns], most)}"
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(shortened(name))
    for turn, (reason, names) in enumerate(by_reason.items()):
        yield "Left out" * (not turn), f"{listed(names, most)}: {reason}"


def _fit_facts(
    view: View, fitted: _Measures | None, given: _Measures | None
) -> Iterator[tuple[str, str]]:
    estimator, main = view.estimator, fitted or given
    n_parameters = view.model.mixture.n_parameters(view.size)
    if view.shapes and view.size > 1:
        yield "Shapes", structure_meaning(estimator.covariance_type, len(view.shapes.columns))
    fit = counted(n_parameters, "free parameter")
    if fixed := sorted(estimator._fixed):
        fit += f" ({', '.join(fixed)} fixed)"
    yield "Fit", f"log-likelihood {total(main.log_likelihood)}, {fit}" if main else fit
    if main:
        bic = criteria.bic(main.log_likelihood, n_parameters, main.n_rows)
        values = {"BIC": bic, "AIC": criteria.aic(main.log_likelihood, n_parameters)}
        if main.separation:
            values["ICL"] = bic + 2 * main.separation.doubt
        each = (f"{name} {total(value)}" for name, value in values.items())
        yield "Criteria", f"{', '.join(each)} (lower is better)"
    if getattr(estimator, "g_squared_", None) is not None:
        dof = estimator.degrees_of_freedom_
        shown = f"{dof:,.0f}" if abs(dof) < 10**12 else "more than 1e12"
        yield "Goodness", f"G^2 {total(estimator.g_squared_)} with {shown} degrees of freedom"
    if progress := "; ".join(_progress(estimator)):
        yield "EM", progress
    if given and not (fitted and fitted.separation is given.separation):
        scored = f"log-likelihood {total(given.log_likelihood)}"
        yield "Given rows", f"{count(given.n_rows)}, with {scored}"


def _progress(estimator: Any) -> Iterator[str]:
    if getattr(estimator, "converged_", None) is not None:
        outcome = "converged" if estimator.converged_ else "NOT converged"
        n_iter = getattr(estimator, "n_iter_", None)
        yield outcome if n_iter is None else f"{outcome} after {counted(n_iter, 'iteration')}"
    optima = getattr(estimator, "optima_", None) or []
    n_starts = sum(optimum["n_starts"] for optimum in optima)
    if n_starts > 1:
        agreed = sum(optimum["n_starts"] for optimum in optima if optimum["kept"])
        # Starts that were dropped from the race reached none, so there is no total to give.
        others = f", and {n_starts - agreed} ended elsewhere" * (n_starts > agreed)
        yield f"{counted(agreed, 'start')} reached this optimum{others}"


def _components(view: View, measures: _Measures | None, exact: bool) -> Section:
    columns = {"component": view.component_names, "share": list(map(percent, view.shares))}
    for field in view.fields:
        if not field.columns and len(field.labels) == 1:
            columns[field.name] = [*map(number, field.values[:, 0]), *["-"] * view.noise]
    separation, caption = measures and measures.separation, ""
    if measures and separation:
        columns["rows"] = list(map(count, separation.sizes))
        if len(separation.sizes) > 1:
            certainty = separation.mean_probability
            columns["mean probability"] = [number(p, 0.1) for p in certainty]
            columns["separation"] = [
                next((word for least, word in _CLARITY.items() if p >= least), "no rows of its own")
                for p in certainty
            ]
            caption = (
                f"Entropy {separation.entropy:z.3f}, where 1 means that every row's component is "
                "certain. Rows count in their most probable component"
            )
            sampled = not exact and separation.sizes.sum() > EXACT_SEPARATION + 1
            caption += "; a fit to a large table counts a sample." if sampled else "."
    rows = list(zip(*columns.values(), strict=True))
    prose = "separation" in columns
    return Section("Components", list(columns), rows, caption, ends_in_prose=prose)
