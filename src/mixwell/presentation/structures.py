"""Covariance structures in words."""

from mixwell.families.structures import Structure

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
