"""A fitted Gaussian or Student-t mixture as a probability distribution."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, stdtr

from mixwell._types import Array
from mixwell.data.encoding import Encoding
from mixwell.data.redundancy import Redundancy
from mixwell.data.tables import CellError
from mixwell.engine.batch import Batch, Mixture
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.cuts import find_cuts, first_true
from mixwell.estimators.model import Model
from mixwell.estimators.settings import check_number
from mixwell.families.gaussian import Gaussian

# The structures that still hold for some of the columns.
_INHERITED = ("EII", "VII", "EEI", "VEI", "VVI", "EEE", "VEE", "VVV")


def unstarted(estimator: BaseMixture, **changes: Any) -> Any:
    """An unfitted estimator with the same settings, apart from its start and what that fixes."""
    settings = estimator.get_params(deep=False)
    dropped = {"fixed", "init_params", "warm_start", "callback", "verbose"}
    dropped |= {name for name in settings if name.endswith("_init") and name != "n_init"}
    return type(estimator)(**{k: v for k, v in settings.items() if k not in dropped} | changes)


class Distribution(BaseMixture):
    def _one_column(self, method: str) -> Model:
        model = self._model
        if model.encoding.n_columns != 1:
            raise ValueError(
                f"{method} is for a model of one column, and this has {model.encoding.n_columns}. "
                f"Choose one first: model.marginal([{model.encoding.labels[0]}]).{method}(...)."
            )
        return model

    def cdf(self, x: Any) -> Any:
        """The probability of a value of at most x, for a model of one column."""
        model, values = self._one_column("cdf"), _numbers(x, "x")
        if transform := model.encoding.transforms.get(0):
            with np.errstate(divide="ignore"):
                values = transform.apply(np.maximum(values, transform.invert(np.array(-np.inf))))
        return _cumulative(model, values)[()]

    def ppf(self, q: Any) -> Any:
        """The quantiles at the probabilities q, for a model of one column."""
        model, shares = self._one_column("ppf"), _numbers(q, "q")
        if (outside := (shares < 0) | (shares > 1)).any():
            raise ValueError(f"q must be probabilities from 0 to 1; got {shares[outside][0]:g}.")
        flat, end = shares.ravel(), np.full(shares.size, np.inf)
        values = first_true(lambda x: _cumulative(model, x) >= flat, -end, end)
        values = np.select([flat == 0, flat == 1, flat > 0], [-end, end, values], np.nan)
        if transform := model.encoding.transforms.get(0):
            values = transform.invert(values)
        return values.reshape(shares.shape)[()]

    def cut_points(self) -> Array:
        """All values at which `predict` changes, in rising order, for a model of one column.

        A wider component wins again on the far side of a narrower one, so a cut may lie well
        outside the data.
        """
        model = self._one_column("cut_points")
        return find_cuts(model, model.batch)[0].points

    def cut_components(self) -> Array:
        """What `predict` gives below the first cut point, between each two, and above the last."""
        model = self._one_column("cut_components")
        return find_cuts(model, model.batch)[0].components

    def marginal(self, columns: Any) -> Self:
        """The fitted mixture of some columns, by name or number, in the order given."""
        places = _places(self._model.encoding, columns if np.ndim(columns) else [columns])
        if not places:
            raise ValueError("marginal needs at least one column.")
        return self._restricted(places, {}, self._model.batch.weights[0])

    def condition(self, values: Mapping[Any, float]) -> Self:
        """The fitted mixture of the other columns, given `{column: value}` in the user's units."""
        if not hasattr(values, "keys"):
            raise ValueError(f"condition takes {{column: value}}; got {values!r}.")
        model, values = self._model, dict(values)
        encoding = model.encoding
        given = dict(zip(_places(encoding, values), values.values(), strict=True))
        rest = [j for j in range(encoding.n_columns) if j not in given]
        if not rest:
            raise ValueError("condition must leave a column; score_samples takes a whole row.")
        if not given:
            return self.marginal(rest)
        for j, value in given.items():
            check_number(f"The value of column {encoding.labels[j]}", value, -np.inf)
        known, row = self.marginal(list(given)), np.array([list(given.values())], np.float64)
        try:
            weights = known.predict_proba(row)[0, : model.size]
        except CellError as error:
            raise ValueError(f"Can't condition on these values: {error.problem}") from None
        telling = given.keys() - _implied(encoding.redundancy, list(given))
        if not telling:  # constant columns
            weights = model.batch.weights[0]
        if model.mixture.noise and (collinear := telling - set(encoding.used)):
            raise ValueError(
                f"Column {encoding.labels[min(collinear)]} is a combination of others, and the "
                "noise is not uniform along it. Condition on those others."
            )
        encoded = known._model.encoding.encode(row)[0]
        return self._restricted(rest, dict(zip(given, encoded, strict=True)), weights)

    def _restricted(self, places: list[int], given: dict[int, float], weights: Array) -> Self:
        """The mixture of the columns `places`, given the transformed values of others."""
        model, family = self._model, self._model.family
        assert isinstance(family, Gaussian)
        encoding = _encoding_of(model.encoding, places, given)
        means, matrices, dofs = _conditioned(model, [places[j] for j in encoding.used], given)
        heavy, structure = "dofs" in family.fields, self.get_params()["covariance_type"]
        rescaled = heavy and bool(given)  # each component by its own factor
        if family.structure.name not in _INHERITED or (rescaled and family.structure.name < "V"):
            structure = "full" if structure == "tied" else "VVI" if family.diagonal else "VVV"
        columns = encoding.names or range(len(places))
        transforms = {columns[j]: own.spec() for j, own in encoding.transforms.items()}
        result = unstarted(
            self, n_components=model.size, covariance_type=structure, transforms=transforms or None
        )
        stored = np.diagonal(matrices, axis1=1, axis2=2) if family.diagonal else matrices
        params = np.column_stack([means, stored.reshape(model.size, -1), *[dofs] * heavy])
        batch = Batch(weights[None].copy(), params[None], model.batch.plan)
        mixture = Mixture(result._family(encoding), model.mixture.noise)
        result._publish(Model(encoding, mixture, batch, model.owner))
        result.notes_ = []
        return result


def _numbers(given: Any, name: str) -> Array:
    """Any shape, except that a table of one column gives one value for each row."""
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}.") from None
    return values[:, 0] if values.shape[1:] == (1,) else values


def _cumulative(model: Model, values: Array) -> Array:
    family, params = model.family, model.batch.params[0]
    assert isinstance(family, Gaussian)
    scales, total = np.sqrt(family.variances(params)[:, 0]), np.zeros(values.shape)
    shares = np.exp(model.step.log_weights[0])
    with np.errstate(all="ignore"):
        for k, dof in enumerate(family.dofs(params)):
            z = (values - params[k, 0]) / scales[k]
            total += shares[k] * (stdtr(dof, z) if dof < np.inf else ndtr(z))
        if model.encoding.box is not None:
            total += shares[-1] * np.interp(values, model.encoding.box[:, 0], [0, 1])
    return np.asarray(np.minimum(total / sum(shares), 1))


def _places(encoding: Encoding, columns: Any) -> list[int]:
    places = [encoding.place(column) for column in columns]
    for j in places:
        if places.count(j) > 1:
            raise ValueError(f"Column {encoding.labels[j]} is named more than once.")
    return places


def _implied(redundancy: Redundancy | None, columns: list[int]) -> dict[int, int]:
    """The dropped ones among `columns` that follow from the others, each with its regression."""
    if not redundancy:
        return {}
    absent = ~np.isin(redundancy.kept, columns)
    return {
        j: i
        for i, j in enumerate(redundancy.dropped.tolist())
        if j in columns and not redundancy.slopes[i, absent].any()
    }


def _encoding_of(whole: Encoding, places: list[int], given: dict[int, float]) -> Encoding:
    """A dropped column stays so if what it follows from is there, and is else a usual one."""
    old, redundancy, box = whole.redundancy, None, whole.box
    implied = _implied(old, [*places, *given])
    kept = [j for j in places if j not in implied] or places
    if old and (dropped := [j for j in places if j not in kept]):
        lines, slopes = [implied[j] for j in dropped], np.zeros((len(dropped), whole.n_columns))
        slopes[:, old.kept] = old.slopes[lines]
        redundancy = Redundancy(
            np.array([places.index(j) for j in kept]),
            np.array([places.index(j) for j in dropped]),
            slopes[:, kept],
            old.intercepts[lines] + slopes[:, list(given)] @ np.array(list(given.values())),
            old.variances[lines],
        )
    if old and box is not None:
        half = np.zeros(whole.n_columns)
        half[old.kept] = (box[1] - box[0]) / 2
        half[old.dropped] = np.abs(old.slopes) @ half[old.kept]
        box = old.restore(box.mean(axis=0, keepdims=True)) + np.array([-half, half])
    return Encoding(
        len(places),
        tuple(whole.names[j] for j in places) if whole.names else None,
        transforms={i: whole.transforms[j] for i, j in enumerate(places) if j in whole.transforms},
        redundancy=redundancy,
        box=None if box is None else box[:, kept],
    )


def _conditioned(
    model: Model, wanted: list[int], given: dict[int, float]
) -> tuple[Array, Array, Array]:
    """Each component's mean, matrix and df over the columns `wanted`."""
    family, params, redundancy = model.family, model.batch.params[0], model.encoding.redundancy
    assert isinstance(family, Gaussian)
    means, matrices, dofs = family.location(params), family.matrices(params), family.dofs(params)
    if redundancy:
        means, matrices = redundancy.restore(means), redundancy.restore_covariances(matrices)
    implied = _implied(redundancy, list(given))
    known = [j for j in given if j not in implied]
    own = matrices[:, wanted][:, :, wanted]
    if not known:
        return means[:, wanted], own, dofs
    lower = np.linalg.cholesky(matrices[:, known][:, :, known])
    cross = np.linalg.solve(lower, matrices[:, known][:, :, wanted])
    white = np.linalg.solve(
        lower, (np.array([given[j] for j in known]) - means[:, known])[..., None]
    )
    # A far value says that a Student-t row has a large scale in its other columns too.
    growth = (1 + (white**2).sum(axis=(1, 2)) / dofs) / (1 + len(known) / dofs)
    rest = (own - cross.mT @ cross) * growth[:, None, None]
    return means[:, wanted] + (white * cross).sum(axis=1), (rest + rest.mT) / 2, dofs + len(known)
