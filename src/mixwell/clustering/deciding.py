"""Which model, and which grouping of its components, gives the clusters."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from mixwell._types import Array
from mixwell.clustering.agreement import adjusted_rand, together
from mixwell.clustering.evidence import Evidence
from mixwell.clustering.ladder import Rung
from mixwell.clustering.merging import Merging, Veto, by_links
from mixwell.clustering.neighbours import Neighbours
from mixwell.clustering.sample import FEW_COLUMNS
from mixwell.clustering.valleys import Landscape, landscape

# What parts two groups: a share of their rows, and that in standard errors.
_VALLEY, _RISE = (0.25, 2.7), (0.45, 3.0)
_FALL, _CHASM = 1.0, 6.0  # falls in log-density: one to look into, and one that needs no test
_DEPENDENT = 1.5  # log-likelihood for each parameter
_MOST, _WHOLE = 2 / 3, 0.95  # of the other answers; of the rows, in one that splits nothing
_LEAST_ROWS = 2.5
_CLEAN = 10.0  # the worth of an answer's modularity, beside its agreement with the others


class Answer(NamedTuple):
    """A model, and the cluster of each of its components."""

    rung: Rung
    clusters: Array

    @staticmethod
    def of(rung: Rung, groups: Array) -> "Answer":
        return Answer(rung, np.unique(groups, return_inverse=True)[1])

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max()) + 1

    @property
    def labels(self) -> Array:
        return self.clusters[self.rung.labels]


class Judge:
    """Of the models `rungs` of some rows, which without ties and gaps are `points`."""

    def __init__(self, rungs: list[Rung], points: Array, weights: Array) -> None:
        self.rungs, self.points, self.weights = rungs, points, weights
        self.shows_shapes = points.shape[1] <= FEW_COLUMNS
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

    def cut(self, rung: Rung, count: int) -> Answer:
        """By valleys alone."""
        return Answer(rung, self.merging(rung).tree().cut(count, rung.batch.weights[0]))

    def given(self, count: int) -> list[Answer]:
        """Ways to have so many clusters, the best first: cleanly cut, even, and like the others."""
        rungs = [rung for rung in self.rungs if rung.size >= count]
        if count == 1:
            return [Answer(rung, np.zeros(rung.size, int)) for rung in _finest(rungs)]
        answers = [Answer(rung, np.arange(count)) for rung in rungs if rung.size == count]
        answers += [self.cut(rung, count) for rung in _finest(rungs)]
        labels = [answer.labels for answer in answers]
        merits = _agreements(labels)
        for i, own in enumerate(labels):
            shares = np.bincount(own, self.weights) / self.weights.sum()
            evenness = -shares @ np.log(shares + 1e-300) / np.log(count)
            merits[i] += evenness - np.log(self.graph.normalised_cut(own, count) + 0.003)
        # Where the rows give this count unasked, that answer stands.
        found = [answer for answer in self.free[:1] if answer.n_clusters == count]
        return found + [answers[i] for i in np.argsort(-merits, kind="stable")]

    @functools.cached_property
    def free(self) -> list[Answer]:
        """What each structure makes of the rows, the best first."""
        if self.shows_shapes:
            answers = list(map(self._by_valleys, _finest(self.rungs)))
        else:
            answers = [self._confirmed(self._by_links(own)) for own in _by_structure(self.rungs)]
        labels = [answer.labels for answer in answers]
        merits = _agreements(labels) + _CLEAN * np.array(list(map(self.graph.modularity, labels)))
        if self.shows_shapes:
            answers = [_mended(answer, answers) for answer in answers]
        return [answers[i] for i in np.argsort(-merits.round(4), kind="stable")]

    def _valley_veto(self, evidence: Evidence, merging: Merging) -> Veto:
        peaks, saddles = merging.land

        def veto(first: int, second: int, members: Array) -> bool:
            if merging.masses[merging.groups[[first, second]]].min() < _LEAST_ROWS:
                return False
            if min(peaks[first], peaks[second]) - saddles[first, second] > _CHASM:
                return True
            if np.greater(evidence.valley(first, second, members), _VALLEY).all():
                return True
            # Two hills may be joined by low components, of which no two have a valley.
            groups, labels = merging.groups[[first, second]], merging.groups[evidence.rung.labels]
            if (
                not self.shows_shapes
                or merging.peaks[groups].min() - saddles[first, second] < _FALL
            ):
                return False
            return bool(np.greater(self.graph.rise(*(labels == groups[:, None])), _RISE).all())

        return veto

    def _by_valleys(self, rung: Rung) -> Answer:
        """In few columns, a group without a valley is one shape, unless its pieces cross."""
        evidence, merging = Evidence(rung, self.points, self.weights), self.merging(rung)
        groups = merging.run(veto=self._valley_veto(evidence, merging)).groups

        def cross(first: int, second: int, _: Array) -> bool:
            return evidence.concentric(first, second) and not evidence.alike(first, second)

        return _kept_apart(evidence, groups, self.merging(rung).run(groups, cross).groups)

    def _by_links(self, rungs: list[Rung]) -> Answer:
        """In many columns all components seem apart, so the rows' links must say which are."""
        best, most = rungs[0], max(rung.size for rung in _finest(rungs))
        answers = [Answer(rung, np.arange(rung.size)) for rung in rungs if rung.size <= most]
        tree = by_links(self.graph.links(best.labels, best.size))
        answers += [Answer(best, tree.cut(n, best.batch.weights[0])) for n in range(1, best.size)]
        return max(answers, key=lambda answer: self.graph.modularity(answer.labels))

    def _confirmed(self, answer: Answer) -> Answer:
        evidence = Evidence(answer.rung, self.points, self.weights)
        merging = self.merging(answer.rung).run(answer.clusters)

        def more_than_a_tail(first: int, second: int, _: Array) -> bool:
            return not (evidence.concentric(first, second) and evidence.alike(first, second))

        parts = merging.run(veto=more_than_a_tail).groups.copy()
        groups = merging.run(veto=self._valley_veto(evidence, merging)).groups
        return _kept_apart(evidence, groups, parts)


def _by_structure(rungs: list[Rung]) -> list[list[Rung]]:
    """The best first, in both."""
    found: dict[str, list[Rung]] = {}
    for rung in sorted(rungs, key=lambda rung: rung.score):
        found.setdefault(rung.structure, []).append(rung)
    return list(found.values())


def _finest(rungs: list[Rung]) -> list[Rung]:
    """Each structure's best by BIC, and by AIC, which follows a shape more closely."""
    found = (r for own in _by_structure(rungs) for r in (own[0], min(own, key=lambda r: r.aic)))
    return list({(rung.structure, rung.size): rung for rung in found}.values())


def _agreements(labels: list[Array]) -> Array:
    return np.mean([[adjusted_rand(own, other) for other in labels] for own in labels], axis=1)


def _mended(answer: Answer, answers: list[Answer]) -> Answer:
    """Joins what most others keep together: each model's chance valleys lie in other places."""
    others = [one.labels for one in answers if one is not answer]
    others = [own for own in others if np.bincount(own).max() < _WHOLE * len(own)]
    if not others:
        return answer
    shares = np.mean([together(answer.labels, own, answer.n_clusters) for own in others], axis=0)
    return Answer.of(answer.rung, connected_components(shares > _MOST)[1][answer.clusters])


def _kept_apart(evidence: Evidence, groups: Array, parts: Array) -> Answer:
    """Each group without a valley stays in its parts if no single population could give it."""
    found = groups.copy()
    for group in np.unique(groups):
        members = groups == group
        if np.ptp(parts[members]) and evidence.dependence(members) > _DEPENDENT:
            found[members] = len(groups) + parts[members]
    return Answer.of(evidence.rung, found)
