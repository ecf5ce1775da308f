"""A fitted Gaussian or Student-t mixture as a probability distribution."""

from mixwell.estimators.base import BaseMixture


class Distribution(BaseMixture):
    pass
