"""The Gaussian mixture."""

from collections.abc import Callable
from typing import Any

from mixwell.data.encoding import Encoding
from mixwell.estimators.continuous import ContinuousMixture
from mixwell.families.gaussian import Gaussian
from mixwell.families.structures import DEFAULT


class GaussianMixture(ContinuousMixture):
    """A mixture of Gaussians, which replaces scikit-learn's by a change of import.

    Parameters
    ----------
    n_components : int
    covariance_type : "full", "tied", "diag", "spherical", or a name from "EII" to "VVV"
    reg_covar : float, optional
        Added to every variance. By default there is only a floor, on each column's own scale.
    means_init, precisions_init, covariances_init, weights_init : array, optional
        A start, in the shapes of the attributes.
    noise : bool
        Add a uniform component that takes outliers.
    transforms : dict, optional
        `{column: "log"}`, `"asinh"` or `("asinh", cofactor)`, for skewed columns.
    tol : float, optional
        Stop when a step changes the mean log-likelihood by less. By default, the fit goes on until
        the gain that remains is estimated to be negligible.
    init_params : "auto", "kmeans", "k-means++", "random", "random_from_data" or a partition
    n_init : int, optional
        The number of starts. By default it follows the size of the problem.
    fixed : names among "weights", "means" and "covariances"
        Parameters to hold at their starting values.
    accelerate : bool
        Extrapolate EM's steps where that raises the likelihood.
    callback : function, optional
        Called after each iteration with a fitted copy of the estimator.
    max_iter, warm_start, random_state, verbose, verbose_interval, n_jobs
        As in scikit-learn. `n_jobs` counts threads; None takes all that the environment allows.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : array
    log_likelihood_ : float
        The total over all rows. `history_` has it after each iteration.
    optima_ : list of dict
        The distinct optima found, how many starts reached each, and why one was passed over.
    notes_ : list of str
        What to know about the data or the fit.
    """

    parameter_names = ("means", "covariances")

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

    def _family(self, encoding: Encoding) -> Gaussian:
        return Gaussian(*self._family_arguments(encoding))
