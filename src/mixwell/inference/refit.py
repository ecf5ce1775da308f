"""What both procedures begin with: a fitted model, and the rows that it is meant to describe."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mixwell.data.dataset import Dataset
from mixwell.engine.fitting import sample_size
from mixwell.engine.loop import run
from mixwell.engine.stopping import Rule, Status
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.model import Model
from mixwell.estimators.settings import check_number

Progress = Callable[[int, int], Any] | bool | None
_ROW_ARGUMENTS = ("sample_weight", "survey_weight", "labels")
_NOTABLE_GAIN = 0.5  # what moving one standard error is worth


class Refit(NamedTuple):
    """The model at its nearest maximum on `data`, with that log-likelihood."""

    data: Dataset
    model: Model
    log_likelihood: float
    notes: list[str]


def check_arguments(estimator: Any, n_resamples: Any, least: int, progress: Progress) -> None:
    if not isinstance(estimator, BaseMixture):
        raise TypeError(
            f"model must be a fitted mixwell estimator, such as select(X).best; got "
            f"{type(estimator).__name__}."
        )
    check_number("n_resamples", n_resamples, least, whole=True)
    if not (callable(progress) or isinstance(progress, bool | None)):
        raise ValueError(
            f"progress must be a function(done, total), a flag or None; got {progress!r}."
        )


def refit(
    estimator: BaseMixture, X: Any, rng: np.random.Generator, row_args: dict[str, Any]
) -> Refit:
    if unknown := row_args.keys() - set(_ROW_ARGUMENTS):
        raise TypeError(f"{min(unknown)!r} is not one of {', '.join(_ROW_ARGUMENTS)}.")
    model = estimator._model
    chunks, size = estimator._open(X, **row_args), sample_size(model.family, model.size + 1)
    surveyed = chunks.first().survey_weight is not None
    data = Dataset.read(chunks, model.reader, surveyed, size, rng).finished(model.reader)
    if data.highest_label >= model.size:
        raise ValueError(
            f"labels name the component {data.highest_label}, but the last is {model.size - 1}."
        )
    if data.n_rows < model.size + 1:
        raise ValueError(
            f"X counts as {data.n_rows:g} rows, too few to resample. sample_weight says how often "
            "a row occurs; pass relative weights as survey_weight."
        )
    mixture = replace(model.mixture, family=model.family.adapted(data.profile))
    fit = run(mixture, data.source, model.batch, Rule(1000, 1e-4)).fits()[0]
    if fit.status in (Status.FAILED, Status.DEAD_COMPONENT):
        raise ValueError("A component of the model has no rows in X. Fit the model to X first.")
    gain, notes = fit.history[-1] - fit.history[0], []
    if gain > _NOTABLE_GAIN:
        notes.append(
            f"The model is not at a maximum for these rows: EM raises its log-likelihood by "
            f"{gain:,.1f}, and the results are for where that ends. Pass the rows, weights and "
            "labels of the fit."
        )
    refitted = replace(model, mixture=mixture, batch=fit.batch)
    return Refit(data, refitted, float(fit.history[-1] + data.constant), notes)
