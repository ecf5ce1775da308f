"""Choosing the number of components, the covariance structure and the family."""

from mixwell.selection.choosing import select
from mixwell.selection.result import Selection

__all__ = ["Selection", "select"]
