"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all of them."""

import importlib
import pkgutil
import sys
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

warnings.simplefilter("ignore", ConvergenceWarning)

if __name__ == "__main__":
    known = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for name in sys.argv[1:] or [name for name in known if not name.startswith("_")]:
        module = importlib.import_module(f"benchmarks.{name}")
        if hasattr(module, "main"):
            module.main()
