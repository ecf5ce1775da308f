"""Clusters as a value: a mixture, the tree of its components, and where that is cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from mixwell._types import Array
from mixwell.clustering.tree import Tree
from mixwell.compute.rows import Rows
from mixwell.compute.threads import in_order, quiet_blas
from mixwell.data.blocks import gap_order
from mixwell.engine.passes import Outputs
from mixwell.messages import Message, Setting
from mixwell.model.model import Model
from mixwell.model.result import Result
from mixwell.model.settings import check_number
from mixwell.sources.base import Chunk

STABLE = 0.75  # the mean Jaccard index from which a cluster counts as stable (Hennig 2007)
_SPAN_CELLS, _RARE = 1 << 18, 1e-6


class Doubt(NamedTuple):
    """How well other fits repeat the clusters.

    The arrays hold each cluster's mean Jaccard index with its best match, or None where there is no
    other structure. `counts` has the share of those fits that chose each number of clusters.
    """

    resampled: Array
    restructured: Array | None
    counts: dict[int, float]

    @property
    def stability(self) -> Array:
        other = self.resampled if self.restructured is None else self.restructured
        return (self.resampled + other) / 2


@dataclass(frozen=True, eq=False)
class Clustering:
    """`mixture` takes the user's table. An outlier's relative score is under `least_score`.

    `treatments` says how each column, by name or number, was taken: see `columns.TREATMENTS`.
    `settings` are those of `MixtureClustering`, and `description` is for the summary.
    """

    mixture: Result
    tree: Tree
    n_clusters: int
    least_score: float
    doubt: Doubt | None = None
    treatments: Mapping[Any, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    description: Any = None

    @cached_property
    def of_component(self) -> Array:
        """Each component's cluster. Clusters are numbered by falling weight."""
        return self.tree.cut(self.n_clusters, self.mixture.model.batch.weights[0])

    def cut(self, n_clusters: int) -> "Clustering":
        """The same components in so many clusters, of which nothing else is known yet."""
        check_cut(n_clusters, self.tree.size)
        return replace(self, n_clusters=n_clusters, doubt=None, description=None)

    def named(self, names: Any) -> "Clustering":
        if names is not None and (isinstance(names, str) or len(names) != self.n_clusters):
            given = 1 if isinstance(names, str) else len(names)
            problem = f" needs one name for each of the {self.n_clusters} clusters; it has {given}."
            raise ValueError(Message(Setting("names"), problem))
        return replace(self, settings={**self.settings, "names": names})

    def probabilities(self, chunk: Chunk) -> Array:
        """Of each cluster, for a row that is no outlier."""
        shares = self._by_cluster(self.mixture.model.probabilities(chunk))
        total = shares.sum(axis=1, keepdims=True)
        return np.divide(shares, total, np.full(shares.shape, 1 / self.n_clusters), where=total > 0)

    def labels(self, chunk: Chunk) -> Array:
        """Each row's most probable cluster, or -1 for an outlier."""
        rows, model = self.mixture.model.rows(chunk)[0].on_host(), self.mixture.model
        order = gap_order(rows, model.family)
        rows, labels = rows if order is None else rows.take(order), np.empty(len(rows), np.int64)

        def label(span: slice) -> None:
            scores, posterior, best = relative_scores(model, rows.take(span))
            far = (scores < self.least_score) | (best == model.size)
            found = np.where(far, -1, self._by_cluster(posterior).argmax(axis=1))
            labels[span if order is None else order[span]] = found

        step = max(256, _SPAN_CELLS // model.size)
        with quiet_blas():
            list(in_order(label, (slice(i, i + step) for i in range(0, len(rows), step))))
        return labels

    def _by_cluster(self, posterior: Array) -> Array:
        return posterior[:, : self.tree.size] @ np.eye(self.n_clusters)[self.of_component]


def check_cut(n_clusters: int, size: int) -> None:
    """That `size` components can make so many clusters."""
    check_number("n_clusters", n_clusters, 1, whole=True)
    if n_clusters > size:
        problem = f"The mixture has {size} components, which can't make {n_clusters} "
        fit = Setting("n_clusters", n_clusters)
        raise ValueError(Message(problem, "clusters. Fit again with ", fit, "."))


def relative_scores(model: Model, rows: Rows) -> Outputs:
    """With each row's log-density less that at the centre of its component, over the same cells."""
    found, family = model.step.evaluate(rows, "scores", "posterior", "best"), model.family
    if not family.elliptical:
        return found._replace(scores=np.zeros(len(rows)))
    centres: Any = family.location(model.batch.params[0])
    best = np.minimum(found.best, model.size - 1)
    if rows.gaps:
        tops = Rows(np.where(np.isnan(rows.values), np.nan, centres[best]), True)
        return found._replace(scores=found.scores - model.step.evaluate(tops, "scores").scores)
    peaks = model.step.evaluate(Rows(np.ascontiguousarray(centres)), "scores").scores
    return found._replace(scores=found.scores - peaks[best])


def least_score(model: Model, rows: Rows) -> float:
    """Lower than a normal row falls once in a million, and far lower than most of these do."""
    normal = chdtri(model.family.n_columns, _RARE) / 2
    return min(-normal, 3 * float(np.quantile(relative_scores(model, rows).scores, 0.1)))


def as_clustering(fitted: Any) -> Clustering | None:
    """From a clustering or a fitted `MixtureClustering`. None for anything else."""
    if hasattr(fitted, "to_clustering"):
        return fitted.to_clustering()
    return fitted if isinstance(fitted, Clustering) else None
