"""Monotone maps that take the skew out of a column."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell._types import Array


@dataclass(frozen=True)
class Transform:
    """log(x), or asinh(x / cofactor)."""

    name: str
    cofactor: float = 1.0

    @staticmethod
    def parse(given: Any) -> "Transform":
        """From "log", "asinh" or ("asinh", cofactor)."""
        match given:
            case "log" | "asinh":
                return Transform(given)
            case ["asinh", int() | float() as cofactor] if 0 < cofactor < math.inf:
                return Transform("asinh", float(cofactor))
        raise ValueError(
            f'A transform is "log", "asinh" or ("asinh", a positive cofactor); got {given!r}.'
        )

    def spec(self) -> Any:
        """What `parse` reads."""
        return self.name if self.cofactor == 1 else (self.name, self.cofactor)

    def apply(self, x: Array) -> Array:
        return np.log(x) if self.name == "log" else np.arcsinh(x / self.cofactor)

    def invert(self, y: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(y) if self.name == "log" else np.sinh(y) * self.cofactor

    def log_slope(self, y: Array) -> Array:
        """log dy/dx, at the transformed value y."""
        if self.name == "log":
            return -y
        size = np.abs(y)
        return math.log(2 / self.cofactor) - size - np.log1p(np.exp(-2 * size))
