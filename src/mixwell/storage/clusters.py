"""What a clustering has beside its mixture, to and from a model file."""

from collections.abc import Mapping
from numbers import Integral
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from mixwell.clustering.columns import CHOICES, TREATMENTS
from mixwell.clustering.description import Description
from mixwell.clustering.result import Clustering, Doubt
from mixwell.clustering.tree import Tree
from mixwell.model.result import Result
from mixwell.storage.values import by_column, plain, typed

_N_STATISTICS = 4  # of a column of numbers: the quartiles and the mean
_Count = Annotated[int, Meta(ge=1)]
_Share = Annotated[float, Meta(ge=0, le=1.000001)]  # a mean of shares may round up
_Choice: Any = Literal[CHOICES]
_Treatment: Any = Literal[tuple(TREATMENTS)]


class _Tree(Struct):
    merges: list[tuple[int, int]]
    heights: list[float]


class _Doubt(Struct):
    resampled: list[_Share]
    restructured: list[_Share] | None
    counts: dict[_Count, _Share]


class _Settings(Struct, forbid_unknown_fields=True):
    n_clusters: _Count | None = None
    columns: dict[str, _Choice] | None = None
    names: list[str] | None = None
    random_state: Annotated[int, Meta(ge=0)] | None = None
    n_jobs: int | None = None


# Each key's type, how an error puts it, and what stands for it where it is absent.
_KEYS: dict[str, tuple[Any, str, Any]] = {
    "tree": (_Tree, "an object with merges and heights", None),
    "least_score": (float, "a number", -np.inf),
    "doubt": (_Doubt | None, "an object with resampled, restructured and counts", None),
    "treatments": (dict[str, _Treatment], "an object with each column's treatment", {}),
    "settings": (_Settings, "an object with settings of MixtureClustering", {}),
    "notes": (list[str], "a list of texts", []),
    "description": (Description | None, "a description of the clusters", None),
}


def entries_of(clustering: Clustering) -> dict[str, Any]:
    """The content of the key "clustering"."""
    settings = {k: v for k, v in clustering.settings.items() if v is not None}
    if not isinstance(settings.get("random_state"), Integral):  # a generator is not saved
        settings.pop("random_state", None)
    if "names" in settings:
        settings["names"] = list(map(str, settings["names"]))
    entries = {
        "of_component": clustering.of_component,
        "tree": clustering.tree._asdict(),
        "least_score": clustering.least_score,
        "doubt": clustering.doubt and clustering.doubt._asdict(),
        "treatments": clustering.treatments,
        "settings": settings,
        "notes": clustering.notes,
        "description": msgspec.to_builtins(clustering.description, enc_hook=plain),
    }
    return plain(entries)


def clustering_in(document: Mapping[str, Any], mixture: Result) -> Clustering | None:
    """The clusters of the mixture that was read from the document, if it has any."""
    if document.get("clustering") is None:
        return None
    given = typed(document["clustering"], dict, "clustering", "an object")
    found = {
        key: typed(given.get(key, absent), kind, f"clustering.{key}", need, spelt=True)
        for key, (kind, need, absent) in _KEYS.items()
    }
    size = mixture.model.size
    kind, need = Annotated[int, Meta(ge=1, le=size)], f"a whole number from 1 to {size}"
    n_clusters = typed(document.get("n_clusters"), kind, "n_clusters", need)
    if not found["least_score"] < np.inf:
        raise ValueError('clustering.least_score must be a finite number or "-inf".')
    settings = msgspec.structs.asdict(found["settings"])
    settings["columns"] = settings["columns"] and by_column(settings["columns"], document)
    if settings["names"] is not None:
        _check_each("settings.names", settings["names"], n_clusters)
    if found["description"]:
        _check_description(found["description"], n_clusters)
    found |= {
        "tree": _tree(found["tree"], size),
        "doubt": found["doubt"] and _doubt(found["doubt"], n_clusters),
        "treatments": by_column(found["treatments"], document),
        "settings": settings,
    }
    return Clustering(mixture, n_clusters=n_clusters, **found)


def _check_each(key: str, values: list[Any], n_clusters: int) -> None:
    if len(values) != n_clusters:
        raise ValueError(
            f"clustering.{key} must have an entry for each cluster, but has {len(values)} where "
            f"n_clusters is {n_clusters}."
        )


def _check_description(given: Description, n_clusters: int) -> None:
    _check_each("description.sizes", given.sizes, n_clusters)
    _check_each("description.mean_probabilities", given.mean_probabilities, n_clusters)
    sizes = np.array([*given.sizes, given.n_outliers])
    if not (sizes.min() >= 0 and 0 < sizes.sum() < np.inf):
        raise ValueError("clustering.description.sizes and n_outliers must be numbers of rows.")
    for i, column in enumerate(given.columns):
        key, width = f"description.columns[{i}]", len(column.levels) or _N_STATISTICS
        if len(column.values) != n_clusters + 1 or set(map(len, column.values)) - {0, width}:
            raise ValueError(
                f"clustering.{key}.values must have {n_clusters + 1} lines of {width} numbers."
            )
        if not column.levels:
            _check_each(f"{key}.contrasts", column.contrasts, n_clusters)


def _tree(given: _Tree, size: int) -> Tree:
    nodes = sorted(node for pair in given.merges for node in pair)
    is_early = any(max(pair) >= size + i for i, pair in enumerate(given.merges))
    if is_early or nodes != list(range(2 * size - 2)):
        raise ValueError(
            f"clustering.tree.merges must join the {size} components into one, and take each node "
            "once, after the merge that makes it."
        )
    heights = np.array(given.heights, np.float64)
    if len(heights) != size - 1 or np.isnan(heights).any() or (heights[1:] < heights[:-1]).any():
        raise ValueError("clustering.tree.heights must have one for each merge, and never fall.")
    return Tree(np.array(given.merges, np.intp).reshape(-1, 2), heights)


def _doubt(given: _Doubt, n_clusters: int) -> Doubt:
    _check_each("doubt.resampled", given.resampled, n_clusters)
    if given.restructured is not None:
        _check_each("doubt.restructured", given.restructured, n_clusters)
    counts = dict(sorted(given.counts.items(), key=lambda entry: -entry[1]))
    restructured = np.array(given.restructured) if given.restructured else None
    return Doubt(np.array(given.resampled), restructured, counts)
