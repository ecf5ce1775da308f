"""Between Python's and NumPy's values and those of strict JSON."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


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


def typed(value: Any, kind: Any, label: str, need: str) -> Any:
    """The value, if it is of that kind. True and False are no numbers."""
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"{label} must be {need}; got {repr(value)[:40]}.")
    return value


def list_of(value: Any, kind: Any, label: str, need: str) -> list[Any]:
    need = f"a list of {need}"
    return [typed(item, kind, label, need) for item in typed(value, list, label, need)]


def texts_under(document: dict[str, Any], key: str) -> dict[str, str]:
    texts = typed(document.get(key, {}), dict, key, "an object")
    list_of(list(texts.values()), str, key, "texts")
    return texts
