"""Showing a fit's iterations to `callback` and `verbose`."""

import copy
import time
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.data.dataset import Dataset
from mixwell.engine.batch import Batch, Mixture
from mixwell.engine.stopping import ACCEPTED, LIKELIHOOD, N_ITER


class Watcher:
    """An observer of the kept start's run."""

    def __init__(self, estimator: Any, data: Dataset, mixture: Mixture) -> None:
        self.estimator, self.data, self.mixture = estimator, data, mixture
        self.history: list[float] = []
        self.began = time.perf_counter()

    def __call__(self, batch: Batch, progress: Array) -> None:
        if not progress[0, ACCEPTED] or progress[0, N_ITER] == 0:
            return
        self.history.append(float(progress[0, LIKELIHOOD]) + self.data.constant)
        estimator, n_iter = self.estimator, len(self.history)
        if estimator.verbose and n_iter % estimator.verbose_interval == 0:
            detail = (
                f"  log-likelihood {self.history[-1]:.6f}  {time.perf_counter() - self.began:.3f} s"
            )
            print(f"  Iteration {n_iter}{detail * (estimator.verbose > 1)}")
        if estimator.callback:
            snapshot = copy.copy(estimator)
            snapshot._publish(estimator._model_of(self.data, self.mixture, batch.single(0)))
            snapshot.n_iter_, snapshot.converged_ = n_iter, False
            snapshot.log_likelihood_, snapshot.history_ = self.history[-1], np.array(self.history)
            estimator.callback(snapshot)
