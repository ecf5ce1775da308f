"""The candidates of a selection, and how they are scored."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.data.dataset import Dataset
from mixwell.engine.batch import Batch, Mixture
from mixwell.engine.pool import Pool, flaws_of
from mixwell.estimators import criteria
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.notes import passed_over
from mixwell.estimators.registry import family_name
from mixwell.estimators.separation import Separation

CRITERIA = ("bic", "icl", "aic", "sabic", "cv")


@dataclass(eq=False)
class Candidate:
    """`estimator` is unfitted. `batch` is the best model so far, and None if none was tried."""

    estimator: BaseMixture
    data: Dataset
    mixture: Mixture
    batch: Batch | None = None
    optima: Pool | None = None
    log_likelihood: float = math.nan
    mass: Array | None = None
    separation: Separation | None = None
    cv: float = math.nan
    passed_over: str | None = None
    searched: bool = False  # in full
    overruled: str | None = None  # why its score, though better than the winner's, doesn't count
    fitted: BaseMixture | None = None

    @property
    def size(self) -> int:
        return self.estimator.n_components

    @property
    def covariance_type(self) -> str | None:
        name = getattr(self.estimator, "covariance_type", None)
        return name if self.mixture.family.n_continuous else None

    @property
    def n_parameters(self) -> int:
        return self.mixture.n_parameters(self.size)

    def score(self, criterion: str) -> float:
        """Lower is better. Where ICL's or CV's own term isn't known yet, BIC or AIC stands in."""
        if criterion == "cv" and not math.isnan(self.cv):
            return self.cv
        if criterion in ("aic", "cv"):
            return criteria.aic(self.log_likelihood, self.n_parameters)
        formula = criteria.adjusted_bic if criterion == "sabic" else criteria.bic
        doubt = self.separation.doubt if criterion == "icl" and self.separation else 0.0
        return formula(self.log_likelihood, self.n_parameters, self.data.n_rows) + 2 * doubt

    def rank(self, criterion: str) -> tuple[bool, float, int]:
        """Sound candidates first. Of equal scores, a stable sort keeps the simpler structure."""
        score = self.score(criterion)
        return (
            bool(self.passed_over or self.overruled),
            math.inf if math.isnan(score) else round(score, 4),
            self.size,
        )

    def finished(self) -> BaseMixture:
        """The candidate as an estimator, run to full convergence on all rows."""
        if self.fitted is None:
            estimator = copy.copy(self.estimator)
            with estimator._working():
                estimator._fit_data(
                    self.data, np.random.default_rng(self.size), self.batch, self.optima
                )
            self.fitted, self.log_likelihood = estimator, estimator.log_likelihood_
            self.batch = batch = estimator._model.batch
            self.mass = batch.weights[0] * self.data.n_rows
            self.passed_over = passed_over(flaws_of(self.mixture, batch, self.mass[None])[0])
        return self.fitted

    def row(self, criterion: str) -> dict[str, Any]:
        known = not math.isnan(self.log_likelihood)
        names = [name for name in CRITERIA if name != "cv" or name == criterion]
        return {
            "family": family_name(self.estimator),
            "covariance_type": self.covariance_type,
            "n_components": self.size,
            "log_likelihood": self.log_likelihood if known else None,
            "n_parameters": self.n_parameters,
            **{name: self.score(name) if known else None for name in names},
            "entropy": self.separation.entropy if self.separation else None,
            "smallest": None if self.mass is None else float(self.mass.min()),
            "passed_over": self.passed_over or self.overruled,
        }
