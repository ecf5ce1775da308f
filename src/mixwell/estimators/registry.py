"""The estimator behind each family's name."""

from mixwell.estimators.base import BaseMixture
from mixwell.estimators.categorical import CategoricalMixture
from mixwell.estimators.counts import MultinomialMixture, PoissonMixture
from mixwell.estimators.gaussian import GaussianMixture
from mixwell.estimators.mixed import MixedMixture
from mixwell.estimators.student import StudentMixture

ESTIMATORS: dict[str, type[BaseMixture]] = {
    "gaussian": GaussianMixture,
    "student": StudentMixture,
    "multinomial": MultinomialMixture,
    "poisson": PoissonMixture,
    "categorical": CategoricalMixture,
    "mixed": MixedMixture,
}


def estimator_class(family: str) -> type[BaseMixture]:
    if not isinstance(family, str) or family.lower() not in ESTIMATORS:
        raise ValueError(f"family must be one of {', '.join(ESTIMATORS)}; got {family!r}.")
    return ESTIMATORS[family.lower()]


def family_title(estimator: BaseMixture) -> str:
    name = family_name(estimator)
    adjective = {"student": "Student-t", "mixed": "Mixed-type"}.get(name, name.capitalize())
    return f"{adjective} mixture" if name in ESTIMATORS else name


def family_name(estimator: BaseMixture) -> str:
    """The registered name, or the class's own for a family that a user added."""
    names = (name for name, known in ESTIMATORS.items() if isinstance(estimator, known))
    return next(names, type(estimator).__name__)
