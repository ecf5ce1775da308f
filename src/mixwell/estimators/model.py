"""A fitted mixture, applied to one chunk of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows, is_sparse, to_host
from mixwell.data.blocks import Reader, checked_labels, gap_order, row_weights
from mixwell.data.encoding import Encoding
from mixwell.engine.batch import Batch, Mixture
from mixwell.engine.passes import Pass
from mixwell.estimators.separation import Separation
from mixwell.families.base import Family
from mixwell.sources.base import Chunk


@dataclass(frozen=True)
class Model:
    """`batch` holds one model, in float64. `owner` names the estimator in messages.

    `deferred` may hold a function that gives further attributes of the estimator when they are
    first asked for. `stream` is where `partial_fit` stands. A new model thus ends both.
    """

    encoding: Encoding
    mixture: Mixture
    batch: Batch
    owner: str
    deferred: list[Callable[[], dict[str, Any]]] = field(default_factory=list)
    stream: Any = None

    @property
    def family(self) -> Family:
        return self.mixture.family

    @property
    def size(self) -> int:
        return int(self.batch.weights.shape[1])

    @cached_property
    def step(self) -> Pass:
        return Pass.of(self.mixture, self.batch)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.encoding, self.family, self.owner)

    def rows(self, chunk: Chunk) -> tuple[Rows, Any]:
        """The chunk's rows for the family, in their own order, and their encoded values."""
        encoded, ranges = self.reader.encoded(chunk)
        return self.reader.family_rows(Rows(encoded, bool(ranges[2].any()))), encoded

    def _output(self, rows: Rows, name: str) -> Array:
        order = gap_order(rows, self.family)
        found = getattr(self.step.evaluate(rows if order is None else rows.take(order), name), name)
        if order is not None:
            found[order] = found.copy()
        return found

    def components(self, chunk: Chunk) -> Array:
        best = self._output(self.rows(chunk)[0], "best")
        if self.mixture.noise:
            best[best == self.size] = -1
        return best

    def known_or_best(self, chunk: Chunk) -> Array:
        best = self.components(chunk)
        if chunk.labels is None:
            return best
        labels = checked_labels(chunk.labels, "labels", len(best), chunk.first_row)
        return np.where(labels >= 0, labels, best)

    def probabilities(self, chunk: Chunk) -> Array:
        return self._output(self.rows(chunk)[0], "posterior")

    def scores(self, chunk: Chunk) -> Array:
        rows, encoded = self.rows(chunk)
        scores, constants = self._output(rows, "scores"), self.reader.row_constant(encoded)
        if constants is not None:
            scores += constants
        return scores

    def score_totals(self, chunk: Chunk) -> Array:
        """The weighted log-likelihood, the total weight, and the sample size that criteria use."""
        scores = self.scores(chunk)
        weights = row_weights(chunk, len(scores))
        if not len(weights):
            return np.array([scores.sum(), len(scores), len(scores)])
        size = weights.sum() if chunk.survey_weight is None else np.count_nonzero(weights)
        return np.array([weights[0] @ scores, weights.sum(), size])

    def separation(self, chunk: Chunk) -> Separation:
        block = self.reader.block(replace(chunk, labels=None))
        return Separation.of(self.step, self.reader.family_rows(block))

    def imputed(self, chunk: Chunk) -> Array | None:
        """The rows, in the user's units, with a best guess in each gap; None if they have none."""
        rows = self.rows(chunk)[0].on_host()
        if not rows.gaps:
            return None
        posterior = self._output(rows, "posterior")
        guesses = self.family.impute(self.step.terms, rows, posterior[:, : self.size])
        if self.encoding.box is not None:
            guesses = guesses + posterior[:, -1:] * self.encoding.box.mean(axis=0)
        return self.encoding.decode(np.where(np.isnan(rows.values), guesses, rows.values))

    def draw(self, n_rows: int, rng: np.random.Generator, like: Any = None) -> tuple[Array, Array]:
        """Rows of the family's columns, and their components. `like` is as in `Family.sample`."""
        shares = np.exp(self.step.log_weights[0])
        components = rng.choice(len(shares), n_rows, p=shares / shares.sum())
        order = np.argsort(components.astype(np.min_scalar_type(len(shares))), kind="stable")
        ends, values = np.cumsum(np.bincount(components, minlength=len(shares))), None
        for k, members in enumerate(np.split(order, ends[:-1])):
            if k < self.size:
                design = (
                    None
                    if like is None
                    else like[members]
                    if is_sparse(like)
                    else to_host(like)[members]
                )
                drawn = self.family.sample(self.batch.params[0, k], len(members), rng, design)
            else:
                assert self.encoding.box is not None
                low, high = self.encoding.box
                drawn = rng.uniform(low, high, (len(members), self.family.n_columns))
                components[members] = -1
            if values is None:
                values = np.empty((n_rows, self.family.n_columns), drawn.dtype)
            values[members] = drawn
        assert values is not None
        return values, components
