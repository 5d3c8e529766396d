import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score

from fairexp.audit.findings.proxies import all_pairs, association, discretise
from fairexp.errors import FairexpError
from fairexp.metrics.groups import UNKNOWN
from fairexp.tables.german import german


@pytest.mark.parametrize(
    ("column", "mi", "g", "dof", "p"),
    [
        ("housing", 0.025837, 51.673, 2, "6e-12"),
        ("dependants", 0.024845, 49.689, 1, "1.8e-12"),
        ("employment", 0.024659, 49.318, 4, "5e-10"),
        ("checking account", 0.000372, 0.744, 3, "0.86"),
    ],
)
def test_german_credit_gives_the_reference_values(column, mi, g, dof, p):
    table = german("sex")
    found = association(table.groups.codes, discretise(table.features[column]))
    assert (round(found["mi"], 6), round(found["g"], 3), found["dof"], f"{found['p']:.2g}") == (mi, g, dof, p)


def test_german_credit_has_the_reference_counts_and_no_sex_among_its_features():
    by_sex, by_age = german("sex"), german("age")
    assert by_sex.labels.codes.sum() == 700
    assert (by_sex.sensitive["sex"] == "female").sum() == 310
    assert ((by_sex.sensitive["sex"] == "female") & (by_sex.labels.codes == 0)).sum() == 109
    assert (by_age.sensitive["age"] == "under 30").sum() == 371
    assert by_sex.features.shape == (1000, 19)
    assert "sex" not in by_age.features


def test_a_web_page_saved_as_german_data_is_refused(tmp_path):
    (path := tmp_path / "german.data").write_text("<!doctype html>\n<p>Not found</p>\n")
    with pytest.raises(FairexpError, match=r"german\.data.*Download it again"):
        german(path=path)


@pytest.mark.parametrize("seed", range(20))
def test_association_agrees_with_scipy_and_scikit_learn(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(30, 400)
    first = random.integers(random.integers(2, 7), size=rows)
    second = np.where(random.random(rows) < random.random(), first, random.integers(4, size=rows))
    test = chi2_contingency(pd.crosstab(first, second), correction=False, lambda_="log-likelihood")
    found = association(first, second)
    assert found["mi"] == pytest.approx(mutual_info_score(first, second))
    assert found["nmi"] == pytest.approx(normalized_mutual_info_score(first, second))
    assert (found["g"], found["dof"], found["p"]) == pytest.approx((test.statistic, test.dof, test.pvalue))
    assert found["sparse"] == (test.expected_freq.min() < 1 or (test.expected_freq < 5).mean() > 0.2)


def test_columns_with_thousands_of_levels_agree_too():
    first, second = np.random.default_rng(0).integers(1500, size=(2, 4000))
    assert association(first, second)["mi"] == pytest.approx(mutual_info_score(first, second))


def test_rows_of_unknown_group_are_in_no_test():
    groups, column = np.array([0, 0, 1, 1, UNKNOWN, UNKNOWN]), np.array([0, 0, 1, 1, 2, 2])
    found = association(groups, column)
    assert (found["n"], found["dof"], found["mi"]) == (4, 1, pytest.approx(np.log(2)))


def test_a_constant_column_tells_nothing():
    found = association(np.array([0, 1, 0, 1]), np.zeros(4, dtype=int))
    assert (found["mi"], found["nmi"], found["dof"], found["p"]) == (0, 0, 0, 1)


def test_numbers_fall_into_five_bins_of_equal_count():
    values = pd.Series(np.random.default_rng(0).lognormal(size=1000))
    assert normalized_mutual_info_score(
        discretise(values), pd.qcut(values, 5, labels=False)
    ) == pytest.approx(1)


@pytest.mark.parametrize("common", [0, 200])
def test_equal_values_share_a_bin_and_the_rest_still_split_off(common):
    values = pd.Series([*[common] * 900, *range(1, 101), np.nan])
    bins = discretise(values)
    assert len(set(bins[:900])) == 1
    assert len({bins[0], bins[950], bins[-1]}) == 3


def test_adjusted_p_values_are_benjamini_and_hochbergs():
    random = np.random.default_rng(0)
    codes = {name: random.integers(3, size=200) for name in "abcde"}
    pairs = all_pairs(codes | {"copy": codes["a"]}).sort_values("p")
    by_hand = np.minimum.accumulate((pairs["p"] * 15 / np.arange(1, 16))[::-1])[::-1]
    assert pairs["p_adjusted"].to_numpy() == pytest.approx(by_hand.to_numpy())
