"""The path that EM takes, as one result for each iteration."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.model.fitting import fit
from mixwell.model.result import Result, as_result
from mixwell.model.spec import Spec


def iterations(
    spec: Spec, X: Any, previous: Result | None = None, **per_row: Any
) -> tuple[Result, list[Result]]:
    """The fit, and its state after each iteration, led by any start that it was given.

    The components are in the order of the finished fit.
    """
    steps, callback = [], spec["callback"]
    if (
        previous
        or spec.parameter_names[0] in spec.starts
        or not isinstance(spec["init_params"], str)
    ):
        seed = copy.deepcopy(spec["random_state"])
        unmoved = spec.replace(max_iter=0, callback=None, verbose=0, random_state=seed)
        steps.append(fit(unmoved, X, previous, **per_row))

    def keep(snapshot: Any) -> None:
        steps.append(replace(as_result(snapshot), spec=spec))
        if callback:
            callback(snapshot)

    result = replace(fit(spec.replace(callback=keep), X, previous, **per_row), spec=spec)
    if not steps:
        return result, [result]
    # The fit has sorted the components of its last step.
    own, last = (one.model.batch.params[0] for one in (result, steps[-1]))
    order = np.array([np.abs(last - component).sum(axis=1).argmin() for component in own])
    if len(set(order)) < len(order) or (order == np.arange(len(order))).all():
        return result, steps
    models = (replace(step.model, batch=step.model.batch.reordered(order)) for step in steps)
    return result, [replace(step, model=model) for step, model in zip(steps, models, strict=True)]
