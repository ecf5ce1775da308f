"""Clusters as a value: a mixture, the tree of its components, and where that is cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.clustering.tree import Tree
from mixwell.messages import Message, Setting
from mixwell.model.result import Result
from mixwell.model.settings import check_number
from mixwell.sources.base import Chunk


class Doubt(NamedTuple):
    """How well other fits repeat the clusters.

    The arrays hold each cluster's mean Jaccard index with its best match. `counts` has the share of
    those fits that chose each number of clusters, the commonest first.
    """

    resampled: Array
    restructured: Array
    counts: dict[int, float]

    @property
    def stability(self) -> Array:
        return (self.resampled + self.restructured) / 2


@dataclass(frozen=True, eq=False)
class Clustering:
    """`mixture` takes the user's table. A row whose score is under `least_score` is an outlier.

    `treatments` says how each column, by name or number, was taken: see `columns.TREATMENTS`.
    `settings` are those of `MixtureClustering`, and `description` what the summary says of the rows.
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
        check_number("n_clusters", n_clusters, 1, whole=True)
        if n_clusters > self.tree.size:
            problem = f"The mixture has {self.tree.size} components, which can't make {n_clusters} "
            fit = Setting("n_clusters", n_clusters)
            raise ValueError(Message(problem, "clusters. Fit again with ", fit, "."))
        return replace(self, n_clusters=n_clusters, doubt=None, description=None)

    def probabilities(self, chunk: Chunk) -> Array:
        """Of each cluster, for a row that is no outlier."""
        return self.mixture.model.assigned(chunk, self.of_component, self.least_score, False)

    def labels(self, chunk: Chunk) -> Array:
        """Each row's most probable cluster, or -1 for an outlier."""
        return self.mixture.model.assigned(chunk, self.of_component, self.least_score, True)


def as_clustering(fitted: Any) -> Clustering | None:
    """From a clustering or a fitted `MixtureClustering`. None for anything else."""
    if hasattr(fitted, "to_clustering"):
        return fitted.to_clustering()
    return fitted if isinstance(fitted, Clustering) else None
