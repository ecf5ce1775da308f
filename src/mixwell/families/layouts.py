"""The shapes in which users give and see covariances: scikit-learn's four, or K matrices."""

from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.families.checks import checked_array, refusal
from mixwell.families.structures import Structure


class Layout:
    """Inside, each component has its own matrix, or its own variances if they are diagonal."""

    def __init__(self, covariance_type: str) -> None:
        self.name = covariance_type.lower()
        self.diagonal = Structure.named(covariance_type).diagonal
        self.holds_matrices = self.name not in ("diag", "spherical")

    def shape(self, size: int, n: int) -> tuple[int, ...]:
        shapes = {"tied": (n, n), "diag": (size, n), "spherical": (size,)}
        return shapes.get(self.name, (size, n, n))

    def export(self, stored: Array) -> Array:
        """From variances or matrices, one for each component."""
        if stored.ndim == 3 and not self.holds_matrices:
            stored = np.diagonal(stored, axis1=1, axis2=2)
        if stored.ndim == 2 and self.holds_matrices:
            stored = stored[..., None] * np.eye(stored.shape[1])
        return (
            stored[0]
            if self.name == "tied"
            else stored[:, 0]
            if self.name == "spherical"
            else stored
        ).copy()

    def matrices(self, shown: Array, size: int, n: int) -> Array:
        """(components, n, n), from values in this layout."""
        if not self.holds_matrices:
            return shown.reshape(size, -1, 1) * np.eye(n)
        return np.broadcast_to(shown, (size, n, n))

    def checked(self, given: Any, size: int, n: int, label: str) -> Array:
        shown = checked_array(given, self.shape(size, n), label)
        for k, one in enumerate(shown[None] if self.name == "tied" else shown):
            where = label if self.name == "tied" else f"{label}[{k}]"
            if problem := self._problem(one):
                raise refusal(where, f" {problem}.")
        return shown

    def _problem(self, one: Array) -> str:
        variances = np.diagonal(one) if self.holds_matrices else one
        if (variances <= 0).any():
            return "is not positive definite: every variance or precision must be positive"
        if not self.holds_matrices:
            return ""
        root = np.sqrt(variances)
        correlation = one / root / root[:, None]
        if np.abs(correlation - correlation.T).max() > 1e-5:
            return "is not symmetric positive definite"
        if self.diagonal and np.abs(correlation - np.eye(len(one))).max() > 1e-5:
            return f"must be diagonal under {self.name.upper()}"
        return "is not positive definite" if np.linalg.eigvalsh(correlation)[0] <= 0 else ""

    def stored(self, shown: Array, size: int, n: int) -> Array:
        """The inverse of `export`."""
        if not self.holds_matrices:
            return shown.reshape(size, -1) * np.ones(n)
        matrices = self.matrices(shown, size, n)
        if self.diagonal:
            return np.diagonal(matrices, axis1=1, axis2=2).copy()
        return (matrices + matrices.swapaxes(1, 2)) / 2

    def square(self, root: Array) -> Array:
        return root @ root.swapaxes(-1, -2) if self.holds_matrices else root**2

    def inverse(self, shown: Array) -> Array:
        return np.linalg.inv(shown) if self.holds_matrices else 1 / shown
