"""The path that EM takes, as one fitted estimator for each iteration."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mixwell._types import Array


def iterations(estimator: Any, X: Any, **fit_args: Any) -> list[Any]:
    """Fit the estimator, and return its state after each iteration, led by any start it was given.

    The components are in the order of the finished fit.
    """
    steps, callback = _start(estimator, X, fit_args), estimator.callback

    def keep(snapshot: Any) -> None:
        snapshot.callback = callback
        steps.append(snapshot)
        if callback:
            callback(snapshot)

    estimator.callback = keep
    try:
        estimator.fit(X, **fit_args)
    finally:
        estimator.callback = callback
    if not steps:
        return [copy.copy(estimator)]
    order = _order(steps[-1], estimator)
    return [_reordered(step, order) for step in steps]


def _start(estimator: Any, X: Any, fit_args: dict[str, Any]) -> list[Any]:
    given = getattr(estimator, f"{estimator.parameter_names[0]}_init", None) is not None
    if not (given or estimator._is_warm or not isinstance(estimator.init_params, str)):
        return []
    unmoved = copy.copy(estimator).set_params(max_iter=0, callback=None, verbose=0)
    unmoved.random_state = copy.deepcopy(estimator.random_state)
    return [unmoved.fit(X, **fit_args)]


def _order(last: Any, finished: Any) -> Array:
    """The last snapshot's component behind each of the fit's, which has sorted them."""
    own, other = (
        np.column_stack([e._model.batch.weights[0], e._model.batch.params[0]])
        for e in (finished, last)
    )
    return linear_sum_assignment(cdist(own, other, "cityblock"))[1]


def _reordered(step: Any, order: Array) -> Any:
    if (order == np.arange(len(order))).all():
        return step
    step, model = copy.copy(step), step._model
    names = "n_iter_", "converged_", "log_likelihood_", "history_"
    kept = {name: getattr(step, name) for name in names}
    weights, params = model.batch.weights[:, order].copy(), model.batch.params[:, order].copy()
    step._publish(replace(model, batch=model.batch._replace(weights=weights, params=params)))
    vars(step).update(kept)
    return step
