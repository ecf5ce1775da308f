import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import mixwell as mixwell
from pytest import approx  # noqa: PT013
from sklearn.metrics import adjusted_rand_score

from mixwell import GaussianMixture, load
from mixwell.files import stored, table

FAITHFUL = -1130.264  # mclust's log-likelihood for two components


def write(path, document):
    Path(path).write_text(json.dumps(document))


def test_json_is_the_model_file(mixwell):
    printed = mixwell("fit faithful.csv -k 2 --json -o model.json")
    assert printed.out == Path("model.json").read_text()
    document = printed.json
    assert document["log_likelihood"] == approx(FAITHFUL, abs=0.01)
    assert document["bic"] == approx(-2 * FAITHFUL + 11 * np.log(272), abs=0.02)
    expected = {"format_version": 1, "family": "gaussian", "n_rows": 272, "n_components": 2}
    expected |= {"columns": ["eruptions", "waiting"], "converged": True, "covariance_type": "full"}
    assert {key: document[key] for key in expected} == expected
    assert (mixwell("fit faithful.csv -k 2 --json").out, printed.err) == (printed.out, "")


@pytest.mark.parametrize(
    "line",
    [
        "faithful.csv -k 2 --family student",
        "faithful.csv -k 2 --columns waiting --log waiting --noise",
        "airquality.csv -k 2 --covariance VVE --exclude Wind",
        "heights.csv -k 2 --family mixed",
        "iris.csv -k 2 --family categorical --columns label,Petal.Width",
    ],
)
def test_show_prints_what_fit_printed(mixwell, line):
    fitted = mixwell(f"fit {line} -o model.json")
    assert (fitted.code, fitted.err) == (0, "")
    assert "log-likelihood" in fitted.out
    assert mixwell("show model.json").out == fitted.out
    assert mixwell("show model.json --json").out == Path("model.json").read_text()


def test_without_k_the_model_is_chosen(mixwell):
    document = mixwell("fit faithful.csv --family gaussian --json").json
    assert document["bic"] <= 2314.316 + 0.02  # mclust's choice
    assert document["selection"][0]["bic"] == approx(document["bic"], abs=0.01)
    narrow = mixwell("fit faithful.csv -k 1-2 --covariance diag,full --criterion icl")
    assert "full covariance" in narrow.out
    assert "edge" in narrow.out


def test_truth_on_heights(mixwell):
    document = mixwell("fit heights.csv -k 2 --truth label --json --assign rows.csv").json
    rows = pd.read_csv("rows.csv")
    assert len(document["columns"]) == 2
    assert document["log_likelihood"] == approx(-761.50, abs=0.01)
    assert document["accuracy"] == approx(94 / 114, abs=1.01 / 114)
    assert document["ari"] == approx(adjusted_rand_score(rows.label, rows.component))


def test_a_two_valued_column_is_left_out_unless_it_is_named(mixwell):
    assert "label: two-valued" in mixwell("fit heights.csv -k 2").out
    named = mixwell("fit heights.csv -k 1 --columns height,label --json").json
    assert named["columns"] == ["height", "label"]


def test_frequencies_are_repeated_rows(mixwell):
    rows = pd.read_csv("heights.csv")
    rows["n"] = np.arange(len(rows)) % 3
    rows.to_csv("counted.csv", index=False)
    rows.loc[rows.index.repeat(rows.n)].to_csv("repeated.csv", index=False)
    counted = mixwell("fit counted.csv -k 2 --frequency n --truth label --json").json
    repeated = mixwell("fit repeated.csv -k 2 --exclude n --truth label --json").json
    for key in ("n_rows", "bic", "accuracy", "ari"):
        assert counted[key] == approx(repeated[key], abs=0.02)
    assert mixwell("fit counted.csv -k 1 --weights n --json").json["n_rows"] == 76


def test_labels_keep_their_component(mixwell):
    rows = pd.read_csv("iris.csv")
    names = np.array(["c", "a", "b"])[pd.factorize(rows.pop("label"))[0]]
    rows.assign(known=np.where(np.arange(150) % 5, "", names)).to_csv("some.csv", index=False)
    fitted = mixwell("fit some.csv -k 3 --labels known --assign rows.csv")
    assert "'a' is 0, 'b' is 1, 'c' is 2" in fitted.out
    components, expected = pd.read_csv("rows.csv").component, np.repeat([2, 0, 1], 50)
    assert (components[::5] == expected[::5]).all()
    assert (components == expected).mean() > 0.95


def test_a_start_typed_by_hand_with_fixed_weights_and_a_trace(mixwell):
    x = np.random.default_rng(0).normal([6, 8, 20], 3, (1000, 3)).ravel()
    np.savetxt("x.txt", x)
    write("start.json", {"means": [18, 9, 2], "covariances": [9, 9, 9]})
    document = mixwell("fit x.txt --start start.json --fix weights --trace --json").json
    assert document["weights"] == [1 / 3] * 3
    assert document["means"][0][0] == approx(20, abs=0.3)
    assert document["trace"][0]["means"] == [[18], [9], [2]]
    assert document["trace"][-1]["means"] == document["means"]
    assert "iteration" in mixwell("fit x.txt --start start.json --trace").out


@pytest.mark.parametrize("family", ["gaussian", "student", "categorical", "mixed", "poisson"])
def test_a_saved_model_starts_a_fit_of_its_own_kind(mixwell, family):
    mixwell(f"sample saved-{family}.json -n 400 --seed 0 -o drawn.csv")
    document = mixwell(f"fit drawn.csv --start saved-{family}.json --trace --json").json
    saved = json.loads(Path(f"saved-{family}.json").read_text())
    for key in ("family", "columns", "covariance_type", "transforms", "families", "noise"):
        assert document.get(key) == saved.get(key)
    at_start = load(f"saved-{family}.json").score(pd.read_csv("drawn.csv")) * 400
    assert document["log_likelihood"] > at_start - 1e-6
    if "noise" not in saved:  # whose range follows the data
        assert document["trace"][0]["log_likelihood"] == approx(at_start)


def test_a_start_serves_another_family_and_structure(mixwell):
    line = "fit faithful.csv --start saved-gaussian.json --json"
    document = mixwell(f"{line} --family student --covariance diag --dof 4 --fix means").json
    assert document["means"] == load("saved-gaussian.json").means_.tolist()
    assert (np.shape(document["covariances"]), document["dofs"]) == ((2, 2), [4, 4])


def test_a_start_s_levels_are_matched_by_name(mixwell):
    Path("votes.csv").write_text("vote\n" + "yes\nno\n" * 10)
    start = {"weights": [1], "probabilities": [[[0.9, 0.1]]], "categories": [["yes", "no"]]}
    write("start.json", start)
    document = mixwell("fit votes.csv --start start.json --fix probabilities --json").json
    assert (document["categories"], document["probabilities"]) == ([["no", "yes"]], [[[0.1, 0.9]]])
    write("start.json", start | {"categories": [["yes", "maybe"]]})
    assert "where the data have" in mixwell("fit votes.csv --start start.json").err


def test_transforms_and_kinds_of_column(mixwell):
    rows = pd.read_csv("faithful.csv").rename(columns={"eruptions": "length, min"})
    rows.assign(a=rows.waiting**2, site=np.arange(272) % 3).to_csv("wide.csv", index=False)
    options = "--log 'length, min' --asinh waiting:5,a --cofactor 150 --exclude site"
    assert mixwell(f"fit wide.csv -k 1 {options} --json").json["transforms"] == {
        "length, min": "log",
        "waiting": ["asinh", 5],
        "a": ["asinh", 150],
    }
    kinds = mixwell("fit wide.csv -k 1 --categorical site --counts waiting --json").json["families"]
    assert list(kinds.values()) == ["gaussian", "poisson", "gaussian", "categorical"]


def test_uncertainty(mixwell):
    document = mixwell("fit faithful.csv -k 2 --bootstrap 300 --json").json
    assert document["standard_errors"]["weights"] == approx([0.029] * 2, rel=0.2)  # mclust's
    test = mixwell("fit faithful.csv -k 1 --test 19 --json").json["test"]
    assert (test["statistic"], test["p_value"]) == approx((319.07, 0.05), abs=0.02)


def test_the_fit_is_kept_when_an_extra_fails(mixwell):
    outcome = mixwell("fit heights.csv -k 2 --labels label --fix weights --test 9 -o model.json")
    assert (outcome.code, outcome.err[:14]) == (1, "Error: --test:")
    assert load("model.json").weights_.tolist() == [0.5, 0.5]


def test_pictures(mixwell):
    outcome = mixwell("fit faithful.csv -k 2 --max-iter 2 --plot p.png --animate a.gif --report r")
    assert outcome.code == 0, outcome.err
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert Path("a.gif").read_bytes().startswith(b"GIF8")
    assert "faithful.csv" in Path("r").read_text()


def test_a_large_file_is_streamed_to_the_same_answer(mixwell, monkeypatch):
    rows = pd.read_csv("heights.csv").assign(n=np.arange(114) % 3, known=["f", "", ""] * 38)
    rows.loc[rows.label != 0, "known"] = ""
    rows.to_csv("data.csv", index=False)
    line = "fit data.csv -k 2 --truth label --frequency n --labels known --json --assign "
    whole = mixwell(line + "whole.csv").json
    monkeypatch.setattr(table, "LARGE_BYTES", 100)
    monkeypatch.setattr(stored, "BATCH_BYTES", 400)
    monkeypatch.setattr(table.Table, "read", None)
    streamed = mixwell(line + "streamed.csv").json
    for key in ("n_rows", "log_likelihood", "accuracy", "ari"):
        assert streamed[key] == approx(whole[key], abs=0.01)
    pd.testing.assert_frame_equal(pd.read_csv("streamed.csv"), pd.read_csv("whole.csv"), atol=0.01)


def test_on_a_cluster(mixwell):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(1, 1, host="127.0.0.1", dashboard_address=None) as cluster:
        line = f"fit faithful.csv -k 2 --scheduler {cluster.scheduler_address} --json"
        assert mixwell(line).json["log_likelihood"] == approx(FAITHFUL, abs=0.01)


@pytest.fixture
def genes(mixwell):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"gene": ["a", "=b"] * 100, "x": rng.normal([0, 10, 6, 16] * 50)})
    rows = pd.concat([rows, pd.DataFrame({"gene": ["lone", None], "x": [1.0, 2.0]})])
    rows.to_csv("genes.csv", index=False)
    return rows


def test_by_reports_a_failed_group_and_goes_on(mixwell, genes):
    outcome = mixwell("fit genes.csv -k 2 --by gene -o models.json --assign rows.csv")
    assert (outcome.code, outcome.err) == (0, "Warning: 1 group could not be fitted: 'lone'.\n")
    assert "1 row: no gene" in outcome.out
    assert mixwell("show models.json").out == outcome.out
    rows = pd.read_csv("rows.csv")
    for gene in ("a", "=b"):
        x, model = genes.x[genes.gene == gene].to_numpy(), load("models.json", gene)
        assert model.log_likelihood_ == approx(GaussianMixture(2).fit(x).log_likelihood_, abs=0.01)
        assert rows.log_density[(genes.gene == gene).to_numpy()].sum() == approx(
            model.log_likelihood_
        )
    assert rows.component.isna().tolist() == [False] * 200 + [True] * 2
    predicted = mixwell("predict models.json genes.csv")
    assert predicted.out == Path("rows.csv").read_text()
    assert "no model for the group of 2 rows" in predicted.err
    assert mixwell("sample models.json -n 500 --group =b").table.x.mean() == approx(13, abs=1)
    assert "--group" in mixwell("sample models.json -n 5").err
    with pytest.raises(ValueError, match="a model for each 'gene'"):
        load("models.json")


def test_by_chooses_for_each_group(mixwell, genes):
    models = mixwell("fit genes.csv -k 1-3 --by gene --json --assign rows.csv").json["models"]
    assert (models["a"]["n_components"], models["=b"]["n_components"]) == (2, 2)


@pytest.mark.parametrize("names", [("^a$", "*", "^.*$", "component"), ("*", "cells", "^b$", "^c$")])
def test_names_are_never_patterns(mixwell, names):
    rows = pd.read_csv("heights.csv").assign(n=np.arange(114) % 3 + 1.5)
    rows["label"] = rows.label.map({0: True, 1: False})
    line = "fit data.csv -k 2 --columns '{0},{1}' --truth '{2}' --frequency '{3}' --json"
    rows.to_csv("data.csv", index=False)
    plain = mixwell(line.format(*rows.columns)).json
    rows.set_axis(names, axis=1).to_csv("data.csv", index=False, sep=";", decimal=",")
    odd = mixwell(f"{line.format(*names)} --assign rows.csv -o model.json").json
    assert (odd["means"], odd["accuracy"]) == (plain["means"], plain["accuracy"])
    assert mixwell("predict model.json data.csv").out == Path("rows.csv").read_text()
    for role in ("--labels", "--by", "--categorical"):
        fitted = mixwell(f"fit data.csv -k 2 {role} '{names[2]}' -o model.json --assign rows.csv")
        assert fitted.code == 0, fitted.err
        assert mixwell("predict model.json data.csv").table.shape == (114, 8)
        if role != "--by":
            assert names[0] in mixwell("sample model.json -n 3").table


def test_doubts_about_the_table_are_noted(mixwell):
    rows = pd.read_csv("faithful.csv")
    pd.concat([rows, rows.sum().to_frame().T]).to_csv("summed.csv", index=False)
    (rows.round() % 4).to_csv("coded.csv", index=False)
    assert "last row is the sum" in mixwell("fit summed.csv -k 1 --json").err
    assert "--family categorical" in mixwell("fit coded.csv -k 1 --json").err


def test_advice_is_in_the_words_of_the_command(mixwell, rng):
    columns = {
        "net pay": rng.lognormal(size=300),
        "a": ["x", "y"] * 150,
        "b": ["u", "v", "w"] * 100,
    }
    pd.DataFrame(columns).to_csv("pay.csv", index=False)
    said = " ".join(mixwell("fit pay.csv -k 2").out.split())
    assert "--log 'net pay'" in said
    assert "transforms" not in said
    assert "--family mixed" in said
    assert "--family mixed" not in mixwell("fit pay.csv -k 2 --family student").out
