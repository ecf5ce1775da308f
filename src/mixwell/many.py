"""One fit for each of many data sets, run as one batch."""

import contextlib
import copy
import gc
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from mixwell.data.dataset import Dataset
from mixwell.engine.batch import Mixture, make_plan
from mixwell.engine.groups import Found, fit_groups
from mixwell.engine.stopping import Status
from mixwell.estimators.base import BaseMixture, stable_order
from mixwell.estimators.fitted import generator
from mixwell.estimators.model import Model

_FEW_SETS = 20  # below which each gets the full search of `fit`, for little more time
_ROWS_AT_ONCE = 1 << 21  # that wait, as copies, for their batch
_LISTED = 5
_FAULTS_OF_DATA = (ValueError, TypeError, OSError)


@dataclass(frozen=True)
class FailedFit:
    """Stands for a data set that could not be fitted. It is false, where an estimator is true."""

    error: Exception

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return str(self.error)


def fit_many(
    estimator: BaseMixture,
    datasets: Iterable[Any] | Mapping[Any, Any],
    *,
    sample_weight: Any = None,
    survey_weight: Any = None,
    labels: Any = None,
) -> Any:
    """Fit a copy of the estimator to each data set.

    Parameters
    ----------
    datasets : list or dict
        Each is anything that `fit` takes.
    sample_weight, survey_weight, labels : optional
        A list or dict like `datasets`, or the name of a column that each set has.

    Returns
    -------
    A list of fitted estimators, or a dict with the keys of `datasets`. A set that can't be fitted
    has a `FailedFit` in its place, and a warning names it.
    """
    if not isinstance(estimator, BaseMixture):
        raise TypeError(f"fit_many needs one of mixwell's estimators; got {estimator!r}.")
    if isinstance(datasets, str) or hasattr(datasets, "columns"):
        raise TypeError("datasets must be a list or dict of tables, not one table.")
    sets = datasets if isinstance(datasets, Mapping) else dict(enumerate(datasets))
    given = {"sample_weight": sample_weight, "survey_weight": survey_weight, "labels": labels}
    per_set = {name: _by_key(name, own, sets) for name, own in given.items() if own is not None}
    fits = _Fits(estimator, len(sets))
    paused = _collector_paused() if fits.batched else contextlib.nullcontext()
    with fits.template._working(), paused:
        for key, X in sets.items():
            fits.add(key, X, {name: own[key] for name, own in per_set.items()})
        fits.run_batches()
    results = {key: fits.done[key] for key in sets}
    _warn(results, estimator.max_iter)
    return results if isinstance(datasets, Mapping) else list(results.values())


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Scanning the growing results for cycles, of which they have none, takes a third as long."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _by_key(name: str, given: Any, sets: Mapping[Any, Any]) -> Mapping[Any, Any]:
    if isinstance(given, str) or np.isscalar(given):
        return dict.fromkeys(sets, given)
    if not isinstance(given, Mapping) and len(given) == len(sets):
        return dict(zip(sets, given, strict=True))
    if not isinstance(given, Mapping) or given.keys() != sets.keys():
        raise ValueError(f"{name} needs one entry for each of the {len(sets)} data sets.")
    return given


class _Fits:
    """Reads sets one by one, and holds them until there are enough alike for a batch."""

    def __init__(self, estimator: BaseMixture, n_sets: int) -> None:
        # A warm start goes on from the estimator's own fit, which a clone would lose.
        self.template = copy.deepcopy(estimator) if estimator._is_warm else clone(estimator)
        self.template._check_settings()
        self.rng, self.plan = generator(estimator.random_state), make_plan(estimator.n_components)
        self.batched = n_sets >= _FEW_SETS and _searches_freely(estimator)
        self.done: dict[Any, BaseMixture | FailedFit] = {}
        self.waiting: dict[Any, dict[Any, Dataset]] = {}
        self.n_waiting = 0

    def add(self, key: Any, X: Any, per_row: dict[str, Any]) -> None:
        rng = self.rng if self.batched else generator(self.template.random_state)
        try:
            data = self.template._read(X, rng, **per_row)
            self.template._check_size(data)
        except _FAULTS_OF_DATA as error:
            self.done[key] = FailedFit(error.with_traceback(None))
            return
        if not (self.batched and data.whole):
            self._fit_alone(key, data, rng)
            return
        self.waiting.setdefault(_likeness(data), {})[key] = data
        self.n_waiting += len(data.sample)
        if self.n_waiting > _ROWS_AT_ONCE:
            self.run_batches()

    def _fit_alone(self, key: Any, data: Dataset, rng: np.random.Generator) -> None:
        self.done[key] = fitted = _copy(self.template)
        try:
            fitted._fit_data(data, rng)
        except _FAULTS_OF_DATA as error:
            self.done[key] = FailedFit(error.with_traceback(None))

    def run_batches(self) -> None:
        template = self.template
        for alike in self.waiting.values():
            encoding = next(iter(alike.values())).encoding
            found = fit_groups(
                Mixture(template._family(encoding), template.noise),
                [data.sample for data in alike.values()],
                template.n_components,
                template._rule,
                self.rng,
                template.n_init,
            )
            for (key, data), own in zip(alike.items(), found, strict=True):
                self._adopt(key, data, own)
        self.waiting, self.n_waiting = {}, 0

    def _adopt(self, key: Any, data: Dataset, found: Found) -> None:
        """Set the attributes that everyone reads. The rest would take longer than the fit did."""
        fit = found.fit
        if fit.status in (Status.FAILED, Status.DEAD_COMPONENT):
            self._fit_alone(key, data, self.rng)  # which repairs it, or says what is wrong
            return
        self.done[key] = fitted = _copy(self.template)
        mixture, batch = Mixture(fitted._family(data.encoding), fitted.noise), fit.batch
        if data.highest_label < 0:
            batch = batch.reordered(stable_order(mixture, batch))
        rest: list[Any] = [partial(_all_attributes, self.template, data, found)]
        model = Model(
            data.encoding, mixture, batch._replace(plan=self.plan), type(fitted).__name__, rest
        )
        fitted._publish(model, single=data.encoding.single)
        fitted.converged_ = fit.status == Status.CONVERGED
        fitted.log_likelihood_ = float(fit.history[-1] + data.constant)


def _copy(template: BaseMixture) -> BaseMixture:
    fresh = object.__new__(type(template))  # `copy.copy` takes many times as long
    fresh.__dict__.update(vars(template))
    return fresh


def _all_attributes(template: BaseMixture, data: Dataset, found: Found) -> dict[str, Any]:
    fitted = _copy(template)
    fit = found.fit._replace(batch=found.fit.batch._replace(plan=make_plan(fitted.n_components)))
    with np.errstate(all="ignore"):
        fitted._adopt(data, fitted._mixture(data), fit, found.optima(), [], data.highest_label < 0)
    return dict(vars(fitted))


def _searches_freely(estimator: Any) -> bool:
    """Whether the fit is the default search, with nothing given to it and nobody watching."""
    starts = {name for name in vars(estimator) if name.endswith("_init")} - {"n_init"}
    return (
        isinstance(estimator.init_params, str)
        and estimator.init_params == "auto"
        and all(getattr(estimator, name) is None for name in starts)
        and not (estimator._fixed or estimator._is_warm or estimator.callback or estimator.verbose)
    )


def _likeness(data: Dataset) -> Any:
    """What must be equal for sets to share a family and one array of rows."""
    encoding, rows = data.encoding, data.sample
    return (
        tuple(encoding.used),
        tuple((j, len(levels)) for j, levels in encoding.levels.items()),
        tuple((kind, len(places)) for kind, places in encoding.groups.items()),
        (type(rows.values), rows.values.dtype, len(rows.weights), len(rows.labels)),
    )


def _warn(results: dict[Any, Any], max_iter: int) -> None:
    if failed := [f"\n  {key!r}: {result}" for key, result in results.items() if not result]:
        listed = "".join(failed[:_LISTED]) + "\n  ..." * (len(failed) > _LISTED)
        message = f"{len(failed)} of {len(results)} data sets could not be fitted:{listed}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    slow = [repr(key) for key, result in results.items() if result and not result.converged_]
    if slow and max_iter:
        listed = ", ".join(slow[:_LISTED]) + ", ..." * (len(slow) > _LISTED)
        message = f"{len(slow)} of {len(results)} fits did not converge ({listed}). Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
