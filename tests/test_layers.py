"""Imports point one way."""

import ast

import pytest
from reference import ROOT

PACKAGE = ROOT / "src/mixwell"
# A part may import only from the layers below its own.
LAYERS = [
    {"_types", "progress", "messages"},
    {"compute", "files"},
    {"families", "sources"},
    {"data", "engine"},
    {"estimators"},
    {"selection", "inference", "many", "storage"},
    {"presentation"},
    {"cli"},
    {"__init__", "__main__"},
]
# Methods such as `model.plot` hand over to a higher layer, which they import when called.
HANDOVERS = {
    ("estimators/base.py", "presentation"),
    ("estimators/base.py", "storage"),
    ("selection/result.py", "presentation"),
}


def height(part):
    return next(i for i, layer in enumerate(LAYERS) if part in layer)


@pytest.mark.parametrize(
    "name", sorted(p.relative_to(PACKAGE).as_posix() for p in PACKAGE.rglob("*.py"))
)
def test_imports_point_down(name):
    own, tree = name.split("/")[0].removesuffix(".py"), ast.parse((PACKAGE / name).read_text())
    for node in ast.walk(tree):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert node.level <= 1
            modules = [node.module or ""]
        for part in (m.split(".")[1] for m in modules if m.startswith("mixwell.")):
            handover = (name, part) in HANDOVERS and node not in tree.body
            assert part == own or height(part) < height(own) or handover, f"line {node.lineno}"
