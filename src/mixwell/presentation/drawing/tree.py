"""The merges of components into clusters, and the cut."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from mixwell.presentation.drawing import style
from mixwell.presentation.formatting import counted
from mixwell.presentation.portrait import Portrait

_MOST_UPRIGHT = 60  # characters of names, side by side


def draw_tree(ax: Axes, portrait: Portrait) -> None:
    clustering = portrait.clustering
    tree, of_component, n = clustering.tree, clustering.of_component, portrait.size
    finite = tree.heights[np.isfinite(tree.heights)]
    top = max(finite.max(initial=0), 1.0)
    heights = np.append(np.zeros(tree.size), tree.heights.clip(0, 1.5 * top))
    leaves = [[k] for k in range(tree.size)]
    for first, second in tree.merges:
        leaves.append(leaves[first] + leaves[second])
    order, n_joined = np.array(leaves[-1]), tree.size - n
    places, branches, colours = np.argsort(order).astype(float).tolist(), [], []
    for turn, pair in enumerate(tree.merges):
        (left, right), height = (places[node] for node in pair), heights[tree.size + turn]
        places.append((left + right) / 2)
        ups = heights[pair[0]], height, height, heights[pair[1]]
        branches.append(list(zip((left, left, right, right), ups, strict=True)))
        own = style.colour(int(of_component[leaves[pair[0]][0]]))
        colours.append(own if turn < n_joined else style.INK)
    ax.add_collection(LineCollection(branches, colors=colours, linewidths=1.3))
    weights = clustering.mixture.model.batch.weights[0][order]
    areas = 6 + min(120, 2500 / tree.size) * weights / weights.max()
    dots = [style.colour(k) for k in of_component[order]]
    ax.scatter(np.arange(tree.size), np.zeros(tree.size), areas, dots, zorder=3, clip_on=False)
    levels = np.append(heights[tree.size - 1 :], 1.2 * max(heights.max(), 1))
    cut = np.sinh(np.arcsinh(levels[n_joined : n_joined + 2]).mean())
    ax.axhline(cut, color=style.GREY, linestyle="--", linewidth=1)
    if levels[-1] > 12:  # far clusters must not flatten the merges near the cut
        style.set_asinh_scale(ax, "y", 1)
    ax.set(xlim=(-0.7, tree.size - 0.3), ylim=(0, levels[-1]))
    middles = [np.flatnonzero(of_component[order] == k).mean() for k in range(n)]
    turned = sum(len(name) + 1 for name in portrait.names) > _MOST_UPRIGHT
    ax.set_xticks(middles, portrait.names, rotation=90 * turned, **style.literal(*portrait.names))
    ax.tick_params(axis="x", length=0, pad=8, labelsize="x-small" if turned else "medium")
    style.label(ax, "cluster", "how far apart (from 1 up, two clusters)")
    dashed = f"dashed: the cut into {counted(n, 'cluster')}"
    style.footnote(ax, [f"dots: the {counted(tree.size, 'component')}, by share", dashed])
