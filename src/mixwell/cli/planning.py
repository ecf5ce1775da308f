"""From the options of `fit` to the estimators that they ask for."""

import math
from dataclasses import dataclass
from typing import Any

import click

from mixwell.cli.inputs import Inputs, split_names
from mixwell.cli.options import Request
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.registry import ESTIMATORS, estimator_class, family_name
from mixwell.families.structures import Structure
from mixwell.files import TableError, find_columns
from mixwell.storage.starts import Start

_OPTIONS = {
    "covariance_type": "--covariance",
    "dofs_init": "--dof",
    "families": "--counts",
    "noise": "--noise",
    "shared_dof": "--shared-dof",
    "transforms": "--log or --asinh",
}


@dataclass(frozen=True)
class Plan:
    """`choices` are further arguments of `select`, or None if the one estimator is to be fitted."""

    estimators: list[BaseMixture]
    choices: dict[str, Any] | None
    start: Start | None


def _family_for(column_kind: str) -> str:
    """The first family that takes such columns."""
    return next(name for name, known in ESTIMATORS.items() if known.column_kind == column_kind)


def families_of(request: Request, start: Start | None) -> list[type[BaseMixture]]:
    """The estimators' classes, with the names of families and structures checked."""
    default = _family_for("any" if request.categorical or request.counts else "measurements")
    try:
        for name in request.covariance:
            Structure.named(name)
        named = [estimator_class(name) for name in request.family]
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return named or [start.estimator_class if start else estimator_class(default)]


def make_plan(
    request: Request, inputs: Inputs, families: list[type[BaseMixture]], start: Start | None
) -> Plan:
    sizes = request.sizes or ([start.size] if start else None)
    selects = not sizes or max(len(sizes), len(families), len(request.covariance)) > 1
    if start and (selects or sizes != [start.size]):
        raise click.UsageError(
            f"--start has {start.size} components, and needs one -k, --family and --covariance."
        )
    settings = _settings(request, inputs)
    for name in settings.keys() - {n for known in families for n in known._get_param_names()}:
        names = " or ".join(family_name(known()) for known in families)
        raise click.UsageError(f"{_OPTIONS[name]} does not apply to --family {names}.")
    estimators = []
    for known in families:
        own = {name: settings[name] for name in settings.keys() & known._get_param_names()}
        estimator = known(1 if selects or not sizes else sizes[0], **own)
        if start:
            start.apply(estimator, inputs.columns, keep=own)
        estimator._check_settings()
        estimators.append(estimator)
    choices = {
        "n_components": sizes,
        "covariance_types": request.covariance or None,
        "criterion": request.criterion,
    }
    return Plan(estimators, choices if selects else None, start)


def _settings(request: Request, inputs: Inputs) -> dict[str, Any]:
    settings = {
        "covariance_type": next(iter(request.covariance), None),
        "families": dict.fromkeys(inputs.counts, _family_for("counts")),
        "transforms": _transforms(request, inputs),
        "noise": request.noise,
        "dofs_init": request.dof,
        "shared_dof": request.shared_dof,
        "fixed": (*request.fix, *["dofs"] * bool(request.dof)),
        "n_init": request.starts,
        "max_iter": request.max_iter,
        "n_jobs": request.threads,
    }
    _require_fitted(inputs, "--counts", inputs.counts)
    return {name: value for name, value in settings.items() if value} | {
        "random_state": request.seed
    }


def _transforms(request: Request, inputs: Inputs) -> dict[str, Any]:
    table = inputs.table
    transforms: dict[str, Any] = dict.fromkeys(
        find_columns(table, split_names(table, request.log)), "log"
    )
    _require_fitted(inputs, "--log", list(transforms))
    for entry in split_names(table, request.asinh):
        name, cofactor = entry, request.cofactor or 1.0
        if entry not in table.columns and ":" in entry:
            name, _, typed = entry.rpartition(":")
            cofactor = click.FLOAT(typed)
        [name] = find_columns(table, [name])
        _require_fitted(inputs, "--asinh", [name])
        if name in transforms or not 0 < cofactor < math.inf:
            raise click.UsageError(f"{name!r} takes one transform, and a positive cofactor.")
        transforms[name] = ("asinh", cofactor)
    return transforms


def _require_fitted(inputs: Inputs, option: str, names: list[str]) -> None:
    for name in names:
        if name not in inputs.columns:
            raise TableError(
                f"{option} names {name!r}, which is left out ({inputs.left_out[name]})."
            )
