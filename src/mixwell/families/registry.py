"""Every family by its name. The order is that of the factors of a mixed table."""

from typing import Any

from mixwell.families.base import Family
from mixwell.families.categorical import Categorical
from mixwell.families.gamma import Gamma
from mixwell.families.gaussian import Gaussian
from mixwell.families.multinomial import Multinomial
from mixwell.families.poisson import Poisson
from mixwell.families.product import Product
from mixwell.families.regression import Regression
from mixwell.families.student import Student
from mixwell.messages import Message, Setting

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, Student, Poisson, Categorical, Multinomial, Gamma, Regression, Product)
}


def family_named(name: Any) -> type[Family]:
    if not isinstance(name, str) or name.lower() not in FAMILIES:
        need = f" must be one of {', '.join(FAMILIES)}; got {name!r}."
        raise ValueError(Message(Setting("family"), need))
    return FAMILIES[name.lower()]
