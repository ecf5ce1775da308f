"""What every fitted estimator can do: predict, score, sample and fill gaps."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError

from mixwell._types import Array
from mixwell.compute import threads
from mixwell.compute.rows import beside, is_device_array, namespace
from mixwell.data.blocks import NO_ROWS
from mixwell.data.encoding import Encoding
from mixwell.data.filling import filled
from mixwell.estimators import criteria
from mixwell.estimators.model import Model
from mixwell.estimators.settings import check_number
from mixwell.sources.base import Source
from mixwell.sources.opening import is_path, open_source

_FEW_CELLS = 2000  # for which asking how many threads there are would take longer than the work


def generator(random_state: Any) -> np.random.Generator:
    """From None (NumPy's global state), a seed, a RandomState or a Generator."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(2**31)
    if not isinstance(random_state, int | np.integer | np.random.Generator) or (
        not isinstance(random_state, np.random.Generator) and random_state < 0
    ):
        raise ValueError(
            f"random_state must be a seed from 0 up, a generator or None; got {random_state!r}."
        )
    return np.random.default_rng(random_state)


def _text_names(encoding: Encoding) -> list[str]:
    """The columns whose levels are text, even if all that one file has look like numbers."""
    places = [j for j, own in encoding.levels.items() if any(isinstance(v, str) for v in own)]
    return [encoding.names[j] for j in places] if encoding.names else []


class FittedMixture(DensityMixin, BaseEstimator):
    weights_: Array
    n_jobs: int | None
    random_state: Any
    # Which of a file's columns suit the family, as in `choose_columns`. None takes all.
    column_kind: ClassVar[str | None] = None
    _published: tuple[Model, dict[str, Any]] | None = None
    _stream: np.random.Generator | None = None

    @property
    def _model(self) -> Model:
        raise NotFittedError

    def _complete(self) -> None:
        """Add the attributes that were deferred."""
        deferred = self._published[0].deferred if self._published else []
        for attributes in deferred[:]:
            self.__dict__ = attributes() | vars(self)
            deferred.clear()

    if not TYPE_CHECKING:  # or type checkers would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            if name.endswith("_") and name[0] != "_":
                self._complete()
            return object.__getattribute__(self, name)

    def __getstate__(self) -> Any:
        self._complete()
        return super().__getstate__()

    def __dir__(self) -> list[str]:
        self._complete()
        return super().__dir__()

    def _threads(self, X: Any = None) -> Any:
        if type(X) is np.ndarray and X.size < _FEW_CELLS:
            return contextlib.nullcontext()
        return threads.limited(self.n_jobs)

    def _open(self, X: Any, **per_row: Any) -> Source:
        """The rows to apply the fitted model to. Of a file, only its own columns are read."""
        if not is_path(X):
            return open_source(X, **per_row)
        encoding = self._model.encoding
        return open_source(X, columns=encoding.names, as_text=_text_names(encoding), **per_row)

    def _open_to_fit(self, X: Any, **per_row: Any) -> Source:
        """The rows to fit afresh. Of a file, the columns that the command would choose."""
        return open_source(X, column_kind=self.column_kind, **per_row)

    def _by_row(self, function: Callable[[Any], Array], X: Any, **per_row: Any) -> Any:
        with self._threads(X):
            found = self._open(X, **per_row).gather(function)
        return beside(X, found) if is_device_array(X) and isinstance(found, np.ndarray) else found

    def _like_input(self, values: Any, X: Any) -> Any:
        xp = namespace(X) if is_device_array(X) else np
        if self.weights_.dtype != np.float32 or getattr(X, "dtype", None) != xp.float32:
            return values
        with np.errstate(over="ignore"):
            return values.astype(np.float32) if xp is np else xp.astype(values, xp.float32)

    def predict(self, X: Any) -> Any:
        """Each row's most probable component, or -1 for noise."""
        return self._by_row(self._model.components, X)

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each component. Noise has one more, last column."""
        return self._like_input(self._by_row(self._model.probabilities, X), X)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-density, over the columns that it has values for."""
        return self._like_input(self._by_row(self._model.scores, X), X)

    def _likelihood(self, X: Any, sample_weight: Any, survey_weight: Any) -> tuple[float, float]:
        """The total log-likelihood and the sample size."""
        source = self._open(
            X, in_blocks=True, sample_weight=sample_weight, survey_weight=survey_weight
        )
        with self._threads(X):
            total, weight, size = source.total(self._model.score_totals).tolist()
        if not weight:
            raise ValueError(NO_ROWS)
        return total * (size / weight), size

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, survey_weight: Any = None
    ) -> float:
        """The mean log-density of the rows."""
        total, n_rows = self._likelihood(X, sample_weight, survey_weight)
        return total / n_rows

    def _n_parameters(self) -> int:
        return self._model.mixture.n_parameters(self._model.size)

    def aic(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return criteria.aic(
            self._likelihood(X, sample_weight, survey_weight)[0], self._n_parameters()
        )

    def bic(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> float:
        """The Bayesian information criterion. Lower is better."""
        total, n_rows = self._likelihood(X, sample_weight, survey_weight)
        return criteria.bic(total, self._n_parameters(), n_rows)

    def icl(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> float:
        """BIC with a penalty for rows whose component is in doubt. Lower is better."""
        source = self._open(
            X, in_blocks=True, sample_weight=sample_weight, survey_weight=survey_weight
        )
        total, n_rows = self._likelihood(source, None, None)
        with self._threads(X):
            doubt = source.total(self._model.separation).scaled_to(n_rows).doubt
        return criteria.bic(total, self._n_parameters(), n_rows) + 2 * float(doubt)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Draw rows in random order, and return them with their components.

        Each call advances a stream that the estimator's seed starts, unless it has its own seed.
        """
        model = self._model
        check_number("n_samples", n_samples, 1, whole=True)
        if random_state is None and self._stream is None:
            self._stream = generator(self.random_state)
        rng = self._stream if random_state is None and self._stream else generator(random_state)
        with self._threads() if n_samples > _FEW_CELLS else contextlib.nullcontext():
            values, components = model.draw(n_samples, rng)
        return self._like_input(model.encoding.decode(values), self.weights_), components

    def impute(self, X: Any) -> Any:
        """A copy of X whose gaps hold their conditional mean, or their most probable level."""
        model = self._model
        if is_path(X):
            X = open_source(X, as_text=_text_names(model.encoding))  # with its other columns too
        return self._by_row(partial(filled, model.encoding, model.imputed), X)
