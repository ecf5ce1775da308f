"""Why a component may be an accident of the data rather than a group in it."""

from enum import IntEnum


class Flaw(IntEnum):
    """Values from `FEW_ROWS` up make a component spurious; those before only deserve a note."""

    NONE = 0
    APART = 1
    SINGLE_VALUE = 2
    FEW_ROWS = 3
    NARROW = 4
    COLLAPSED = 5
    EMPTY = 6


DESCRIPTIONS = {
    Flaw.APART: "lies far from the rest, but has too few rows or distinct values to show its shape",
    Flaw.SINGLE_VALUE: "is a single value in at least one direction, so its variance there is "
    "the floor",
    Flaw.FEW_ROWS: "has too few rows for its covariance",
    Flaw.NARROW: "is narrower than the steps in which a column was recorded",
    Flaw.COLLAPSED: "has collapsed: its variance is on the floor",
    Flaw.EMPTY: "holds less than one row",
}
