"""Checks on parameters that a user gives. `label` is the user's name for them."""

from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import to_host
from mixwell.messages import Message, Setting

_ROUNDING = 0.011  # shares that were typed with two or three digits


def refusal(label: str, problem: str) -> ValueError:
    """A label such as "means_init[0]" begins with a setting."""
    name, bracket, rest = label.partition("[")
    subject = Setting(name) if name.endswith("_init") else name
    return ValueError(Message(subject, bracket + rest + problem))


def checked_array(given: Any, shape: tuple[int, ...], label: str, infinite: bool = False) -> Array:
    try:
        values = np.array(to_host(given) if hasattr(given, "__dlpack__") else given, np.float64)
    except (TypeError, ValueError):
        raise refusal(label, f" must be numbers in the shape {shape}.") from None
    if values.shape == shape[:1] and set(shape[1:]) == {1}:  # one column needs no brackets
        values = values.reshape(shape)
    if values.shape != shape:
        raise refusal(label, f" should have the shape {shape}, but has {values.shape}.")
    wrong = np.isnan(values) if infinite else ~np.isfinite(values)
    if wrong.any():
        raise refusal(label, f"{np.argwhere(wrong)[0].tolist()} is not a finite number.")
    return values


def checked_shares(given: Any, shape: tuple[int, ...], label: str, rest: bool = False) -> Array:
    """Values that sum to 1 along the last axis, or to less if something else takes the `rest`."""
    values = checked_array(given, shape, label)
    if (values < 0).any():
        raise refusal(label, f"{np.argwhere(values < 0)[0].tolist()} is negative.")
    totals = values.sum(axis=-1, keepdims=True)
    if rest and 0 < totals.item() <= 1:
        return values
    errors = np.abs(totals - 1)
    if errors.max() > _ROUNDING:
        where = f"[{errors.argmax()}]" if values.ndim > 1 else ""
        raise refusal(
            label, f"{where} must sum to 1, but sums to {totals.flat[errors.argmax()]:g}."
        )
    return np.where(errors > 1e-9, values / totals, values)
