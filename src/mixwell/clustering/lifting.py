"""A model of the standardised features, as a model of the user's own columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.clustering.columns import Features
from mixwell.clustering.ladder import Rung
from mixwell.data.encoding import Encoding
from mixwell.data.redundancy import Redundancy
from mixwell.engine.batch import Batch, make_plan
from mixwell.model.model import Model
from mixwell.model.spec import Spec

_LEAST_RESIDUAL = 1e-3


def lifted(spec: Spec, encoding: Encoding, features: Features, rung: Rung) -> tuple[Spec, Model]:
    family: Any = rung.mixture.family
    params, kept, axes = rung.batch.params[0], features.kept, features.axes
    means, matrices, structure = family.location(params), family.matrices(params), rung.structure
    if axes is not None:  # all components share what the axes leave, so it moves no row
        left = (len(kept) - features.rows.values.var(axis=0).sum()) / (len(kept) - axes.shape[1])
        rest = max(left, _LEAST_RESIDUAL) * (np.eye(len(kept)) - axes @ axes.T)
        means, matrices = means @ axes.T, axes @ matrices @ axes.T + rest
        structure = "tied" if structure == "EEE" else "full"
    scale, encoding = features.scale[kept], _narrowed(encoding, features)
    transforms = {encoding.keys[j]: own.spec() for j, own in encoding.transforms.items()}
    spec = spec.replace(
        n_components=rung.size, covariance_type=structure, transforms=transforms or None
    )
    mixture: Any = spec.mixture(encoding)
    layout = mixture.family.layout
    stored = layout.stored(layout.export(matrices * scale * scale[:, None]), rung.size, len(kept))
    params = np.hstack([features.centre[kept] + scale * means, stored.reshape(rung.size, -1)])
    batch = Batch(rung.batch.weights.copy(), params[None], make_plan(rung.size))
    return spec, Model(encoding, mixture, batch, "MixtureClustering")


def _narrowed(encoding: Encoding, features: Features) -> Encoding:
    """Columns that weren't fitted are left out by name, or else are the same in all components."""
    kept, transforms = features.kept, features.transforms
    if encoding.names:
        own = {i: transforms[j] for i, j in enumerate(kept.tolist()) if j in transforms}
        return Encoding(len(kept), tuple(encoding.names[j] for j in kept), transforms=own)
    if not len(rest := np.setdiff1d(np.arange(encoding.n_columns), kept)):
        return replace(encoding, transforms=transforms)
    slopes = np.zeros((len(rest), len(kept)))
    aside = Redundancy(kept, rest, slopes, features.centre[rest], features.scale[rest] ** 2)
    return replace(encoding, transforms=transforms, redundancy=aside)
