"""Reading users' tables, choosing their columns and writing outputs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mixwell.files.atomic import atomic_write as atomic_write
from mixwell.files.atomic import check_outputs as check_outputs
from mixwell.files.options import ReadOptions as ReadOptions
from mixwell.files.options import TableError as TableError

if TYPE_CHECKING:
    from mixwell.files.columns import choose_columns as choose_columns
    from mixwell.files.columns import find_columns as find_columns
    from mixwell.files.output import write_csv as write_csv
    from mixwell.files.table import Table as Table
    from mixwell.files.table import open_table as open_table

# Loaded on first use, so that saving a model does not import Polars.
_HOMES = {"choose_columns": "columns", "find_columns": "columns", "write_csv": "output"}
_HOMES |= {"Table": "table", "open_table": "table"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
