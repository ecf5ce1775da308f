"""Reading users' tables, choosing their columns and writing outputs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mixwell.files.atomic import atomic_write, check_outputs
from mixwell.files.options import ReadOptions, TableError

if TYPE_CHECKING:
    from mixwell.files.columns import ColumnChoice, choose_columns, find_columns
    from mixwell.files.output import write_csv
    from mixwell.files.table import Table, open_table

__all__ = [
    "ColumnChoice",
    "ReadOptions",
    "Table",
    "TableError",
    "atomic_write",
    "check_outputs",
    "choose_columns",
    "find_columns",
    "open_table",
    "write_csv",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that saving a model does not import Polars.
    if name in __all__:
        for module_name in ("output", "table", "columns"):
            module = import_module(f".{module_name}", __name__)
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
