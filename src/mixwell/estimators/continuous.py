"""What the Gaussian and Student-t estimators share."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.data.blocks import by_row
from mixwell.data.dataset import Dataset
from mixwell.data.encoding import Encoding
from mixwell.data.redundancy import Redundancy, find_redundancy
from mixwell.estimators.distribution import Distribution
from mixwell.estimators.model import Model
from mixwell.estimators.settings import check_flag, check_number
from mixwell.families.base import Family
from mixwell.families.checks import checked_array
from mixwell.families.gaussian import Gaussian
from mixwell.families.layouts import Layout
from mixwell.families.structures import DEFAULT, Structure
from mixwell.sources.base import Source

_MOST_VALUES = 2e9  # in all covariance matrices together: 16 GB


class ContinuousMixture(Distribution):
    covariance_type: str
    reg_covar: float | None
    precisions_init: Any
    transforms: Any
    column_kind = "measurements"
    editable_names = ("precisions_cholesky",)
    description_names = ("noise_box",)

    def _check_settings(self) -> None:
        super()._check_settings()
        Structure.named(self.covariance_type)
        check_number("reg_covar", self.reg_covar, 0, optional=True)
        check_flag("noise", self.noise)

    def _family_arguments(self, encoding: Encoding) -> tuple[Any, ...]:
        n = len(encoding.used)
        if Layout(self.covariance_type).holds_matrices and self.n_components * n * n > _MOST_VALUES:
            raise ValueError(
                f"{self.n_components} covariance matrices of {n:,} columns are too large. "
                'Use covariance_type="diag".'
            )
        return n, self._fixed, self.covariance_type, float(self.reg_covar or 0)

    def _encoding(self, chunks: Source, encoding: Encoding) -> Encoding:
        return encoding.with_transforms(self.transforms)

    def _settled(self, data: Dataset) -> Encoding:
        encoding = data.encoding
        # A ridge or fixed values of the user's own are meant for all columns.
        if not self.reg_covar and not self._fixed & {"means", "covariances"}:
            linear = Structure.named(self.covariance_type).affine
            found = find_redundancy(data.sample.values, data.ranges, linear)
            if (
                found
                and not data.whole
                and found.slopes.any()
                and data.source.total(partial(_exceptions, found))
            ):
                found = find_redundancy(data.sample.values, data.ranges, linear=False)
            encoding = replace(encoding, redundancy=found)
        return replace(encoding, box=data.ranges[:2, encoding.used]) if self.noise else encoding

    def _described(self, parameters: dict[str, Any]) -> Encoding:
        encoding = super()._described(parameters)
        if not self.noise:
            return encoding
        return replace(
            encoding,
            box=checked_array(parameters.get("noise_box"), (2, encoding.n_columns), "noise_box"),
        )

    def _inits(self, encoding: Encoding) -> dict[str, Any]:
        inits = super()._inits(encoding)
        if self.precisions_init is not None:
            if "covariances" in inits:
                raise ValueError("Give covariances_init or precisions_init, not both.")
            layout, shape = Layout(self.covariance_type), (self.n_components, encoding.n_columns)
            inits["covariances"] = layout.inverse(
                layout.checked(self.precisions_init, *shape, "precisions_init")
            )
        return inits

    def _accept(
        self, name: str, given: Any, family: Family, encoding: Encoding, label: str
    ) -> Array:
        size, n, used = self.n_components, encoding.n_columns, encoding.used
        if encoding.redundancy and name == "means":
            given = checked_array(given, (size, n), label)[:, used]
        if encoding.redundancy and name == "covariances":
            layout = Layout(self.covariance_type)
            matrices = layout.matrices(checked_array(given, layout.shape(size, n), label), size, n)
            given = layout.export(matrices[:, used][:, :, used])
        return super()._accept(name, given, family, encoding, label)

    def _export(self, model: Model) -> dict[str, Any]:
        exported, family = super()._export(model), model.family
        assert isinstance(family, Gaussian)
        if redundancy := model.encoding.redundancy:
            matrices = redundancy.restore_covariances(family.matrices(model.batch.params[0]))
            exported["means"] = redundancy.restore(exported["means"])
            if family.layout.name != "spherical":
                exported["covariances"] = family.layout.export(matrices)
        return exported

    def _derived(self, model: Model) -> dict[str, Any]:
        family = model.family
        assert isinstance(family, Gaussian)
        layout = family.layout
        if model.encoding.redundancy:  # whose slopes make even a diagonal model's matrices full
            name = DEFAULT if layout.holds_matrices and layout.diagonal else layout.name
            family = Gaussian(model.encoding.n_columns, covariance_type=name)
            shown = self._export(model)["covariances"]
            factors = family.precision_factors(
                family.layout.stored(shown, model.size, family.n_columns)
            )
        else:
            factors = family.factors(model.step.terms[0])
        upper = layout.export(factors if family.diagonal else factors.swapaxes(1, 2))
        precisions = layout.square(upper)
        derived: dict[str, Any] = {"precisions": precisions, "precisions_cholesky": upper}
        if model.mixture.noise:
            derived["noise_weight"] = model.noise_weight
        return derived

    def _edited(self, parameters: dict[str, Any], changed: set[str]) -> dict[str, Any]:
        """scikit-learn scores from `precisions_cholesky_`, so users set that alone."""
        if "covariances" in changed or "precisions_cholesky" not in changed:
            return parameters
        layout, upper = Layout(self.covariance_type), np.asarray(parameters["precisions_cholesky"])
        return parameters | {"covariances": layout.inverse(layout.square(upper))}

    def _notes(self, data: Dataset, model: Model) -> list[str]:
        notes, n = super()._notes(data, model), model.family.n_columns
        if not Structure.named(self.covariance_type).diagonal and data.n_rows < 2 * (n + 1):
            notes.append(
                f"There are too few rows ({data.n_rows:g}) for a covariance matrix of {n} columns, "
                'so it is singular or nearly so. covariance_type="diag" needs fewer.'
            )
        return notes


def _exceptions(redundancy: Redundancy, rows: Rows) -> int:
    """How many rows break a relation that held in the sample."""
    return int(
        by_row(lambda x: (redundancy.squared_errors(x) > 1e4).any(axis=1), rows.values).sum()
    )
