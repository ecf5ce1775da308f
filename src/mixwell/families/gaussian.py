"""The Gaussian family, with any covariance structure and with gaps."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import betaln

from mixwell._types import Array
from mixwell.compute.elliptical import (
    CONSTANT,
    COUNTED,
    FIRST,
    LOG_ROOT_PRECISION,
    MEAN,
    Elliptical,
    elliptical_part,
)
from mixwell.compute.gaps import Gapped, gapped_part
from mixwell.compute.rows import Rows, beside, namespace
from mixwell.compute.sweep import GROUP, add_given_sums
from mixwell.compute.tiles import describe
from mixwell.families import covariances
from mixwell.families.base import Family
from mixwell.families.layouts import Layout
from mixwell.families.profile import Profile
from mixwell.families.spurious import gaussian_flaws
from mixwell.families.structures import DEFAULT, Structure
from mixwell.messages import Message, Setting

FLOOR = 1e-8  # the least variance, as a share of the square of its column's spread
_MOST_VALUES = 2e9  # in all covariance matrices together: 16 GB


class Gaussian(Family):
    name, title, column_kind = "gaussian", "Gaussian mixture", "measurements"
    parameter_names: ClassVar[tuple[str, ...]] = ("means", "covariances")
    options: Mapping[str, Any] = {
        "covariance_type": DEFAULT,
        "reg_covar": None,
        "precisions_init": None,
        "noise": False,
        "transforms": None,
    }
    accepts_gaps = groups_gaps = elliptical = True

    @classmethod
    def over(
        cls, levels: Sequence[int], fixed: frozenset[str], settings: Mapping[str, Any]
    ) -> Self:
        n, size, name = len(levels), settings["n_components"], settings["covariance_type"]
        if Layout(name).holds_matrices and size * n * n > _MOST_VALUES:
            problem = f"{size} covariance matrices of {n:,} columns are too large. Use "
            raise ValueError(Message(problem, Setting("covariance_type", "diag"), "."))
        return cls(n, fixed, name, float(settings["reg_covar"] or 0))

    def __init__(
        self,
        n_columns: int,
        fixed: frozenset[str] = frozenset(),
        covariance_type: str = DEFAULT,
        ridge: float = 0.0,
    ) -> None:
        super().__init__(n_columns, fixed)
        self.structure, self.layout = Structure.named(covariance_type), Layout(covariance_type)
        self.ridge, self.diagonal, self.monotone = ridge, self.structure.diagonal, not ridge
        self.fields = {
            "means": (n_columns,),
            "covariances": (n_columns,) if self.diagonal else (n_columns, n_columns),
        }
        self._lower_shape = (0, 0) if self.diagonal else (n_columns, n_columns)
        self._n_terms = MEAN + n_columns + math.prod(self.fields["covariances"])
        self._no_shift = np.zeros(n_columns)
        self.n_continuous = n_columns
        # A ridge or fixed values of the user's own are meant for all columns.
        if not ridge and not fixed & {"means", "covariances"}:
            self.sets_aside = "linear" if self.structure.affine else "constant"

    def variants(self, names: list[str]) -> list[Any]:
        distinct = {Structure.named(n).simplest(self.n_columns): n for n in reversed(names)}
        return [name for name in dict.fromkeys(names) if name in distinct.values()]

    def adapted(self, profile: Profile) -> Self:
        adapted = super().adapted(profile)
        # A constant column has no spread, only a size.
        size = np.where(profile.mean != 0, np.abs(profile.mean), 1.0)
        adapted.typical = np.ascontiguousarray(
            np.where(profile.spread > 0, profile.spread, size) ** 2
        )
        # A mean is known only to its last digits, and a ridge that the user chose takes over.
        floor = np.maximum(FLOOR * adapted.typical, (4e-16 * profile.mean) ** 2)
        adapted.floor = np.ascontiguousarray(np.minimum(floor, self.ridge / 2 or np.inf))
        # Pseudo-rows as wide as the columns would swamp the thin directions of correlated data.
        thin = np.clip(
            profile.deviation**2 * profile.unexplained, 1e-5 * adapted.typical, adapted.typical
        )
        adapted.pseudo = adapted.typical if self.diagonal else np.ascontiguousarray(thin)
        return adapted

    typical: Array  # (data sets, columns), like the next two
    pseudo: Array  # the variances of the prior's pseudo-rows
    floor: Array

    def free_values(self, name: str, size: int) -> int:
        if name == "covariances":
            return self.structure.n_parameters(size, self.n_columns)
        return super().free_values(name, size)

    def export(self, params: Array) -> dict[str, Any]:
        fields = super().export(params)
        return fields | {"covariances": self.layout.export(fields["covariances"])}

    def derived(self, terms: Array) -> dict[str, Any]:
        factors = self.factors(terms)
        upper = self.layout.export(factors if self.diagonal else factors.swapaxes(1, 2))
        return {"precisions": self.layout.square(upper), "precisions_cholesky": upper}

    def accept(self, name: str, given: Any, size: int, label: str) -> Array:
        if name == "covariances":
            shown = self.layout.checked(given, size, self.n_columns, label)
            return self.layout.stored(shown, size, self.n_columns)
        return super().accept(name, given, size, label)

    def variances(self, params: Array) -> Array:
        stored = self.view(params, "covariances")
        return stored if self.diagonal else np.diagonal(stored, axis1=-2, axis2=-1)

    def matrices(self, params: Array) -> Array:
        stored = self.view(params, "covariances")
        return stored[..., None] * np.eye(self.n_columns) if self.diagonal else stored

    def factors(self, terms: Array) -> Array:
        """The inverses of the covariances' lower Cholesky factors, or of their diagonals."""
        flat = terms[..., MEAN + self.n_columns :]
        return flat.reshape(terms.shape[:-1] + self.fields["covariances"])

    def dofs(self, params: Array) -> Array:
        return np.full(params.shape[:-1], np.inf)

    @staticmethod
    def standard_density(z: Array, dof: Any) -> Array:
        """Of one column with the location 0 and the scale 1."""
        dof = np.minimum(dof, 1e12)
        return np.exp(-(dof + 1) / 2 * np.log1p(z * z / dof) - betaln(dof / 2, 0.5)) / np.sqrt(dof)

    @staticmethod
    def radius(level: Any, dof: Any) -> Array:
        """The distance within which a component holds this share of its rows, in two columns."""
        dof = np.minimum(dof, 1e12)
        return np.sqrt(dof * np.expm1(-2 / dof * np.log1p(-level)))

    def prepare(self, params: Array, plan: Array) -> Array:
        terms = np.zeros((len(params), params.shape[1], self._n_terms))
        covariances.factorise(params, plan, self._no_shift, np.empty(self._lower_shape), terms)
        return terms

    def by_observed(self, terms: Array) -> Array:
        """For 0 to all observed cells: the density's constant and that of the df's score."""
        table = np.zeros((*terms.shape[:-1], self.n_columns + 1, 2))
        table[..., 0] = -np.arange(self.n_columns + 1) / 2 * math.log(2 * math.pi)
        return table

    def part(self, rows: Rows, terms: Array) -> Elliptical | Gapped:
        complete = elliptical_part(
            describe(rows.values), self.n_columns, self.diagonal, terms, self.slot
        )
        if not rows.gaps:
            return complete
        factors = np.empty((0, 0, 0, 0)) if self.diagonal else self.factors(terms)
        return gapped_part(
            complete, factors.swapaxes(2, 3) @ factors, self.by_observed(terms), self.slot
        )

    def row_cost(self, rows: Rows) -> float:
        return (1.5 + self.width / 22) * (3 if rows.gaps else 1)

    def estimate(self, sums: Array, mass: Array, params: Array) -> Array:
        out, move = params.copy(), "means" not in self.fixed
        covariances.estimate_moments(sums, mass, self.n_columns, self.diagonal, move, out)
        if "covariances" in self.fixed:
            out[..., self.slices["covariances"]] = params[..., self.slices["covariances"]]
        return out

    def constrain(
        self, estimates: Array, mass: Array, previous: Array, plan: Array, prior: float
    ) -> Array:
        if "covariances" in self.fixed:
            return estimates
        params, low = estimates.copy(), np.zeros(mass.shape, bool)
        lower = np.empty(self._lower_shape)
        if covariances.regularise(
            params, mass, plan, prior, self.pseudo, self.ridge, self.floor, lower, low
        ):
            floor = self.floor[plan[np.nonzero(low)[0], GROUP]]
            raised = covariances.raise_to_floor(self.view(params[low], "covariances"), floor)
            params[low, self.slices["covariances"]] = raised.reshape(len(raised), -1)
        self.structure.impose(
            params, mass + prior if prior else mass, previous, plan, self.n_columns
        )
        return params

    def log_prior(self, terms: Array, plan: Array, prior: float) -> Array:
        out = np.empty(len(plan))
        covariances.pseudo_row_density(terms, plan, self.pseudo, out)
        return prior * out

    def recentre(self, sums: Array, mass: Array, old: Array, new: Array) -> Array:
        n, out = self.n_columns, sums.copy()
        move, first = new[..., :n] - old[..., :n], sums[..., FIRST : FIRST + n]
        after = out[..., FIRST : FIRST + n] = first - sums[..., COUNTED, None] * move
        if self.diagonal:
            change = move * (first + after)
        else:
            change = move[..., None] * first[..., None, :] + after[..., None] * move[..., None, :]
        out[..., FIRST + n :] -= change.reshape(*sums.shape[:-1], -1)
        return out

    def expected_sums(self, params: Array) -> Array:
        span = self.slices["covariances"]
        sums = np.zeros((*params.shape[:2], FIRST + span.stop))
        sums[..., COUNTED] = 1
        sums[..., FIRST + span.start :] = params[..., span] - self.ridge * self.positive[span]
        return sums

    @cached_property
    def positive(self) -> Array:
        mask = np.ones(self.width, bool)
        mask[: self.n_columns] = False
        mask[self.slices["covariances"]] = (
            self.diagonal or np.eye(self.n_columns, dtype=bool).ravel()
        )
        return mask

    def admits(self, estimates: Array, plan: Array) -> Array:
        out = np.ones(len(plan), bool)
        if not self.diagonal:
            margin = -self.floor - self.ridge
            covariances.all_definite(estimates, plan, margin, np.empty(self._lower_shape), out)
        return out

    def precision(self, estimates: Array) -> Array:
        out = np.ones_like(estimates)
        least = self.floor.min(axis=0) + self.ridge
        inverse = out[..., : self.n_columns] = np.maximum(self.variances(estimates), least) ** -0.5
        pairs = inverse**2 if self.diagonal else inverse[..., None] * inverse[..., None, :]
        out[..., self.slices["covariances"]] = pairs.reshape(*out.shape[:-1], -1)
        return out

    def initial(self) -> Array:
        params = super().initial()
        params[:, : self.n_columns] = self.profile.mean
        variances = np.maximum(self.profile.deviation**2, self.typical)
        stored = variances if self.diagonal else variances[..., None] * np.eye(self.n_columns)
        params[:, self.slices["covariances"]] = stored.reshape(len(params), -1)
        return params

    def coordinates(self, X: Any, group: int) -> Any:
        points = super().coordinates(X, group)
        if self.structure.name[1] != "I":
            return points
        spread = np.sqrt(self.typical[group])  # a round component sees the columns' own units
        return points * (spread / spread.max())

    def flaws(self, params: Array, mass: Array, plan: Array) -> Array:
        return gaussian_flaws(self, params, mass, plan)

    def held_out(
        self, terms: Array, X: Any, density: Array, resp: Array, mass: Array
    ) -> Array | None:
        if self.structure.name[2] != "V" or self.fixed:
            return None
        # What the likelihood gains when a row joins the covariance of all the others. For
        # Student-t and for rows with gaps this is rough, which will do for a proposal.
        squared, others = (
            np.maximum(2 * (terms[:, CONSTANT] - density), 0),
            np.maximum(mass - resp, 1),
        )
        shrink = np.maximum(1 - resp * squared / others, 1e-3)
        growth = np.log1p(squared * mass / (others * (others + 1) * shrink))
        return terms[:, CONSTANT] - (np.log(shrink) + (others + 1) * growth) / 2

    def flat_columns(self, params: Array) -> Array:
        return (
            self.variances(params)
            < 10 * self.n_columns * self.floor.max(axis=0) + 1.01 * self.ridge
        )

    def least_rows(self) -> int:
        return 1 if "covariances" in self.fixed else self.structure.least_rows(self.n_columns)

    def location(self, params: Array) -> Array:
        return params[:, : self.n_columns]

    def sample(self, component: Array, n: int, rng: np.random.Generator, like: Any) -> Array:
        rows = self._deviations(component, n, rng)
        return np.add(rows, component[: self.n_columns], out=rows)

    def _deviations(self, component: Array, n: int, rng: np.random.Generator) -> Array:
        covariance, draws = (
            self.view(component, "covariances"),
            rng.standard_normal((n, self.n_columns)),
        )
        if self.diagonal:
            return np.multiply(draws, np.sqrt(covariance), out=draws)
        return draws @ np.linalg.cholesky(covariance).T

    def impute(self, terms: Array, rows: Rows, resp: Array) -> Array:
        part, imputed = self.part(rows, terms), np.zeros(rows.values.shape)
        assert isinstance(part, Gapped)
        add_given_sums(part._replace(imputed=imputed), resp)
        return imputed

    # The same pass in array-API calls, for devices.

    def _whiten(self, terms: Array, X: Any) -> tuple[Any, Any, Any, Any]:
        """Centred and filled rows, distances, constants by row, and conditional covariances."""
        xp, n = namespace(X), self.n_columns
        factors, missing = beside(X, self.factors(terms)), xp.isnan(X)
        centred = X - beside(X, terms[:, None, MEAN : MEAN + n])
        log_root, conditional = beside(X, terms[:, LOG_ROOT_PRECISION, None]), None
        observed = beside(X, np.array([n]))
        if xp.any(missing):
            gap = xp.astype(missing, xp.float64)
            observed = n - xp.sum(xp.astype(missing, xp.int64), axis=1)
            centred = xp.where(missing, xp.zeros_like(centred), centred)
            if self.diagonal:
                conditional = gap / factors[:, None, :] ** 2
                log_root = log_root - xp.log(factors) @ gap.mT
            else:
                precisions, pairs = factors.mT @ factors, gap[:, :, None] * gap[:, None, :]
                block = precisions[:, None, ...] * pairs + beside(X, np.eye(n)) * (1 - pairs)
                conditional = xp.linalg.inv(block) * pairs
                centred = centred - (conditional @ (centred @ precisions)[..., None])[..., 0]
                log_root = log_root - xp.linalg.slogdet(block)[1] / 2
        white = centred * factors[:, None, :] if self.diagonal else centred @ factors.mT
        table = xp.take(beside(X, self.by_observed(terms)), observed, axis=1)
        by_row = (table[..., 0] + log_root, table[..., 1], xp.astype(observed, xp.float64))
        return centred, xp.sum(white * white, axis=2), by_row, conditional

    def _decay(self, terms: Array, squared: Any, observed: Any) -> tuple[Any, Any, Any]:
        """The log-density without its constant, the discount, and the df's score likewise."""
        return -squared / 2, 1.0, 0.0

    def log_density(self, terms: Array, X: Any) -> Any:
        _, squared, (constant, _, observed), _ = self._whiten(terms, X)
        return (constant + self._decay(terms, squared, observed)[0]).mT

    def statistics(self, terms: Array, X: Any, resp: Any) -> Any:
        xp, resp = namespace(X), resp.mT
        centred, squared, (_, shift, observed), conditional = self._whiten(terms, X)
        _, discount, score = self._decay(terms, squared, observed)
        weighted = centred * (resp * discount)[..., None]
        second = xp.sum(weighted * centred, axis=1) if self.diagonal else weighted.mT @ centred
        second = xp.reshape(second, (len(terms), -1))
        if conditional is not None:
            flat = xp.reshape(conditional, (*resp.shape, -1))
            second = second + xp.sum(flat * resp[..., None], axis=1)
        totals = [
            xp.sum(resp * value, axis=1, keepdims=True) for value in (discount, score + shift)
        ]
        return xp.concat([*totals, xp.sum(weighted, axis=1), second], axis=1)
