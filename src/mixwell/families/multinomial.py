"""The multinomial family: each row is counts over the same items, with any total."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows, is_sparse, to_host
from mixwell.compute.sweep import GROUP, SIZE
from mixwell.families.checks import checked_shares
from mixwell.families.counts import Counts, log_factorial, row_log_factorials

_COUNTS_IN_PRIOR = 10.0  # of each item, for one pseudo-row
_UNSEEN = 0.3  # the count that a proposal gives an item in a component which lacks it


class Multinomial(Counts):
    """An estimate is the component's mean counts, which `constrain` scales to sum to 1."""

    name, title, column_kind = "multinomial", "Multinomial mixture", "joint counts"
    parameter_names = ("probabilities",)
    fact_names = ("n_trials",)

    @classmethod
    def over(
        cls, levels: Sequence[int], fixed: frozenset[str], settings: Mapping[str, Any]
    ) -> Self:
        n_trials = settings.get("n_trials", 1)
        if not (
            isinstance(n_trials, int | np.integer)
            and n_trials is not True
            and 1 <= n_trials < 2**63
        ):
            raise ValueError(f"n_trials must be a whole number of at least 1; got {n_trials!r}.")
        return cls(len(levels), fixed, int(n_trials))

    def __init__(
        self, n_columns: int, fixed: frozenset[str] = frozenset(), n_trials: int = 1
    ) -> None:
        super().__init__(n_columns, fixed)
        self.fields = {"probabilities": (n_columns,)}
        self.n_trials = n_trials  # of a sampled row

    def facts(self, sample: Rows) -> dict[str, Any]:
        totals = row_totals(sample.values)
        median = np.quantile(totals, 0.5, weights=sample.row_weights, method="inverted_cdf")
        return {"n_trials": max(int(median), 1)}

    def derived(self, terms: Array) -> dict[str, Any]:
        return {"n_trials": self.n_trials}

    def free_values(self, name: str, size: int) -> int:
        return size * (self.n_columns - 1)

    def accept(self, name: str, given: Any, size: int, label: str) -> Array:
        return checked_shares(given, (size, self.n_columns), label)

    def row_constant(self, X: Any) -> Array:
        return log_factorial(row_totals(X)) - row_log_factorials(X)

    def estimate(self, sums: Array, mass: Array, params: Array) -> Array:
        return params if "probabilities" in self.fixed else sums / mass[..., None]

    def constrain(
        self, estimates: Array, mass: Array, previous: Array, plan: Array, prior: float
    ) -> Array:
        if "probabilities" in self.fixed:
            return previous
        if prior:
            estimates = estimates * mass[..., None] + self._pseudo_counts(plan, prior)
        totals = estimates.sum(axis=2, keepdims=True)
        return np.divide(estimates, totals, out=previous.copy(), where=totals > 0)

    def _pseudo_counts(self, plan: Array, prior: float) -> Array:
        """Strong, unlike other priors: without them each row's own rare items hold it in place."""
        usual = self.initial()[plan[:, GROUP], None] * self.n_columns
        return _COUNTS_IN_PRIOR * prior * (0.9 * usual + 0.1)

    def log_prior(self, terms: Array, plan: Array, prior: float) -> Array:
        surprise = terms[..., 1:] - np.log(self.initial()[plan[:, GROUP], None])
        by_component = (self._pseudo_counts(plan, prior) * surprise).sum(axis=2)
        return (by_component * (np.arange(terms.shape[1]) < plan[:, SIZE, None])).sum(axis=1)

    def normalised(self, params: Array) -> Array:
        return params / params.sum(axis=2, keepdims=True)

    def expected_sums(self, params: Array) -> Array:
        return params * self.n_trials

    def initial(self) -> Array:
        means = self.profile.mean + 1e-9
        return means / means.sum(axis=1, keepdims=True)

    def coordinates(self, X: Any, group: int) -> Any:
        """Roots of proportions, between which distance is Hellinger's."""
        per_trial = 1 / np.maximum(row_totals(X), 1)[:, None]
        return X.multiply(per_trial).sqrt().tocsr() if is_sparse(X) else np.sqrt(X * per_trial)

    def held_out(self, terms: Array, X: Any, density: Array, resp: Array, mass: Array) -> Array:
        from scipy.sparse import csr_array

        # A row's rare words are likely only because the row itself put them into its component.
        X, totals = csr_array(X), row_totals(X)
        own_rows = np.repeat(np.arange(len(totals)), np.diff(X.indptr))
        counts, held = resp.T @ X, np.empty(resp.shape)
        for k, shares in enumerate(resp.T):
            others = np.maximum(counts[k, X.indices] - shares[own_rows] * X.data, 0) + _UNSEEN
            total = np.maximum(counts[k].sum() - shares * totals, 0) + _UNSEEN * self.n_columns
            held[:, k] = np.bincount(
                own_rows, X.data * np.log(others), len(totals)
            ) - totals * np.log(total)
        return held

    def sample(self, component: Array, n: int, rng: np.random.Generator, like: Any) -> Array:
        trials = self.n_trials if like is None else row_totals(like).astype(np.int64)
        return rng.multinomial(trials, component / component.sum(), n)


def row_totals(X: Any) -> Array:
    return to_host(X) @ np.ones(X.shape[1])
