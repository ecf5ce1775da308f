"""`select`: from its arguments to the candidates, and from their contest to the winner."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.base import clone

from mixwell.data.dataset import Dataset
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.fitted import generator
from mixwell.estimators.registry import estimator_class
from mixwell.estimators.settings import check_number
from mixwell.families.structures import DEFAULT, NAMES, Structure
from mixwell.progress import reporting
from mixwell.selection.artefacts import overrule_artefacts
from mixwell.selection.candidates import CRITERIA, Candidate
from mixwell.selection.contest import Contest
from mixwell.selection.result import Selection
from mixwell.selection.tracks import Track

FIRST_SIZES, MORE_SIZES, LARGEST_SIZE = 9, 4, 30
_PER_ROW = ("sample_weight", "survey_weight", "labels")


def select(
    X: Any,
    family: Any = "gaussian",
    n_components: int | Iterable[int] | None = None,
    covariance_types: str | Iterable[str] | None = None,
    criterion: str = "bic",
    random_state: Any = None,
    progress: Callable[[int, int], Any] | bool | None = None,
    **fit_args: Any,
) -> Selection:
    """Choose the number of components, the covariance structure and the family.

    Parameters
    ----------
    family : a name, an estimator as a template, or a list of these
    n_components : int or ints, optional
        By default 1 to 9, and on to 30 at most while the winner is at the edge.
    covariance_types : str or strs, optional
        By default all 14, unless a template names one.
    criterion : "bic", "icl", "aic", "sabic" (sample-size-adjusted BIC) or "cv"
    progress : function(done, total) or bool, optional
        By default there is a bar if standard error is a terminal.
    **fit_args
        `sample_weight`, `survey_weight` and `labels`, or settings such as `noise=True`.
    """
    if not isinstance(criterion, str) or (criterion := criterion.lower()) not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}; got {criterion!r}.")
    per_row = {name: fit_args.pop(name, None) for name in _PER_ROW}
    covariance_types = fit_args.pop("covariance_type", covariance_types)
    templates = [_template(f, random_state, fit_args) for f in _listed(family, "family")]
    if n_components is None and any(
        hasattr(start, "__len__") for start in templates[0]._starts.values()
    ):
        n_components = templates[0].n_components  # a start has a size
    sizes = _sizes(n_components)
    structures = None if covariance_types is None else _listed(covariance_types, "covariance_types")
    rng = generator(templates[0].random_state)
    with templates[0]._working(), reporting(progress, "Comparing models") as report:
        entrants = [_Entrant(t, X, max(sizes), structures, rng, per_row) for t in templates]
        if n_components is None:  # known labels may name many components
            least = max(entrant.data.highest_label for entrant in entrants) + 1
            sizes = list(range(max(least, 1), max(least + 2, FIRST_SIZES) + 1))
        candidates, contest = [], Contest(criterion, report)
        while True:
            entered = [group for entrant in entrants for group in entrant.candidates(sizes)]
            candidates += [candidate for group in entered for candidate in group]
            runners = ([c for c in group if not c.passed_over] for group in entered)
            if tracks := [Track(group, rng.spawn(1)[0]) for group in runners if group]:
                contest.run(tracks)
            overrule_artefacts(contest.ranked(candidates), criterion, rng)
            ranked, edge = contest.ranked(candidates), max(sizes)
            if n_components is not None or ranked[0].size < edge or edge >= LARGEST_SIZE:
                break
            sizes = list(range(edge + 1, min(edge + MORE_SIZES, LARGEST_SIZE) + 1))
        while not ranked[0].fitted:  # its last steps may yet show it to be spurious
            ranked[0].finished()
            ranked = contest.ranked(candidates)
        return Selection(ranked, criterion, _notes(ranked, entrants))


def _listed(given: Any, name: str) -> list[Any]:
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not items:
        raise ValueError(f"{name} is empty.")
    return items


def _sizes(n_components: Any) -> list[int]:
    sizes = _listed(
        range(1, FIRST_SIZES + 1) if n_components is None else n_components, "n_components"
    )
    for size in sizes:
        check_number("n_components", size, 1, whole=True)
    return sorted(set(map(int, sizes)))


def _template(family: Any, random_state: Any, settings: dict[str, Any]) -> BaseMixture:
    template = clone(family) if isinstance(family, BaseMixture) else estimator_class(family)()
    template.set_params(**settings | {"init_params": "auto", "warm_start": False})
    if random_state is not None:
        template.random_state = random_state
    template._check_settings()
    return template


def _variant(template: BaseMixture, structure: str | None, size: int) -> BaseMixture:
    variant = copy.copy(template)
    variant.n_components = size
    if structure:
        variant.covariance_type = structure  # type: ignore[attr-defined]
    return variant


class _Entrant:
    """One template with the data as it reads them, and its structures."""

    def __init__(
        self,
        template: BaseMixture,
        X: Any,
        largest: int,
        structures: list[str] | None,
        rng: np.random.Generator,
        per_row: dict[str, Any],
    ) -> None:
        own = getattr(template, "covariance_type", None)
        names: list[Any] = structures or ([own] if own != DEFAULT else list(NAMES))
        # Likelihoods compare only over the same columns, so the freest structure reads for all.
        freest = own and max(
            names,
            key=lambda name: (Structure.named(name).affine, Structure.named(name).least_rows(9)),
        )
        self.template = template
        self.data: Dataset = _variant(template, freest, largest)._read(X, rng, **per_row)
        self.family = _variant(template, freest, largest)._family(self.data.encoding)
        n = self.family.n_continuous if own else 0
        distinct = {Structure.named(name).simplest(n): name for name in reversed(names) if n}
        self.structures: list[Any] = [
            name for name in dict.fromkeys(names) if name in distinct.values()
        ] or [None]

    def candidates(self, sizes: list[int]) -> Iterable[list[Candidate]]:
        """In groups that can run as one batch."""
        for structure in self.structures:
            group: list[Candidate] = []
            for size in sizes:
                estimator = _variant(self.template, structure, size)
                shared = group and not group[0].mixture.given
                mixture = group[0].mixture if shared else estimator._mixture(self.data)
                group.append(Candidate(estimator, self.data, mixture))
                group[-1].passed_over = self._hopeless(group[-1])
            # What the user gave has a length, so each size is then a batch of its own.
            yield from ([c] for c in group) if group[0].mixture.given else [group]

    def _hopeless(self, candidate: Candidate) -> str | None:
        data, size = self.data, candidate.size
        if size <= data.highest_label:
            return "the known labels name more components"
        # Components with too few rows are sound only as a few groups of far outliers.
        needed = max(size, (size - 2) * candidate.mixture.family.least_rows())
        return (
            "there are too few rows for it"
            if (needed > data.n_rows and size > 1) or size > len(data.sample)
            else None
        )


def _notes(ranked: list[Candidate], entrants: list[_Entrant]) -> list[str]:
    best, notes = ranked[0], []
    sizes = {candidate.size for candidate in ranked}
    if len(sizes) > 1 and best.size == max(sizes):
        notes.append(
            f"The best model has {best.size} components, at the upper edge of the range. Try more."
        )
    if len(sizes) > 1 and best.size == min(sizes) > max(best.data.highest_label + 1, 1):
        notes.append(
            f"The best model has {best.size} components, at the lower edge of the range. Try fewer."
        )
    if best.passed_over:
        notes.append(f"No candidate is sound. The best was kept despite {best.passed_over}.")
    if len({(e.family.n_continuous, e.family.discrete) for e in entrants}) > 1:
        notes.append(
            "These families measure probability in different ways, so their criteria don't compare."
        )
    return notes
