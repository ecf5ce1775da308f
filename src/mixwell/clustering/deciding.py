"""Which model, and which grouping of its components, gives the clusters."""

import os
from typing import Any, NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.clustering.agreement import adjusted_rand
from mixwell.clustering.evidence import Evidence
from mixwell.clustering.ladder import Rung
from mixwell.clustering.merging import Merging, by_links
from mixwell.clustering.neighbours import Neighbours
from mixwell.clustering.sample import FEW_COLUMNS
from mixwell.clustering.valleys import Landscape, landscape

E = lambda k, d: float(os.environ.get(k, d))
_LEAST_DEPTH, _SIGNIFICANT = (
    E("DEPTH", 0.25),
    E("Z", 3.3),
)  # of a valley: as a share, and in standard errors
_CHASM = E("CHASM", 12.0)  # a fall in log-density that needs no test
_DEPENDENT = E("DEP", 1.0)  # log-likelihood for each parameter
_CONTRAST = E("CON", 2.0)  # between the logarithms of two components' volumes


class Answer(NamedTuple):
    """A model, and the cluster of each of its components."""

    rung: Rung
    clusters: Array

    @staticmethod
    def of(rung: Rung, groups: Array) -> "Answer":
        return Answer(rung, np.unique(groups, return_inverse=True)[1])

    @property
    def count(self) -> int:
        return int(self.clusters.max()) + 1

    @property
    def labels(self) -> Array:
        return self.clusters[self.rung.labels]


class Judge:
    """Of the models `rungs` of some rows, which without ties and gaps are `points`."""

    def __init__(self, rungs: list[Rung], points: Array, weights: Array) -> None:
        self.rungs, self.points, self.weights = rungs, points, weights
        best = min(rungs, key=lambda rung: rung.score)
        family: Any = best.mixture.family
        pooled = np.tensordot(best.batch.weights[0], family.matrices(best.batch.params[0]), 1)
        # Near means near as a component sees it.
        self.graph = Neighbours(points @ np.linalg.inv(np.linalg.cholesky(pooled)).T, weights)
        self._landscapes: dict[bytes, Landscape] = {}

    def merging(self, rung: Rung) -> Merging:
        key = rung.batch.params.tobytes()
        if key not in self._landscapes:
            self._landscapes[key] = landscape(rung.mixture, rung.batch)
        return Merging(self._landscapes[key], rung.batch.weights[0] * self.weights.sum())

    def _finest(self, rungs: list[Rung]) -> list[Rung]:
        """Each structure's best by BIC, and by AIC, which follows a shape more closely."""
        found = {}
        for structure in dict.fromkeys(rung.structure for rung in rungs):
            own = [rung for rung in rungs if rung.structure == structure]
            for rung in min(own, key=lambda r: r.score), min(own, key=lambda r: r.aic):
                found[structure, rung.size] = rung
        return list(found.values())

    def given(self, count: int) -> list[Answer]:
        """Ways to have so many clusters, the best first: cleanly cut, even, and like the others."""
        rungs = [rung for rung in self.rungs if rung.size >= count]
        answers = [Answer(rung, np.arange(count)) for rung in rungs if rung.size == count]
        for rung in self._finest(rungs):
            answers.append(
                Answer(rung, self.merging(rung).tree().cut(count, rung.batch.weights[0]))
            )
        labels = [answer.labels for answer in answers]
        if count == 1:
            return sorted(answers, key=lambda answer: answer.rung.score)
        costs = []
        for own in labels:
            shares = np.bincount(own, self.weights) / self.weights.sum()
            evenness = -shares @ np.log(shares + 1e-300) / np.log(count)
            agreement = np.mean([adjusted_rand(own, other) for other in labels])
            costs.append(
                np.log(self.graph.normalised_cut(own, count) + 0.003) - evenness - agreement
            )
        return [answers[i] for i in np.argsort(costs, kind="stable")]

    def free(self) -> list[Answer]:
        """What each structure makes of the rows, the best first."""
        if self.points.shape[1] <= FEW_COLUMNS:
            answers = list(map(self._by_valleys, self._finest(self.rungs)))
        else:
            structures = dict.fromkeys(rung.structure for rung in self.rungs)
            answers = [self._confirmed(self._by_links(name)) for name in structures]
        return sorted(
            answers, key=lambda a: (-round(self.graph.modularity(a.labels), 4), a.rung.score)
        )

    def _valley_veto(self, evidence: Evidence, merging: Merging) -> Any:
        peaks, saddles = merging.land

        def veto(first: int, second: int, members: Array) -> bool:
            if min(peaks[first], peaks[second]) - saddles[first, second] > _CHASM:
                return True
            depth, certainty = evidence.valley(first, second, members)
            return depth > _LEAST_DEPTH and certainty > _SIGNIFICANT

        return veto

    def _by_valleys(self, rung: Rung) -> Answer:
        """In few columns, a group without a valley is one shape, unless its pieces differ in kind."""
        evidence, merging = Evidence(rung, self.points, self.weights), self.merging(rung)
        groups = merging.run(veto=self._valley_veto(evidence, merging)).groups
        volumes = np.linalg.slogdet(evidence.matrices)[1] / 2

        def differ(first: int, second: int, members: Array) -> bool:
            return abs(volumes[first] - volumes[second]) > _CONTRAST or evidence.cross(
                first, second
            )

        return self._kept_apart(evidence, groups, self.merging(rung).run(groups, differ).groups)

    def _by_links(self, structure: str) -> Answer:
        """In many columns all components seem apart, so the rows' links must say which are."""
        own = [rung for rung in self.rungs if rung.structure == structure]
        best = min(own, key=lambda rung: rung.score)
        answers = [
            Answer(rung, np.arange(rung.size))
            for rung in own
            if rung.size <= max(best.size, min(own, key=lambda r: r.aic).size)
        ]
        tree = by_links(self.graph.links(best.labels, best.size))
        answers += [Answer(best, tree.cut(n, best.batch.weights[0])) for n in range(1, best.size)]
        return max(answers, key=lambda answer: self.graph.modularity(answer.labels))

    def _confirmed(self, answer: Answer) -> Answer:
        evidence, merging = (
            Evidence(answer.rung, self.points, self.weights),
            self.merging(answer.rung),
        )
        groups = merging.run(answer.clusters).run(veto=self._valley_veto(evidence, merging)).groups
        return self._kept_apart(evidence, groups, answer.clusters)

    def _kept_apart(self, evidence: Evidence, groups: Array, parts: Array) -> Answer:
        """Each group without a valley stays in its parts if no single population could give it."""
        found = groups.copy()
        for group in np.unique(groups):
            members = groups == group
            if np.ptp(parts[members]) and evidence.dependence(members) > _DEPENDENT:
                found[members] = len(groups) + parts[members]
        return Answer.of(evidence.rung, found)
