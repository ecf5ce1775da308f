"""The candidates of a selection, and how they are scored."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.data.dataset import Dataset
from mixwell.engine.batch import Batch, Mixture
from mixwell.model import criteria
from mixwell.model.fitting import fit_data
from mixwell.model.notes import passed_over
from mixwell.model.result import Result
from mixwell.model.separation import Separation
from mixwell.model.spec import Spec
from mixwell.search.pool import Pool, flaws_of

CRITERIA = ("bic", "icl", "aic", "sabic", "cv")


@dataclass(eq=False)
class Candidate:
    """`batch` is the best model so far, and None if none was tried."""

    spec: Spec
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
    fitted: Result | None = None

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def covariance_type(self) -> str | None:
        name = self.spec.get("covariance_type")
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

    def finished(self) -> Result:
        """The candidate, run to full convergence on all rows."""
        if self.fitted is None:
            rng = np.random.default_rng(self.size)
            with self.spec.working():
                self.fitted = fit_data(self.spec, self.data, rng, None, self.batch, self.optima)
            self.log_likelihood = self.fitted.findings["log_likelihood"]
            self.batch = batch = self.fitted.model.batch
            self.mass = batch.weights[0] * self.data.n_rows
            self.passed_over = passed_over(flaws_of(self.mixture, batch, self.mass[None])[0])
        return self.fitted

    def row(self, criterion: str) -> dict[str, Any]:
        known = not math.isnan(self.log_likelihood)
        names = [name for name in CRITERIA if name != "cv" or name == criterion]
        return {
            "family": self.spec.name,
            "covariance_type": self.covariance_type,
            "n_components": self.size,
            "log_likelihood": self.log_likelihood if known else None,
            "n_parameters": self.n_parameters,
            **{name: self.score(name) if known else None for name in names},
            "entropy": self.separation.entropy if self.separation else None,
            "smallest": None if self.mass is None else float(self.mass.min()),
            "passed_over": self.passed_over or self.overruled,
        }
