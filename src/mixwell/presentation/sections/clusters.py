"""The summary's tables of clusters: what they are, how sure they are, and how they were found."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mixwell.clustering.columns import CHOICES, TREATMENTS, UNFITTED
from mixwell.clustering.description import Column
from mixwell.clustering.result import STABLE
from mixwell.messages import Message, Setting, listed
from mixwell.presentation.document import Section
from mixwell.presentation.formatting import count, counted, omitted, percent
from mixwell.presentation.portrait import Line, Portrait, column_name
from mixwell.presentation.view import highest

_MOST_CLUSTERS, _MOST_SIDE_BY_SIDE, _MOST_WITH_QUARTILES = 50, 10, 2
_MOST_LINES, _MOST_NAMES, _MOST_COUNTS = 20, 12, 4
_STABILITY = {0.85: "stable", STABLE: "fairly stable", 0.0: "unstable"}


def _table(heading: str, columns: dict[str, list[str]], places: Any, **options: Any) -> Section:
    rows = [[cells[i] for cells in columns.values()] for i in places]
    return Section(heading, list(columns), rows, **options)


def answer_section(portrait: Portrait, full: bool) -> Section:
    n, description = portrait.size, portrait.description
    columns = {"cluster": [*map(str, range(n)), "outliers"]}
    if portrait.given_names:
        columns["name"] = [*portrait.given_names, ""]
    if description:
        columns["rows"] = list(map(count, portrait.sizes))
    columns["share"] = list(map(percent, portrait.shares))
    shown = n if full else min(n, _MOST_CLUSTERS)
    caption = [omitted(shown, n, "the largest")]
    if prose := bool(description and n > 1):
        most = 5 if full else 3 if n <= _MOST_SIDE_BY_SIDE else 2
        traits = [
            "; ".join(portrait.traits(k, most)) or "no single column" if rows else "no rows"
            for k, rows in enumerate(portrait.sizes[:-1])
        ]
        columns["what sets it apart"] = [*traits, "far from every cluster, and labelled -1"]
        if any(not column.levels for column in portrait.columns(fitted=True)):
            ranges = any(" to " in own for own in traits)
            caption.append(f"Values are medians{', and ranges hold the middle half' * ranges}.")
    places = [*range(shown), *[n] * bool(portrait.sizes[-1])]
    options = {"n_labels": 1 + bool(portrait.given_names), "ends_in_prose": prose}
    return _table("Clusters", columns, places, caption=" ".join(caption).strip(), **options)


def doubt_section(portrait: Portrait, full: bool) -> Section:
    n, doubt = portrait.size, portrait.clustering.doubt
    remarks = [_runners_up(n, doubt.counts)] if doubt and doubt.counts else []
    if n == 1 or not (doubt or portrait.description):
        return Section("How sure", remarks=remarks)
    columns, caption, sureness = {"cluster": portrait.names}, [], np.ones(n)
    if portrait.description:
        sureness = np.array(portrait.description.mean_probabilities)
        columns["mean probability"] = [f"{p:.2f}" if p else "-" for p in sureness]
    if doubt:
        sureness = doubt.stability
        columns["resampled"] = [f"{value:.2f}" for value in doubt.resampled]
        if others := doubt.restructured is not None:
            columns["other structures"] = [f"{value:.2f}" for value in doubt.restructured]
        columns["stability"] = [
            next((word for least, word in _STABILITY.items() if value >= least), "unknown")
            for value in sureness
        ]
        caption.append(
            "Stability is a cluster's overlap (Jaccard index) with its best match in fits to "
            f"resampled rows{' and with other structures' * others}: "
            "1 if it always comes back the same."
        )
    places = highest(-sureness, None if full else _MOST_SIDE_BY_SIDE)
    caption.append(omitted(len(places), n, "the least sure"))
    options = {"caption": " ".join(caption).strip(), "ends_in_prose": bool(doubt)}
    return _table("How sure", columns, places, remarks=remarks, **options)


def _runners_up(n: int, counts: Mapping[int, float]) -> str:
    others = [f"{other} ({share:.0%})" for other, share in counts.items() if other != n]
    if not others:
        return f"All other fits chose {counted(n, 'cluster')} too."
    agreed = f"{counts[n]:.0%} of the" if n in counts else "None of the"
    runners_up = listed(others, _MOST_COUNTS)
    return f"{agreed} other fits chose {counted(n, 'cluster')}. Runners-up: {runners_up}."


def column_sections(portrait: Portrait, full: bool) -> Iterator[Section]:
    yield _by_cluster("Fitted columns", portrait, portrait.columns(fitted=True), full)
    yield _by_cluster("Columns that were not fitted", portrait, portrait.columns(False), full)


def _by_cluster(heading: str, portrait: Portrait, columns: list[Column], full: bool) -> Section:
    lines, n_lines = portrait.telling(columns, None if full else _MOST_LINES)
    n = portrait.size if full else min(portrait.size, _MOST_SIDE_BY_SIDE)
    places = [-1] if portrait.size == 1 else [-1, *range(n)]
    quartiles = full or n <= _MOST_WITH_QUARTILES

    def cell(line: Line, k: int) -> str:
        ranged = quartiles and not (line.is_level or line.by_mean or np.isnan(line.values[k, 0]))
        return line.typical(k) + (f" ({line.middle_half(k)})" if ranged else "")

    caption = [
        f"Medians{' (and quartiles)' * quartiles}." * any(not line.is_level for line in lines),
        "Shares are of the rows that have a value." * any(line.is_level for line in lines),
        "From a sample of the rows." * bool(portrait.description and portrait.description.sampled),
        omitted(len(lines), n_lines, "the lines that differ most"),
        omitted(n, portrait.size, "the largest clusters"),
    ]
    header = ["by cluster" * (portrait.size > 1), *([*portrait.names, "all"][k] for k in places)]
    rows = [[line.title, *(cell(line, k) for k in places)] for line in lines]
    return Section(heading, header, rows, " ".join(filter(None, caption)))


def treatment_section(portrait: Portrait, left_out: Mapping[str, str], full: bool) -> Section:
    treatments = portrait.clustering.treatments
    by_words: dict[str, list[Any]] = {}
    for key, kind in sorted(treatments.items(), key=lambda item: item[1] in UNFITTED):
        if key not in left_out:
            by_words.setdefault(TREATMENTS[kind], []).append(key)
    for key, reason in left_out.items():
        by_words.setdefault(f"left out ({reason})", []).append(key)
    most = None if full else _MOST_NAMES
    remarks: list[str] = [
        f"{words[0].upper()}{words[1:]}: {listed(map(column_name, keys), most)}."
        for words, keys in by_words.items()
    ]
    if treatments:
        key = min(treatments, key=lambda key: treatments[key] in ("measurement", *UNFITTED))
        other = {"measurement": "skewed", "category": "ignored", "label": "category"}
        kind = other.get(treatments[key], "measurement")
        choices = f". The choices are {listed(CHOICES)}."
        remarks.append(Message("To change one, use ", Setting("columns", {key: kind}), choices))
    return Section("What was done with each column", remarks=remarks)


def component_facts(portrait: Portrait, full: bool) -> Iterator[tuple[str, str]]:
    of_component = portrait.clustering.of_component
    if 1 < portrait.size < len(of_component):
        members = (np.flatnonzero(of_component == k) for k in range(portrait.size))
        each = [listed(own, None) if full else str(len(own)) for own in members]
        if not full:
            yield "Components", f"{listed(each, _MOST_NAMES)}, by cluster"
        for name, own in zip(portrait.names, each, strict=True) if full else ():
            yield f"Cluster {name}", f"components {own}"
