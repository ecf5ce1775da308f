"""Mixtures for columns of counts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.data.dataset import Dataset
from mixwell.data.encoding import Encoding
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.settings import check_number
from mixwell.families.multinomial import Multinomial, row_totals
from mixwell.families.poisson import Poisson


class _CountMixture(BaseMixture):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.input_tags.allow_nan = self._family(Encoding(1)).accepts_gaps
        return tags


class MultinomialMixture(_CountMixture):
    """A mixture of multinomials. A row is counts over the same items, with any total.

    X may be sparse. It has the common settings of `GaussianMixture`, and `probabilities_init`.

    Attributes
    ----------
    probabilities_ : array of (components, items)
    n_trials_ : int
        The median total of a row, which `sample` gives to the rows that it draws.
    """

    column_kind = "joint counts"
    parameter_names = ("probabilities",)
    description_names = ("n_trials",)

    def __init__(
        self,
        n_components: int = 1,
        *,
        probabilities_init: Any = None,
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

    def _family(self, encoding: Encoding) -> Multinomial:
        return Multinomial(encoding.n_columns, self._fixed, encoding.n_trials)

    def _settled(self, data: Dataset) -> Encoding:
        totals, weights = row_totals(data.sample.values), data.sample.row_weights
        median = np.quantile(totals, 0.5, weights=weights, method="inverted_cdf")
        return replace(data.encoding, n_trials=max(int(median), 1))

    def _described(self, parameters: dict[str, Any]) -> Encoding:
        n_trials = parameters.get("n_trials", 1)
        check_number("n_trials", n_trials, 1, whole=True)
        return replace(super()._described(parameters), n_trials=n_trials)

    def _derived(self, model: Any) -> dict[str, Any]:
        return {"n_trials": model.encoding.n_trials}


class PoissonMixture(_CountMixture):
    """A mixture of Poisson distributions, with the columns independent within a component.

    X may be sparse, or have gaps. It has the common settings of `GaussianMixture`, and
    `rates_init`.

    Attributes
    ----------
    rates_ : array of (components, columns)
    """

    column_kind = "counts"
    parameter_names = ("rates",)

    def __init__(
        self,
        n_components: int = 1,
        *,
        rates_init: Any = None,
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

    def _family(self, encoding: Encoding) -> Poisson:
        return Poisson(encoding.n_columns, self._fixed)
