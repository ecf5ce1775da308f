"""Choosing the number of components, the covariance structure and the family."""

from mixwell.selection.choosing import rank
from mixwell.selection.ranking import Ranking

__all__ = ["Ranking", "rank"]
