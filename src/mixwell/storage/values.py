"""Between Python's and NumPy's values and those of strict JSON."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from mixwell.families.checks import checked_array


def plain(value: Any) -> Any:
    """The value in JSON's types. Infinity and NaN become text, which `float` reads back."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number or value is None else str(value)


def typed(value: Any, kind: Any, label: str, need: str, spelt: bool = False) -> Any:
    """The value, if it is of that type. A number that is `spelt`, such as "inf", becomes one."""
    try:
        return msgspec.convert(value, kind, strict=not spelt)
    except msgspec.ValidationError as error:
        raise ValueError(f"{label} must be {need}; got {repr(value)[:40]} ({error}).") from None


def arrays_in(document: dict[str, Any], key: str, shapes: dict[str, Any]) -> dict[str, Any]:
    """The finite numbers of these names and shapes, in the object under `key`."""
    given = typed(document[key], dict, key, "an object")
    return {n: checked_array(given.get(n), shape, f"{key}.{n}")[()] for n, shape in shapes.items()}


def list_of(value: Any, kind: Any, label: str, need: str) -> list[Any]:
    return typed(value, list[kind], label, f"a list of {need}")


def by_column(entries: Mapping[str, Any], document: Mapping[str, Any]) -> dict[Any, Any]:
    """JSON's keys are text, also where they are the positions of columns without names."""
    by_position = not document.get("columns") and all(map(str.isdecimal, entries))
    return {
        int(key) if by_position else key: tuple(value) if isinstance(value, list) else value
        for key, value in entries.items()
    }


def texts_under(document: dict[str, Any], key: str) -> dict[str, str]:
    return typed(document.get(key, {}), dict[str, str], key, "an object of texts")
