import gzip
import io
import pickle
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest

from mixwell.files import ReadOptions, TableError, open_table, stored

CLEAN = {"x": [1.5, -2.25, 3.0], "y": [10.0, 2000.0, 30.0]}
TEXT = "x,y\n1.5,10\n-2.25,2000\n3,30\n"
GUESSED = ("cp1252", "cp949")  # Other legacy encodings must be named.


@pytest.fixture
def table_of(tmp_path):
    def make(content, **options):
        path = tmp_path / "data [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadOptions(**options))

    return make


def values(table):
    return table.read().to_dict(as_series=False)


FORMS = {
    "clean": TEXT,
    "no final newline": TEXT.strip(),
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "decimal commas": "x;y\n1,5;10\n-2,25;2.000\n3;30\n",
    "quoted decimal commas": 'x,y\n"1,5",10\n"-2,25",2000\n3,30\n',
    "thousands": 'x,y\n1.5,10\n\u22122.25,"2,000"\n3,30\n',
    "quotes after spaces": '"x", "y"\n"1.5", "10"\n"-2.25", "2000"\n"3", "30"\n',
    "aligned": "    x     y\n  1.5    10\n-2.25  2000\n    3\t30 \n",
    "aligned commas": "x y\n1,5 10\n-2,25 2000\n3 30\n",
    "title": "Survey of 2020\n\n" + TEXT,
    "padded title": "Survey,\n,\n" + TEXT + ",\n,\n",
    "export details": "Author,me\nUnit,cm\n\n" + TEXT,
    "comments": '# a, "b\nx,y\n\n1.5,10\n#note\n-2.25,2000\n  \n# c, d\n3,30\n',
    "savetxt": "# x y\n1.5 10\n-2.25 2000\n3 30\n",
    "sep line": "sep=|\n" + TEXT.replace(",", "|"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_values(table_of, form):
    assert values(table_of(FORMS[form])) == CLEAN


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Größe", "Länge"]),
        ("cp932", ["噴火の時間", "待ち時間"]),
        ("gbk", ["喷发持续时间", "等待时间"]),
        ("cp949", ["분출시간", "대기시간"]),
        ("cp1252", ["depth", "Stärke"]),
        ("cp1252", ["Temp (°C)", "Conc (µg/l)"]),
        ("cp1252", ["durée", "année"]),
        ("cp932", ["身長", "体重"]),
        ("gbk", ["身高", "体重"]),
        ("big5", ["身高", "體重"]),
        ("cp949", ["키", "몸무게"]),
        ("cp1251", ["Рост", "Возраст"]),
    ],
)
def test_windows_encodings(table_of, encoding, names):
    content = (TEXT.replace("x,y", ",".join(names)) + "4.5,678\n" * 300).encode(encoding)
    assert table_of(content, encoding=encoding).columns == names
    guessed = table_of(content)
    assert [column[:3] for column in values(guessed).values()] == list(CLEAN.values())
    assert "--encoding" in guessed.notes[0]
    assert encoding not in GUESSED or guessed.columns == names


@pytest.mark.parametrize("n_rows", [2, 10_000])
def test_western_letters_may_come_late(table_of, n_rows):
    table = table_of(("x,town\n" + "1.5,Bonn\n" * n_rows + "2.5,Köln €\n").encode("cp1252"))
    assert values(table)["town"][-1] == "Köln €"


@pytest.mark.parametrize("names", ["été,créé", "€,£", "R²,Ω", "δ13C,δ15N", "性別,年齢"])
@pytest.mark.parametrize("n_rows", [2, 40_000])
def test_utf_8_is_never_taken_for_another_encoding(table_of, names, n_rows):
    table = table_of(f"{names}\n" + "1.5,男性\n" * n_rows)
    assert (table.columns, table.notes) == (names.split(","), [])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ("1.5\n\n2\nNA\n", {"column_1": [1.5, 2, None]}),
        ("1.5,a\n2.5,b\n", {"column_1": [1.5, 2.5], "column_2": ["a", "b"]}),
        ("0,1\n0.5,2.5\n1.5,7\n", {"0": [0.5, 1.5], "1": [2.5, 7]}),
        ("a,a,\n1,2,3\n", {"a": [1], "a_2": [2], "column_3": [3]}),
        ("x,\n1,\n2,\n", {"x": [1, 2], "column_2": [None, None]}),
        ('"x"\n"1" 2.5\n"2" 3.5\n', {"column_1": [1, 2], "x": [2.5, 3.5]}),
        ("x,t\n1,None\n-,NA\nnan,b\n", {"x": [1, None, None], "t": ["None", None, "b"]}),
        ("t,x\n#1,1\n#2,\n", {"t": ["#1", "#2"], "x": [1, None]}),
        ('t,x\n5" nail,1\n"a,\nb",2\n', {"t": ['5" nail', "a,\nb"], "x": [1, 2]}),
        ('t,x\n"a\n# b",1\n\n"c",2\n', {"t": ["a\n# b", "c"], "x": [1, 2]}),
        ("^a.*$,*\n1,2\n\n3,\n", {"^a.*$": [1, 3], "*": [2, None]}),
        ("Leaf size  Age\n1.5  2\n2.5  3\n", {"Leaf size": [1.5, 2.5], "Age": [2, 3]}),
    ],
)
def test_awkward_tables(table_of, content, expected):
    assert values(table_of(content)) == expected


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("1,5\n2,25\n", "line 1.*one number or two", {"decimal": ","}, (1.5,)),
        ("1,5\n2,25\n", "--separator", {"separator": ","}, (1, 5)),
        ("x;y\n1,234;5\n2,500;6\n", "line 2, column 'x'", {"decimal": "."}, (1234, 5)),
        ("x;y\n1.234;5\n2.500;6\n", "--decimal", {"decimal": ","}, (1234, 5)),
        ("a,2.5\n1,2.1\n2,3.5\n3,4\n", "--no-header", {"header": True}, (1, 2.1)),
        ("g,h\nx,y\n1,2\n3,4\n5,6\n", "line 2.*second header", {"skip": 1}, (1, 2)),
        ("a,b,c\n1.5,2\n3.5,4\n", "line 1 has 3 field", {"skip": 1}, (1.5, 2)),
        ("x,y\n1,inf\n2,3\n", "line 2, column 'y': 'inf'", {"na": ["inf"]}, (1, None)),
        ("x,y\n1,ND\n2,3\n", "line 2, column 'y': 'ND'", {"na": ["ND"]}, (1, None)),
    ],
)
def test_an_option_settles_each_doubt(table_of, content, message, options, first_row):
    with pytest.raises(TableError, match=message):
        table_of(content).read()
    assert table_of(content, **options).read().row(0) == first_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n-,-\n1,2\n", "line 2 looks like a second header"),
        ("Title\nx\n1\n2\n", "--skip 1"),
        ("v\n1 234\n2 345\n", "line 1 has 1 field"),
        (TEXT + "4\n", "line 5 has 1 field"),
        (TEXT + "4,5,6\n", "line 5 has 3 field"),
        (TEXT + '4,"5\n6,7\n', "line 5: a quote"),
        ("x;y\n1,5;1\n2,5;2\n1.5;3\n", "line 4, column 'x'"),
        (gzip.compress(TEXT.encode())[:-9], "damaged"),
        (b"PAR1\x15 cut short", "damaged"),
        (b"PK\x03\x04 cut short", "damaged"),
    ],
)
def test_broken_files(table_of, content, message):
    with pytest.raises(TableError, match=message):
        table_of(content).read()


def test_lines_notes_and_cells_as_written(table_of):
    table = table_of('Title\n\nid,t\n007,"a\nb"\n\n12345678901234567891,NA\n')
    [(typed, written)] = table.batches_with_cells(["t"])
    assert written.rows() == [("007", "a\nb"), ("12345678901234567891", "NA")]
    assert typed.rows() == [("a\nb",), (None,)]
    assert table.locate(1).endswith("line 7")
    assert table.notes == [
        "Skipped 1 title line(s) above line 3.",
        "Skipped 1 empty or comment line(s).",
    ]


def test_batches_keep_one_schema_and_find_a_late_word(table_of, monkeypatch):
    monkeypatch.setattr(stored, "BATCH_BYTES", 200)
    content = "x,late,t\n" + '1,,"a\nb"\n' * 100 + "2.5,word,c\n"
    batches = list(table_of(content).batches())
    assert len(batches) > 3
    assert pl.concat(batches).rows() == [(1, None, "a\nb")] * 100 + [(2.5, "word", "c")]
    with pytest.raises(TableError, match="line 203, column 'x': 'oops'"):
        list(table_of(content + "oops,,d\n").batches())


def test_glob_of_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "BATCH_BYTES", 32)
    pl.DataFrame({"x": [1, -99, 3], "y": [4, 5, 6]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"y": [float("nan")], "x": [0.5]}).write_parquet(tmp_path / "b.parquet")
    table = open_table(tmp_path / "*.parquet", ReadOptions(na=[-99]))
    assert pl.concat(table.batches()).rows() == [(1, 4), (None, 5), (3, 6), (0.5, None)]
    assert table.locate(3).endswith("b.parquet, row 1")
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(TableError, match="'y' is in only one"):
        open_table(tmp_path / "*.parquet")


@pytest.mark.parametrize(
    ("array", "rows"),
    [
        (np.array([[1, 2], [-99, 4]], ">i4"), [(1, 2), (None, 4)]),
        (np.array([1.5, np.nan], "f4"), [(1.5,), (None,)]),
        (np.array([(1, 2.5)], [("a", "i8"), ("b", "f8")]), [(1, 2.5)]),
    ],
)
def test_npy(tmp_path, array, rows):
    np.save(tmp_path / "a.npy", array)
    assert open_table(tmp_path / "a.npy", ReadOptions(na=["-99"])).read().rows() == rows


def test_xlsx_keeps_digits_and_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")
    for row in [[], ["Title"], ["id", "x"], ["007", 1.234567890123e-12], [], ["008", -99]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    table = open_table(tmp_path / "a.xlsx", ReadOptions(na=["-99"], sheet="data"))
    assert table.read(as_text=["id"]).rows() == [("007", 1.234567890123e-12), ("008", None)]
    assert table.locate(1).endswith("row 6")
    with pytest.raises(TableError, match=r"--sheet.*'data'"):
        open_table(tmp_path / "a.xlsx", ReadOptions(sheet="other"))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert values(open_table("-")) == CLEAN


def test_parts_hold_all_rows_and_travel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mixwell.files.stored.BATCH_BYTES", 80)
    rows = pl.DataFrame({"a": np.arange(100.0), "b": np.arange(100.0) ** 2})
    rows[:40].write_csv("1.part")
    rows[:0].write_csv("2.part")
    rows[40:].write_parquet("3.part")
    sent = pickle.dumps(open_table("*.part").parts())
    monkeypatch.chdir("/")
    parts = pickle.loads(sent)
    assert len(parts) > 3
    assert pl.concat(part.read() for part in parts).equals(rows)
    assert parts[-1].locate(len(parts[-1].read()) - 1) == "3.part, row 60"


@pytest.mark.parametrize(
    ("ending", "n_rows", "notes"),
    [
        ("Total,9,12\n", 3, ["Skipped the row 'Total' below the table."]),
        (
            '"Mean:",3,4\n合計,9,12\n,,\n',
            3,
            [f"Skipped the row {w!r} below the table." for w in ("Mean", "合計")],
        ),
        ("Source: Harvard, 1990\n", 3, ["Skipped the row 'Source:' below the table."]),
        ("Note: rounded,,\n", 3, ["Skipped the row 'Note:' below the table."]),
        ("Notebook,9,12\n", 4, []),
        ("Total war,9,12\n", 4, []),
        ("sum,1,1\nsum,9,12\n", 5, []),
    ],
)
def test_totals_below_the_table_are_skipped(tmp_path, ending, n_rows, notes):
    (path := tmp_path / "t.csv").write_text("name,a,b\nx,1,2\ny,3,4\nz,5,6\n" + ending, "utf-8")
    table = open_table(path)
    assert (len(table.read()), table.notes) == (n_rows, notes)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp932", "性別 男性 女性"), ("gbk", "性别 男 女"), ("cp949", "성별 남자 여자")],
)
def test_levels_stay_apart_whatever_the_guess_of_the_encoding(table_of, encoding, words):
    name, *levels = words.split()
    rows = "".join(f"{i / 8},{levels[i % 2]}\n" for i in range(2000))
    content = f"x,{name}\n{rows}".encode(encoding)
    assert values(table_of(content, encoding=encoding))[name][:2] == levels
    guessed = table_of(content)
    found = guessed.read()[:, 1].unique(maintain_order=True).to_list()
    assert found == levels if encoding in GUESSED else len(found) == 2
    assert "--encoding" in guessed.notes[0]


def test_header_settles_a_row_of_units(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\ncm,kg\n1,2\n3,4\n5,6\n")
    table = open_table(path, ReadOptions(header=True))
    assert table.read().to_dict(as_series=False) == {"a": [1, 3, 5], "b": [2, 4, 6]}
    assert table.locate(0).endswith("line 3")


def test_error_cells_of_a_workbook_are_gaps(tmp_path):
    book = openpyxl.Workbook()
    for row in [("a", "b"), (1, 2.5), (2, "#DIV/0!"), (3, 4), (4, "#N/A"), (5, 7)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert open_table(tmp_path / "t.xlsx").read()["b"].to_list() == [2.5, None, 4, None, 7]
