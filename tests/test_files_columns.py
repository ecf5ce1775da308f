from pathlib import Path

import polars as pl
import pytest

from mixwell.estimators.registry import estimator_class
from mixwell.files import TableError, choose_columns, find_columns, open_table, stored
from mixwell.files import table as table_module

DATA = Path(__file__).parent / "data"


@pytest.fixture
def survey(tmp_path):
    rows = range(40)
    pl.DataFrame(
        {
            "case": [i + 1 for i in rows],
            "patient_id": [1000 + 7 * i for i in rows],
            "zip": [f"{i * 37:05}" for i in rows],
            "name": [f"person {i}" for i in rows],
            "day": [f"2020-01-{i % 9 + 10}" for i in rows],
            "nothing": [None for _ in rows],
            "sex": [1 + i % 2 for i in rows],
            "town": ["abc"[i % 3] for i in rows],
            "Score": [max(0, i - 35) for i in rows],
        }
    ).write_csv(tmp_path / "survey.csv")
    return tmp_path / "survey.csv"


@pytest.mark.parametrize("streamed", [False, True])
def test_reasons(survey, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(stored, "BATCH_BYTES", 500)
        monkeypatch.setattr(table_module, "LARGE_BYTES", 500)
    table = open_table(survey)
    choice = choose_columns(table, "measurements")
    assert table.is_large == streamed
    assert choice.used == ["Score"]
    assert choice.left_out == {
        "case": "row number",
        "patient_id": "identifier",
        "zip": "identifier",
        "name": "identifier",
        "day": "date",
        "nothing": "empty",
        "sex": "two-valued",
        "town": "text",
    }


@pytest.mark.parametrize(
    ("family", "arguments", "used"),
    [
        ("mixed", {}, ["sex", "town", "Score"]),
        ("poisson", {}, ["sex", "Score"]),
        ("student", {"columns": ["score", "sex"]}, ["Score", "sex"]),
        ("categorical", {"exclude": ["score"], "reserved": ["town"]}, ["sex"]),
    ],
)
def test_families_and_options(survey, family, arguments, used):
    assert (
        choose_columns(open_table(survey), estimator_class(family).column_kind, **arguments).used
        == used
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_measurements_that_look_like_labels_are_kept(family):
    assert choose_columns(
        open_table(DATA / "galaxies.csv"), estimator_class(family).column_kind
    ).used == ["velocity"]
    counts = open_table(DATA / "hasselblad.csv")
    assert choose_columns(
        counts, estimator_class(family).column_kind, reserved=["frequency"]
    ).used == ["count"]


def test_a_stray_word_matters_only_in_a_used_number_column(tmp_path):
    (tmp_path / "a.csv").write_text(",x,y\n0,1.5,1\n1,2.5,2\n5,3.5,many\n")
    table = open_table(tmp_path / "a.csv")
    with pytest.raises(TableError, match="line 4, column 'y': 'many'"):
        choose_columns(table, "measurements")
    for arguments in ({"exclude": ["y"]}, {"reserved": ["y"]}, {"columns": ["x"]}):
        assert choose_columns(table, "measurements", **arguments).used == ["x"]
    choice = choose_columns(table, "any", categorical=["y"])
    assert table.read(choice.used, choice.as_text).row(2) == (3.5, "many")


def test_impossible_choices(survey):
    table = open_table(survey)
    with pytest.raises(TableError, match="--family mixed"):
        choose_columns(table, "measurements", columns=["town"])
    with pytest.raises(TableError, match=r"'town': text.*\n.*--family categorical"):
        choose_columns(table, "measurements", exclude=["Score"])


def test_find_columns(tmp_path):
    (tmp_path / "a.csv").write_text("ab,AB,Weight\n1,2,3\n")
    table = open_table(tmp_path / "a.csv")
    assert find_columns(table, ["AB", " weight "]) == ["AB", "Weight"]
    with pytest.raises(TableError, match="any of 'ab', 'AB'"):
        find_columns(table, ["Ab"])
    with pytest.raises(TableError, match="Did you mean 'Weight'"):
        find_columns(table, ["wieght"])
