"""Which Gaussian or Student-t components are spurious."""

from typing import Any

import numpy as np
from scipy.special import fdtrc

from mixwell._types import Array
from mixwell.compute.sweep import GROUP, SIZE
from mixwell.families.flaws import Flaw

_MOST_OUTLIERS, _LEAST_SOUND = 0.2, 1 / 3  # as shares of the rows
_ON_FLOOR = 3.0  # times the floor
_CHANCE = 1e-3  # that another component would throw any of its rows as far out


def gaussian_flaws(family: Any, params: Array, mass: Array, plan: Array) -> Array:
    flaws = np.zeros(mass.shape, np.int8)
    if "covariances" in family.fixed:
        return flaws
    n, group = family.n_columns, plan[:, GROUP]
    present = np.arange(mass.shape[1]) < plan[:, SIZE, None]
    step, deviation = family.profile.step[group, None], family.profile.deviation[group, None]
    variances, factors = family.variances(params), family.factors(family.prepare(params, plan))
    precisions = factors**2 if family.diagonal else (factors**2).sum(axis=2)

    # Half a step, unless the whole column is hardly wider. Rounding alone adds step^2 / 12 in
    # every direction, so a component that is much thinner follows a line of the grid.
    least = np.minimum(step**2 / 4, deviation**2 / 2)
    narrow = (variances < least) | (precisions * least > 8)
    floor = np.maximum(family.floor[group, None], 1e-12 * n * variances)
    on_floor = (precisions * floor * _ON_FLOOR * n > 1) & (deviation > 0)
    few = mass < family.least_rows() - 0.01
    several = present & (plan[:, SIZE, None] > 1)
    flaws[several & narrow.any(axis=2)] = Flaw.NARROW
    flaws[present & on_floor.any(axis=2)] = Flaw.COLLAPSED
    flaws[several & few] = Flaw.FEW_ROWS
    # What the components share rests on the rows that their means leave over.
    total, needed = mass.sum(axis=1, keepdims=True), 4 if family.diagonal else 2 * (n + 1)
    starved = present & (total - plan[:, SIZE, None] + 1 < needed - 0.01)
    if not (flaws.any() or starved.any()):
        return flaws

    means = params[..., :n]
    offset = np.abs(family.profile.atoms[group, None] - means[..., None])
    at_atom = (offset <= np.maximum(np.sqrt(floor), step / 10)[..., None]).any(axis=3)
    # Many rows of a continuous column don't fall on one plane by chance.
    exact = (variances > floor * _ON_FLOOR * n) & (step == 0) & (mass[..., None] >= 5 * (n + 1))
    explained = ((~narrow & ~on_floor) | at_atom | (exact & on_floor)).all(axis=2) & ~few
    flaws[(flaws > 0) & (explained | ~several)] = Flaw.SINGLE_VALUE

    b, k = np.nonzero(flaws >= Flaw.FEW_ROWS)
    if len(b):
        sound = present & (flaws < Flaw.FEW_ROWS)
        apart = _stand_apart(family, params, mass, plan, least, b, k, sound[b])
        apart &= ((mass * sound).sum(axis=1) >= _LEAST_SOUND * total[:, 0])[b]
        flaws[b[apart], k[apart]] = Flaw.APART
    # Outliers are the exception. Where single rows and pairs are many, it is the rest that overfit.
    lone = present & (mass < 2.5)
    crowded = (mass * lone).sum(axis=1, keepdims=True) > _MOST_OUTLIERS * total
    flaws[starved | (lone & crowded)] = Flaw.FEW_ROWS
    return flaws


def _stand_apart(
    family: Any,
    params: Array,
    mass: Array,
    plan: Array,
    least: Array,
    b: Array,
    k: Array,
    sound: Array,
) -> Array:
    """Whether component k of model b is out of the reach of each `sound` one of that model."""
    n = family.n_columns
    models, place = np.unique(b, return_inverse=True)
    widened = params[models]
    extra = least[models] if family.diagonal else least[models, ..., None] * np.eye(n)
    widened[..., family.slices["covariances"]] += extra.reshape(len(models), 1, -1)
    factors = family.factors(family.prepare(widened, plan[models]))
    squared = np.empty((len(b), mass.shape[1]))
    for other in range(mass.shape[1]):
        offset, factor = params[b, k, :n] - params[b, other, :n], factors[place, other]
        white = offset * factor if family.diagonal else (factor @ offset[..., None])[..., 0]
        squared[:, other] = (white**2).sum(axis=1)
    # A covariance from few rows understates how far a new row may lie (Hotelling's law).
    rows = np.maximum(mass[b], 1e-9)
    shared = family.least_rows() <= 2
    support = np.maximum(rows - 1, 0).sum(axis=1, keepdims=True) + 1 if shared else rows
    freedom = np.maximum(support - (1 if family.diagonal else n), 1e-9)
    ratio = squared * freedom / (n * (support + 1))
    chance = rows * fdtrc(n, np.clip(np.minimum(freedom, family.dofs(params[b])), 0.01, 1e6), ratio)
    # Only sound components say anything about reach, and at least one must.
    judges = sound & (support >= max(family.least_rows(), 4))
    return judges.any(axis=1) & ((chance < _CHANCE) | ~judges).all(axis=1)
