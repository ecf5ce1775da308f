"""Running R's mclust (Debian's r-cran-mclust), and public data sets that R's packages hold."""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HAS_R = shutil.which("Rscript") is not None


def run_r(code, X=None):
    """The numbers that `code` prints, a row for each line. It sees X as the matrix `x`."""
    with tempfile.TemporaryDirectory() as folder:
        script = "suppressMessages(library(mclust)); options(digits = 15); set.seed(0)\n"
        if X is not None:
            np.savetxt(Path(folder, "x.txt"), X)
            script += 'x <- as.matrix(read.table("x.txt"))\n'
        Path(folder, "script.R").write_text(script + code + "\n")
        done = subprocess.run(
            ["Rscript", "script.R"], cwd=folder, capture_output=True, text=True, check=True
        )
    return np.loadtxt(io.StringIO(done.stdout))


def r_dataset(package, name, columns, classes):
    """The features and classes, both given as R expressions of the frame `d`."""
    table = run_r(
        f'data({name}, package = "{package}"); d <- {name}\n'
        f"both <- cbind(as.matrix(d[, {columns}]), as.integer(factor({classes})))\n"
        "write.table(both, row.names = FALSE, col.names = FALSE)"
    )
    return table[:, :-1], table[:, -1]


def mclust(X, arguments=""):
    """Seconds, log-likelihood, BIC, K, smallest component and classes; None if it finds no fit."""
    found = run_r(
        f"seconds <- system.time(m <- Mclust(x, verbose = FALSE{arguments}))[['elapsed']]\n"
        "if (is.null(m)) cat(0) else "
        "cat(seconds, m$loglik, -m$bic, m$G, min(colSums(m$z)), m$classification)",
        X,
    )
    return (*found[:5], found[5:]) if found.ndim else None
