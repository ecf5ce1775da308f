"""One fit from beginning to end: find a start, run it on all rows, and repair what goes wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.engine.batch import ALL_ROWS, Batch, Mixture, make_plan
from mixwell.engine.loop import Fit, Observer, run
from mixwell.engine.partitions import Cloud, from_partitions
from mixwell.engine.passes import Pass
from mixwell.engine.search import PRIOR, Effort, Pool, Search
from mixwell.engine.stopping import Rule, Status
from mixwell.families.base import Family
from mixwell.sources.base import Source

_STARTS_OF_A_METHOD = 10
_GROWTH, _MOST_POSTERIORS = 8, 1 << 19  # of a larger sample: its rows, and those times components
_CLOSE_ON_SAMPLE = 15.0  # log-likelihoods this near may change places on all rows
_MOST_RESTARTS = 12
_FROZEN, _THAWED = 1e-15, 1e-3  # a value that counts as 0; the share of its usual size to lift it to
_ALIKE = 1e-3  # in one row's standard errors


def sample_size(family: Family, size: int) -> int:
    """Rows enough for the search to see every component, and a group of one row in a hundred."""
    needed = family.least_rows()
    return int(min(max(4000, 120 * needed, 15 * size * needed, 100 * size), max(30_000, 40 * size)))


def _rivals(pool: Pool) -> Array:
    """The best candidate of one problem, and those that more rows might prefer."""
    close = pool.score > pool.score[0] - _CLOSE_ON_SAMPLE
    return np.flatnonzero(close & (pool.spurious == pool.spurious[0]))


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

    def _search(self, effort: Effort, rows: Rows | None = None) -> Search:
        return Search(
            self.mixture,
            self.sample if rows is None else rows,
            make_plan(self.size),
            self.rule,
            effort,
            self.rng,
        )

    def by_search(self, method: str, n_starts: int | None) -> Fit:
        effort = Effort.for_fit(self.mixture.family, self.sample, self.size, n_starts)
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
        self.optima = pool = self._search(effort).optima(starts)
        if len(self.sample) < self.n_rows:
            self.optima = pool = self._on_more_rows(pool, n_starts)
        return self.from_found(pool.batch.single(0))

    def from_found(self, found: Batch) -> Fit:
        """Finish a search's winner: from its own start if we can, so that the history is whole."""
        family = self.mixture.family
        if len(self.sample) < self.n_rows and family.freezes:  # at 0 where the sample had none
            start = found._replace(params=family.soften(found.params, found.plan))
            rule = Rule(min(self.rule.max_iter, 30), 1.0, None, self.rule.accelerate, PRIOR)
            found = run(self.mixture, self.source, start, rule).batch
        elif len(self.sample) == self.n_rows and self.optima is not None:
            origin = self.optima.origin.single(0)
            replayed = run(self.mixture, self.source, origin, self.rule).fits()[0]
            if abs(replayed.history[-1] - self._likelihood(found)) < 1e-3:
                if not (self.observe or replayed.status == Status.DEAD_COMPONENT or self._thawed(replayed)):
                    return replayed
                found = origin
        return self.from_start(found, check_ties=False)

    def _on_more_rows(self, pool: Pool, n_starts: int | None) -> Pool:
        """Search larger samples for as long as the last one couldn't tell its best optima apart."""
        sample, size = self.sample, len(self.sample)
        most = max(_MOST_POSTERIORS // self.size, 2 * size)
        while len(rivals := _rivals(pool)) > 1 and len(sample) < self.n_rows and 2 * size <= most:
            size = min(_GROWTH * size, most, max(self.n_rows // 3, 2 * size))
            sample = self.resample(size)
            search = self._search(
                Effort.for_fit(self.mixture.family, sample, self.size, n_starts), sample
            )
            # What fitted the noise of a small sample may lead nowhere, so plain starts run again.
            fresh = search.race(search.enter(search.default_starts()), 2, len(sample) // 4)
            pool = (fresh + search.race(pool.take(rivals), 2, rivals=fresh)).best(ALL_ROWS, 0.03)
            pool = search.finish(
                search.improve(pool) if len(_rivals(pool)) > 1 else pool, remaining=0.01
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
        movable = next(iter(self.mixture.family.fields)) not in self.mixture.family.fixed
        # Textbook steps are left alone, and labels tell equal components apart.
        check_ties &= movable and self.rule.tol != 0 and self.rule.max_iter > 0
        check_ties &= not len(self.sample.labels)
        if check_ties and len(tied := self._tied(start)):
            self.notes.append("Components of the start were identical, so they were split apart.")
            start = self._restarted(start, tied)
        history, n_passes, n_restarts = np.empty(0), 0, 0
        while True:
            steps_left = self.rule.max_iter - len(history)
            rule = replace(self.rule, max_iter=steps_left, stop_on_dead=movable and n_restarts < 3)
            fit = run(self.mixture, self.source, start, rule, self.observe, before).fits()[0]
            n_passes += fit.n_passes
            onward = self._onward(fit, check_ties and not n_restarts) if n_restarts < _MOST_RESTARTS else None
            if onward is None:
                return fit._replace(history=np.append(history, fit.history), n_passes=n_passes)
            history = np.append(history, fit.history[:-1])
            start, before, n_restarts = onward, -np.inf, n_restarts + 1

    def _onward(self, fit: Fit, check_ties: bool) -> Batch | None:
        """Where to go on from, if the run ended short of a maximum."""
        dead = np.flatnonzero(fit.mass < 1e-9 * fit.mass.sum())
        if fit.status == Status.DEAD_COMPONENT and len(dead) < self.size:
            self.notes.append("A component lost all its rows, and was restarted on others.")
            return self._restarted(fit.batch, dead)
        if check_ties and fit.status == Status.CONVERGED and len(tied := self._tied(fit.batch)):
            start = self._restarted(fit.batch, tied)  # EM can come to rest on a saddle
            return start if self._likelihood(start) > fit.history[-1] else None
        return self._thawed(fit)

    def _thawed(self, fit: Fit) -> Batch | None:
        """Lift the parameters that grow, but are too near 0 for the likelihood to show it yet."""
        mixture, params = self.mixture, fit.batch.params
        if not mixture.family.freezes or self.rule.tol is not None or fit.status != Status.CONVERGED:
            return None
        stats = self.source.total(Pass.of(mixture, fit.batch).accumulate)
        grown, lifted = mixture.maximise(stats, fit.batch).params, _THAWED * mixture.family.initial()
        frozen = mixture.family.positive & (grown > 1.01 * np.maximum(params, _FROZEN)) & (grown < lifted)
        if not frozen.any():
            return None
        params = mixture.family.normalised(np.where(frozen, lifted, params))
        start = fit.batch._replace(params=params)
        return start if self._likelihood(start) > fit.history[-1] else None

    def _likelihood(self, batch: Batch) -> float:
        return float(
            run(self.mixture, self.source, batch, Rule(0, accelerate=False)).log_likelihood[0]
        )

    def _tied(self, batch: Batch) -> Array:
        """Components that can't be told from an earlier one."""
        params = batch.params[0]
        scale = self.mixture.family.precision(batch.params)[0]
        # Equal components have equal sums, so only neighbours in that order need comparing.
        order = np.argsort(params @ scale.mean(axis=0), kind="stable")
        gaps = np.abs(np.diff(params[order], axis=0) * scale[order[1:]])
        return np.sort(order[1:][gaps.max(axis=1) < _ALIKE])

    def _restarted(self, batch: Batch, components: Array) -> Batch:
        """The best of several ways to give these components rows of their own."""
        fixed = self.mixture.family.fixed
        held = {name: values for name, values in self.mixture.given.items() if name in fixed}
        search = replace(self, mixture=replace(self.mixture, given=held))._search(Effort())
        search.rule = replace(self.rule, max_iter=10)
        around = search.around(0, batch)
        pool = search.enter([(0, around.refilled(components, turn)) for turn in range(12)], False)
        return search.advance(pool, 10, 0.01).best(1, 0.0).batch
