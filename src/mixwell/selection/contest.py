"""Spending effort on the candidates that may win.

Every candidate gets a glance from shared starts. Those near the lead then try each other's
partitions, the nearest get the full search, and all climb on all rows while they can still win.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mixwell.compute.threads import in_order
from mixwell.selection.candidates import Candidate
from mixwell.selection.tracks import Partitions, Track
from mixwell.selection.validation import cross_validate

STAGES = 5
_LENDERS = 2  # of each size
_BORROWERS, _DEEP, _DEEP_ROUNDS = 30, 5, 2  # at most
_BORROW_WITHIN, _DEEP_WITHIN, _CLIMB_WITHIN = 80.0, 30.0, 4.0  # of the best score
_LAST_STEPS = 2048


class Contest:
    def __init__(self, criterion: str, tick: Callable[[float], None]) -> None:
        """`tick` is told what share of a round has been done since its last call."""
        self.criterion, self.tick = criterion, tick
        self.tracks: list[Track] = []

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for track in self.tracks for candidate in track.candidates]

    def ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return sorted(candidates, key=lambda candidate: candidate.rank(self.criterion))

    def _near_the_lead(self, candidates: Iterable[Candidate], within: float) -> list[Candidate]:
        """Best first. One that is spurious so far may yet have a sound optimum."""
        best = self.ranked(self.candidates)[0].score(self.criterion)
        near = []
        for candidate in self.ranked(candidates):
            # Scores from a sample are as many times less sure as it is smaller.
            scale = candidate.data.n_rows / candidate.data.sample.row_weights.sum()
            if candidate.size > 1 and candidate.score(self.criterion) < best + within * scale:
                near.append(candidate)
        return sorted(
            near,
            key=lambda c: max(
                c.score(self.criterion), best + within / 3 if c.passed_over else -np.inf
            ),
        )

    def _on_tracks(
        self,
        work: Callable[[Track, list[Candidate]], Any],
        chosen: list[Candidate],
        share: float = 0.0,
        on_all_rows: bool = False,
    ) -> list[Any]:
        """Do `work` on each track's chosen candidates. Threads share the tracks or the rows."""
        picked = set(chosen)
        jobs = [
            (track, own)
            for track in self.tracks
            if (own := [c for c in track.candidates if c in picked])
        ]

        def do(job: tuple[Track, list[Candidate]]) -> Any:
            with np.errstate(all="ignore"):
                result = work(*job)
            if self.criterion == "icl":
                job[0].measure_separation(job[1])
            return result

        by_rows = len(jobs) == 1 or (on_all_rows and not all(track.data.whole for track, _ in jobs))
        results = []
        for result in (map if by_rows else in_order)(do, jobs):
            results.append(result)
            self.tick(share / STAGES / len(jobs))
        return results

    def run(self, tracks: list[Track]) -> None:
        """Enter more tracks."""
        self.tracks += tracks
        entered = [candidate for track in tracks for candidate in track.candidates]
        starts: dict[Any, Partitions] = {}
        for track in tracks:
            known = starts.setdefault(track.view, {})
            if any(candidate.size not in known for candidate in track.candidates):
                known |= track.own_starts()
        self._on_tracks(lambda track, _: track.glance(starts[track.view]), entered, 2)
        self._exchange(entered)
        for _ in range(_DEEP_ROUNDS):
            near = self._near_the_lead(entered, _DEEP_WITHIN)[:_DEEP]
            self._on_tracks(Track.deepen, [c for c in near if c.optima is None], 1 / _DEEP_ROUNDS)
        self._climb(entered)
        exact = self.criterion == "icl"
        self._on_tracks(lambda track, own: track.measure_separation(own, exact), entered, 0, exact)
        if self.criterion == "cv":
            self._on_tracks(
                lambda track, _: cross_validate(track, starts[track.view]), entered, 0, True
            )

    def _exchange(self, entered: list[Candidate]) -> None:
        borrowers = self._near_the_lead(entered, _BORROW_WITHIN)[:_BORROWERS]
        lent: dict[int, Partitions] = {}
        wanted = {(id(c.data), c.size) for c in borrowers}
        owners = {candidate: track for track in self.tracks for candidate in track.candidates}
        for lender in self.ranked(entered):
            found = lent.setdefault(id(lender.data), {}).setdefault(lender.size, [])
            if (id(lender.data), lender.size) in wanted and len(found) < _LENDERS:
                found.append(owners[lender].partition(lender))
        self._on_tracks(lambda track, own: track.borrow(lent[id(track.data)], own), borrowers, 1)

    def _climb(self, running: list[Candidate]) -> None:
        """Rounds of doubling length. A candidate stops once many such rounds couldn't save it."""
        steps, first = 8 if running[0].data.whole else 2, True
        while running and steps <= _LAST_STEPS:
            before = {candidate: candidate.log_likelihood for candidate in running}
            going = self._on_tracks(lambda t, own, n=steps: t.climb(own, n), running, first, True)  # type: ignore[misc]
            best = self.ranked(self.candidates)[0].score(self.criterion)
            running = [
                c
                for own in going
                for c in own
                if c.score(self.criterion) - 10 * abs(c.log_likelihood - before[c])
                < best + _CLIMB_WITHIN
                and not (c.passed_over and steps > 32)
            ]
            steps, first = 2 * steps, False
