"""Mixture models by EM: the right answer by default, fast, from 100 rows to a cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mixwell.estimators.base import BaseMixture as BaseMixture
    from mixwell.estimators.categorical import CategoricalMixture as CategoricalMixture
    from mixwell.estimators.counts import MultinomialMixture as MultinomialMixture
    from mixwell.estimators.counts import PoissonMixture as PoissonMixture
    from mixwell.estimators.gaussian import GaussianMixture as GaussianMixture
    from mixwell.estimators.mixed import MixedMixture as MixedMixture
    from mixwell.estimators.student import StudentMixture as StudentMixture
    from mixwell.families.base import Family as Family
    from mixwell.inference import bootstrap as bootstrap
    from mixwell.inference import likelihood_ratio_test as likelihood_ratio_test
    from mixwell.many import fit_many as fit_many
    from mixwell.presentation.animation import animate as animate
    from mixwell.presentation.report import report as report
    from mixwell.presentation.steps import iterations as iterations
    from mixwell.presentation.truth import compare as compare
    from mixwell.selection import select as select
    from mixwell.storage import load as load

__version__ = "0.1.0"

# Each name is imported on first use, so that `mixwell --help` loads nothing heavy.
_HOMES = {
    "CategoricalMixture": "estimators.categorical",
    "GaussianMixture": "estimators.gaussian",
    "MixedMixture": "estimators.mixed",
    "MultinomialMixture": "estimators.counts",
    "PoissonMixture": "estimators.counts",
    "StudentMixture": "estimators.student",
    "BaseMixture": "estimators.base",
    "Family": "families.base",
    "bootstrap": "inference",
    "fit_many": "many",
    "likelihood_ratio_test": "inference",
    "load": "storage",
    "select": "selection",
    "animate": "presentation.animation",
    "compare": "presentation.truth",
    "iterations": "presentation.steps",
    "report": "presentation.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mixwell' has no attribute {name!r}")
    return getattr(import_module(f"mixwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
