"""Running the command inside the tests' process, in a folder with the sample data."""

import io
import json
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from mixwell.cli import run

ROOT = Path(__file__).parents[1]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def mixwell(tmp_path, monkeypatch, capsys):
    for folder in ("examples/data", "tests/data", "tests/models"):
        prefix = "saved-" * folder.endswith("models")
        for path in (ROOT / folder).iterdir():
            shutil.copy(path, tmp_path / (prefix + path.name))
    monkeypatch.chdir(tmp_path)

    def command(line):
        return Outcome(run(shlex.split(line)), *capsys.readouterr())

    return command
