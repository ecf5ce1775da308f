"""Many small data sets side by side, each with a model of its own, searched as one batch."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, starmap
from typing import NamedTuple

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows, is_sparse, join
from mixwell.compute.sweep import LABELS, SIZE
from mixwell.compute.threads import in_order
from mixwell.engine.batch import ALL_ROWS, Mixture, make_plan
from mixwell.engine.loop import Fit, run
from mixwell.engine.stopping import Rule
from mixwell.families.profile import Profile, profile_of
from mixwell.search.effort import Effort
from mixwell.search.pool import Pool
from mixwell.search.race import PRIOR, Search
from mixwell.search.starts import from_labels
from mixwell.sources.base import InMemory

_SLAB_VALUES = 1 << 18  # of the sets that are searched together, on one thread
_EFFORT = Effort(starts=16, survivors=4, moves=8, patience=1, finalists=3, ward=False)
_CUTS_SUFFICE = 3  # components on a line, up to which moves find little that the cuts don't
_MORE_CUTS = 16  # for a set whose best fit so far is spurious


class Found(NamedTuple):
    """One set's fit. Its optima are `span` of a pool that it shares with other sets."""

    fit: Fit
    pool: Pool
    span: slice

    def optima(self) -> Pool:
        return self.pool.take(self.span)


def fit_groups(
    mixture: Mixture,
    sets: list[Rows],
    size: int,
    rule: Rule,
    rng: np.random.Generator,
    n_starts: int | None = None,
) -> list[Found]:
    """Search each set of rows. All have weights or none has, and likewise labels."""
    values = np.cumsum([len(rows) + mixture.family.width * size for rows in sets])
    n_slabs = 2 * -(-values[-1] // (2 * _SLAB_VALUES))  # even, so that two threads end together
    cuts = np.unique(np.searchsorted(values, np.linspace(0, values[-1], n_slabs + 1), "right"))
    slabs = [sets[start:stop] for start, stop in pairwise(cuts)]
    work = partial(_fit_slab, mixture, size, rule, n_starts)
    seeds = rng.integers(2**63, size=len(slabs))
    return list(chain.from_iterable(in_order(work, zip(slabs, seeds, strict=True))))


@np.errstate(all="ignore")
def _fit_slab(
    mixture: Mixture, size: int, rule: Rule, n_starts: int | None, slab: tuple[list[Rows], int]
) -> list[Found]:
    sets, rng = slab[0], np.random.default_rng(slab[1])
    profile = Profile.stack([profile_of(rows) for rows in sets])
    mixture = replace(mixture, family=mixture.family.adapted(profile))
    edges = np.cumsum([0, *map(len, sets)])
    plan = make_plan(size, edges[:-1], edges[1:], group=np.arange(len(sets)))
    effort = replace(_EFFORT, starts=n_starts) if n_starts else _EFFORT
    search = Search(mixture, join(sets), plan, rule, effort, rng)
    if size > 1 and _on_a_line(mixture, search.rows):
        pool = _search_line(search, edges, n_starts or min(5 * (size - 1) ** 2, 60))
    else:
        pool = search.optima()
    leaders = pool.leaders()
    outcome = run(mixture, search.source, pool.batch.take(leaders), rule)
    spans = map(slice, leaders.tolist(), [*leaders[1:].tolist(), None])
    return [Found(fit, pool, span) for fit, span in zip(outcome.fits(), spans, strict=True)]


def _on_a_line(mixture: Mixture, rows: Rows) -> bool:
    """Whether the rows are single ordered values, of which nothing else is known."""
    family = mixture.family
    ordered = rows.values.shape[1] == 1 and family.location(family.initial()) is not None
    return ordered and not (len(rows.labels) or mixture.given or is_sparse(rows.values))


def _search_line(search: Search, edges: Array, n_starts: int) -> Pool:
    """Start from cutting every set's line of values at the same relative places."""
    size, everyone = int(search.plan[0, SIZE]), np.arange(len(search.plan))
    cuts = _cuts(*_places(search.rows, edges), size, search.rng)
    starts = _entered(search, everyone, islice(cuts, n_starts))
    moves = search.effort.moves * (size > _CUTS_SUFFICE)
    search.effort = replace(search.effort, survivors=size, moves=moves)
    pool = search.optima(starts)
    if len(unsound := np.flatnonzero(pool.spurious[pool.leaders()])):
        more = search.race(_entered(search, unsound, islice(cuts, _MORE_CUTS)), _MORE_CUTS)
        more = search.finish(more, _MORE_CUTS)
        # So many starts also reach sound optima that explain less than the plainest split does.
        plain = search.advance(starts.take(unsound * n_starts), 6, 0.01).log_likelihood
        worthy = more.log_likelihood >= plain[np.searchsorted(unsound, more.owner)]
        pool = (pool + more.take(worthy)).best(ALL_ROWS, 0.006)
    return pool


def _entered(search: Search, problems: Array, cuts: Iterable[Array]) -> Pool:
    """`Search.enter` for partitions of all sets at once."""
    mixture, rows, labels = search.mixture, search.rows, np.array(list(cuts))
    owner = np.repeat(problems, len(labels))
    plan = search.plan[owner]
    plan[:, LABELS] = np.tile(np.arange(len(labels)), len(problems))
    batch = from_labels(mixture, InMemory(replace(rows, labels=labels)), plan, PRIOR)
    batch = batch._replace(
        params=mixture.family.soften(batch.params, plan), plan=search.plan[owner]
    )
    return Pool.entering(batch, owner, np.ones(len(owner)))


def _places(rows: Rows, edges: Array) -> tuple[Array, Array]:
    """Where each row lies in its own set, from 0 to 1: by rank, and by value."""
    values, starts, lengths = rows.values[:, 0], edges[:-1], np.diff(edges)
    order = np.concatenate([a + values[a:b].argsort() for a, b in pairwise(edges.tolist())])
    weights = rows.row_weights[order]
    shares = weights / np.add.reduceat(weights, starts).repeat(lengths)
    rank = np.empty(len(values))
    rank[order] = np.cumsum(shares) - shares / 2 - np.arange(len(starts)).repeat(lengths)
    low, high = (end.reduceat(values, starts).repeat(lengths) for end in (np.fmin, np.fmax))
    return rank, np.nan_to_num((values - low) / (high - low))


def _cuts(rank: Array, value: Array, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Equal shares, equal widths, shells about the median, a small group at each end, and any."""
    even, ends = np.arange(1, size) / size, np.linspace(0.08, 1, size)[:-1]
    fixed = [(rank, even), (value, even), (abs(2 * rank - 1), even), (rank, ends), (1 - rank, ends)]
    yield from starmap(_marks_below, fixed)
    while True:
        yield _marks_below(rank, rng.random(size - 1))
        yield _marks_below(value, rng.random(size - 1))
        yield _marks_below(rank, rng.random(size)) % size  # both ends as one wide component


def _marks_below(places: Array, marks: Array) -> Array:
    return (marks[:, None] < places).sum(axis=0, dtype=np.int32)
