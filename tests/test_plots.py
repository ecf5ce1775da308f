import io
import subprocess
import sys
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from awkward import CLEAR_ERRORS, awkward_case
from matplotlib.figure import Figure
from matplotlib.path import Path
from reference import ROOT, blobs, dataset, two
from scipy import stats

import mixwell
from mixwell import GaussianMixture, StudentMixture
from mixwell.model.fitting import fit
from mixwell.model.spec import Spec
from mixwell.presentation.drawing.points import Points
from mixwell.presentation.plots import plot, save_plot
from mixwell.presentation.view import View
from mixwell.sources.base import Chunk, InMemory


@pytest.fixture
def ax():
    return Figure().subplots()


def render(ax):
    ax.figure.savefig(io.BytesIO(), dpi=30)


def n_marks(ax):
    return sum(len(marks.get_offsets()) for marks in ax.collections)


@pytest.mark.parametrize("family", [GaussianMixture, StudentMixture])
@pytest.mark.parametrize("noise", [False, True])
def test_the_curves_are_the_model_s_density(family, noise, ax):
    model = family(2, noise=noise).fit(two())
    assert model.plot(two(), ax=ax) is ax
    x, summed = ax.lines[0].get_data()
    inside = (x > two().min()) & (x < two().max())
    np.testing.assert_allclose(summed[inside], np.exp(model.score_samples(x[inside])), rtol=1e-6)
    own = ax.lines[1].get_ydata()[inside]
    np.testing.assert_allclose(own, (summed * model.predict_proba(x)[:, 0])[inside], rtol=1e-6)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_any_family_of_one_column_has_a_density(ax, rng):
    X = rng.gamma(np.repeat([3, 40], 200))
    result = fit(Spec.of("gamma", n_components=2, random_state=0), X)
    x, summed = plot(result, X, ax=ax).lines[0].get_data()
    weights, means, shapes = map(np.ravel, result.model.parameters.values())
    np.testing.assert_allclose(
        summed, stats.gamma.pdf(x[:, None], shapes, 0, means / shapes) @ weights
    )
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)
    assert edges[0] > 0


@pytest.mark.parametrize("n_columns", [1, 3])
def test_a_regression_has_its_lines(n_columns, ax, rng):
    X = rng.normal(2, 1, (200, n_columns))
    y = rng.normal(X.sum(axis=1) * np.repeat([-1, 2], 100), 0.3)
    result = fit(Spec.of("regression", n_components=2, random_state=0), X, y=y)
    plot(result, X, y=y, columns=-1, ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), np.column_stack([X[:, -1], y]))
    slopes, intercepts = (result.model.parameters[name] for name in ("coefficients", "intercepts"))
    for k in range(2):
        across, up = ax.lines[k].get_data()
        line = intercepts[k] + slopes[k, :-1] @ X[:, :-1].mean(axis=0) + slopes[k, -1] * across
        assert np.nanmax(np.abs(up - line)) < 0.01


def test_counts_have_a_bar_for_each_value(ax):
    counts, frequency = dataset("hasselblad")[0].to_numpy().T
    model = mixwell.PoissonMixture(2).fit(counts, sample_weight=frequency)
    model.plot(counts, sample_weight=frequency, ax=ax)
    assert ax.patches[0].get_data().values == pytest.approx(frequency / frequency.sum())
    expected = stats.poisson.pmf(counts[:, None], model.rates_[:, 0]) @ model.weights_
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)


@pytest.mark.parametrize("dofs", [None, [1.5]])
@pytest.mark.parametrize("transforms", [None, {0: "log", 1: ("asinh", 5)}])
def test_ellipses_hold_their_share_of_the_rows(dofs, transforms, ax):
    family, more = (StudentMixture, [dofs]) if dofs else (GaussianMixture, [])
    model = family.from_parameters(
        [1], [[1, 2]], [[[0.04, -0.03], [-0.03, 0.09]]], *more, transforms=transforms
    )
    drawn = model.sample(20_000, random_state=0)[0]
    model.plot(ax=ax)
    shares = [Path(ellipse.get_xy()).contains_points(drawn).mean() for ellipse in ax.patches]
    assert shares == pytest.approx([0.5, 0.9], abs=0.01)


def test_rows_with_a_gap_are_still_shown(ax):
    X = dataset("airquality")[0].iloc[:, :2]
    GaussianMixture(2).fit(X).plot(X, ax=ax)
    assert n_marks(ax) == X.notna().any(axis=1).sum()
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(X.columns)


@pytest.mark.parametrize("source", ["file", "dask"])
def test_other_sources_give_the_same_picture(source, ax):
    X, labels = dataset("heights")
    model = GaussianMixture(2, random_state=0).fit(X)
    given = ROOT / "examples/data/heights.csv"
    if source == "dask":
        given = pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=3)
    model.plot(given, ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), X)
    assert model.summary(given, truth=labels) == model.summary(X, truth=labels)


def test_a_far_outlier_does_not_squash_the_picture(ax):
    GaussianMixture(2).fit(two()).plot(np.append(two(), 1e6), ax=ax)
    assert ax.get_xlim()[1] < 12
    assert "1 row out of view" in ax.get_title("right")


def test_a_constant_column_is_passed_over(ax):
    X = pd.DataFrame(blobs(200, 2, 2)[0], columns=["a", "b"]).assign(same=1)[["same", "a", "b"]]
    GaussianMixture(2).fit(X).plot(X, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_the_projection_finds_the_groups_among_wide_columns(ax, rng):
    X, group = rng.normal(size=(400, 12)) * 1000, np.repeat([0, 1], 200)
    X[:, 7] = rng.normal(10 * group) / 1000
    X[::10, 3] = np.nan
    GaussianMixture(2, init_params=group).fit(X).plot(X, ax=ax)
    across = ax.collections[0].get_offsets()[:, 0]
    assert across[:200].max() < across[200:].min()
    assert "led by column 7" in ax.get_xlabel()


def test_pairs_go_on_a_grid_or_inside_one_axes(ax):
    X = dataset("iris")[0]
    model, grid = GaussianMixture(3).fit(X), Figure().subplots(4, 4)
    model.plot(X, ax=grid)
    np.testing.assert_array_equal(grid[3, 1].collections[0].get_offsets(), X.iloc[:, [1, 3]])
    assert model.plot(X, kind="pairs", columns=[0, 1, 2], ax=ax) is ax
    assert len(ax.child_axes) == 9


def test_profiles_are_the_parameters(ax, rng):
    model = mixwell.MultinomialMixture(2).fit(rng.poisson(5, (100, 4)))
    model.plot(ax=ax)
    np.testing.assert_array_equal([line.get_xdata() for line in ax.lines], model.probabilities_)


def test_many_topics_over_many_words_stay_legible(ax, rng):
    shares = 0.9 * rng.dirichlet(np.full(20_000, 0.01), 18)
    shares[np.arange(18), 1000 * np.arange(18)] += 0.1
    mixwell.MultinomialMixture.from_parameters(np.full(18, 1 / 18), shares).plot(ax=ax)
    shown = {label.get_text() for label in ax.get_yticklabels()}
    assert len(shown) <= 36
    assert {f"column {j}" for j in range(0, 18_000, 1000)} <= shown


def test_trace_uncertainty_and_selection():
    X, (first, second, third) = dataset("heights")[0], Figure().subplots(3)
    model = GaussianMixture(2).fit(X)
    np.testing.assert_array_equal(
        model.plot(kind="trace", ax=first).lines[0].get_ydata(), model.history_
    )
    highest = max(
        line.get_ydata()[-1] for line in model.plot(X, kind="uncertainty", ax=second).lines
    )
    assert highest == pytest.approx(1 - model.predict_proba(X).max(axis=1).min())
    selection = mixwell.select(X, n_components=[1, 2], covariance_types=["full", "diag"])
    *curves, ring = selection.plot(ax=third).lines
    assert len(curves) == 2
    assert ring.get_ydata()[0] == pytest.approx(selection.best.bic(X))


def test_a_million_rows_are_sampled(ax):
    X = blobs(1_000_000, 2, 2)[0]
    GaussianMixture(2).fit(X[:500]).plot(X, ax=ax)
    assert n_marks(ax) == 10_000
    assert "10,000 of 1,000,000 rows" in ax.get_title("right")


def test_the_sample_of_sorted_chunks_keeps_heavy_rows_and_totals():
    values, weights = np.linspace(0, 1, 500_000), np.ones(500_000)
    weights[123], weights[400_000:] = 1e5, 0
    cuts = [0, 300_000, 300_000, 310_000, 500_000]
    source = InMemory(
        *(Chunk(values[a:b], a, {"sample_weight": weights[a:b]}) for a, b in pairwise(cuts))
    )
    points = Points.of(View(GaussianMixture().fit(two())), source, {}).fewer(5000)
    seen = points.rows.values[:, 0]
    assert (len(points), points.n_rows) == (5000, 400_000)
    assert points.weights[seen == values[123]] == 1e5
    assert points.weights[seen > 0.6].sum() == pytest.approx(1e5, rel=0.1)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("kind", ["density", "scatter", "pairs", "projection", "profiles"])
def test_names_are_no_formulas(kind, ax, rng):
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=["$x^$\x1b", "_身長$\\no$"])
    GaussianMixture(2).fit(X).plot(X, kind=kind, columns=list(X)[: 1 + (kind != "density")], ax=ax)
    render(ax)
    texts = [text.get_text() for text in ax.findobj(matplotlib.text.Text)]
    assert any("$x^$\\x1b" in text for text in texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pie"}, "kind must be one of"),
        ({"kind": "scatter"}, "needs 2 or more continuous columns"),
        ({"kind": "uncertainty"}, "needs rows"),
        ({"kind": "trace"}, "no history_"),
        ({"columns": ["y"]}, "no column 'y'"),
        ({"levels": [95]}, "between 0 and 1"),
    ],
)
def test_bad_requests(options, message, ax):
    with pytest.raises(ValueError, match=message):
        GaussianMixture.from_parameters([1], [[0]], [[[1]]]).plot(ax=ax, **options)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(25))
def test_awkward_fits_can_be_shown(seed, ax):
    model, X, arguments = awkward_case(seed)
    try:
        model.fit(X, **arguments)
    except ValueError as error:
        if any(words in str(error) for words in CLEAR_ERRORS):
            return
        raise
    arguments.pop("labels", None)
    assert "nan" not in model.summary(X, **arguments).split()
    render(model.plot(X, ax=ax, **arguments))
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


@pytest.mark.parametrize("method", ["plot", "summary"])
def test_a_misspelt_option_is_refused_without_rows_too(method):
    with pytest.raises(TypeError, match="colums"):
        getattr(GaussianMixture.from_parameters([1], [[0]], [[[1]]]), method)(colums=[0])


def test_a_file_is_never_its_own_input(tmp_path):
    model, path = GaussianMixture().fit(two()), tmp_path / "x.png"
    path.write_text("1\n2\n")
    with pytest.raises(ValueError, match="also the input"):
        save_plot(model, path, path)
    with pytest.raises(ValueError, match=r"as \.doc"):
        save_plot(model, two(), tmp_path / "x.doc")


def test_files_need_no_pyplot_and_change_no_setting(tmp_path):
    code = f"""
import sys, matplotlib, mixwell
before = dict(dict.items(matplotlib.rcParams))
from mixwell.presentation.plots import save_plot
model = mixwell.PoissonMixture.from_parameters([1], [[1, 2]])
save_plot(model, None, {str(tmp_path / "x.svg")!r})
assert "matplotlib.pyplot" not in sys.modules
assert dict(dict.items(matplotlib.rcParams)) == before
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "src", check=True)
    assert "<svg" in (tmp_path / "x.svg").read_text()
