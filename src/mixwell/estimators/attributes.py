"""A result as an estimator's attributes, and back, since users may set them."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mixwell.families.layouts import Layout
from mixwell.model.parameters import build, described
from mixwell.model.result import Result
from mixwell.model.spec import Spec

_FACTORS = "precisions_cholesky"  # scikit-learn scores from these, so users set them alone


def is_attribute(name: str) -> bool:
    return name.endswith("_") and name[0] != "_"


class Published(NamedTuple):
    """A result in float64, and copies of the attributes that show its parameters."""

    result: Result
    shown: dict[str, Any]

    @staticmethod
    def of(result: Result) -> "tuple[Published, dict[str, Any]]":
        """With all attributes: in float32 if the table was, and they fit into it."""
        model, parameters = result.model, result.model.parameters
        values = parameters | model.derived
        if model.encoding.single:
            with np.errstate(over="ignore", under="ignore"):
                single = {k: _to_single(v) for k, v in values.items() if k != "categories"}
            if all(np.isfinite(v).all() for v in single.values() if isinstance(v, np.ndarray)):
                values |= single
        shown = {k + "_": copy.deepcopy(values[k]) for k in (*parameters, _FACTORS) if k in values}
        values |= {"n_features_in": model.encoding.n_columns, "n_parameters": model.n_parameters}
        if model.encoding.names:
            values["feature_names_in"] = np.array(model.encoding.names, object)
        values |= result.findings
        if result.rest:
            del values["notes"]
        return Published(result, shown), {name + "_": value for name, value in values.items()}

    def changed(self, attributes: dict[str, Any]) -> list[str]:
        return [name for name, kept in self.shown.items() if not _same(attributes.get(name), kept)]


def edited(spec: Spec, published: Published | None, attributes: dict[str, Any]) -> Result:
    """The result that the attributes describe."""
    parameters = {name[:-1]: value for name, value in attributes.items() if is_attribute(name)}
    changed = published.changed(attributes) if published else attributes
    if _FACTORS + "_" in changed and "covariances_" not in changed:
        layout = Layout(spec["covariance_type"])
        parameters["covariances"] = layout.inverse(layout.square(np.asarray(parameters[_FACTORS])))
    spec = spec.replace(n_components=len(parameters["weights"]))
    if not published:
        return Result(spec, build(spec, described(spec, parameters), parameters, "_"))
    model = build(spec, published.result.model.encoding, parameters, "_")
    return replace(published.result, spec=spec, model=model, stream=None)


def _to_single(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_to_single, value))
    is_double = isinstance(value, np.ndarray) and value.dtype == np.float64
    return value.astype(np.float32) if is_double else value


def _same(value: Any, kept: Any) -> bool:
    if isinstance(kept, list):
        return isinstance(value, list) and len(value) == len(kept) and all(map(_same, value, kept))
    is_alike = isinstance(value, np.ndarray) and value.shape == kept.shape
    return is_alike and value.tobytes() == kept.tobytes()
