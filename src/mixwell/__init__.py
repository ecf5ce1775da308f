"""Mixture models by EM: the right answer by default, fast, from 100 rows to a cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mixwell.estimators.categorical import CategoricalMixture as CategoricalMixture
    from mixwell.estimators.counts import MultinomialMixture as MultinomialMixture
    from mixwell.estimators.counts import PoissonMixture as PoissonMixture
    from mixwell.estimators.gaussian import GaussianMixture as GaussianMixture
    from mixwell.estimators.mixed import MixedMixture as MixedMixture
    from mixwell.estimators.student import StudentMixture as StudentMixture

__version__ = "0.1.0"

# Each name is imported on first use, so that `mixwell --help` loads nothing heavy.
_HOMES = {
    "CategoricalMixture": "estimators.categorical",
    "GaussianMixture": "estimators.gaussian",
    "MixedMixture": "estimators.mixed",
    "MultinomialMixture": "estimators.counts",
    "PoissonMixture": "estimators.counts",
    "StudentMixture": "estimators.student",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mixwell' has no attribute {name!r}")
    return getattr(import_module(f"mixwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
