"""Joining components: by the valleys between them, or by their rows' links."""

from collections.abc import Callable

import numpy as np

from mixwell._types import Array
from mixwell.clustering.tree import Tree
from mixwell.clustering.valleys import Landscape

Veto = Callable[[int, int, Array], bool]
_SHARED = 0.4  # the sum of two groups' shares of links to each other, from which they are one


class Merging:
    """Joins the two groups whose valley matters least: by its depth, and the smaller one's rows.

    A group goes by its first component. The way between two is the highest of their members'.
    """

    def __init__(self, land: Landscape, masses: Array) -> None:
        size = len(masses)
        self.land, self.masses, self.peaks = land, masses.copy(), land.peaks.copy()
        self.saddles = np.where(np.eye(size, dtype=bool), -np.inf, land.saddles)
        self.groups, self.nodes = np.arange(size), np.arange(size)
        self.merges: list[tuple[int, int]] = []
        self.costs: list[float] = []

    def _all_costs(self) -> Array:
        depths = np.maximum(np.minimum(self.peaks, self.peaks[:, None]) - self.saddles, 0)
        rows = np.sqrt(np.minimum(self.masses, self.masses[:, None]))
        return (np.log1p(depths) + 1e-9) * rows + 1e-6 * np.log1p(
            self.land.peaks.max() - self.saddles
        )

    def run(self, within: Array | None = None, veto: Veto | None = None) -> "Merging":
        """Join all that are `within` the same part, unless a `veto` objects.

        That gets the two components on the way between the groups, and the groups' members.
        """
        apart = np.zeros(self.saddles.shape, bool) if within is None else within != within[:, None]
        vetoed = np.zeros(self.saddles.shape, bool)
        while True:
            costs = np.where(apart | vetoed, np.inf, self._all_costs())
            for flat in np.argsort(costs, axis=None, kind="stable").tolist():
                a, b = divmod(flat, len(costs))
                if not costs[a, b] < np.inf:
                    return self
                if a < b and not (veto and veto(*self._way(a, b))):
                    break
                vetoed[a, b] = True
            self._join(a, b, costs[a, b])
            vetoed[a] = vetoed[:, a] = False

    def _way(self, a: int, b: int) -> tuple[int, int, Array]:
        first, second = self.groups == a, self.groups == b
        best = np.where(first[:, None] & second, self.land.saddles, -np.inf).argmax()
        return *divmod(int(best), len(first)), first | second

    def _join(self, a: int, b: int, cost: float) -> None:
        self.merges.append((self.nodes[a], self.nodes[b]))
        self.costs.append(cost)
        self.nodes[a], self.groups[self.groups == b] = len(self.groups) + len(self.merges) - 1, a
        self.peaks[a], self.masses[a] = self.peaks[[a, b]].max(), self.masses[[a, b]].sum()
        self.saddles[a] = self.saddles[:, a] = np.maximum(self.saddles[a], self.saddles[b])
        self.saddles[b] = self.saddles[:, b] = self.saddles[a, a] = -np.inf

    def tree(self, clusters: Array | None = None) -> Tree:
        """All merges, of which those within the `clusters` come first, and lie under 1."""
        n_clusters = len(self.groups) - len(self.run(clusters).merges)
        return _tree(self.run().merges, self.costs).cut_at(n_clusters)


def _tree(merges: list[tuple[int, int]], costs: list[float]) -> Tree:
    heights = np.maximum.accumulate(np.array(costs) + 1e-3)
    return Tree(np.array(merges, np.int64).reshape(-1, 2), heights)


def by_links(links: Array) -> Tree:
    """Joins the two groups that share the largest part of their links."""
    size, totals = len(links), links.sum(axis=1) + 1e-9
    links, nodes, merges = links + 1e-12, np.arange(size), []
    costs: list[float] = []
    live = ~np.eye(size, dtype=bool)
    for i in range(size - 1):
        shares = np.where(live, links * (1 / totals + 1 / totals[:, None]), -1)
        a, b = divmod(int(shares.argmax()), size)
        merges.append((nodes[a], nodes[b]))
        costs.append(np.log1p(_SHARED / shares[a, b]) / np.log(2))
        nodes[a], totals[a] = size + i, totals[a] + totals[b]
        links[a] = links[:, a] = links[a] + links[b]
        live[b] = live[:, b] = False
    return _tree(merges, costs)
