"""A fitted estimator as a dictionary of JSON's types, and back."""

import inspect
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from mixwell.data.encoding import Encoding
from mixwell.data.redundancy import Redundancy
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.registry import ESTIMATORS, estimator_class, family_name
from mixwell.families.checks import checked_array
from mixwell.storage.results import restore_results, results_of
from mixwell.storage.values import list_of, plain, typed

FORMAT_VERSION = 1

_BY_COLUMN = ("transforms", "families")
# These say what the parameters mean, so they stand beside them and not under "settings".
_DESCRIBING = ("n_components", "covariance_type", "noise", *_BY_COLUMN)
_DERIVED = ("families", "n_trials", "noise_weight")


def to_document(estimator: BaseMixture) -> dict[str, Any]:
    """All that `save` writes. The parameters are in float64, also after a float32 fit."""
    model = estimator._model
    document = {
        "format_version": FORMAT_VERSION,
        "family": family_name(estimator),
        "columns": model.encoding.names,
        "n_components": model.size,
    }
    if hasattr(estimator, "covariance_type"):
        document["covariance_type"] = estimator.covariance_type
    derived = estimator._derived(model)
    document |= estimator._export(model)
    document |= {name: derived[name] for name in _DERIVED if name in derived}
    document |= _columns_of(model.encoding)
    if getattr(estimator.weights_, "dtype", None) == np.float32:
        document["dtype"] = "float32"
    return plain(document | {"settings": _settings_of(estimator)} | results_of(estimator))


def _columns_of(encoding: Encoding) -> dict[str, Any]:
    keys, redundancy = encoding.names or range(encoding.n_columns), encoding.redundancy
    described: dict[str, Any] = {}
    if encoding.levels:
        described["categories"] = list(encoding.levels.values())
    if encoding.transforms:
        described["transforms"] = {keys[j]: own.spec() for j, own in encoding.transforms.items()}
    if encoding.box is not None:
        box = np.sort(redundancy.restore(encoding.box), axis=0) if redundancy else encoding.box
        described |= {"noise": True, "noise_box": box}
    if redundancy:
        described["redundancy"] = {k: v for k, v in vars(redundancy).items() if k != "kept"}
    return described


def _settings_of(estimator: BaseMixture) -> dict[str, Any]:
    """Those that differ from their defaults, apart from functions, generators and partitions."""
    settings = estimator.get_params(deep=False)
    for name, kind in (("random_state", Integral), ("init_params", str)):
        if not isinstance(settings.get(name), kind):
            settings.pop(name, None)
    defaults = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in settings.items()
        if name not in _DESCRIBING
        and not callable(value)
        and plain(value) != plain(defaults[name].default)
    }


def class_of(document: dict[str, Any]) -> type[BaseMixture]:
    """The estimator that the document names, or else the one that has its parameters."""
    family = document.get("family")
    if family is None and "format_version" in document and "settings" in document:
        raise ValueError("family is missing.")
    if family is None:
        return _class_by_parameters(document)
    classes = BaseMixture.__subclasses__()
    for known in classes:  # A family that a user added goes by its class's name.
        classes.extend(known.__subclasses__())
    added = (known for known in reversed(classes) if known.__name__ == family)
    return next(added, None) or estimator_class(family)


def _class_by_parameters(document: dict[str, Any]) -> type[BaseMixture]:
    given = {name for own in ESTIMATORS.values() for name in own.parameter_names} & document.keys()
    given |= {"categories", "families"} & document.keys()
    for known in ESTIMATORS.values():
        if given <= {*known.parameter_names, *known.description_names, *known._get_param_names()}:
            return known
    raise ValueError("family is missing.")


def describing_settings(document: dict[str, Any]) -> dict[str, Any]:
    """The settings that give the parameters their meaning."""
    settings = {name: document[name] for name in _DESCRIBING if document.get(name) is not None}
    for name in settings.keys() & _BY_COLUMN:
        entries = typed(settings[name], dict, name, "an object with an entry for each column")
        # JSON's keys are text, also where they are the positions of columns without names.
        by_position = not document.get("columns") and all(map(str.isdecimal, entries))
        settings[name] = {
            int(key) if by_position else key: tuple(value) if isinstance(value, list) else value
            for key, value in entries.items()
        }
    return settings


def check_outline(document: Any) -> None:
    """Check what must be sound before anything else can be read."""
    if not isinstance(document, dict) or not document.keys() & {"format_version", "weights"}.union(
        *(known.parameter_names for known in ESTIMATORS.values())
    ):
        raise ValueError("It holds no model: a JSON object with weights and other parameters.")
    version = typed(document.get("format_version", 1), int, "format_version", "a whole number")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"Its format_version {version} is newer than the {FORMAT_VERSION} that this release "
            "reads. Upgrade mixwell."
        )
    if version < 1:
        raise ValueError(f"There is no format_version {version}.")
    if "by" in document:
        typed(document["by"], str, "by", "a column's name")
        if not (document["by"] and typed(document.get("models"), dict, "models", "an object")):
            raise ValueError("by and models can't be empty.")
    if document.get("columns") is not None:
        list_of(document["columns"], str, "columns", "names")
    if typed(document.get("n_trials", 1), int, "n_trials", "a whole number") >= 2**63:
        raise ValueError("n_trials is too large.")
    if document.get("categories") is not None:
        for levels in list_of(document["categories"], list, "categories", "lists"):
            if not all(isinstance(level, str | int | float) for level in levels):
                raise ValueError("categories must hold only text, numbers, true and false.")


def of_group(document: dict[str, Any], group: Any) -> dict[str, Any]:
    """One group's model, of a document that has one for each. None stands for a plain one."""
    if "by" not in document:
        if group is not None:
            raise ValueError("It has one model, and no groups.")
        return document
    if group is None or str(group) not in document["models"]:
        problem = "" if group is None else f", but none for {group!r}"
        example = next(iter(document["models"]))
        raise ValueError(
            f"It has a model for each {document['by']!r}{problem}. For example, pass "
            f"group={example!r}."
        )
    return document["models"][str(group)]


def from_document(document: Any) -> BaseMixture:
    """The inverse of `to_document`. Only the weights and the family's parameters are needed."""
    check_outline(document)
    estimator = _unfitted(document)
    parameters = {"columns": None} | document
    if (names := parameters["columns"]) and set(document.get("families", names)) != set(names):
        raise ValueError("families must have an entry for each of the columns, and no other.")
    encoding = estimator._described(parameters)
    if document.get("redundancy") is not None:
        if "means" not in document or encoding.groups:
            raise ValueError("redundancy has no meaning in this family.")
        redundancy = _redundancy(document["redundancy"], encoding.n_columns)
        box = None if encoding.box is None else encoding.box[:, redundancy.kept]
        encoding = replace(encoding, redundancy=redundancy, box=box)
    if encoding.box is not None and (encoding.box[0] > encoding.box[1]).any():
        raise ValueError("noise_box must hold each column's lowest value, then its highest.")
    model = estimator._build(encoding, parameters)
    estimator._publish(model, single=document.get("dtype") == "float32")
    restore_results(estimator, document)
    return estimator


def _unfitted(document: dict[str, Any]) -> BaseMixture:
    known = class_of(document)
    if document.get("weights") is None:
        raise ValueError("weights is missing.")
    size = len(list_of(document["weights"], int | float, "weights", "numbers"))
    settings = typed(document.get("settings", {}), dict, "settings", "an object")
    settings = {"n_components": size} | settings | describing_settings(document)
    if settings["n_components"] != size:
        raise ValueError(
            f"n_components is {settings['n_components']!r}, but there are {size} weights."
        )
    if unknown := settings.keys() - known._get_param_names():
        raise ValueError(f"{known.__name__} has no setting {min(unknown)!r}.")
    if isinstance(settings.get("fixed"), list):
        settings["fixed"] = tuple(settings["fixed"])
    estimator = known(**settings)
    estimator._check_settings()
    return estimator


def _redundancy(given: Any, n_columns: int) -> Redundancy:
    typed(given, dict, "redundancy", "an object")
    dropped = list_of(given.get("dropped"), int, "redundancy.dropped", "positions")
    kept = sorted(set(range(n_columns)) - set(dropped))
    if not (kept and dropped) or len(kept) + len(dropped) != n_columns:
        raise ValueError(f"redundancy.dropped must name some of the {n_columns} columns, from 0.")
    shapes = {"slopes": (len(kept),), "intercepts": (), "variances": ()}
    values = {
        name: checked_array(given.get(name), (len(dropped), *shape), f"redundancy.{name}")
        for name, shape in shapes.items()
    }
    if (values["variances"] <= 0).any():
        raise ValueError("redundancy.variances must be positive.")
    return Redundancy(np.array(kept), np.array(dropped), **values)
