"""The labelled tables and shapes, which lie beside the repository and are not part of it."""

import json
from pathlib import Path

import pandas as pd

GROUPS = Path(__file__).parents[2] / "shared/groups"


def labelled(folder):
    """Each set's name, rows and columns of labels. Nothing where the folder is absent."""
    for path in sorted((GROUPS / folder).glob("*.csv")):
        table = pd.read_csv(path)
        labels = table.filter(regex="^label")
        yield path.stem, table.drop(columns=labels.columns).to_numpy(float), labels.to_numpy().T


def recorded(folder, name, task):
    """The peers' adjusted Rand indices that came with the data."""
    return json.loads((GROUPS / "peers.json").read_text())[f"{folder}/{name}"][task]
