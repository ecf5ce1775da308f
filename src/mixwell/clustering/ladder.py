"""Mixtures of ever more components and of several structures, for as long as the density gains."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.compute.threads import in_order
from mixwell.engine.batch import Batch, Mixture, make_plan
from mixwell.engine.passes import Pass
from mixwell.engine.stopping import Rule
from mixwell.families.gaussian import Gaussian
from mixwell.families.profile import profile_of
from mixwell.mixing.base import Mixing
from mixwell.search.effort import Effort
from mixwell.search.outliers import Fringe
from mixwell.search.race import Search

_STRUCTURES = ("EEE", "VEE", "VVV", "VVI")  # none of which depends on the units
_GLANCE = Effort(starts=5, survivors=1, steps=20)
_GROWTH, _MOST_COMPONENTS, _LEAST_ROWS = 1.25, 400, 6
_RULE = Rule(1000)


class Rung(NamedTuple):
    """One protected model of the sample. `score` is its BIC, and `labels` its partition."""

    structure: str
    mixture: Mixture
    batch: Batch
    objective: float
    score: float
    labels: Array

    @property
    def size(self) -> int:
        return int(self.batch.weights.shape[1])


def _sizes(most: int) -> Iterator[list[int]]:
    """In flights, each of which is fitted as one batch."""
    sizes = [1]
    while (size := max(sizes[-1] + 1, round(sizes[-1] * _GROWTH))) <= most:
        sizes.append(size)
    yield sizes[:5]
    yield from (sizes[start : start + 3] for start in range(5, len(sizes), 3))


class Ladder:
    """`rungs` has the best model so far of each structure and size."""

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        n, profile = rows.values.shape[1], profile_of(rows)
        self.rows, self.rng, self.n_rows = rows, rng, float(rows.row_weights.sum())
        self.mixtures = {
            name: Mixture(Gaussian(n, covariance_type=name).adapted(profile), Mixing())
            for name in (_STRUCTURES if n > 1 else ("EEE", "VVV"))
        }
        self.fringe = Fringe.of(self.mixtures["VVV"], rows, 20)
        self.rungs: dict[tuple[str, int], Rung] = {}

    def ranked(self) -> list[Rung]:
        return sorted(self.rungs.values(), key=lambda rung: rung.score)

    def grow(self) -> None:
        structures = list(self.mixtures)
        for sizes in _sizes(max(1, min(_MOST_COMPONENTS, len(self.rows) // _LEAST_ROWS))):
            self.add(structures, sizes)
            ranked = self.ranked()
            best = {name: next(r for r in ranked if r.structure == name) for name in structures}
            structures = [name for name, rung in best.items() if rung.size >= sizes[-2:][0]]
            if not structures or ranked[0].size < sizes[0] / 2:
                break

    def add(self, structures: list[str], sizes: list[int], effort: Effort = _GLANCE) -> None:
        """Fit from shared starts, and then from each other's partitions."""
        searches = {name: self._search(name, sizes, effort) for name in structures}
        starts = searches[structures[0]].default_starts()
        for _ in range(1 + (len(structures) > 1)):
            list(in_order(lambda name, own=starts: self._race(name, searches[name], own), structures))
            starts = [
                (problem, rung.labels)
                for problem, size in enumerate(sizes)
                for rung in (self.rungs.get((name, size)) for name in self.mixtures)
                if rung
            ]

    def deepen(self, rungs: list[Rung]) -> None:
        """Try local moves around these."""
        effort = replace(_GLANCE, moves=8, patience=1, rugged_patience=1, rounds=6)
        searches = [self._search(rung.structure, [rung.size], effort) for rung in rungs]

        def work(job: tuple[Rung, Search]) -> None:
            self._race(job[0].structure, job[1], [(0, job[0].labels)], True)

        list(in_order(work, zip(rungs, searches, strict=True)))

    def _search(self, structure: str, sizes: list[int], effort: Effort) -> Search:
        mixture, rng = self.mixtures[structure], self.rng.spawn(1)[0]
        return Search(mixture, self.rows, make_plan(sizes), _RULE, effort, rng, self.fringe)

    @np.errstate(all="ignore")
    def _race(
        self, structure: str, search: Search, starts: list[tuple[int, Array]], moves: bool = False
    ) -> None:
        pool = search.race(search.enter(starts, counted=not moves), search.effort.survivors)
        pool = (search.improve(pool) if moves else pool).best(1, 0.0)
        mixture = self.mixtures[structure].protected()
        for i, objective in enumerate(pool.score.tolist()):
            batch = pool.batch.single(i)
            size = batch.weights.shape[1]
            known = self.rungs.get((structure, size))
            if objective > (known.objective if known else -1e299):
                score = mixture.n_parameters(size) * math.log(self.n_rows) - 2 * objective
                labels = Pass.of(mixture, batch).evaluate(self.rows, "best").best
                self.rungs[structure, size] = Rung(structure, mixture, batch, objective, score, labels)
