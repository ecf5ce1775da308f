"""What `select` returns."""

from functools import cached_property
from typing import Any

from mixwell.estimators.base import BaseMixture
from mixwell.estimators.registry import family_name
from mixwell.families.structures import Structure
from mixwell.selection.candidates import Candidate


class Selection:
    """The candidates of `select`, best first. It holds the data, to finish any of them on demand.

    Attributes
    ----------
    best : the winner, as a fitted estimator
    criterion : str
    notes : list of str
    table : a Polars frame with each candidate's criteria, or why it was passed over
    """

    def __init__(self, ranked: list[Candidate], criterion: str, notes: list[str]) -> None:
        self._candidates, self.criterion, self.notes = ranked, criterion, notes
        self.best = ranked[0].finished()
        self._rows = [candidate.row(criterion) for candidate in ranked]

    @cached_property
    def table(self) -> Any:
        import polars as pl

        text = dict.fromkeys(("covariance_type", "passed_over"), pl.String)
        return pl.DataFrame(self._rows, schema_overrides=text, infer_schema_length=None)

    def model(
        self, k: int, covariance_type: str | None = None, family: str | None = None
    ) -> BaseMixture:
        """The best candidate with k components, of that structure and family if given, fitted."""
        for candidate in self._candidates:
            right_family = (
                family is None or family.lower() == family_name(candidate.estimator).lower()
            )
            if candidate.size == k and right_family and _has_structure(candidate, covariance_type):
                return candidate.finished()
        named = " ".join(str(part) for part in (family, covariance_type) if part)
        raise ValueError(
            f"No {named} candidate has {k} components. See the selection's table.".replace(
                "  ", " "
            )
        )

    def plot(self, ax: Any = None) -> Any:
        """The criterion against the number of components, a curve for each structure."""
        from mixwell.presentation.plots import plot_selection

        return plot_selection(self, ax=ax)

    def __repr__(self) -> str:
        row = self._rows[0]
        structure = f" {row['covariance_type']}" if row["covariance_type"] else ""
        head = (
            f"Best of {len(self._rows)} candidates: {row['family']}{structure} with "
            f"{row['n_components']} components, {self.criterion.upper()} {row[self.criterion]:.2f}"
        )
        return "\n".join([head, *self.notes])


def _has_structure(candidate: Candidate, covariance_type: str | None) -> bool:
    if covariance_type is None or candidate.covariance_type is None:
        return covariance_type is None
    n_columns = candidate.mixture.family.n_continuous
    own, wanted = (
        Structure.named(n).simplest(n_columns) for n in (candidate.covariance_type, covariance_type)
    )
    return own == wanted
