"""Checks of a fit against its data that only some families allow."""

from typing import Any

from mixwell.data.dataset import Dataset
from mixwell.estimators.model import Model


def notes(data: Dataset, model: Model) -> list[str]:
    return []


def measures(data: Dataset, model: Model, log_likelihood: float) -> dict[str, Any]:
    """Further attributes of the fitted estimator."""
    return {}
