"""Fitting, for every family: read the data, call the engine, and set the attributes."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mixwell._types import Array
from mixwell.compute import threads
from mixwell.data import tables
from mixwell.data.blocks import Reader
from mixwell.data.dataset import Dataset
from mixwell.data.encoding import Encoding
from mixwell.data.sampling import draw_sample
from mixwell.engine.batch import Batch, Mixture, make_plan
from mixwell.engine.fitting import Fitting, sample_size
from mixwell.engine.loop import Fit
from mixwell.engine.partitions import from_labels
from mixwell.engine.pool import Pool, flaws_of
from mixwell.engine.stopping import Rule, Status
from mixwell.estimators import diagnostics, notes
from mixwell.estimators.fitted import generator
from mixwell.estimators.model import Model
from mixwell.estimators.parameters import ParametrisedMixture
from mixwell.estimators.separation import Separation
from mixwell.estimators.settings import check_common_settings
from mixwell.estimators.watching import Watcher
from mixwell.sources.base import Source

EXACT_SEPARATION = 50_000  # rows; beyond, the summary's measures of overlap come from the sample


class BaseMixture(ParametrisedMixture):
    """A subclass gives `parameter_names` and `_family`. docs/api.md describes the settings."""

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float | None = None,
        max_iter: int = 10_000,
        n_init: int | None = None,
        init_params: Any = "auto",
        weights_init: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        fixed: Any = (),
        n_jobs: int | None = None,
        callback: Callable[[Any], Any] | None = None,
    ) -> None:
        self._keep_settings(locals())

    tol: float | None
    max_iter: int
    n_init: int | None
    init_params: Any
    warm_start: bool
    verbose: int
    accelerate: bool
    callback: Callable[[Any], Any] | None

    def _keep_settings(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn asks."""
        self.__dict__.update({k: v for k, v in arguments.items() if k not in ("self", "__class__")})

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        survey_weight: Any = None,
        labels: Any = None,
    ) -> Self:
        """Fit the mixture by maximum likelihood.

        Parameters
        ----------
        X : array, frame, sparse matrix, path or Dask collection
            One row for each observation. A one-dimensional array is one column. NaN is a gap.
        y : ignored
        sample_weight : one number for each row, optional
            How often the row occurs.
        survey_weight : one number for each row, optional
            Relative weights, whose scale changes nothing.
        labels : one integer for each row, optional
            The row's known component, or -1.
        """
        rng = generator(self.random_state)
        with self._working():
            data = self._read(
                X, rng, sample_weight=sample_weight, survey_weight=survey_weight, labels=labels
            )
            self._fit_data(data, rng)
        outcome = "converged" if self.converged_ else "did not converge"
        message = f"The fit {outcome} in {self.n_iter_} iterations."
        if self.verbose:
            print(message)
        if not self.converged_ and self.max_iter:
            warnings.warn(f"{message} Raise max_iter or tol.", ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None, **fit_args: Any) -> Any:
        """`fit(X, **fit_args).predict(X)`, except that a row with a known label keeps it."""
        return self._by_row(self.fit(X, y, **fit_args)._model.known_or_best, X, **fit_args)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Check the settings, and set up the threads for a fit."""
        self._check_settings()
        with self._threads(), threads.quiet_blas(), np.errstate(all="ignore"):
            yield

    def _check_settings(self) -> None:
        check_common_settings(self)
        if unknown := self._fixed - {"weights", *self.parameter_names}:
            raise ValueError(
                f"fixed can hold weights, {', '.join(self.parameter_names)}; "
                f"got {min(map(str, unknown))!r}."
            )

    # Reading.

    @property
    def _is_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _encoding(self, chunks: Source, encoding: Encoding) -> Encoding:
        """Add levels, transforms and groups to an encoding that knows the columns' names."""
        return encoding

    def _settled(self, data: Dataset) -> Encoding:
        """Add to the encoding what depends on the encoded values."""
        return data.encoding

    def _read(self, X: Any, rng: np.random.Generator, **per_row: Any) -> Dataset:
        partition = None if isinstance(self.init_params, str) or self._is_warm else self.init_params
        opening = self._open if self._is_warm else self._open_to_fit
        chunks = opening(X, partition=partition, **per_row)
        first = chunks.first()
        if self._is_warm:
            encoding = replace(self._model.encoding, redundancy=None, box=None)
        else:
            table = tables.as_table(first.table)
            plain = Encoding(
                table.shape[1], tables.column_names(table), single=tables.is_single(table)
            )
            encoding = self._encoding(chunks, plain)
        reader = Reader(encoding, self._family(encoding), type(self).__name__)
        size = sample_size(reader.family, self.n_components)
        data = Dataset.read(chunks, reader, "survey_weight" in first.per_row, size, rng)
        return data.finished(replace(reader, encoding=self._settled(data)))

    def _check_size(self, data: Dataset) -> None:
        if max(data.n_given, data.n_rows) < self.n_components:
            raise ValueError(
                f"X has fewer rows than components: n_samples = {data.n_given}, "
                f"n_components = {self.n_components}."
            )
        if data.highest_label >= self.n_components:
            raise ValueError(
                f"labels or init_params name the component {data.highest_label}, but with "
                f"n_components = {self.n_components} the last is {self.n_components - 1}."
            )

    # Starting and running.

    @property
    def _starts(self) -> dict[str, Any]:
        """The starting values that the user set, as they were given."""
        starts = {
            name: getattr(self, name + "_init", None) for name in ("weights", *self.parameter_names)
        }
        return {name: value for name, value in starts.items() if value is not None}

    def _inits(self, encoding: Encoding) -> dict[str, Any]:
        """The starting values of the family's own parameters."""
        return self._starts

    def _mixture(self, data: Dataset) -> Mixture:
        family = self._family(data.encoding).adapted(data.profile)
        starts, suffix = self._inits(data.encoding), "_init"
        if self._is_warm:
            held = {name: value for name, value in starts.items() if name in self._fixed}
            starts, suffix = self._export(self._model) | held, "_"
        if "weights" in self._fixed and "weights" not in starts:
            starts["weights"] = np.full(self.n_components, 1 / self.n_components)
        for name in sorted(self._fixed - starts.keys())[:1]:
            raise ValueError(f"fixed holds {name!r}, so {name}_init must give their values.")
        for name in sorted(starts.keys() - {"weights", *family.fields})[:1]:
            raise ValueError(f"{name}_init is given, but no column's family has {name}.")
        given = {
            name: self._accept(name, value, family, data.encoding, name + suffix)
            for name, value in starts.items()
        }
        return Mixture(family, self.noise, given)

    @property
    def _rule(self) -> Rule:
        return Rule(self.max_iter, tol=self.tol, accelerate=self.accelerate)

    def _fit_data(
        self,
        data: Dataset,
        rng: np.random.Generator,
        found: Batch | None = None,
        optima: Pool | None = None,
    ) -> None:
        """`found` is the result of a search that has already run, which may give its `optima`."""
        self._check_size(data)
        mixture, size = self._mixture(data), self.n_components
        watcher = Watcher(self, data, mixture) if self.callback or self.verbose else None
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else None
        fitting = Fitting(
            mixture,
            size,
            data.source,
            data.sample,
            sum(data.lengths),
            partial(draw_sample, data.source, data.lengths, rng=rng),
            self._rule,
            rng,
            seed,
            watcher,
        )
        searched = False
        if found is not None:
            fitting.optima = optima
            fit = fitting.from_found(found)
            searched = True
        elif self._is_warm:
            before = getattr(self, "lower_bound_", -np.inf) * data.n_rows - data.constant
            fit = fitting.from_start(mixture.placeholder(make_plan(size)), before)
        elif not isinstance(self.init_params, str):
            fit = fitting.from_start(from_labels(mixture, data.partitioned, make_plan(size)))
        elif next(iter(mixture.family.fields)) in mixture.given:
            fit = fitting.from_locations()
        else:
            fit = fitting.by_search(self.init_params, self.n_init)
            searched = True
        sort = searched and data.highest_label < 0 and _interchangeable(mixture)
        self._adopt(data, mixture, fit, fitting.optima, fitting.notes, sort)

    # The result.

    def _model_of(self, data: Dataset, mixture: Mixture, batch: Batch) -> Model:
        return Model(
            data.encoding,
            mixture,
            batch._replace(plan=make_plan(self.n_components)),
            type(self).__name__,
        )

    def _adopt(
        self,
        data: Dataset,
        mixture: Mixture,
        fit: Fit,
        optima: Pool | None,
        remarks: list[str],
        sort: bool,
    ) -> None:
        """Become the fit. Whatever can fail comes first, so that an earlier fit stays whole."""
        if fit.status == Status.FAILED or not np.isfinite(fit.batch.params).all():
            raise ValueError(
                "The likelihood left the range of floating-point numbers. Check the start, and "
                "whether a column mixes values of very different sizes."
            )
        flaws = flaws_of(mixture, fit.batch, fit.mass[None, : self.n_components])[0]
        order = stable_order(mixture, fit.batch) if sort else np.arange(self.n_components)
        model = self._model_of(data, mixture, fit.batch.reordered(order))
        exact = not data.whole and sum(data.lengths) <= EXACT_SEPARATION
        measure = partial(Separation.of, model.step)
        separation = data.source.total(measure) if exact else measure(data.sample)
        remarks = [
            *self._notes(data, model),
            *dict.fromkeys(remarks),
            *notes.flaw_notes(flaws[order], model),
        ]
        history = fit.history + data.constant
        measures = diagnostics.measures(data, model, float(history[-1]))

        self._publish(model, single=data.encoding.single)
        self.__dict__.update(measures)
        self.n_rows_, self.notes_ = data.n_rows, remarks
        self.separation_ = separation.scaled_to(data.n_rows)
        self.converged_ = bool(fit.status == Status.CONVERGED)
        self.n_iter_, self.n_passes_ = len(history) - 1, fit.n_passes
        self.log_likelihood_, self.history_ = float(history[-1]), history[1:]
        self.lower_bounds_ = (history[:-1] / data.n_rows).tolist()
        # With `tol`, scikit-learn's meaning holds: the bound before the last step.
        lagging = self.tol is not None and self.n_iter_ > 0
        self.lower_bound_ = float(history[-2 if lagging else -1] / data.n_rows)
        scale = data.n_rows / data.sample.row_weights.sum()
        self.optima_ = notes.describe_optima(optima, self.log_likelihood_, scale)

    def _notes(self, data: Dataset, model: Model) -> list[str]:
        return notes.data_notes(data) + diagnostics.notes(data, model)

    # What other modules provide. They are imported on use, as they build on this one.

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        survey_weight: Any = None,
        labels: Any = None,
    ) -> Self:
        """Update the fit with one batch of a stream, by stepwise EM. Arguments are as in `fit`."""
        from mixwell.estimators.streaming import partial_fit

        partial_fit(
            self, X, sample_weight=sample_weight, survey_weight=survey_weight, labels=labels
        )
        return self

    def summary(self, X: Any = None, **options: Any) -> Any:
        """The fit as a person reads it: print it, or show it in a notebook."""
        from mixwell.presentation.summary import summarise

        return summarise(self, X, **options)

    def plot(self, X: Any = None, **options: Any) -> Any:
        """Draw the model over the rows X. docs/plots.md lists the options."""
        from mixwell.presentation.plots import plot

        return plot(self, X, **options)

    def save(self, path: Any) -> None:
        """Write the model as JSON, which `mixwell.load` reads."""
        from mixwell.storage import save

        save(self, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _interchangeable(mixture: Mixture) -> bool:
    """Whether what the user gave is the same for every component."""
    return all((values == values[0]).all() for values in mixture.given.values())


def stable_order(mixture: Mixture, batch: Batch) -> Array:
    location = mixture.family.location(batch.params[0])
    if location is None:
        return np.argsort(-batch.weights[0], kind="stable")
    return np.lexsort(location.T[::-1])
