"""A model file as the commands open it, and `mixwell show`."""

import sys
from collections.abc import Mapping
from itertools import islice
from typing import Any

from mixwell.cli.messages import reworded
from mixwell.cli.terminal import print_summary, write_json
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.criteria import bic
from mixwell.presentation.document import Document, Section, Summary
from mixwell.presentation.summary import summarise
from mixwell.presentation.text import count, counted, listed, number, percent, shortened, total
from mixwell.storage import from_document, read_document, to_document
from mixwell.storage.documents import of_group
from mixwell.storage.text import blaming
from mixwell.storage.values import list_of, typed

MOST_SUMMARIES = 5  # With more groups, each gets one line.
_MOST_NAMES, _MOST_LINES = 12, 50


class Saved:
    """`models` has an estimator for each value of the column `by`, or else one under ""."""

    def __init__(self, path: str, group: str | None) -> None:
        self.document = document = read_document(path)
        with blaming(path):
            self.na = list_of(document.get("na", []), str, "na", "texts")
            self.left_out, self.failed = (_reasons(document, key) for key in ("left_out", "failed"))
            self.by: str | None = None if group is not None else document.get("by")
            if self.by is None:
                self.document = of_group(document, group)
            documents = document["models"] if self.by else {"": self.document}
            self.models = {name: from_document(own) for name, own in documents.items()}


def _reasons(document: dict[str, Any], key: str) -> dict[str, str]:
    reasons = typed(document.get(key, {}), dict, key, "an object")
    list_of(list(reasons.values()), str, key, "texts")
    return reasons


def run_show(model: str, group: str | None, full: bool, json: bool) -> None:
    saved = Saved(model, group)
    if json:
        write_json(saved.document | ({} if saved.by else to_document(saved.models[""])), "-")
        return
    for estimator in saved.models.values():
        estimator.notes_ = list(map(reworded, estimator.notes_))
    if not saved.by:
        print_summary(summarise(saved.models[""], left_out=saved.left_out, full=full), sys.stdout)
        return
    each = (
        summarise(estimator, title=f"{saved.by} {name}", full=full)
        for name, estimator in saved.models.items()
    )
    detailed = list(each) if full or len(saved.models) <= MOST_SUMMARIES else []
    summary = summarise_groups(
        saved.by, saved.models, saved.failed, saved.left_out, [], detailed, full
    )
    print_summary(summary, sys.stdout)


def summarise_groups(
    by: str,
    models: Mapping[str, BaseMixture],
    failed: Mapping[str, str],
    left_out: Mapping[str, str],
    notes: list[str],
    detailed: list[Summary],
    full: bool,
) -> Summary:
    """A line for each group, then the `detailed` summaries."""
    names = next(iter(models.values()))._model.encoding.names or ()
    facts = [("Columns", listed(list(map(shortened, names)), _MOST_NAMES))]
    for reason in dict.fromkeys(left_out.values()):
        own = [shortened(name) for name in left_out if left_out[name] == reason]
        facts.append(("Left out" * (len(facts) == 1), f"{listed(own, _MOST_NAMES)}: {reason}"))
    shown = islice(models.items(), None if full else _MOST_LINES)
    rows = [[shortened(name), *_overview(estimator)] for name, estimator in shown]
    header = [shortened(by), "rows", "components", "log-likelihood", "BIC", "notes", "shares"]
    caption = f"And {len(models) - len(rows):,} more. " * (len(rows) < len(models))
    caption += "--full or --json gives every group's parameters and notes." * (not detailed)
    failures = [f"{name}: {why}" for name, why in failed.items()]
    sections = [
        Section(rows=facts, ends_in_prose=True),
        Section("Notes", remarks=notes),
        Section("Groups", header, rows, caption, ends_in_prose=True),
        Section("Not fitted", remarks=failures),
    ]
    sections = [section for section in sections if section.rows or section.remarks]
    for summary in detailed:
        sections += [Section(summary.document.title), *summary.document.sections]
    return Summary(Document(f"{counted(len(models), 'model')}, one for each {by}", sections))


def _overview(estimator: BaseMixture) -> list[str]:
    n_rows, likelihood = (
        getattr(estimator, "n_rows_", 0),
        getattr(estimator, "log_likelihood_", None),
    )
    fit = ["-", "-"]
    if n_rows and likelihood is not None:
        fit = [total(likelihood), total(bic(likelihood, estimator.n_parameters_, n_rows))]
    notes = len(estimator.notes_) + (not getattr(estimator, "converged_", True))
    model = estimator._model
    places = model.family.location(model.batch.params[0])
    shares = list(map(percent, estimator.weights_))
    if places is not None and model.encoding.n_columns == 1 and not model.encoding.transforms:
        shares = [f"{share} at {number(x)}" for share, x in zip(shares, places[:, 0], strict=True)]
    return [count(n_rows), str(len(estimator.weights_)), *fit, str(notes or ""), ", ".join(shares)]
