import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import MCLUST, blobs, dataset, two

from mixwell import GaussianMixture, StudentMixture, select


@pytest.mark.parametrize("name", MCLUST["selection"])
def test_bic_is_as_good_as_mclusts_and_the_model_is_sound(name):
    X, theirs = dataset(name)[0], MCLUST["selection"][name]
    for seed in range(3):
        best = select(X, random_state=seed).best
        assert best.bic(X) < theirs["bic"] + 0.02
        assert best.n_components <= theirs["n_components"] + 1
        assert not any("spurious" in note for note in best.notes_)


def test_the_true_size_is_found_19_times_in_20():
    draws = [(size, n, seed) for size in (1, 2, 3, 5) for n in (1, 2, 3, 4, 6) for seed in (0, 1)]
    missed = [
        (size, n, seed)
        for size, n, seed in draws
        if select(blobs(600, n, size, 6, seed)[0], random_state=0).best.n_components != size
    ]
    assert len(missed) <= len(draws) / 20, missed


def test_column_order_does_not_change_the_choice():
    X = dataset("diabetes")[0]
    first, second = (
        select(x, random_state=0).table.row(0, named=True) for x in (X, X.iloc[:, ::-1])
    )
    assert first == pytest.approx(second, abs=0.01)


@pytest.mark.parametrize("imputed", [0, 0.02])
def test_a_grid_gets_no_spikes(imputed, rng):
    x = np.clip(np.round(rng.normal(3, 1, 2000)), 1, 5)
    x[: int(2000 * imputed)] = x.mean()
    best = select(x, random_state=0).best
    assert best.n_components <= 2
    assert best.covariances_.min() >= 0.25


def test_an_atom_among_continuous_values_is_kept(rng):
    best = select(np.append(np.zeros(700), rng.normal(5, 1, 300)), random_state=0).best
    assert_allclose(best.weights_, [0.7, 0.3], atol=1e-3)


@pytest.mark.parametrize(("deviation", "size"), [(3, 2), (0.5, 3)])
def test_close_components_are_told_apart_only_when_narrow(deviation, size, rng):
    assert (
        select(rng.normal(np.repeat([6, 8, 20], 1000), deviation), random_state=0).best.n_components
        == size
    )


def test_survey_weights_count_as_their_rows(rng):
    weights = rng.uniform(500, 1500, 500)
    assert (
        select(
            rng.standard_normal((500, 2)), survey_weight=weights, random_state=0
        ).best.n_components
        == 1
    )


def test_the_default_range_grows_and_a_given_one_warns():
    X = blobs(1200, 2, 12)[0]
    assert select(X, covariance_types="full", random_state=0).best.n_components == 12
    assert "upper edge" in select(X, n_components=range(1, 4), random_state=0).notes[0]
    assert "lower edge" in select(two(), n_components=[2, 3], random_state=0).notes[0]
    assert not select(two(), n_components=[1, 2, 3], random_state=0).notes


@pytest.mark.parametrize("criterion", ["bic", "icl", "aic", "sabic", "cv"])
def test_each_criterion_ranks_the_table(criterion):
    X = blobs(600, 2, 3)[0]
    found = select(
        X,
        n_components=range(1, 5),
        covariance_types=["full", "diag"],
        criterion=criterion,
        random_state=0,
    )
    assert found.table.filter(found.table["passed_over"].is_null())[criterion].is_sorted()
    assert found.best.n_components in ((3,) if criterion in ("bic", "icl") else (3, 4))
    row, model = found.table.row(0, named=True), found.best
    assert [row["bic"], row["aic"], row["icl"]] == pytest.approx(
        [model.bic(X), model.aic(X), model.icl(X)], abs=0.5
    )


def test_cross_validation_of_one_gaussian_costs_what_aic_says(rng):
    row = select(
        rng.standard_normal((3000, 3)), n_components=1, covariance_types="full", criterion="cv"
    ).table.row(0, named=True)
    assert (
        4 < row["cv"] + 2 * row["log_likelihood"] < 2.5 * (row["aic"] + 2 * row["log_likelihood"])
    )


def test_any_candidate_comes_out_as_a_fitted_model():
    X = dataset("faithful")[0]
    found = select(X, random_state=0)
    assert len(found.table) == 126
    assert found.model(2, "full").log_likelihood_ == pytest.approx(-1130.264, abs=0.01)
    assert found.model(3) is found.best
    assert found.model(9, "VVV").means_.shape == (9, 2)
    with pytest.raises(ValueError, match="has 12 components"):
        found.model(12)


def test_families_compete_and_templates_keep_their_settings():
    X = dataset("faithful_noisy")[0]
    found = select(
        X, ["gaussian", StudentMixture(dofs_init=2, fixed="dofs")], 2, "full", random_state=0
    )
    assert list(found.best.dofs_) == [2, 2]
    assert isinstance(found.model(2, family="gaussian"), GaussianMixture)
    assert select(X, n_components=range(1, 5), noise=True, random_state=0).best.n_components in (
        2,
        3,
    )


def test_large_data_with_gaps_and_labels(rng):
    X, truth = blobs(30_000, 3, 4, separation=5)
    X[rng.random(X.shape) < 0.03] = np.nan
    labels, calls = np.where(np.arange(30_000) < 20, truth, -1), []
    found = select(
        X,
        covariance_types=["full", "EII"],
        labels=labels,
        random_state=0,
        progress=lambda *a: calls.append(a),
    )
    assert np.mean(found.best.predict(X) == truth) > 0.95
    assert found.best.n_components == 4
    assert calls[-1][0] >= calls[-1][1] - 1


def test_threads_change_nothing():
    X = dataset("iris")[0]
    assert select(X, random_state=0, n_jobs=1).table.equals(
        select(X, random_state=0, n_jobs=2).table
    )


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "top"), [(20_000, 1, 7), (2000, 2, 5), (1000, 5, 5)]
)
def test_answers_on_a_scale_get_only_their_real_groups(n_rows, n_columns, top, rng):
    def answers(mean, deviation):
        scores = rng.multivariate_normal(np.zeros(n_columns), (1 + np.eye(n_columns)) / 2, n_rows)
        return np.clip(np.round(mean + deviation * scores), 1, top)

    found = select(answers((1 + top) / 2, top / 5), random_state=0)
    assert found.best.n_components == 1
    if top == 7:
        assert (
            select(
                np.vstack([answers(2.6, 0.8), answers(5.4, 0.8)]), random_state=0
            ).best.n_components
            == 2
        )


@pytest.mark.parametrize("shape", [(5, 2), (8, 5), (12, 1), (12, 5), (40, 80)])
def test_a_handful_of_rows_is_one_group(shape, rng):
    best = select(rng.standard_normal(shape), random_state=0).best
    assert (best.n_components, best.covariance_type) == (1, "EII")


def test_very_unequal_survey_weights_invent_no_groups(rng):
    assert (
        select(
            rng.standard_normal((500, 2)), survey_weight=rng.lognormal(0, 1, 500), random_state=0
        ).best.n_components
        == 1
    )


def test_settings_narrow_the_candidates():
    X = dataset("faithful")[0]
    assert set(
        select(X, covariance_type="full", init_params="kmeans").table["covariance_type"]
    ) == {"full"}
    started = GaussianMixture(2, means_init=[[2, 55], [4, 80]], fixed="means")
    assert select(X, started).best.means_.tolist() == [[2, 55], [4, 80]]


def test_a_diagonal_model_with_a_collinear_column_is_described_by_its_attributes():
    X = blobs(300, 2, 2)[0]
    X = np.column_stack([X, X.sum(axis=1)])
    model = select(X, n_components=2, random_state=0).model(2, "VVI")
    again = GaussianMixture.from_parameters(model.weights_, model.means_, model.covariances_)
    assert again.score(X) == pytest.approx(model.score(X), abs=1e-5)
