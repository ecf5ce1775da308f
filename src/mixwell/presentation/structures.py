"""Covariance structures, and the candidates of a selection, in words."""

from typing import Any

from mixwell.families.structures import Structure
from mixwell.presentation.view import View

LETTERS = (
    "A model's letters say whether the components' volume, shape and orientation are Equal, "
    "Variable, or the Identity (round, or along the axes)."
)


def structure_name(covariance_type: str, size: int, n_columns: int) -> str:
    """The name, or words for what is left of it with one column or one component."""
    volume, shape, orientation = list(Structure.named(covariance_type).name)
    if n_columns == 1:
        return "one spread" if size == 1 else "equal spreads" if volume == "E" else "own spreads"
    if size == 1:
        return "spherical" if shape == "I" else "diagonal" if orientation == "I" else "full"
    return covariance_type


def structure_meaning(covariance_type: str, n_columns: int) -> str:
    """What the letters of the structure's name mean."""
    volume, shape, orientation = list(Structure.named(covariance_type).name)
    said = {"E": "the same", "V": "its own"}
    if n_columns == 1:
        return f"each component has {said[volume]} spread"
    if shape == "I":
        return f"each component is round, and has {said[volume]} volume"
    tilt = "no correlations" if orientation == "I" else f"{said[orientation]} orientation"
    if volume == shape == orientation:
        return f"each component has {said[volume]} volume, shape and orientation"
    return f"each component has {said[volume]} volume, {said[shape]} shape and {tilt}"


def named_candidates(selection: Any) -> list[dict[str, Any]]:
    """The rows of the table, each with its `name` and that of its `kind` at any size."""
    candidates, n_columns = list(map(dict, selection.rows)), len(View(selection.winner).continuous)
    with_family = len({row["family"] for row in candidates}) > 1
    for row in candidates:
        for key, size in (("name", row["n_components"]), ("kind", 2)):
            row[key] = row["family"]
            if structure := row["covariance_type"]:
                row[key] = f"{row[key]} " * with_family + structure_name(structure, size, n_columns)
    return candidates
