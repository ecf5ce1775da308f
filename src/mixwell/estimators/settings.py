"""Checks on an estimator's settings."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from mixwell.engine.partitions import METHODS

MOST_COMPONENTS = 100_000


def check_number(
    name: str, value: Any, least: float, whole: bool = False, optional: bool = False
) -> None:
    if value is None and optional:
        return
    right_type = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (right_type and least <= value < math.inf):
        kind = "a whole number" if whole else "a number"
        bound = f" of at least {least}" * (least > -math.inf)
        raise ValueError(f"{name} must be {kind}{bound}{' or None' * optional}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_common_settings(estimator: Any) -> None:
    check_number("n_components", estimator.n_components, 1, whole=True)
    check_number("max_iter", estimator.max_iter, 0, whole=True)
    check_number("verbose_interval", estimator.verbose_interval, 1, whole=True)
    check_number("n_init", estimator.n_init, 1, whole=True, optional=True)
    check_number("n_jobs", estimator.n_jobs, -math.inf, whole=True, optional=True)
    check_number("tol", estimator.tol, 0, optional=True)
    check_flag("warm_start", estimator.warm_start)
    check_flag("accelerate", estimator.accelerate)
    if estimator.n_components > MOST_COMPONENTS:
        raise ValueError(f"n_components can be at most {MOST_COMPONENTS:,}.")
    if estimator.n_jobs == 0:
        raise ValueError("n_jobs can't be 0. Give a number of threads, or None for all cores.")
    if not (estimator.callback is None or callable(estimator.callback)):
        raise ValueError(f"callback must be a function or None; got {estimator.callback!r}.")
    method = estimator.init_params
    if (
        method not in ("auto", *METHODS)
        if isinstance(method, str)
        else not hasattr(method, "shape") and not isinstance(method, list | tuple)
    ):
        raise ValueError(
            f"init_params must be one of auto, {', '.join(METHODS)}, or a component's number for "
            f"each row; got {method!r}."
        )


def fixed_names(fixed: Any) -> frozenset[str]:
    try:
        return frozenset([fixed] if isinstance(fixed, str) else fixed or ())
    except TypeError:
        raise ValueError(f'fixed must be names, such as ("weights",); got {fixed!r}.') from None
