"""The order in which components join into clusters."""

from typing import NamedTuple

import numpy as np

from mixwell._types import Array

_MARGIN = 1.1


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

    def cut_at(self, n_clusters: int) -> "Tree":
        """With its heights scaled so that those under 1 leave so many clusters."""
        low, high = np.split(self.heights, [self.size - n_clusters])
        cut = np.sqrt(low[-1] * high[0]) if len(low) and len(high) else 1.0
        low = low / max(cut, _MARGIN * low.max(initial=0))
        return Tree(
            self.merges, np.append(low, high / min(cut, high.min(initial=np.inf) / _MARGIN))
        )
