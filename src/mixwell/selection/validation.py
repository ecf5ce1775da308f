"""Cross-validated likelihood, with the folds as lines of row weights."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from mixwell.compute.rows import Rows
from mixwell.compute.sweep import WEIGHTS
from mixwell.engine.batch import Batch, make_plan
from mixwell.engine.loop import run
from mixwell.engine.stopping import Rule
from mixwell.search.race import Search
from mixwell.selection.tracks import GLANCE, Partitions, Track
from mixwell.sources.base import Source

FOLDS = 5


def _folded(frequencies: bool, rows: Rows) -> Rows:
    """A line of training weights for each fold, and then one of held-out weights for each."""
    rng, weights = np.random.default_rng(len(rows)), rows.row_weights
    held = (rng.permutation(len(rows)) % FOLDS == np.arange(FOLDS)[:, None]) * weights
    if frequencies and weights.max(initial=0) > 1:  # a row that occurs often is in every fold
        whole = np.floor(weights)
        spread = rng.multinomial(whole.astype(np.int64), np.full(FOLDS, 1 / FOLDS)).T
        held = spread + held * (1 - whole / np.maximum(weights, 1e-300))
    return replace(
        rows, weights=np.ascontiguousarray(np.vstack([np.maximum(weights - held, 0), held]))
    )


def cross_validate(track: Track, starts: Partitions) -> None:
    """Set each candidate's `cv`: -2 times the log-likelihood of rows that its fit didn't see."""
    data, fold = track.data, partial(_folded, not track.data.surveyed)
    candidates = [c for c in track.candidates if c.batch is not None]
    sizes = np.repeat([c.size for c in candidates], FOLDS)
    plan = make_plan(sizes, weights=np.tile(np.arange(FOLDS), len(candidates)))
    if data.whole:
        # With few rows, even the choice among optima must not see the held-out ones.
        search = Search(
            track.mixture,
            fold(data.sample),
            plan,
            track.rule,
            GLANCE,
            track.search.rng,
            track.fringe,
        )
        entries = [(p, labels) for p, size in enumerate(sizes) for labels in starts[size]]
        batch = search.race(search.enter(entries), 1).best(1, 0.0).batch
        mixture, source = search.mixture, cast(Source, search.source)
    else:
        mixture, source = track.protected, track.source.convert(fold)
        batch = Batch.join([c.batch for c in candidates if c.batch for _ in range(FOLDS)])._replace(
            plan=plan
        )
    trained = run(mixture, source, batch, Rule(30, 0.02)).batch
    trained.plan[:, WEIGHTS] += FOLDS
    held_out = run(mixture, source, trained, Rule(0, accelerate=False)).log_likelihood
    for candidate, total in zip(candidates, held_out.reshape(-1, FOLDS).sum(axis=1), strict=True):
        candidate.cv = -2 * (float(total) + data.constant)
