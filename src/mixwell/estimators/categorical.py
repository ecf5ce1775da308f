"""Latent class analysis."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mixwell.data.encoding import Encoding
from mixwell.data.levels import find_levels, given_levels
from mixwell.estimators.base import BaseMixture
from mixwell.estimators.model import Model
from mixwell.families.categorical import Categorical
from mixwell.sources.base import Source


class CategoricalMixture(BaseMixture):
    """Latent classes over columns of text, integers or booleans, with gaps.

    It has the common settings of `GaussianMixture`, and `probabilities_init`. A level that the fit
    never saw counts as a gap.

    Attributes
    ----------
    categories_ : list of arrays
        Each column's levels, sorted.
    probabilities_ : list of arrays of (components, levels)
        One for each column.
    """

    column_kind = "categories"
    parameter_names = ("probabilities",)
    description_names = ("categories",)

    def __init__(
        self,
        n_components: int = 1,
        *,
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

    def _encoding(self, chunks: Source, encoding: Encoding) -> Encoding:
        return replace(encoding, levels=find_levels(chunks, encoding, range(encoding.n_columns)))

    def _encoding_of(self, parameters: dict[str, Any]) -> Encoding:
        levels = given_levels(parameters.get("categories"), parameters.get("probabilities"))
        return Encoding(len(levels), levels=dict(enumerate(levels)))

    def _family(self, encoding: Encoding) -> Categorical:
        return Categorical([len(levels) for levels in encoding.levels.values()], self._fixed)

    def _derived(self, model: Model) -> dict[str, Any]:
        return {"categories": [model.encoding.categories(j) for j in model.encoding.levels]}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
