"""Each row's nearest rows, which show how the data hang together without any model."""

import functools

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from mixwell._types import Array

_NEIGHBOURS, _PATH_NEIGHBOURS = 10, 4
_TREE_COLUMNS, _SPAN = 6, 512  # up to which a tree beats comparing all rows; rows at a time
_RESOLUTION = 0.3


class Neighbours:
    """A row is linked to its r-th nearest with the strength 1 / r."""

    def __init__(self, points: Array, weights: Array) -> None:
        self.points, self.weights = points, weights
        count = min(_NEIGHBOURS, len(points) - 1)
        self.nearest = _nearest(points, count + 1)[:, 1:]
        self._strengths = np.outer(weights, 1 / np.arange(1, count + 1)).ravel()

    def links(self, labels: Array, size: int) -> Array:
        """The strength of the links between each two parts."""
        pairs = (labels[:, None] * size + labels[self.nearest]).ravel()
        links = np.bincount(pairs, self._strengths, size * size).reshape(size, size)
        return links + links.T

    def modularity(self, labels: Array) -> float:
        """The share of links within parts, less a part of what chance would give (Newman 2006)."""
        links = self.links(labels, int(labels.max()) + 1)
        links = links / (links.sum() or 1)
        return float(np.trace(links) - _RESOLUTION * (links.sum(axis=1) ** 2).sum())

    def normalised_cut(self, labels: Array, size: int) -> float:
        """The sum of the shares of each part's links that leave it (Shi and Malik 2000)."""
        links = self.links(labels, size)
        totals = links.sum(axis=1) + self.weights.mean()
        return float((1 - np.diagonal(links) / totals).sum())

    @functools.cached_property
    def densities(self) -> Array:
        """Each row's log-density, but for a constant, from the reach of its neighbourhood."""
        reach = ((self.points[self.nearest[:, -1]] - self.points) ** 2).sum(axis=1) + 1e-300
        own = (
            np.log(self.weights[self.nearest].sum(axis=1))
            - np.log(reach) * self.points.shape[1] / 2
        )
        return (own + own[self.nearest].sum(axis=1)) / (1 + self.nearest.shape[1])

    def rise(self, first: Array, second: Array) -> tuple[float, float]:
        """How far the lower of two groups of rows rises above the highest link between them.

        That is the share of its rows above that level which a cut there would take off (Müller and
        Sawitzki 1991), and the same in standard errors.
        """
        side, density = first + 2 * second, self.densities
        rows, ranks = np.nonzero(side[:, None] + side[self.nearest] == 3)
        level = np.minimum(density[rows], density[self.nearest[rows, ranks]]).max(initial=-np.inf)
        found = []
        for group in first, second:
            above = group & (density > level)
            total = self.weights[above].sum() + 1e-300
            share = -np.expm1(level - density[above]) @ self.weights[above] / total
            found.append((share, share * np.sqrt(total)))
        return tuple(np.min(found, axis=0))

    def patches(self, size: int, rng: np.random.Generator) -> Array:
        """A partition into parts that are connected by short steps, and so follow thin shapes."""
        points, nearest = self.points, self.nearest[:, :_PATH_NEIGHBOURS]
        steps = ((points[nearest] - points[:, None]) ** 2).sum(axis=2) + 1e-12
        edges = steps.ravel(), nearest.ravel(), np.arange(len(points) + 1) * nearest.shape[1]
        graph = csr_array(edges, (len(points), len(points)))
        seeds = rng.choice(len(points), size, replace=False)
        for _ in range(2):  # each seed moves to the middle of its part
            owner = dijkstra(graph, False, seeds, True, min_only=True)[2]
            lost = np.flatnonzero(owner < 0)
            owner[lost] = seeds[KDTree(points[seeds]).query(points[lost])[1]]
            labels = np.searchsorted(np.sort(seeds), owner)
            centres = np.array([np.bincount(labels, x) for x in points.T]) / np.bincount(labels)
            order = np.lexsort((((points - centres.T[labels]) ** 2).sum(axis=1), labels))
            seeds = order[np.searchsorted(labels[order], np.arange(size))]
        return labels


def _nearest(points: Array, count: int) -> Array:
    """The nearest first, which is the row itself."""
    if points.shape[1] <= _TREE_COLUMNS:
        return KDTree(points).query(points, np.arange(1, count + 1))[1]
    halves, found = (points**2).sum(axis=1) / 2, []
    for start in range(0, len(points), _SPAN):
        far = halves - points[start : start + _SPAN] @ points.T
        near = np.argpartition(far, count - 1)[:, :count]
        found.append(np.take_along_axis(near, np.take_along_axis(far, near, 1).argsort(), 1))
    return np.vstack(found)
