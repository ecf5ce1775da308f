"""An elliptical family's parameters over all columns, where it was fitted without some."""

from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.data.encoding import Encoding
from mixwell.data.redundancy import Redundancy
from mixwell.families.checks import checked_array
from mixwell.families.gaussian import Gaussian
from mixwell.families.structures import DEFAULT


def restored(family: Any, params: Array, redundancy: Redundancy) -> dict[str, Any]:
    fields = {"means": redundancy.restore(family.location(params))}
    if family.layout.name != "spherical":
        matrices = redundancy.restore_covariances(family.matrices(params))
        fields["covariances"] = family.layout.export(matrices)
    return fields


def reduced(family: Any, name: str, given: Any, size: int, encoding: Encoding, label: str) -> Any:
    """The inverse of `restored`, for one field."""
    layout, n, used = family.layout, encoding.n_columns, encoding.used
    if name == "means":
        return checked_array(given, (size, n), label)[:, used]
    if name == "covariances":
        matrices = layout.matrices(checked_array(given, layout.shape(size, n), label), size, n)
        return layout.export(matrices[:, used][:, :, used])
    return given


def derived(family: Any, covariances: Array, size: int) -> dict[str, Any]:
    """The precisions. The columns' slopes make even a diagonal model's matrices full."""
    layout = family.layout
    name = DEFAULT if layout.holds_matrices and layout.diagonal else layout.name
    whole = Gaussian(1 if name == "spherical" else covariances.shape[-1], covariance_type=name)
    stored = whole.layout.stored(covariances, size, whole.n_columns).reshape(size, -1)
    params = np.hstack([np.zeros((size, whole.n_columns)), stored])
    return whole.derived(whole.prepare(params[None], np.array([[size]]))[0])
