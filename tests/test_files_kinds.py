"""Files as other programs write them give the model and the scores of the plain table."""

import decimal
import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import mixwell  # noqa: F401
from openpyxl.chart import BarChart

from mixwell import GaussianMixture, load
from mixwell.files import ReadOptions, TableError, choose_columns, open_table

N = 48
PLAIN = pd.DataFrame(np.random.default_rng(0).normal(15, 9, (N, 2)).round(3), columns=["x", "y"])
SCATTERED = np.arange(N) ** 2 + 7
FOREIGN = {
    "json": pa.array(["{}"] * N, pa.json_() if hasattr(pa, "json_") else pa.binary()),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((N, 2, 2))),
    "huge": pa.array([decimal.Decimal(int(i)) / 4 for i in SCATTERED], pa.decimal256(50, 2)),
    "wait": pa.array(SCATTERED, pa.duration("ns")),
    "map": pa.array([[("a", 1)]] * N, pa.map_(pa.string(), pa.int8())),
    "bytes": pa.array([b"\xff"] * N),
}


def filtered(path):
    PLAIN.set_axis(SCATTERED).to_parquet(path)
    return {"column_3": "index"}


def named_index(path):
    PLAIN.assign(year=SCATTERED / 2).set_index("year").to_parquet(path)
    return {"year": "index"}


def multi_index(path):
    levels = [SCATTERED % 5, SCATTERED % 7, SCATTERED]
    PLAIN.set_axis(pd.MultiIndex.from_arrays(levels, names=["plot", None, None])).to_parquet(path)
    return dict.fromkeys(["plot", "column_4", "column_5"], "index")


def dask_folder(path):
    dd.from_pandas(PLAIN.set_axis(SCATTERED), 12).to_parquet(path, write_metadata_file=True)
    return {"column_3": "index"}


def index_in_one_part(path):
    path.mkdir()
    PLAIN.set_axis(SCATTERED)[:20].to_parquet(path / "a.parquet")
    PLAIN[20:].to_parquet(path / "b.parquet")
    return {}


def partitioned(path):
    PLAIN.assign(site=np.repeat(["a", "b"], N // 2)).to_parquet(path, partition_cols=["site"])
    (path / "_SUCCESS").touch()
    return {"site": "text"}


def foreign_types(path):
    periods = pd.period_range("2020", periods=N, freq="2M")
    table = pa.Table.from_pandas(PLAIN.assign(month=periods, span=pd.interval_range(0, N)))
    for name, cells in (FOREIGN | {"at": pa.array(SCATTERED, pa.timestamp("s", "+05:30"))}).items():
        table = table.append_column(name, cells)
    pq.write_table(table, path)
    return dict.fromkeys(["month", "span", *FOREIGN], "unsupported type") | {"at": "date"}


def keys(path):
    PLAIN.assign(pid=SCATTERED // 30, SampleCode=SCATTERED).to_csv(path, index=False)
    return {"pid": "identifier", "SampleCode": "identifier"}


def units(path):
    cells = {"x": PLAIN.x.map("{} mm".format), "y": PLAIN.y.map("${}".format)}
    pd.DataFrame(cells).to_csv(path, index=False)
    return {}


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["hidden", 1])
    book.active.sheet_state = "hidden"
    book.create_chartsheet().add_chart(BarChart())
    book.create_sheet("blank")
    book.active = sheet = book.create_sheet("data")
    for row in [["x", "y"], *([x, f"{y:.4f}".replace(".", ",")] for x, y in PLAIN.to_numpy())]:
        sheet.append(row)
    book.save(path)
    return {}


WRITERS = [filtered, named_index, multi_index, dask_folder, index_in_one_part, partitioned]
WRITERS += [foreign_types, keys, units, workbook]


@pytest.fixture(params=["whole", "streamed"])
def _either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("mixwell.files.table.LARGE_BYTES", 100)
        monkeypatch.setattr("mixwell.files.stored.BATCH_BYTES", 600)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("write", WRITERS)
def test_python_and_the_command_see_the_plain_table(write, mixwell):  # noqa: F811
    left_out = write(Path("data"))
    assert choose_columns(open_table("data"), "measurements").left_out == left_out
    scores = pytest.approx(GaussianMixture(1).fit(PLAIN).score_samples(PLAIN))
    assert GaussianMixture(1).fit("data").score_samples("data") == scores
    outcome = mixwell("fit data -k 1 -o model.json")
    assert outcome.code == 0, outcome.err
    assert all(name in outcome.out for name in left_out)
    assert load("model.json").score_samples(PLAIN) == scores
    predicted = mixwell("predict model.json data").table
    assert predicted.log_density.to_numpy() == scores
    assert set(left_out) <= set(predicted)


def test_a_model_without_names_passes_over_the_index(tmp_path):
    filtered(path := tmp_path / "t.parquet")
    model = GaussianMixture(1).fit(PLAIN.to_numpy())
    assert model.score(path) == pytest.approx(model.score(PLAIN.to_numpy()))


@pytest.mark.parametrize(
    ("write", "name", "values"),
    [(named_index, "year", SCATTERED / 2), (foreign_types, "huge", SCATTERED / 4)],
)
def test_columns_set_aside_can_be_named(tmp_path, write, name, values):
    write(tmp_path / "t")
    table = open_table(tmp_path / "t")
    table.read(["x"])
    assert table.read(choose_columns(table, "measurements", [name]).used)[name].to_list() == [
        *values
    ]


def test_periods_are_known_without_pandas_and_text_needs_no_other_reader(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "src"))
    foreign_types(tmp_path / "t.parquet")
    units(tmp_path / "t.csv")
    code = """if True:
        import sys
        from mixwell.files import open_table
        assert "chardet" not in sys.modules
        open_table("t.csv").read()
        assert not {"pyarrow", "pandas", "fastexcel"} & set(sys.modules)
        assert open_table("t.parquet").set_aside["month"] == "unsupported type"
    """
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("pattern", ["", "/", "/**", "/*/*/*.csv", "/site=*/**/*.csv"])
def test_folders_give_columns(tmp_path, pattern):
    root = tmp_path / "run=1"
    for x, name in enumerate(["site=__HIVE_DEFAULT_PARTITION__/n=2", "site=a%2Fb/n=10"]):
        (root / name).mkdir(parents=True)
        (root / name / "part.csv").write_text(f"x\n{x}.5\n")
    table = open_table(f"{root}{pattern}")
    assert table.columns == ["x", "site", "n"]
    assert pl.concat(p.read() for p in table.parts()).rows() == [(0.5, None, 2), (1.5, "a/b", 10)]


def test_an_empty_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="No files in"):
        open_table(tmp_path)


@pytest.mark.parametrize("first", ["f2", "f4"])
@pytest.mark.parametrize("second", ["parquet", "csv", "npy"])
def test_a_narrow_first_part_costs_the_others_no_digit(tmp_path, first, second, mixwell):  # noqa: F811
    (folder := tmp_path / "parts").mkdir()
    pq.write_table(pa.table({"x": np.array([0.5, 2], first)}), folder / "a.parquet")
    assert open_table(folder).read().dtypes == [pl.Float32]
    wide = pl.DataFrame({"x": [16777217.125]})
    if second == "npy":
        np.save(folder / "b.npy", wide.to_numpy(structured=True))
    else:
        getattr(wide, f"write_{second}")(folder / f"b.{second}")
    values = [0.5, 2, 16777217.125]
    assert pl.concat(open_table("parts/*").batches())["x"].to_list() == values
    assert mixwell("fit 'parts/*' -k 1 -o model.json").code == 0
    for model in (load("model.json"), GaussianMixture(1).fit("parts/*")):
        assert model.means_.item() == pytest.approx(np.mean(values), rel=1e-12)


@pytest.mark.parametrize(
    ("cells", "mark", "expected"),
    [
        ([15.414, 1.234, 1e-12], ",", [15.414, 1.234, 1e-12]),
        ([15.414, "15.414", "2,5"], ",", [15.414, 15414, 2.5]),
        ([15.414, "15.414", "2,500"], ".", [15.414, 15.414, 2500]),
        ([15.414, 2.5, 3.5, "2,5"], None, [15.414, 2.5, 3.5, 2.5]),
        ([15.414, 2.5, "2,500"], None, "line 4.*decimals or thousands"),
    ],
)
def test_the_decimal_mark_is_only_for_text_cells(tmp_path, cells, mark, expected):
    book = openpyxl.Workbook()
    for cell in ["x", *cells]:
        book.active.append([cell])
    book.save(path := tmp_path / "t.xlsx")
    if isinstance(expected, str):
        with pytest.raises(TableError, match=expected):
            open_table(path)
    else:
        assert open_table(path, ReadOptions(decimal=mark)).read()["x"].to_list() == expected


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("x,y\n181 mm,12%\nNA,7.5 %\n-2mm,\n", [(181, 12), (None, 7.5), (-2, None)]),
        ("x;y\n1,5 kg/m²;1.200,5 €\n2 kg/m²;3 €\n", [(1.5, 1200.5), (2, 3)]),
        ('x,y\n"$1,200.50",EUR 5\n-$3,EUR -6\n', [(1200.5, 5), (-3, -6)]),
        ("1.5 °C,2°\n2.5 °C,3°\n3.5 °C,5°\n", [(1.5, 2), (2.5, 3), (3.5, 5)]),
        ("length\n181 mm\n182.5 mm\n", [(181,), (182.5,)]),
        ("length\n1,5 mm\n2,25 mm\n", [(1.5,), (2.25,)]),
        ("mm,%\n1 mm,5%\n2 mm,6%\n", [(1, 5), (2, 6)]),
        ("100m,x\n10.5 s,1\n11 s,2\n", [(10.5, 1), (11, 2)]),
        (
            "a,b,c,x\nP1,1 mm,1st,1\nP2,2 cm,2nd,2\n",
            [("P1", "1 mm", "1st", 1), ("P2", "2 cm", "2nd", 2)],
        ),
    ],
)
def test_units(tmp_path, content, rows):
    (path := tmp_path / "t.csv").write_text(content, "utf-8")
    assert open_table(path).read().rows() == rows


@pytest.mark.parametrize("late", ["18 cm", "18"])
def test_a_unit_that_changes_is_refused(tmp_path, monkeypatch, late):
    monkeypatch.setattr("mixwell.files.stored.BATCH_BYTES", 80)
    (path := tmp_path / "t.csv").write_text("x,y\n" + "181 mm,1\n" * 300 + f"{late},1\n" * 30)
    table = open_table(path)
    assert table.notes == ["Read as numbers: 'x' in mm."]
    assert table.read(as_text=["x"])["x"][0] == "181 mm"
    with pytest.raises(TableError, match=f"line 302, column 'x': '{late}' .* in mm"):
        list(table.batches())


def test_names_of_identifiers(tmp_path):
    keys = ["pid", "UID", "SampleCode", "Sample code number", "patientid", "order_no", "SEQN"]
    features = ["acid", "lipid", "bid", "paid", "NO2", "lines_of_code", "cell_number", "turkey"]
    columns = dict.fromkeys(keys + features, SCATTERED)
    columns |= {"PID": SCATTERED % 7, "region_code": SCATTERED % 5, "code": PLAIN.x}
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    left_out = choose_columns(open_table(tmp_path / "t.csv"), "any").left_out
    assert left_out == dict.fromkeys(keys, "identifier")
