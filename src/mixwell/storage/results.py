"""What a fit found out besides the parameters, to and from a model file."""

from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.families.checks import checked_array
from mixwell.model import criteria
from mixwell.model.result import Result
from mixwell.model.separation import Separation
from mixwell.storage.values import list_of, typed

# A fit sets all of these. A model made from parameters has none.
_OF_EVERY_FIT = ("n_rows", "log_likelihood", "converged")


def _number(value: Any, label: str) -> float:
    is_spelt = value in ("inf", "-inf", "nan")
    return float(value) if is_spelt else typed(value, int | float, label, "a number")


def _positive(value: Any, label: str) -> float:
    if not 0 < (number := _number(value, label)) < np.inf:
        raise ValueError(f"{label} must be positive; got {value}.")
    return number


def _whole(value: Any, label: str) -> int:
    return typed(value, int, label, "a whole number")


def _numbers(value: Any, label: str) -> list[float]:
    return [_number(item, label) for item in typed(value, list, label, "a list of numbers")]


def _optima(value: Any, label: str) -> list[dict[str, Any]]:
    return [
        optimum
        | {
            "log_likelihood": _number(optimum.get("log_likelihood"), "An optimum's log_likelihood"),
            "n_starts": _whole(optimum.get("n_starts"), "An optimum's n_starts"),
            "kept": typed(optimum.get("kept"), bool, "An optimum's kept", "true or false"),
            "reason": typed(optimum.get("reason"), str | None, "An optimum's reason", "text"),
        }
        for optimum in list_of(value, dict, label, "objects")
    ]


_READERS: dict[str, Any] = {
    "n_rows": _positive,
    "log_likelihood": _number,
    "converged": lambda value, label: typed(value, bool, label, "true or false"),
    "g_squared": _number,
    "degrees_of_freedom": _whole,
    "n_iter": _whole,
    "n_passes": _whole,
    "notes": lambda value, label: list_of(value, str, label, "texts"),
    "optima": _optima,
    "history": lambda value, label: np.array(_numbers(value, label), np.float64),
    "lower_bound": _number,
    "lower_bounds": _numbers,
}


def findings_of(result: Result) -> dict[str, Any]:
    attributes = result.findings
    results: dict[str, Any] = {name: attributes.get(name) for name in _OF_EVERY_FIT}
    results |= {"n_parameters": result.model.n_parameters, "bic": None}
    if results["n_rows"] and (total := results["log_likelihood"]) is not None:
        results["bic"] = criteria.bic(total, results["n_parameters"], results["n_rows"])
        results["aic"] = criteria.aic(total, results["n_parameters"])
    if separation := attributes.get("separation"):
        results["icl"] = results["bic"] and results["bic"] + 2 * separation.doubt
        results |= {"entropy": separation.entropy, "separation": vars(separation)}
    return results | {name: attributes[name] for name in _READERS if name in attributes}


def with_findings(result: Result, document: dict[str, Any]) -> Result:
    given = {name: value for name, value in document.items() if value is not None}
    found = {name: read(given[name], name) for name, read in _READERS.items() if name in given}
    if "separation" in given:
        slots = result.model.size + result.model.mixing.extra_slots
        found["separation"] = _separation(given["separation"], slots)
    measures = {name: found.pop(name) for name in found.keys() - vars(result).keys()}
    return replace(result, measures=measures, **found)


def _separation(given: Any, slots: int) -> Separation:
    typed(given, dict, "separation", "an object")
    sizes, confidence = (
        checked_array(given.get(name), (slots,), f"separation.{name}")
        for name in ("sizes", "confidence")
    )
    _positive(float(sizes.sum()), "The sum of separation.sizes")
    total_entropy, doubt = (
        _number(given.get(name), f"separation.{name}") for name in ("total_entropy", "doubt")
    )
    return Separation(sizes, confidence, total_entropy, doubt)
