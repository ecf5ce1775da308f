"""Leads that come from the data's grid or weights or from a structure, and not from groups."""

import math
from dataclasses import replace

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.data.dataset import Dataset
from mixwell.data.sampling import draw_sample
from mixwell.engine.passes import Pass
from mixwell.selection.candidates import Candidate

_COARSE_STEPS = 12  # from a column's lowest value to its highest
_MOST_ROWS, _POINTS, _LEAST_DRAWS, _MOST_DRAWS = 10_000, 100_000, 16, 1000
_AS_LIKELY, _SLIGHT_LEAD = 2.0, 15.0
_TILING = "its lead is slight, and fewer components of a freer shape are as likely"
_GRID = "its lead comes from the coarse steps in which columns were recorded"
_WEIGHTS = "its lead is within what unequal survey weights bring by chance"


class Cells:
    """Rows as cells of the grid of their coarse columns, whose outer cells are open-ended.

    A density at a grid's points rewards narrow components, and those that fit a pile at the end of
    a scale. The probability of the cell rewards neither. It is integrated by importance sampling.
    """

    def __init__(self, rows: Rows, steps: Array, scales: Array, rng: np.random.Generator) -> None:
        keys = np.column_stack([np.nan_to_num(rows.values, nan=np.inf), *rows.labels])
        _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self.weights = np.bincount(inverse.ravel(), rows.row_weights)
        self.draws = int(np.clip(_POINTS // len(first), _LEAST_DRAWS, _MOST_DRAWS))
        points = replace(rows, weights=rows.weights[:0]).take(first.repeat(self.draws))
        values, self.log_volumes = points.values.astype(np.float64), np.zeros(len(points))
        strata = np.tile(np.arange(self.draws), (len(first), 1))
        for j in np.flatnonzero(steps):
            column, step, tail = values[:, j], steps[j], max(steps[j], scales[j])
            places = (rng.permuted(strata, axis=1).ravel() + rng.random(len(column))) / self.draws
            outward = (column == np.nanmax(column)) * 1.0 - (column == np.nanmin(column))
            depth = -np.log1p(-places)
            column += np.where(outward, outward * (depth * tail - step / 2), (places - 0.5) * step)
            self.log_volumes += np.where(outward, depth + math.log(tail / step), 0)
        self.points = replace(points, values=values)

    def log_likelihood(self, candidate: Candidate) -> float:
        """Of the cells, for each unit of an inner cell's volume."""
        assert candidate.batch is not None
        scores = Pass.of(candidate.mixture, candidate.batch).evaluate(self.points, "scores").scores
        terms = (scores + self.log_volumes).reshape(-1, self.draws)
        peaks = terms.max(axis=1)
        return float(self.weights @ (peaks + np.log(np.exp(terms - peaks[:, None]).mean(axis=1))))


def _cells(data: Dataset, n_continuous: int, rng: np.random.Generator) -> Cells | None:
    if not n_continuous:
        return None
    steps, values = data.profile.step[0].copy(), data.sample.values
    steps[np.fmax.reduce(values) - np.fmin.reduce(values) > _COARSE_STEPS * steps] = 0
    steps[n_continuous:] = 0
    if not steps.any():
        return None
    rows = data.sample if data.whole else draw_sample(data.source, data.lengths, _MOST_ROWS, rng)
    return Cells(rows, steps, 0.6 * data.profile.deviation[0], rng)


def _design_effect(data: Dataset) -> float:
    """Kish's: how many rows are worth one row of a simple random sample."""
    return data.source.total(_squared_weights) / data.n_rows if data.surveyed else 1.0


def _squared_weights(rows: Rows) -> float:
    return float(rows.weights[0] @ rows.weights[0]) if len(rows) else 0.0


def overrule_artefacts(ranked: list[Candidate], criterion: str, rng: np.random.Generator) -> None:
    sound = [candidate for candidate in ranked if not candidate.passed_over]
    if len(sound) > 1:
        _overrule_recording(sound, criterion, rng)
        _overrule_tiling([candidate for candidate in sound if not candidate.overruled], criterion)


def _overrule_tiling(sound: list[Candidate], criterion: str) -> None:
    """Two round components cost fewer parameters than one oval one, but are no second group."""
    leader = sound[0]
    enough = {
        c.size
        for c in sound
        if c.log_likelihood > leader.log_likelihood - _AS_LIKELY and _is_freer(c, leader)
    }
    rival = next((c for c in sound if c.size < leader.size and c.size in enough), None)
    if rival and rival.score(criterion) < leader.score(criterion) + _SLIGHT_LEAD:
        for candidate in sound[: sound.index(rival)]:
            candidate.overruled = _TILING if candidate.size > rival.size else None


def _is_freer(candidate: Candidate, leader: Candidate) -> bool:
    return candidate.mixture.n_parameters(leader.size) > leader.n_parameters


def _scale_of(candidate: Candidate) -> tuple[object, ...]:
    """Equal for candidates that can score the same cells, as Gaussian and Student-t can."""
    encoding, mixture = candidate.data.encoding, candidate.mixture
    return encoding.transforms, encoding.used, mixture.mixing.name, mixture.family.n_continuous


def _overrule_recording(sound: list[Candidate], criterion: str, rng: np.random.Generator) -> None:
    """Rank again without what grids and weights add, and mark the candidates that fall behind."""
    leader = sound[0]
    alike = [candidate for candidate in sound if _scale_of(candidate) == _scale_of(leader)]
    cells = _cells(leader.data, leader.mixture.family.n_continuous, rng)
    effect = _design_effect(leader.data)
    if cells is None and effect < 1.001:
        return

    def fair_score(candidate: Candidate) -> float:
        penalty = candidate.score(criterion) + 2 * candidate.log_likelihood
        likelihood = cells.log_likelihood(candidate) if cells else candidate.log_likelihood
        return round(penalty - 2 * likelihood / effect, 3)

    # Only a simpler model can have been wronged.
    winner = min((c for c in alike if c.size <= leader.size), key=fair_score)
    for candidate in sound[: sound.index(winner)]:
        candidate.overruled = _GRID if cells else _WEIGHTS
