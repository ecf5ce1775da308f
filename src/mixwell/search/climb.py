"""One fit from beginning to end: find a start, and run it on all rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows, join
from mixwell.engine.batch import ALL_ROWS, Batch, Mixture, make_plan
from mixwell.engine.loop import Fit, Observer, run
from mixwell.engine.passes import Pass
from mixwell.engine.stopping import Rule, Status
from mixwell.families.base import Family
from mixwell.search.effort import Effort
from mixwell.search.pool import Pool
from mixwell.search.race import PRIOR, Search
from mixwell.search.repairs import Repairs, likelihood
from mixwell.search.starts import Cloud, from_partitions
from mixwell.sources.base import Source

_STARTS_OF_A_METHOD = 10
_GROWTH, _MOST_POSTERIORS = 8, 1 << 19  # of a larger sample: its rows, and those times components
_CLOSE_ON_SAMPLE = 15.0  # log-likelihoods this near may change places on all rows
_MOST_REVIVALS, _MOST_REPAIRS = 3, 12
_WORST_ROWS = 200


def sample_size(family: Family, size: int) -> int:
    """Rows enough for the search to see every component, and a group of one row in a hundred."""
    needed = family.least_rows()
    return int(min(max(4000, 200 * needed, 15 * size * needed, 100 * size), max(30_000, 40 * size)))


@dataclass
class Fitting:
    """`sample` is a shuffled part of the source's `n_rows` rows, or all of them."""

    mixture: Mixture
    size: int
    source: Source
    sample: Rows
    n_rows: int
    resample: Callable[[int], Rows]
    rule: Rule
    rng: np.random.Generator
    seed: int | None = None  # with which a named method starts as it does in scikit-learn
    observe: Observer | None = None
    notes: list[str] = field(default_factory=list)
    optima: Pool | None = None

    def _search(self, rows: Rows, n_starts: int | None) -> Search:
        effort = Effort.for_fit(self.mixture.family, rows, self.size, n_starts)
        return Search(self.mixture, rows, make_plan(self.size), self.rule, effort, self.rng)

    def by_search(self, method: str, n_starts: int | None) -> Fit:
        if self.size == 1:
            return self._from_partition(np.zeros(len(self.sample), np.int32))
        starts = None
        if method != "auto":
            cloud = Cloud(self.mixture.family, self.sample)
            state = np.random.RandomState(
                self.rng.integers(2**31) if self.seed is None else self.seed % 2**32
            )
            turns = range(n_starts or _STARTS_OF_A_METHOD)
            starts = [(0, cloud.by_method(method, self.size, turn, state)) for turn in turns]
            if n_starts == 1:
                return self._from_partition(cloud.with_known(starts[0][1], self.size))
        search = self._search(self.sample, n_starts)
        self.optima = pool = search.optima(search.enter(starts) if starts else None)
        if len(self.sample) < self.n_rows:
            self.optima = pool = self._on_more_rows(pool, n_starts)
        return self.from_found(pool.batch.single(0))

    def from_found(self, found: Batch) -> Fit:
        """Finish a search's winner: from its own start if we can, so that the history is whole."""
        if len(self.sample) < self.n_rows:
            return self._on_all_rows(found)
        if self.optima is not None:
            origin = self.optima.origin.single(0)
            replayed = run(self.mixture, self.source, origin, self.rule).fits()[0]
            if abs(replayed.history[-1] - likelihood(self.mixture, self.source, found)) < 1e-3:
                plain = replayed.status != Status.DEAD_COMPONENT and not self.mixture.family.freezes
                if plain and not self.observe:
                    return replayed
                found = origin
        return self.from_start(found, check_ties=False)

    def _on_all_rows(self, found: Batch) -> Fit:
        family = self.mixture.family
        if family.freezes:  # at 0, where the sample lacked a value
            start = found._replace(params=family.soften(found.params, found.plan))
            rule = Rule(min(self.rule.max_iter, 30), 1.0, None, self.rule.accelerate, PRIOR)
            return self.from_start(
                run(self.mixture, self.source, start, rule).batch, check_ties=False
            )
        fit = self.from_start(found, check_ties=False)
        # All rows should add about half the number of parameters for each sample's worth of them.
        scale = fit.mass.sum() / self.sample.row_weights.sum()
        n_parameters = self.mixture.n_parameters(self.size)
        if fit.history[-1] - fit.history[0] < 5 * (scale + 1) * (n_parameters + 10):
            return fit
        # Far rows that the sample lacked have pulled components away, so search again with them.
        step = Pass.of(self.mixture, found)
        worst = _worst_rows(step, join(list(self.source.map(partial(_worst_rows, step)))))
        rows = join([worst, replace(self.sample, weights=self.sample.row_weights[None] * scale)])
        search = self._search(rows, None)
        pool = search.finish(search.improve(search.race(search.enter(search.default_starts()), 3)))
        reached = likelihood(self.mixture, self.source, pool.batch.single(0))
        if reached < fit.history[-1] - scale * n_parameters:
            return fit
        self.optima = pool._replace(log_likelihood=pool.log_likelihood / scale)
        return self.from_start(pool.batch.single(0), check_ties=False)

    def _rivals(self, pool: Pool) -> Array:
        """The best candidate, and those that more rows might prefer."""
        # A component that only fits noise earns about half its number of parameters.
        margin = _CLOSE_ON_SAMPLE + self.mixture.n_parameters(self.size) / self.size / 2
        close = pool.score > pool.score[0] - margin
        return np.flatnonzero(close & (pool.spurious == pool.spurious[0]))

    def _on_more_rows(self, pool: Pool, n_starts: int | None) -> Pool:
        """Search larger samples for as long as the last one couldn't tell its best optima apart."""
        sample, size = self.sample, len(self.sample)
        most = max(_MOST_POSTERIORS // self.size, 2 * size)
        while (
            len(rivals := self._rivals(pool)) > 1 and len(sample) < self.n_rows and 2 * size <= most
        ):
            size = min(_GROWTH * size, most, max(self.n_rows // 3, 2 * size))
            sample = self.resample(size)
            search = self._search(sample, n_starts)
            # What fitted the noise of a small sample may lead nowhere, so plain starts run again.
            fresh = search.race(search.enter(search.default_starts()), 2, len(sample) // 4)
            pool = (fresh + search.race(pool.take(rivals), 2, rivals=fresh)).best(ALL_ROWS, 0.03)
            pool = search.finish(
                search.improve(pool) if len(self._rivals(pool)) > 1 else pool, remaining=0.01
            )
        scale = self.sample.row_weights.sum() / sample.row_weights.sum()
        return pool._replace(log_likelihood=pool.log_likelihood * scale)

    def _from_partition(self, labels: Array) -> Fit:
        return self.from_start(
            from_partitions(self.mixture, self.sample, make_plan(self.size), [labels])
        )

    def from_locations(self) -> Fit:
        """Start from given locations. What else is missing comes from the rows nearest to each."""
        start = self.mixture.placeholder(make_plan(self.size))
        if self.mixture.family.fields.keys() - self.mixture.given - self.mixture.family.optional:
            posterior = Pass.of(self.mixture, start).evaluate(self.sample, "posterior").posterior
            labels = posterior[:, : self.size].argmax(axis=1)
            found = from_partitions(self.mixture, self.sample, start.plan, [labels], PRIOR)
            start = start._replace(params=found.params)
        return self.from_start(start)

    def from_start(self, start: Batch, before: float = -np.inf, check_ties: bool = True) -> Fit:
        repairs = Repairs(self.mixture, self.source, self.sample, self.rule, self.rng, self.notes)
        start = repairs.untied(start) if check_ties else start
        history, n_passes, n_repairs = np.empty(0), 0, 0
        while True:
            revive = repairs.movable and n_repairs < _MOST_REVIVALS
            rule = replace(
                self.rule, max_iter=self.rule.max_iter - len(history), stop_on_dead=revive
            )
            fit = run(self.mixture, self.source, start, rule, self.observe, before).fits()[0]
            n_passes += fit.n_passes
            onward = repairs.onward(fit, check_ties) if n_repairs < _MOST_REPAIRS else None
            if onward is None:
                return fit._replace(history=np.append(history, fit.history), n_passes=n_passes)
            history = np.append(history, fit.history[:-1])
            start, before, n_repairs = onward, -np.inf, n_repairs + 1


def _worst_rows(step: Pass, rows: Rows) -> Rows:
    scores = step.evaluate(replace(rows, weights=rows.weights[:0]), "scores").scores
    worst = rows.take(
        np.sort(np.argpartition(scores, min(_WORST_ROWS, len(rows)) - 1)[:_WORST_ROWS])
    )
    return replace(worst.plain(), weights=worst.row_weights[None]).on_host()
