import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fairexp.audit.repair import FeldmanRepair
from fairexp.errors import FairexpError, FairexpWarning
from tests.audit.examples import loans

COLUMNS = ["income", "debts", "home", "sex"]


def rows(count=600, **more):
    return loans(count, **more)[COLUMNS]


def test_level_zero_changes_nothing():
    table = rows().astype({"debts": int, "home": "category"}).assign(flag=lambda t: t["income"] > 0)
    table.index = table.index[::-1] * 3
    pd.testing.assert_frame_equal(FeldmanRepair("sex", 0).fit_transform(table), table.drop(columns="sex"))


def test_numbers_move_to_the_median_of_the_groups_quantiles():
    table = pd.DataFrame({"x": [1.0, 2, 3, 4, 10, 20, 30, 40, 100, 200, 300, 400], "g": [*"aaaabbbbcccc"]})
    assert FeldmanRepair("g").fit_transform(table)["x"].tolist() == [10, 20, 30, 40] * 3
    halfway = FeldmanRepair("g", 0.5).fit_transform(table)["x"]
    assert halfway.tolist() == [5.5, 11, 16.5, 22, 10, 20, 30, 40, 55, 110, 165, 220]


@pytest.mark.parametrize("groups", [("f", "m"), ("a", "b", "c")])
def test_full_repair_matches_the_groups_on_rows_that_it_never_saw(groups):
    new = rows(9000, seed=1, groups=groups)
    repaired = FeldmanRepair("sex").fit(rows(30_000, groups=groups)).transform(new)
    first, last = new["sex"] == groups[0], new["sex"] == groups[-1]
    for column in ("income", "debts"):
        assert ks_2samp(new[column][first], new[column][last]).statistic > 0.3
        assert ks_2samp(repaired[column][first], repaired[column][last]).statistic < 0.045
    before, after = (pd.crosstab(new["sex"], t["home"], normalize="index") for t in (new, repaired))
    assert np.ptp(before, axis=0).max() > 0.3
    assert np.ptp(after, axis=0).max() < 0.04


def test_partial_repair_moves_level_shares_that_far_and_no_more_cells_than_it_must():
    table = rows(30_000)
    repaired = FeldmanRepair("sex", 0.4).fit_transform(table)
    before, after = (pd.crosstab(table["sex"], t["home"], normalize="index") for t in (table, repaired))
    expected = 0.6 * before + 0.4 * table["home"].value_counts(normalize=True)
    assert after.to_numpy() == pytest.approx(expected[after.columns].to_numpy(), abs=0.01)
    changed = (repaired["home"] != table["home"]).groupby(table["sex"]).mean()
    assert changed.to_numpy() == pytest.approx((after - before).abs().sum(axis=1).to_numpy() / 2)


@pytest.mark.parametrize("seed", range(10))
def test_ranks_within_a_group_are_kept(seed):
    level = [1.0, np.random.default_rng(seed).random()][seed % 2]
    new = rows(300, seed=seed + 100).assign(income=lambda t: 2 * t["income"])
    repaired = FeldmanRepair("sex", level, seed=seed).fit(rows(200, seed=seed)).transform(new)
    for column in ("income", "debts"):
        for _, own in new.groupby("sex"):
            before, after = own[column].to_numpy(), repaired[column][own.index].to_numpy()
            lower = before[:, None] < before
            assert ((after[:, None] <= after) if level == 1 else (after[:, None] < after))[lower].all()


def test_a_row_is_repaired_alike_alone_and_in_any_batch():
    table = rows()
    repair = FeldmanRepair("sex", 0.8).fit(table)
    together = repair.transform(table)
    shuffled = table.sample(frac=1, random_state=0)[COLUMNS[::-1]].astype({"debts": int, "home": object})
    assert repair.transform(shuffled).sort_index().to_numpy().tolist() == together.to_numpy().tolist()
    for position in np.flatnonzero(together["home"] != table["home"])[:10]:
        alone = repair.transform(table.iloc[[position]].reset_index(drop=True))
        assert alone.iloc[0].tolist() == together.iloc[position].tolist()


def test_the_seed_decides_the_draws_and_the_labels_decide_nothing():
    table, labels = rows(), loans()["repaid"]
    first = FeldmanRepair("sex").fit_transform(table, labels)
    assert first.equals(FeldmanRepair("sex").fit_transform(table, 1 - labels))
    assert not first.equals(FeldmanRepair("sex", seed=1).fit_transform(table, labels))


def test_a_new_group_is_an_error_that_names_it():
    with pytest.raises(FairexpError, match="'x'"):
        FeldmanRepair("sex").fit(rows()).transform(rows(5).assign(sex="x"))


def test_unknown_groups_blank_numbers_and_new_levels_stay_as_they_are():
    new = rows(4).assign(sex=[None, "", "f", "f"], income=[1.0, 2.0, np.nan, 0.0], home="boat")
    repaired = FeldmanRepair("sex").fit(rows()).transform(new)
    assert repaired.iloc[:2].equals(new.drop(columns="sex").iloc[:2])
    assert np.isnan(repaired["income"][2])
    assert repaired["income"][3] > 0.2
    assert (repaired["home"] == "boat").all()


def test_identical_rows_are_warned_of_and_an_id_tells_them_apart():
    table = rows(4000)[["home", "sex"]]
    with pytest.warns(FairexpWarning, match="identical"):
        FeldmanRepair("sex").fit(table)
    repaired = FeldmanRepair("sex", columns=["home"]).fit_transform(table.assign(id=range(4000)))
    assert repaired["id"].tolist() == list(range(4000))
    assert np.ptp(pd.crosstab(table["sex"], repaired["home"], normalize="index"), axis=0).max() < 0.05


@pytest.mark.parametrize(
    ("repair", "table", "message"),
    [
        (FeldmanRepair("sex", 1.5), rows(), "between 0 and 1"),
        (FeldmanRepair("sx"), rows(), "Did you mean 'sex'"),
        (FeldmanRepair("sex"), rows().assign(sex="f"), "only: 'f'"),
    ],
)
def test_mistakes_are_explained(repair, table, message):
    with pytest.raises(FairexpError, match=message):
        repair.fit_transform(table)


def test_it_works_in_a_pipeline_and_a_grid_search_on_arrays_and_frames():
    table = loans(1500)
    frame = table[["income", "debts"]].assign(sex=(table["sex"] == "m").astype(float))
    search = GridSearchCV(
        make_pipeline(FeldmanRepair(2), LogisticRegression()), {"feldmanrepair__level": [0, 1]}, cv=3
    )
    assert search.fit(frame.to_numpy(), table["repaid"]).best_params_ == {"feldmanrepair__level": 0}
    repair = clone(FeldmanRepair(["sex"])).set_output(transform="pandas").fit(frame)
    assert repair.get_feature_names_out().tolist() == ["income", "debts"]
    assert np.array_equal(repair.transform(frame), FeldmanRepair(2).fit_transform(frame.to_numpy()))
