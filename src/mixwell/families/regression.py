"""The family of linear regressions: each component is a plane with normal errors."""

import math
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import beside, namespace
from mixwell.compute.sweep import GROUP, SIZE
from mixwell.families.base import Family
from mixwell.families.flaws import Flaw

_FLOOR = 1e-4  # the least deviation, as a share of that of y


class Regression(Family):
    """Rows are the predictors and then y. Parameters are the plane and then the deviation."""

    name, title, column_kind = "regression", "Regression mixture", "predictors"
    parameter_names = ("coefficients", "intercepts", "deviations")
    side_inputs = ("y",)

    def __init__(self, n_columns: int, fixed: frozenset[str] = frozenset()) -> None:
        super().__init__(n_columns, fixed)
        self.fields = {"coefficients": (n_columns,), "intercepts": (), "deviations": ()}
        self.positive = np.arange(self.width) == self.width - 1
        if held := fixed & {"coefficients", "intercepts"}:
            raise ValueError(f"A regression can't hold its {min(held)} fixed.")

    def responses(self, params: Array, X: Any) -> Any:
        """(rows, components): each one's mean of y."""
        return X[:, : self.n_columns] @ beside(X, params[:, :-2].T) + beside(X, params[:, -2])

    def _residuals(self, terms: Array, X: Any) -> Any:
        return X[:, -1:] - self.responses(terms, X)

    def log_density(self, terms: Array, X: Any) -> Any:
        z = self._residuals(terms, X) / beside(X, terms[:, -1])
        return -z * z / 2 - beside(X, np.log(terms[:, -1] * math.sqrt(2 * math.pi)))

    def statistics(self, terms: Array, X: Any, resp: Any) -> Any:
        """Products of the centred predictors, 1 and the residual, which so loses no digits."""
        xp, residuals = namespace(X), self._residuals(terms, X)
        design = xp.concat([X[:, :-1] - beside(X, self._centre), xp.ones_like(X[:, :1])], axis=1)
        lines = (xp.concat([design, residuals[:, k : k + 1]], axis=1) for k in range(len(terms)))
        products = [(own * resp[:, k : k + 1]).mT @ own for k, own in enumerate(lines)]
        return xp.reshape(xp.stack(products), (len(terms), -1))

    @property
    def _centre(self) -> Array:
        return self.profile.mean[0, :-1] if hasattr(self, "profile") else np.zeros(self.n_columns)

    def estimate(self, sums: Array, mass: Array, params: Array) -> Array:
        products = np.nan_to_num(sums).reshape(*mass.shape, self.width, self.width)
        gram, cross = products[..., :-1, :-1], products[..., :-1, -1:]
        root = np.sqrt(np.diagonal(gram, axis1=2, axis2=3))[..., None] + 1e-150
        step = np.linalg.pinv(gram / root / root.mT, 1e-12, hermitian=True) @ (cross / root) / root
        out = params.copy()
        out[..., :-1] += step[..., 0]
        out[..., -2] -= step[..., :-1, 0] @ self._centre
        squares = products[..., -1, -1] - (step * cross).sum(axis=(2, 3))
        out[..., -1] = np.sqrt(np.maximum(squares, 0) / mass)
        return out

    def _scale(self, plan: Array) -> Array:
        return self.initial()[plan[:, GROUP], -1:]

    def constrain(
        self, estimates: Array, mass: Array, previous: Array, plan: Array, prior: float
    ) -> Array:
        params, pull, scale = estimates.copy(), prior / (mass + prior), self._scale(plan)
        variances = (1 - pull) * estimates[..., -1] ** 2 + pull * (scale / 2) ** 2
        deviations = np.maximum(np.sqrt(variances), _FLOOR * scale)
        params[..., -1] = previous[..., -1] if "deviations" in self.fixed else deviations
        return params

    def log_prior(self, terms: Array, plan: Array, prior: float) -> Array:
        ratios = self._scale(plan) / 2 / terms[..., -1]
        present = np.arange(terms.shape[1]) < plan[:, SIZE, None]
        return prior * ((np.log(ratios) - ratios**2 / 2) * present).sum(axis=1)

    def precision(self, estimates: Array) -> Array:
        units = np.append(self.profile.deviation[0, :-1], [1, 1])
        return units / np.maximum(estimates[..., -1:], _FLOOR * self.initial()[0, -1])

    def initial(self) -> Array:
        params, deviation = 0 * super().initial(), self.profile.deviation[:, -1]
        params[:, -2], params[:, -1] = self.profile.mean[:, -1], np.where(deviation, deviation, 1)
        return params

    def flaws(self, params: Array, mass: Array, plan: Array) -> Array:
        collapsed = params[..., -1] < 2 * _FLOOR * self._scale(plan)
        flaws = np.select([mass < self.least_rows(), collapsed], [Flaw.FEW_ROWS, Flaw.COLLAPSED])
        return flaws * (np.arange(mass.shape[1]) < plan[:, SIZE, None]) * (plan[:, SIZE, None] > 1)

    def least_rows(self) -> int:
        return 2 * self.width

    def location(self, params: Array) -> Array:
        return params[:, -2::-1]

    def sample(self, component: Array, n: int, rng: np.random.Generator, like: Any) -> Array:
        if like is None:
            raise ValueError("A regression has no model of its predictors, so it can't draw rows.")
        y = rng.normal(self.responses(component[None], like)[:, 0], component[-1])
        return np.column_stack([like[:, :-1], y])
