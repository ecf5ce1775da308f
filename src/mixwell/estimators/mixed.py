"""One mixture over continuous, categorical and count columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mixwell.data import tables
from mixwell.data.encoding import Encoding
from mixwell.data.levels import distinct_values, find_levels, given_levels
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.model import Model
from mixwell.estimators.settings import check_number
from mixwell.families.base import Family
from mixwell.families.categorical import Categorical
from mixwell.families.gaussian import Gaussian
from mixwell.families.mixed import Mixed
from mixwell.families.poisson import Poisson
from mixwell.families.structures import DEFAULT, Structure
from mixwell.families.student import Student
from mixwell.sources.base import Source

_CONTINUOUS = {"gaussian": Gaussian, "student": Student}
_KINDS = (*_CONTINUOUS, "poisson", "categorical")


class MixedMixture(BaseMixture):
    """A mixture for a table whose columns are of different kinds, with gaps in any.

    Within a component the continuous columns are jointly Gaussian or Student-t, and every other
    column is independent. It has the settings of `GaussianMixture` apart from `noise`, and this.

    Parameters
    ----------
    families : dict, optional
        `{column: "gaussian"}`, `"student"`, `"poisson"` or `"categorical"`. Of the columns that it
        leaves out, text and two-valued ones are categorical, and other numbers are Gaussian.

    Attributes
    ----------
    families_ : dict
        The family of every column.
    means_, covariances_, dofs_, rates_, probabilities_, categories_
        As in each family's own estimator, over that family's columns, if it has any.
    """

    column_kind = "any"
    parameter_names = ("means", "covariances", "dofs", "rates", "probabilities")
    description_names = ("categories",)
    families: Any
    covariance_type: str
    reg_covar: float | None
    transforms: Any

    def __init__(
        self,
        n_components: int = 1,
        *,
        families: Any = None,
        covariance_type: str = DEFAULT,
        reg_covar: float | None = None,
        transforms: Any = None,
        means_init: Any = None,
        covariances_init: Any = None,
        dofs_init: Any = None,
        rates_init: Any = None,
        probabilities_init: Any = None,
        tol: float | None = None,
        max_iter: int = 10_000,
        n_init: int | None = None,
        init_params: Any = "auto",
        weights_init: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        fixed: Any = (),
        n_jobs: int | None = None,
        callback: Callable[[Any], Any] | None = None,
    ) -> None:
        self._keep_settings(locals())

    def _check_settings(self) -> None:
        super()._check_settings()
        Structure.named(self.covariance_type)
        check_number("reg_covar", self.reg_covar, 0, optional=True)

    def _named_kinds(self, encoding: Encoding) -> dict[int, str]:
        if not isinstance(self.families, dict | None):
            raise ValueError(f'families must be like {{column: "poisson"}}; got {self.families!r}.')
        kinds = {encoding.place(column): kind for column, kind in (self.families or {}).items()}
        for j, kind in kinds.items():
            if kind not in _KINDS:
                raise ValueError(
                    f"The family of column {encoding.labels[j]} must be one of "
                    f"{', '.join(_KINDS)}; got {kind!r}."
                )
        if set(_CONTINUOUS) <= set(kinds.values()):
            raise ValueError("The continuous columns must be all gaussian or all student.")
        return kinds

    def _grouped(self, encoding: Encoding, kinds: dict[int, str]) -> Encoding:
        groups = {kind: sorted(j for j in kinds if kinds[j] == kind) for kind in _KINDS}
        encoding = replace(encoding, groups={kind: own for kind, own in groups.items() if own})
        encoding = encoding.with_transforms(self.transforms)
        for j in encoding.transforms:
            if kinds[j] not in _CONTINUOUS:
                raise ValueError(
                    f"Column {encoding.labels[j]} is {kinds[j]}, so it takes no transform."
                )
        return encoding

    def _encoding(self, chunks: Source, encoding: Encoding) -> Encoding:
        kinds, table = self._named_kinds(encoding), tables.as_table(chunks.first().table)
        continuous = "student" if "student" in kinds.values() else "gaussian"
        rest = [j for j in range(encoding.n_columns) if j not in kinds]
        values = distinct_values(chunks, [j for j in rest if tables.is_numeric(table, j)], 2)
        kinds |= {j: continuous if len(values.get(j, ())) > 2 else "categorical" for j in rest}
        encoding = self._grouped(encoding, kinds)
        return replace(
            encoding, levels=find_levels(chunks, encoding, encoding.groups.get("categorical", []))
        )

    def _encoding_of(self, parameters: dict[str, Any]) -> Encoding:
        if not isinstance(self.families, dict):
            raise ValueError("families must give the family of every column.")
        named = all(isinstance(column, str) for column in self.families)
        names = tuple(parameters.get("columns") or (self.families if named else ())) or None
        encoding = Encoding(len(self.families), names)
        encoding = self._grouped(encoding, self._named_kinds(encoding))
        if not (places := encoding.groups.get("categorical")):
            return encoding
        levels = given_levels(parameters.get("categories"), parameters.get("probabilities"))
        if len(levels) != len(places):
            raise ValueError(
                f"probabilities needs a table for each of the {len(places)} categorical columns."
            )
        return replace(encoding, levels=dict(zip(places, levels, strict=True)))

    def _family(self, encoding: Encoding) -> Mixed:
        def factor(kind: str, places: list[int]) -> Family:
            if kind == "categorical":
                return Categorical([len(encoding.levels[j]) for j in places], self._fixed)
            if kind == "poisson":
                return Poisson(len(places), self._fixed)
            return _CONTINUOUS[kind](
                len(places), self._fixed, self.covariance_type, float(self.reg_covar or 0)
            )

        return Mixed([factor(*group) for group in encoding.groups.items()])

    def _derived(self, model: Model) -> dict[str, Any]:
        encoding = model.encoding
        kinds = {j: kind for kind, places in encoding.groups.items() for j in places}
        columns = encoding.names or range(encoding.n_columns)
        derived: dict[str, Any] = {"families": {name: kinds[j] for j, name in enumerate(columns)}}
        if encoding.levels:
            derived["categories"] = [encoding.categories(j) for j in encoding.levels]
        return derived

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
