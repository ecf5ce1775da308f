"""An estimator's parameters: as public attributes, and as the model that computes with them."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from mixwell._types import Array
from mixwell.data.encoding import Encoding
from mixwell.engine.batch import Batch, Mixture, make_plan
from mixwell.estimators.fitted import FittedMixture
from mixwell.estimators.model import Model
from mixwell.estimators.settings import fixed_names
from mixwell.families.base import Family
from mixwell.families.checks import checked_shares


class ParametrisedMixture(FittedMixture):
    """Attributes may be float32 or set by users, so the float64 model is kept beside them."""

    parameter_names: ClassVar[tuple[str, ...]]  # the family's fields
    editable_names: ClassVar[tuple[str, ...]] = ()  # derived attributes that `_edited` reads
    n_components: int
    fixed: Any
    noise = False
    _published: tuple[Model, dict[str, Any]] | None = None

    @abstractmethod
    def _family(self, encoding: Encoding) -> Family:
        """The family over the encoding's `used` columns."""

    @property
    def _fixed(self) -> frozenset[str]:
        return fixed_names(self.fixed)

    def _accept(
        self, name: str, given: Any, family: Family, encoding: Encoding, label: str
    ) -> Array:
        """One parameter in the family's form, from the form that users see."""
        if name == "weights":
            return checked_shares(given, (self.n_components,), label, rest=self.noise)
        return family.accept(name, given, self.n_components, label)

    def _export(self, model: Model) -> dict[str, Any]:
        """The weights and the family's parameters as users see them, in float64."""
        return {
            "weights": model.batch.weights[0].copy(),
            **model.family.export(model.batch.params[0]),
        }

    def _derived(self, model: Model) -> dict[str, Any]:
        """Further attributes that follow from the parameters, named without the underscore."""
        return {}

    def _build(self, encoding: Encoding, parameters: Mapping[str, Any], suffix: str = "") -> Model:
        """The inverse of `_export`, with checks."""
        family = self._family(encoding)
        given = {}
        for name in ("weights", *family.fields):
            if parameters.get(name) is None:
                raise ValueError(f"{name}{suffix} is missing.")
            given[name] = self._accept(name, parameters[name], family, encoding, name + suffix)
        params = np.hstack([given[name].reshape(self.n_components, -1) for name in family.fields])
        batch = Batch(given["weights"][None], params[None], make_plan(self.n_components))
        return Model(encoding, Mixture(family, self.noise), batch, type(self).__name__)

    def _publish(self, model: Model, single: bool = False) -> None:
        """Set the attributes of the parameters: in float32 if `single` and they fit into it."""
        exported = self._export(model)
        values = exported | self._derived(model)
        if single:
            with np.errstate(over="ignore", under="ignore"):
                rounded = {
                    name: v if name == "categories" else _to_single(v) for name, v in values.items()
                }
            if all(
                np.isfinite(v).all()
                for v in rounded.values()
                if getattr(v, "dtype", 0) == np.float32
            ):
                values = rounded
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.__dict__.update({name + "_": value for name, value in values.items()})
        self._published = (
            model,
            {name + "_": copy.deepcopy(values[name]) for name in (*exported, *self.editable_names)},
        )
        self._stream = None
        self.n_features_in_ = model.encoding.n_columns
        if model.encoding.names:
            self.feature_names_in_ = np.array(model.encoding.names, object)
        self.n_parameters_ = model.mixture.n_parameters(model.size)

    @property
    def _model(self) -> Model:
        """The fitted model, or the one that the attributes describe if the user has set them."""
        attributes = vars(self)
        if self._published and all(
            _same(attributes.get(k), v) for k, v in self._published[1].items()
        ):
            return self._published[0]
        if "weights_" not in attributes:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        parameters = {name[:-1]: value for name, value in attributes.items() if name.endswith("_")}
        kept = self._published[1] if self._published else {}
        changed = {
            n for n, v in parameters.items() if n + "_" not in kept or not _same(v, kept[n + "_"])
        }
        parameters, edited = self._edited(parameters, changed), copy.copy(self)
        edited.n_components = len(parameters["weights"])
        if self._published:
            return edited._build(self._published[0].encoding, parameters, "_")
        return edited._build(edited._encoding_of(parameters), parameters, "_")

    def _edited(self, parameters: dict[str, Any], changed: set[str]) -> dict[str, Any]:
        """The parameters that attributes imply, of which the user has set those `changed`."""
        return parameters

    def __sklearn_is_fitted__(self) -> bool:
        return "weights_" in vars(self)

    def _encoding_of(self, parameters: dict[str, Any]) -> Encoding:
        """The columns that parameters imply, where no data have shown them."""
        name = self.parameter_names[0]
        if parameters.get(name) is None:
            raise ValueError(f"{name} is missing.")
        try:
            shape = np.shape(parameters[name])
        except ValueError:
            raise ValueError(f"{name} must have the same length for each component.") from None
        return Encoding(shape[1] if len(shape) > 1 else 1)

    @classmethod
    def from_parameters(
        cls, weights: Any = None, *values: Any, columns: Any = None, **named: Any
    ) -> Self:
        """A fitted estimator with the given parameters.

        They are named like the attributes without the underscore, or follow `weights` in the
        order of `parameter_names`. `columns` names the columns; other keywords are settings.
        """
        parameters = dict(zip(cls.parameter_names, values, strict=False))
        settings = {name: named.pop(name) for name in cls._get_param_names() if name in named}
        if unknown := named.keys() - {*cls.parameter_names, *cls.description_names}:
            raise TypeError(f"{cls.__name__} has no parameter or setting {min(unknown)!r}.")
        if np.ndim(weights) != 1 or not len(weights):
            raise ValueError("weights must have one number for each component.")
        parameters |= named | {"weights": weights, "columns": columns}
        estimator = cls(**{"n_components": len(weights), **settings})
        estimator._publish(estimator._build(estimator._described(parameters), parameters))
        estimator.notes_ = []
        return estimator

    description_names: ClassVar[tuple[str, ...]] = ()  # what else `from_parameters` takes
    notes_: list[str]

    def _described(self, parameters: dict[str, Any]) -> Encoding:
        encoding, columns = self._encoding_of(parameters), parameters["columns"]
        if columns is not None:
            if (
                len(set(map(str, columns))) != encoding.n_columns
                or len(columns) != encoding.n_columns
            ):
                raise ValueError(
                    f"columns must be {encoding.n_columns} different names; got {columns!r}."
                )
            encoding = replace(encoding, names=tuple(map(str, columns)))
        return encoding.with_transforms(getattr(self, "transforms", None))


def _to_single(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_to_single, value))
    return value.astype(np.float32) if getattr(value, "dtype", None) == np.float64 else value


def _same(value: Any, kept: Any) -> bool:
    if isinstance(kept, list):
        return isinstance(value, list) and len(value) == len(kept) and all(map(_same, value, kept))
    return (
        isinstance(value, np.ndarray)
        and value.shape == kept.shape
        and value.tobytes() == kept.tobytes()
    )
