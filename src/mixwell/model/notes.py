"""What a user should be told about a fit."""

from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import is_sparse
from mixwell.data.dataset import Dataset
from mixwell.families.flaws import DESCRIPTIONS, Flaw
from mixwell.messages import Message, Setting, listed
from mixwell.model.model import Model
from mixwell.search.pool import Pool


def flaw_notes(flaws: Array, model: Model) -> list[str]:
    notes: list[str] = []
    for flaw in map(Flaw, sorted(set(flaws.tolist()) - {Flaw.NONE})):
        which = [str(k) for k in np.flatnonzero(flaws == flaw)]
        subject = (
            f"Each of the components {listed(which)}" if which[1:] else f"Component {which[0]}"
        )
        advice: tuple[Any, ...] = ()
        if flaw >= Flaw.FEW_ROWS:
            advice = (" It may be spurious: try fewer components or a simpler model.",)
        elif flaw == Flaw.APART:
            advice = " If these are outliers, try ", Setting("noise", True), " or Student-t."
        notes.append(Message(f"{subject} {DESCRIPTIONS[flaw]}.", *advice))
    flat = model.family.flat_columns(model.batch.params[0])[flaws != Flaw.FEW_ROWS]
    columns = [
        model.encoding.labels[model.encoding.used[j]] for j in np.flatnonzero(flat.any(axis=0))
    ]
    if notes and 0 < len(columns) < model.family.n_columns:
        notes.append(
            f"A component has one value alone in {listed(columns)}. Such a column outweighs the "
            "others in the likelihood: consider leaving it out, or treating it as categorical."
        )
    return notes


def data_notes(data: Dataset, model: Model) -> list[str]:
    encoding, notes = data.encoding, list(data.notes)
    constant = [encoding.order[j] for j in np.flatnonzero(data.ranges[0] == data.ranges[1])]
    if constant and not is_sparse(data.sample.values):
        subject = "Each of the columns" if constant[1:] else "Column"
        notes.append(
            f"{subject} {listed([encoding.labels[j] for j in constant])} is constant, so it says "
            "nothing about the groups."
        )
    if redundancy := encoding.redundancy:
        for j, slopes in zip(redundancy.dropped, redundancy.slopes, strict=True):
            if others := [encoding.labels[i] for i in redundancy.kept[slopes != 0]]:
                notes.append(
                    f"Column {encoding.labels[j]} is collinear: a linear combination of "
                    f"{listed(others)}. The groups were found without it."
                )
    if n_gaps := int(data.ranges[2].sum()):
        notes.append(
            f"{n_gaps:,} missing value{'s' * (n_gaps > 1)}: each row counts with the values "
            "that it has, which assumes that they are missing at random."
        )
    family: Any = model.family
    if family.elliptical and not family.diagonal and data.n_rows < 2 * (family.n_columns + 1):
        problem = (
            f"There are too few rows ({data.n_rows:g}) for a covariance matrix of "
            f"{family.n_columns} columns, so it is singular or nearly so. "
        )
        notes.append(Message(problem, Setting("covariance_type", "diag"), " needs fewer."))
    return notes


def passed_over(flaws: Array) -> str | None:
    """Why an optimum with these flaws loses to any sound one, or None if it is sound."""
    worst = Flaw(flaws.max())
    return f"a spurious component, which {DESCRIPTIONS[worst]}" if worst >= Flaw.FEW_ROWS else None


def describe_optima(pool: Pool | None, kept: float, scale: float) -> list[dict[str, Any]]:
    """The search's optima, the kept one first. Their likelihoods are relative to that one's.

    `scale` is the number of rows for each row of the sample on which they were found.
    """
    if pool is None:
        return [{"log_likelihood": kept, "n_starts": 1, "kept": True, "reason": None}]
    optima = []
    for i in range(len(pool.owner)):
        gap = float(pool.log_likelihood[i] - pool.log_likelihood[0]) * float(scale)
        fragile = (
            "more likely only through a small or narrow component, which a weak prior discounts"
        )
        reason = passed_over(pool.flaws[i]) or (fragile if gap > 0 else "less likely")
        optima.append(
            {
                "log_likelihood": kept + gap,
                "n_starts": max(int(pool.votes[i]), 1),  # a local move is a start too
                "kept": i == 0,
                "reason": reason if i else None,
            }
        )
    return optima
