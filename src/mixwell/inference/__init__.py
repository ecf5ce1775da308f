"""How sure a fit is: the bootstrap, and the test for one more component."""

from mixwell.inference.likelihood_ratio import LikelihoodRatioTest, likelihood_ratio_test
from mixwell.inference.resampling import Bootstrap, bootstrap

__all__ = ["Bootstrap", "LikelihoodRatioTest", "bootstrap", "likelihood_ratio_test"]
