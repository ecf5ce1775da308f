"""Components that are no cluster, but a thin scatter of rows around all the others."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from mixwell._types import Array
from mixwell.clustering.deciding import Answer
from mixwell.clustering.ladder import Rung
from mixwell.compute.rows import Rows
from mixwell.engine.batch import Batch, make_plan

_COVERED, _TAIL = 0.75, 0.01


def without_background(answer: Answer, rows: Rows, count: int | None) -> tuple[Answer, Rows]:
    """The rows of such components get no weight, and so are left to be outliers."""
    rung = answer.rung
    kept = ~_is_background(rung)
    if kept.all() or len(set(answer.clusters[kept])) < (count or 1):
        return answer, rows
    weights = rung.batch.weights[:, kept]
    batch = Batch(weights / weights.sum(), rung.batch.params[:, kept].copy(), make_plan(kept.sum()))
    rows = replace(rows, weights=(rows.row_weights * kept[rung.labels])[None])
    rest = Rung.of(rung.structure, rung.mixture, batch, rung.objective, rows)
    return Answer.of(rest, answer.clusters[kept]), rows


def _is_background(rung: Rung) -> Array:
    """It spans components that hold most rows, and is thinner than they are far in their tails."""
    family: Any = rung.mixture.family
    weights, params = rung.batch.weights[0], rung.batch.params[0]
    means, matrices = family.location(params), family.matrices(params)
    peaks, reach = (
        np.log(weights) - np.linalg.slogdet(matrices)[1] / 2,
        chdtri(means.shape[1], _TAIL),
    )
    offsets = means[None] - means[:, None]
    spans = (offsets @ np.linalg.inv(matrices) * offsets).sum(axis=2) < reach
    return (spans & (peaks - peaks[:, None] > reach / 2)) @ weights > _COVERED
