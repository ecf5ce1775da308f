"""How hard a search tries."""

from dataclasses import dataclass, replace

from mixwell.compute.rows import Rows
from mixwell.families.base import Family


@dataclass(frozen=True)
class Effort:
    starts: int = 48
    survivors: int = 12  # of the first short run
    moves: int = 16  # in each round
    rounds: int = 30
    patience: int = 2  # rounds without a gain
    rugged_patience: int = 5  # where many optima are nearly as good as the best
    agreement: float = 0.75  # the share of starts that spares a clear-cut fit any moves
    finalists: int = 6
    steps: int = 60  # of a run after the first
    ward: bool = True

    @staticmethod
    def for_fit(family: Family, rows: Rows, size: int, n_starts: int | None) -> "Effort":
        effort = Effort().within(len(rows) * size * family.row_cost(rows))
        # Many components can be wrong in many places.
        moves, patience = (
            max(effort.moves, min(size // 3, 24)),
            effort.patience + min(size // 20, 3),
        )
        return replace(effort, starts=n_starts or effort.starts, moves=moves, patience=patience)

    def within(self, pass_cost: float) -> "Effort":
        """Less of everything where one model's pass costs many nanoseconds."""
        share = min(1.0, (3e4 / pass_cost) ** 0.5)

        def scaled(count: int, least: int) -> int:
            return min(count, max(least, round(count * share)))

        return replace(
            self,
            starts=scaled(self.starts, 8),
            survivors=scaled(self.survivors, 3),
            moves=scaled(self.moves, 12),
            finalists=scaled(self.finalists, 4),
            agreement=max(0.25, self.agreement * share),
            rugged_patience=scaled(self.rugged_patience, 3),
        )
