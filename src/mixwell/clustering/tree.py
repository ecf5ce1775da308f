"""The order in which components join into clusters."""

from typing import NamedTuple

import numpy as np

from mixwell._types import Array


class Tree(NamedTuple):
    """Merge i joins the two nodes `merges[i]` into node K + i. Nodes below K are components.

    `heights` never fall. They say how far apart the two sides are: from 1 up they are two clusters.
    """

    merges: Array
    heights: Array

    @property
    def size(self) -> int:
        return len(self.merges) + 1

    def cut(self, n_clusters: int, weights: Array) -> Array:
        """Each component's cluster, numbered by falling weight."""
        node = np.arange(self.size)
        for i, pair in enumerate(self.merges[: self.size - n_clusters]):
            node[(node == pair[0]) | (node == pair[1])] = self.size + i
        groups = np.unique(node, return_inverse=True)[1]
        return np.argsort(np.argsort(-np.bincount(groups, weights), kind="stable"))[groups]
