import errno
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from mixwell.files import atomic_write, check_outputs, write_csv


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["in.csv"], "also the input"),
        (["soft.csv"], "also the input"),
        (["hard.csv"], "also the input"),
        (["out.csv", "./out.csv"], "also the output"),
        (["absent/out.csv"], "does not exist"),
        (["."], "is a folder"),
    ],
)
def test_check_outputs(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").touch()
    os.symlink("in.csv", "soft.csv")
    os.link("in.csv", "hard.csv")
    check_outputs(["new.csv", None, os.devnull, os.devnull], ["in.csv"])
    with pytest.raises((OSError, ValueError), match=message):
        check_outputs(outputs, ["in.csv"])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error):
    def frames():
        yield pl.DataFrame({"x": [1]})
        raise error

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(type(error)):
        write_csv(frames(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_permissions_are_normal_or_kept(tmp_path):
    plain, new = tmp_path / "plain", tmp_path / "new"
    plain.touch()
    with atomic_write(new, "w") as file:
        file.write("é")
    assert new.stat().st_mode == plain.stat().st_mode
    new.chmod(0o600)
    with atomic_write(new) as file:
        file.write(b"x")
    assert (new.read_text(), new.stat().st_mode & 0o777) == ("x", 0o600)


@pytest.mark.parametrize("path", [None, "/dev/stdout"])
def test_formulas_stay_text_and_numbers_stay_numbers(capsys, path):
    frame = pl.DataFrame({"=a": ["=1+1", "-1.5e3", "-1+2", 'a"b'], "n": [-1, 2, None, 4]})
    write_csv([frame[:2], frame[2:]], path)
    assert capsys.readouterr().out == '\'=a,n\n\'=1+1,-1\n-1.5e3,2\n\'-1+2,\n"a""b",4\n'


def test_atomic_write_does_not_import_polars():
    code = "import sys, mixwell.files.atomic; sys.exit('polars' in sys.modules)"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 0
