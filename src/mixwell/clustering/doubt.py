"""The answer, with its tree, and how well other fits repeat it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.clustering.agreement import best_jaccard
from mixwell.clustering.background import without_background
from mixwell.clustering.deciding import Answer, Judge
from mixwell.clustering.ladder import Rung
from mixwell.clustering.result import STABLE, Clustering, Doubt, least_score
from mixwell.clustering.tree import Tree
from mixwell.compute.rows import Rows
from mixwell.engine.batch import make_plan
from mixwell.engine.loop import run
from mixwell.engine.stopping import Rule
from mixwell.messages import listed
from mixwell.model.result import Result
from mixwell.sources.base import InMemory

_RESAMPLES, _RULE = 10, Rule(30)


class Verdict(NamedTuple):
    answer: Answer
    tree: Tree
    doubt: Doubt

    def on(self, result: Result, rows: Rows) -> Clustering:
        """As clusters of the answer's model in the user's columns, of which these are rows."""
        count, least = self.answer.n_clusters, least_score(result.model, rows)
        notes = _sentences(self.doubt, count)
        return Clustering(result, self.tree, count, least, self.doubt, notes=notes)


def verdict(
    judge: Judge, rows: Rows, count: int | None, rng: np.random.Generator, whole: bool = False
) -> Verdict:
    """On elliptical components: the best answer with `count` clusters, or with any number.

    A model that must stay `whole` keeps any components of background.
    """
    free = judge.free
    answer, *others = judge.given(count) if count else free
    voters = free if count and len(free) > 1 else free[1:]
    counts = [without_background(one, rows, None)[0].n_clusters for one in voters]
    if not whole:
        answer, rows = without_background(answer, rows, count)
    # Each other structure's best.
    rivals = {other.rung.structure: other for other in reversed(others)}
    rivals.pop(answer.rung.structure, None)

    def regrouped(rung: Rung) -> Array:
        return judge.cut(rung, answer.n_clusters).clusters

    # Where valleys alone give these clusters, each refit joins its components anew.
    by_valleys = Answer.of(
        answer.rung, regrouped(answer.rung) * answer.n_clusters + answer.clusters
    )
    regroup = regrouped if by_valleys.n_clusters == answer.n_clusters else None
    tree = judge.merging(answer.rung).tree(answer.clusters)
    return _weighed(
        answer.rung, tree, answer.n_clusters, rows, list(rivals.values()), counts, regroup, rng
    )


def verdict_on(
    rung: Rung,
    tree: Tree,
    rows: Rows,
    count: int | None,
    counts: list[int],
    rng: np.random.Generator,
) -> Verdict:
    """On any other components, of which those that the tree joins below 1 form a cluster."""
    count = count or 1 + int((tree.heights >= 1).sum())
    return _weighed(rung, tree.cut_at(count), count, rows, [], counts, None, rng)


def _weighed(
    rung: Rung,
    tree: Tree,
    count: int,
    rows: Rows,
    rivals: list[Answer],
    counts: list[int],
    regroup: Callable[[Rung], Array] | None,
    rng: np.random.Generator,
) -> Verdict:
    answer, weights = Answer(rung, tree.cut(count, rung.batch.weights[0])), rows.row_weights

    def repeated(others: list[Answer]) -> Array:
        return np.mean([best_jaccard(answer.labels, o.labels, weights, count) for o in others], 0)

    refits = _refits(rung, rows, rng) if count > 1 else [rung]
    resampled = repeated([Answer(r, regroup(r) if regroup else answer.clusters) for r in refits])
    shares = {n: votes / len(counts) for n, votes in Counter(counts).most_common()}
    doubt = Doubt(resampled, repeated(rivals) if rivals else None, shares)
    return Verdict(answer, tree, doubt)


def _refits(rung: Rung, rows: Rows, rng: np.random.Generator) -> list[Rung]:
    """From the model itself, on rows with random weights (Rubin 1981), all as one batch."""
    weights = rng.exponential(size=(_RESAMPLES, len(rows))) * rows.row_weights
    plan = make_plan(rung.size, weights=np.arange(_RESAMPLES))
    starts = rung.batch.take(np.zeros(_RESAMPLES, int))._replace(plan=plan)
    found = run(rung.mixture, InMemory(replace(rows, weights=weights)), starts, _RULE).batch
    singles = (found.single(i)._replace(plan=make_plan(rung.size)) for i in range(_RESAMPLES))
    sound = [batch for batch in singles if np.isfinite(batch.params).all()] or [rung.batch]
    return [Rung.of(rung.structure, rung.mixture, batch, 0.0, rows) for batch in sound]


def _sentences(doubt: Doubt, count: int) -> list[str]:
    notes, others = [], [str(n) for n in doubt.counts if n != count]
    if count == 1 and (count in doubt.counts or not others):
        notes.append("The rows form one cluster: nothing in them shows a split.")
    if others and doubt.counts.get(count, 0) < 0.5:
        notes.append(f"The number of clusters is in doubt: other models find {listed(others)}.")
    if n_loose := int((doubt.stability < STABLE).sum()) * (count > 1):
        loose = f"{n_loose} of the {count} clusters {'is' if n_loose == 1 else 'are'} unstable"
        notes.append(f"{loose}: other fits draw the borders elsewhere.")
    return notes
