"""The kinds of weights that the setting `mixing` names."""

import inspect
import math
from typing import Any

from mixwell.messages import Message, Setting
from mixwell.mixing.base import Mixing
from mixwell.mixing.stick_breaking import StickBreaking

MIXINGS: dict[str, Any] = {kind.name: kind for kind in (Mixing, StickBreaking)}


def mixing_named(given: Any) -> Mixing:
    """From a name, or from a name and the positive number that its kind takes."""
    match given:
        case str() if given in MIXINGS:
            return MIXINGS[given]()
        case [str() as name, int() | float() as value] if name in MIXINGS and 0 < value < math.inf:
            if inspect.signature(MIXINGS[name]).parameters:
                return MIXINGS[name](value)
    need = f" must be one of {', '.join(MIXINGS)}, with a positive number if it takes one"
    raise ValueError(Message(Setting("mixing"), f"{need}; got {given!r}."))
