"""`partial_fit`: a full fit of the first rows, and then one step of stepwise EM for each batch."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mixwell._types import Array
from mixwell.compute.rows import Rows
from mixwell.data import tables
from mixwell.data.blocks import Reader
from mixwell.data.dataset import total_constant
from mixwell.engine.batch import Statistics
from mixwell.engine.fitting import sample_size
from mixwell.engine.passes import Pass
from mixwell.engine.pool import flaws_of
from mixwell.engine.stepwise import Stepwise
from mixwell.estimators import notes
from mixwell.estimators.fitted import generator
from mixwell.estimators.model import Model
from mixwell.estimators.widening import widened
from mixwell.families.profile import profile_of
from mixwell.sources.base import Chunk, InMemory, Source

_DRAWN_ROWS = 500  # from a model, to learn the scales of its columns


@dataclass(frozen=True)
class _Stream:
    """`early` holds every batch while the rows are still too few to search on.

    They are fitted afresh once there are `refit_at`, so a poor first batch leaves no trace.
    """

    steps: Stepwise | None = None
    early: tuple[Chunk, ...] = ()
    n_early: int = 0
    refit_at: int = 0
    survey: tuple[float, float] = (0.0, 0.0)  # the total of the survey weights, and their number


def partial_fit(estimator: Any, X: Any, **per_row: Any) -> None:
    """A batch that is refused leaves the estimator as it was."""
    with estimator._working():
        if not estimator.__sklearn_is_fitted__():
            _begin(estimator, X, per_row)
            return
        model, chunks = estimator._model, estimator._open(X, **per_row)
        if model.size != estimator.n_components:
            raise ValueError(
                f"n_components is {estimator.n_components}, but the model so far has {model.size}. "
                "Call fit to start afresh."
            )
        stream = model.stream or _Stream()
        if stream.early and isinstance(chunks, InMemory):
            chunk = chunks.first()
            chunk = replace(
                chunk, table=model.encoding.select(tables.as_table(chunk.table), model.owner)
            )
            stream = replace(
                stream, early=(*stream.early, _kept(chunk)), n_early=stream.n_early + _length(chunk)
            )
            if stream.n_early >= stream.refit_at:
                model.reader.block(chunk)  # so that an error counts rows from this batch's first
                _fit_early(estimator, stream.early)
                return
        elif stream.early:
            stream = replace(stream, early=())
        if wider := widened(estimator, model, chunks):
            _step(
                estimator, wider, chunks, stream if wider is model else replace(stream, steps=None)
            )
        elif stream.early:
            _fit_early(estimator, stream.early)
        else:
            _begin(estimator, X, per_row)
            estimator.notes_.append("A column proved to be continuous, so the fit began again.")


def _length(chunk: Chunk) -> int:
    return int(tables.as_table(chunk.table).shape[0])


def _kept(chunk: Chunk) -> Chunk:
    return copy.deepcopy(chunk)  # a reader of a stream may fill the same array again


def _begin(estimator: Any, X: Any, per_row: dict[str, Any]) -> None:
    chunks = estimator._open_to_fit(X, **per_row)
    if isinstance(chunks, InMemory) and isinstance(estimator.init_params, str):
        _fit_early(estimator, (chunks.first(),))
    else:
        _fit_afresh(estimator, X, **per_row)


def _fit_afresh(estimator: Any, X: Any, **per_row: Any) -> None:
    fresh, rng = copy.copy(estimator), generator(estimator.random_state)
    fresh.warm_start = False
    fresh._fit_data(fresh._read(X, rng, **per_row), rng)
    fresh.warm_start = estimator.warm_start
    estimator.__dict__ = vars(fresh)


def _fit_early(estimator: Any, early: tuple[Chunk, ...]) -> None:
    n_rows = sum(map(_length, early))
    # Fewer rows than components still give a model to predict with.
    repeats = -(-estimator.n_components // max(n_rows, 1))
    _fit_afresh(estimator, InMemory(*_alike(early) * repeats))
    estimator.n_rows_ /= repeats
    estimator.log_likelihood_ /= repeats
    model = estimator._model
    if n_rows < (enough := sample_size(model.family, model.size)):
        stream = _Stream(None, tuple(map(_kept, early)), n_rows, min(2 * n_rows, enough))
        estimator._published = replace(model, stream=stream), estimator._published[1]


def _alike(chunks: tuple[Chunk, ...]) -> tuple[Chunk, ...]:
    """What is given for the rows of any chunk, is given for all."""
    for name, neutral in ("sample_weight", 1), ("survey_weight", 1), ("labels", -1):
        if any(chunk.per_row.get(name) is not None for chunk in chunks):
            chunks = tuple(_filled(chunk, name, neutral) for chunk in chunks)
    return chunks


def _filled(chunk: Chunk, name: str, neutral: int) -> Chunk:
    filler: dict[str, Any] = {name: np.full(_length(chunk), neutral)}
    return (
        replace(chunk, per_row=chunk.per_row | filler) if chunk.per_row.get(name) is None else chunk
    )


def _step(estimator: Any, model: Model, chunks: Source, stream: _Stream) -> None:
    steps = stream.steps or _resumed(estimator, model)
    found = list(chunks.map(partial(_measure, model.reader, steps.next_pass())))
    stats, (constant, n_given, surveyed) = (
        sum(column[1:], column[0]) for column in zip(*found, strict=True)
    )
    if not n_given:
        return
    n_rows = float(stats.total_weight[0, 0])
    if surveyed:  # relative to all survey weights so far
        stream = replace(stream, survey=(stream.survey[0] + n_rows, stream.survey[1] + n_given))
        n_rows *= stream.survey[1] / stream.survey[0]
    steps = steps.after(stats, n_rows, constant)
    if not np.isfinite(steps.batch.params).all():
        raise ValueError("The batch lies too far from the model for floating-point numbers.")
    _publish(estimator, model, replace(stream, steps=steps))


def _resumed(estimator: Any, model: Model) -> Stepwise:
    family = model.family
    if not hasattr(family, "profile"):
        drawn = model.draw(_DRAWN_ROWS, np.random.default_rng(0))[0]
        family = family.adapted(profile_of(Rows(drawn.astype(np.float64))))
    # Parameters that came from no data count as just enough rows to have been estimated.
    n_rows = getattr(estimator, "n_rows_", 2.0 * estimator.n_parameters_)
    mean_score = getattr(estimator, "log_likelihood_", np.nan) / n_rows
    return Stepwise.resumed(replace(model.mixture, family=family), model.batch, n_rows, mean_score)


def _measure(reader: Reader, step: Pass, chunk: Chunk) -> tuple[Statistics, Array]:
    block, size = reader.block(chunk), step.terms.shape[1]
    if (highest := block.labels.max(initial=-1)) >= size:
        raise ValueError(f"labels name the component {highest}, but the last is {size - 1}.")
    counts = (
        total_constant(reader, block),
        block.n_given,
        chunk.per_row.get("survey_weight") is not None,
    )
    return step.accumulate(reader.family_rows(block)), np.array(counts)


def _publish(estimator: Any, model: Model, stream: _Stream) -> None:
    steps, n_iter = stream.steps, getattr(estimator, "n_iter_", 0) + 1
    assert steps
    single = estimator.weights_.dtype == np.float32
    model = Model(model.encoding, steps.mixture, steps.batch, model.owner, stream=stream)
    estimator._publish(model, single)
    flaws = flaws_of(steps.mixture, steps.batch, steps.mass)[0]
    estimator.n_rows_, estimator.notes_ = steps.n_rows, notes.flaw_notes(flaws, model)
    estimator.n_iter_, estimator.n_passes_, estimator.converged_ = n_iter, 1, False
    estimator.lower_bound_, estimator.lower_bounds_ = steps.mean_score, [steps.mean_score]
    estimator.log_likelihood_ = steps.mean_score * steps.n_rows
    estimator.history_ = np.array([estimator.log_likelihood_])
    estimator.optima_ = notes.describe_optima(None, estimator.log_likelihood_, 1.0)
