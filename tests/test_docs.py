"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import matplotlib
import pytest
from reference import ROOT

from mixwell.cli import run

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "name", [name for name in PAGES if blocks(name, "python") + blocks(name, "sh")]
)
def test_examples_run(name, tmp_path, monkeypatch):
    for path in ROOT.glob("[et]*/data/*.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    for line in "".join(blocks(name, "sh")).splitlines():
        if line.startswith("mixwell "):
            assert run(shlex.split(line, comments=True)[1:]) == 0, line
    exec(compile("".join(blocks(name, "python")), name, "exec"), {"__name__": "example"})


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", PAGES[name].read_text()):
        assert (PAGES[name].parent / target).exists(), target
