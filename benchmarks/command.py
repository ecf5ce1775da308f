"""The command beside scripts that do the same with pandas and scikit-learn, as whole processes."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import clusters, print_table

ROOT = Path(__file__).parents[1]
N_ROWS = 2_000_000

IMPORTS = """
import pickle, sys
import pandas as pd
from sklearn.mixture import GaussianMixture
"""
FIT = """
X = pd.read_csv(sys.argv[1])
model = GaussianMixture(int(sys.argv[2]), random_state=0).fit(X)
print(model.lower_bound_ * len(X))
pickle.dump(model, open("peer.pickle", "wb"))
"""
LOAD = """
model = pickle.load(open("peer.pickle", "rb"))
"""
ASSIGN = """
proba = model.predict_proba(X)
added = pd.DataFrame(proba).add_prefix("probability_")
added = added.assign(component=proba.argmax(axis=1), log_density=model.score_samples(X))
pd.concat([X, added], axis=1).to_csv("peer.csv", index=False)
"""
SAMPLE = """
rows, components = model.sample(int(sys.argv[1]))
rows = pd.DataFrame(rows, columns=model.feature_names_in_)
rows.assign(component=components).to_csv("peer.csv", index=False)
"""
# A process starts with its parent's peak memory, so a small one starts each and reports on it.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, file=sys.stderr)
"""


def measure(folder, arguments, repeats=1, **variables):
    """The best time in seconds, the peak memory in MB, and what was printed."""
    # Both sides get compiled bytecode, as after an install by pip.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), **variables}
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(ROOT / "src")}
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        times.append(time.perf_counter() - began)
        assert done.returncode == 0, done.stderr
    return min(times), float(done.stderr.split()[-1]), done.stdout


def compare(folder, task, line, script, arguments, check, repeats=1, **variables):
    own = measure(folder, ["-m", "mixwell", *line.split()], repeats, **variables)
    peer = measure(folder, ["-c", IMPORTS + script, *arguments], repeats)
    check(folder, own[2], peer[2])
    return task, own[0], peer[0], own[0] / peer[0], own[1], peer[1]


def as_likely(folder, own, peer):
    assert json.loads((folder / "model.json").read_text())["log_likelihood"] > float(peer) - 0.01


def means_of(folder, column):
    return [
        pl.read_csv(folder / f, columns=[column])[column].mean() for f in ("own.csv", "peer.csv")
    ]


def as_dense(folder, own, peer):
    own, peer = means_of(folder, "log_density")
    assert peer - 1e-3 < own < peer + 0.2


def same_draws(folder, own, peer):
    np.testing.assert_allclose(*means_of(folder, "a"), atol=0.05)


def rows(folder):
    (folder / "faithful.csv").write_bytes((ROOT / "examples/data/faithful.csv").read_bytes())
    table = pl.DataFrame(clusters(N_ROWS, 8, 8, separation=8)[0], schema=list("abcdefgh"))
    table.write_csv(folder / "large.csv", float_precision=6)
    table.head(N_ROWS // 4).write_csv(folder / "middle.csv", float_precision=6)
    small = "fit faithful.csv -k 2 -o model.json", FIT, ["faithful.csv", 2], as_likely
    yield compare(folder, "fit faithful, K = 2", *small, repeats=4)
    yield compare(folder, "the same, first run", *small, NUMBA_CACHE_DIR=str(folder / "empty"))
    fit = "fit {} -k 8 -o model.json"
    measure(folder, ["-m", "mixwell", *fit.format("middle.csv").split(), "--assign", "own.csv"])
    yield compare(
        folder, "fit 2M x 8, K = 8", fit.format("large.csv"), FIT, ["large.csv", 8], as_likely
    )
    line, script = fit.format("middle.csv") + " --assign own.csv", FIT + ASSIGN
    yield compare(folder, "fit --assign 500k x 8", line, script, ["middle.csv", 8], as_dense)
    line, script = "predict model.json middle.csv -o own.csv", f"{LOAD}X = pd.read_csv(sys.argv[1])"
    yield compare(folder, "predict 500k x 8", line, script + ASSIGN, ["middle.csv"], as_dense)
    line = f"sample model.json -n {N_ROWS // 4} -o own.csv"
    yield compare(folder, "sample 500k x 8", line, LOAD + SAMPLE, [N_ROWS // 4], same_draws)
    seconds, memory, _ = measure(folder, ["-m", "mixwell", "--help"], repeats=3)
    yield "--help", seconds, "", "", memory, ""


def main():
    compileall.compile_dir(ROOT / "src", quiet=1)  # as an install does, and as the peers have it
    with tempfile.TemporaryDirectory() as folder:
        header = ["task", "mixwell, s", "script, s", "ratio", "mixwell, MB", "script, MB"]
        print_table("The command, beside pandas and scikit-learn", header, rows(Path(folder)))
