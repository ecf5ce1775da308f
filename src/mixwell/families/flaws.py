"""Why a component may be an accident of the data rather than a group in it."""

from enum import IntEnum


class Flaw(IntEnum):
    NONE = 0
    FEW_ROWS = 1
    NARROW = 2
    COLLAPSED = 3
    EMPTY = 4


DESCRIPTIONS = {
    Flaw.FEW_ROWS: "has too few rows to be a group",
    Flaw.NARROW: "is narrower than the steps in which a column was recorded",
    Flaw.COLLAPSED: "has collapsed: its variance is on the floor",
    Flaw.EMPTY: "holds less than one row",
}
