"""Tables of several kinds of column, and transformed columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import SKLEARN_TYPES, assert_never_falls, blobs, dataset, textbook
from scipy import stats

from mixwell import (
    CategoricalMixture,
    GaussianMixture,
    MixedMixture,
    PoissonMixture,
    StudentMixture,
    load,
    select,
)
from mixwell.families.structures import NAMES

TRUTH = {
    "weights": [0.4, 0.6],
    "means": [[0, 0], [2, 1]],
    "covariances": [[[1, 0.6], [0.6, 1]], [[1, -0.3], [-0.3, 0.5]]],
    "rates": [[1], [5]],
    "probabilities": [[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], [[0.8, 0.2], [0.3, 0.7]]],
}
KINDS = {"colour": "categorical", "x": "gaussian", "visits": "poisson"}
KINDS |= {"member": "categorical", "y": "gaussian"}
COLOURS = ["blue", "green", "red"]


def true_model():
    return MixedMixture.from_parameters(**TRUTH, families=KINDS, categories=[COLOURS, [0, 1]])


def table(n_rows, gaps=0.0):
    rows, components = true_model().sample(n_rows, random_state=0)
    rows[np.random.default_rng(1).random(rows.shape) < gaps] = None
    return pd.DataFrame(rows, columns=list(KINDS)).infer_objects(), components


def naive_joint(frame):
    joint = np.tile(TRUTH["weights"], (len(frame), 1))
    for i, row in enumerate(frame.itertuples()):
        point = np.array([row.x, row.y], float)
        seen = ~np.isnan(point)
        for k in range(2):
            mean, matrix = np.array(TRUTH["means"][k]), np.array(TRUTH["covariances"][k])
            if seen.any():
                normal = stats.multivariate_normal(mean[seen], matrix[np.ix_(seen, seen)])
                joint[i, k] *= normal.pdf(point[seen])
            if pd.notna(row.visits):
                joint[i, k] *= stats.poisson.pmf(row.visits, TRUTH["rates"][k][0])
            if pd.notna(row.colour):
                joint[i, k] *= TRUTH["probabilities"][0][k][COLOURS.index(row.colour)]
            if pd.notna(row.member):
                joint[i, k] *= TRUTH["probabilities"][1][k][int(row.member)]
    return joint


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_scores_are_the_product_of_scipys(gaps):
    frame = table(150, gaps)[0]
    joint = naive_joint(frame)
    assert true_model().score_samples(frame) == pytest.approx(np.log(joint.sum(axis=1)))
    assert true_model().predict_proba(frame) == pytest.approx(joint / joint.sum(axis=1)[:, None])


def test_a_step_equals_the_naive_one(rng):
    frame, weights = table(300)[0], rng.uniform(0.5, 2, 300)
    joint = naive_joint(frame)
    resp = joint * (weights / joint.sum(axis=1))[:, None]
    start = {name + "_init": value for name, value in TRUTH.items()}
    model = MixedMixture(2, families={"visits": "poisson"}, **start, **textbook(1))
    with pytest.warns(UserWarning, match="converge"):
        model.fit(frame, sample_weight=weights)
    assert (model.families_, model.n_parameters_) == (KINDS, 1 + 2 * (2 + 3 + 1 + 2 + 1))
    for k, own in enumerate(resp.T / resp.sum(axis=0)[:, None]):
        assert model.means_[k] == pytest.approx(own @ frame[["x", "y"]])
        assert model.covariances_[k] == pytest.approx(
            np.cov(frame.x, frame.y, ddof=0, aweights=own)
        )
        assert model.rates_[k] == pytest.approx(own @ frame.visits)
        assert model.probabilities_[0][k] == pytest.approx(own @ pd.get_dummies(frame.colour))


@pytest.mark.parametrize("form", [pd.DataFrame, pd.DataFrame.convert_dtypes, "polars", "objects"])
def test_the_truth_is_recovered_despite_gaps(form):
    frame = table(3000, 0.15)[0]
    cells = frame.astype(object).where(frame.notna(), None)
    if form == "polars":
        X = pl.DataFrame(cells.to_dict("list"))
    else:
        X = cells.to_numpy() if form == "objects" else form(frame)
    model = MixedMixture(2, families={2: "poisson"}, random_state=0).fit(X)
    assert_never_falls(model)
    for name in ("weights", "means", "covariances", "rates"):
        assert getattr(model, name + "_") == pytest.approx(np.array(TRUTH[name]), abs=0.15)
    assert model.log_likelihood_ == pytest.approx(3000 * model.score(X))
    assert model.score(X) > true_model().score(frame)
    filled = model.impute(X)
    assert type(filled) is type(X)
    assert not pd.isna(np.array(filled.rows() if form == "polars" else filled, object)).any()


def test_impute_uses_the_other_columns():
    row = pd.DataFrame({"colour": [None], "x": 1.5, "visits": np.nan, "member": 1, "y": np.nan})
    shares = naive_joint(row)[0] / naive_joint(row).sum()
    filled = true_model().impute(row).iloc[0]
    assert filled.y == pytest.approx(shares @ [0.6 * 1.5, 1 - 0.3 * -0.5])
    assert (filled.visits, filled.colour) == (pytest.approx(shares @ [1, 5]), "red")


@pytest.mark.parametrize("kind", [*SKLEARN_TYPES, *NAMES])
def test_the_continuous_block_takes_any_structure(kind):
    X, labels = blobs(200, 3, 2, separation=4)
    settings = {"covariance_type": kind, "init_params": labels}
    plain = GaussianMixture(2, **settings).fit(X)
    model = MixedMixture(2, **settings).fit(pd.DataFrame(X).assign(same="word"))
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-3)
    assert model.covariances_ == pytest.approx(plain.covariances_, abs=1e-2)
    assert model.n_parameters_ == plain.n_parameters_


@pytest.mark.parametrize(
    ("kind", "cls"),
    [("student", StudentMixture), ("poisson", PoissonMixture), ("categorical", CategoricalMixture)],
)
def test_one_kind_of_column_gives_that_familys_fit(kind, cls, rng):
    X = rng.poisson(np.repeat([3, 12], 200)[:, None], (400, 3))
    model = MixedMixture(2, families=dict.fromkeys(range(3), kind), random_state=0).fit(X)
    assert model.bic(X) == pytest.approx(cls(2, random_state=0).fit(X).bic(X), abs=0.01)


def test_labels_name_the_components_and_fixed_values_stay():
    frame, components = table(600)
    labels = np.where(np.arange(600) < 20, 1 - components, -1)
    model = MixedMixture(2, families=KINDS, rates_init=[5, 1], fixed="rates", random_state=0)
    model.fit(frame, labels=labels)
    assert model.rates_.tolist() == [[5], [1]]
    assert (model.predict(frame) == 1 - components).mean() > 0.9


def test_select_finds_the_number_of_components():
    template = MixedMixture(families={"visits": "poisson"})
    chosen = select(table(800, 0.1)[0], template, [1, 2, 3], ["full", "diag"], random_state=0).best
    assert (chosen.n_components, chosen.covariance_type) == (2, "full")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"families": {"x": "poisson"}}, "column 'x'.*whole numbers"),
        ({"families": {"colour": "gaussian"}}, "column 'colour'.*not a number"),
        ({"families": {"x": "weibull"}}, "must be one of"),
        ({"families": {"z": "poisson"}}, "no column 'z'"),
        ({"transforms": {"colour": "log"}}, "takes no transform"),
        ({"transforms": {"x": "log"}}, "no logarithm"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        MixedMixture(**settings).fit(table(50)[0])


@pytest.mark.parametrize("cls", [GaussianMixture, StudentMixture, MixedMixture])
def test_transforms_add_their_jacobian(cls, tmp_path):
    frame = dataset("airquality")[0].iloc[:, :3]
    a, b, _ = frame.columns
    model = cls(2, transforms={a: "log", b: ("asinh", 50)}, random_state=0).fit(frame)
    changed = frame.assign(**{a: np.log(frame[a]), b: np.arcsinh(frame[b] / 50)})
    plain = cls(2, random_state=0).fit(changed)
    jacobian = -np.log(frame[a]).sum() - np.log(np.hypot(frame[b], 50)).sum()
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_ + jacobian)
    assert model.bic(frame) == pytest.approx(plain.bic(changed) - 2 * jacobian)
    drawn, expected = model.sample(50, 0)[0], plain.sample(50, 0)[0]
    assert drawn[:, 0] == pytest.approx(np.exp(expected[:, 0]), rel=1e-3)
    assert drawn[:, 1] == pytest.approx(50 * np.sinh(expected[:, 1]), rel=1e-3)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(frame) == model.score(frame)


def test_a_logarithm_saves_components(rng):
    X = rng.lognormal(1, 0.8, 1500)
    plain, logged = (
        select(X, GaussianMixture(transforms=given), [1, 2, 3], ["full"], random_state=0).best
        for given in (None, {0: "log"})
    )
    assert (plain.n_components, logged.n_components) == (3, 1)
    expected = stats.lognorm.logpdf(X, *stats.lognorm.fit(X, floc=0)).sum()
    assert logged.log_likelihood_ == pytest.approx(expected)
    assert logged.bic(X) < plain.bic(X)
    assert ["skewed" in " ".join(model.notes_) for model in (plain, logged)] == [True, False]


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "skewed"),
    [("lognormal", True), ("gamma", True), ("normal", False), ("rare cluster", False),
     ("three clusters", False), ("near cluster", False), ("outlier", False),
     ("some negative", False)],
)  # fmt: skip
def test_only_long_tails_are_called_skewed(name, skewed, size, rng):
    noise = rng.standard_normal(600)
    X = {
        "lognormal": np.exp(noise),
        "gamma": rng.gamma(1.3, size=600),
        "normal": noise + 10,
        "rare cluster": noise + np.repeat([10, 50], [540, 60]),
        "three clusters": noise / 10 + np.repeat([1, 10, 100], [90, 420, 90]),
        "near cluster": noise + np.repeat([5, 10], [490, 110]),
        "outlier": np.append(noise + 10, 1000),
        "some negative": np.exp(noise) - 0.5,
    }[name]
    model = GaussianMixture(size, n_init=4, random_state=0).fit(pd.DataFrame({"dose": X}))
    assert ("Column 'dose' is positive and strongly skewed" in " ".join(model.notes_)) == skewed
    assert ("long upper tail" in " ".join(model.notes_)) == (name == "some negative")


def test_a_tail_far_from_zero_is_noted_and_advice_names_every_column(rng):
    X = pd.DataFrame(rng.lognormal(size=(600, 3)) + np.array([0, 0, 17]), columns=["a", "b", "age"])
    logarithm, tail = GaussianMixture(1).fit(X).notes_[:2]
    assert "transforms={'a': 'log', 'b': 'log'}" in logarithm
    assert tail.startswith("Column 'age' has a long upper tail")


def test_skew_within_distant_clusters_is_noted(rng):
    X = pd.DataFrame({"word": "a", "dose": rng.lognormal(np.repeat([0, 6], 300), 0.6)})
    assert "'dose' is positive" in " ".join(MixedMixture(2, random_state=0).fit(X).notes_)


def test_an_identifier_gets_a_note(rng):
    frame = pd.DataFrame({"name": [f"row {i}" for i in range(600)], "x": rng.random(600)})
    assert "Column 'name' is categorical, but" in MixedMixture(2, n_init=2).fit(frame).notes_[0]


def test_a_student_block_reaches_a_large_df_as_its_own_estimator_does(rng):
    X = np.vstack([rng.standard_t(30, (1000, 2)), rng.standard_normal((1000, 2)) + 6])
    model = MixedMixture(2, families={0: "student"}, random_state=0).fit(X)
    own = StudentMixture(2, random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(own.log_likelihood_, abs=1e-3)
