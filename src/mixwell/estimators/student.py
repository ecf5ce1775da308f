"""The Student-t mixture."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mixwell._types import Array
from mixwell.data.encoding import Encoding
from mixwell.estimators.continuous import ContinuousMixture
from mixwell.estimators.model import Model
from mixwell.estimators.settings import check_flag
from mixwell.families.structures import DEFAULT
from mixwell.families.student import Student
from mixwell.sources.base import Chunk


class StudentMixture(ContinuousMixture):
    """A mixture of Student-t distributions, which outliers can't pull away.

    It has the settings and attributes of `GaussianMixture`, where `covariances_` holds the scale
    matrices, and these.

    Parameters
    ----------
    dofs_init : float or array, optional
        The degrees of freedom to start from, or to keep with `fixed=("dofs",)`.
    shared_dof : bool
        Estimate one value for all components.

    Attributes
    ----------
    dofs_ : array
        Between 0.05 and 1e6, which is a Gaussian in all but name.
    """

    parameter_names = ("means", "covariances", "dofs")
    shared_dof: bool

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = DEFAULT,
        reg_covar: float | None = None,
        means_init: Any = None,
        precisions_init: Any = None,
        covariances_init: Any = None,
        noise: bool = False,
        transforms: Any = None,
        dofs_init: Any = None,
        shared_dof: bool = False,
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
        check_flag("shared_dof", self.shared_dof)

    def _family(self, encoding: Encoding) -> Student:
        return Student(*self._family_arguments(encoding), shared_dof=self.shared_dof)

    def robust_weights(self, X: Any) -> Any:
        """How much each row counts towards the means: about 1 as a rule, near 0 for an outlier."""
        return self._by_row(partial(_robust_weights, self._model), X)


def _robust_weights(model: Model, chunk: Chunk) -> Array:
    assert isinstance(model.family, Student)
    rows = model.rows(chunk)[0].on_host()
    posterior = model.step.evaluate(rows, "posterior").posterior
    return model.family.discounts(model.step.terms, rows, posterior[:, : model.size])
