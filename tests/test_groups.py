import numpy as np
import pandas as pd
import pytest

from fairexp.errors import FairexpError
from fairexp.metrics.groups import UNKNOWN, check_rows_are_paired, encode_groups
from fairexp.tables.labels import encode_labels

CONTAINERS = [list, lambda values: np.array(values, dtype=object), pd.Series]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", " "])
@pytest.mark.parametrize("container", [*CONTAINERS, lambda values: pd.Series(values, dtype="category")])
def test_every_spelling_of_missing_is_one_unknown_row(missing, container):
    groups = encode_groups(container(["f", "m", missing, "m"]))
    assert groups.names == ("f", "m")
    assert groups.codes.tolist() == [0, 1, UNKNOWN, 1]


def test_nan_that_numpy_turned_into_text_is_still_unknown():
    assert encode_groups(np.array(["f", "m", np.nan, "m"])).codes.tolist() == [0, 1, UNKNOWN, 1]


def test_numbers_name_the_same_group_whatever_their_type():
    assert encode_groups([1, 1.0, "1", 2, None]).codes.tolist() == [0, 0, 0, 1, UNKNOWN]


def test_an_intersection_is_unknown_if_any_part_is():
    groups = encode_groups(pd.DataFrame({"sex": ["f", "m", "f", None], "age": ["old", "old", "", "old"]}))
    assert groups.values().tolist() == ["f & old", "m & old", None, None]


def test_a_group_that_training_never_saw_is_named():
    with pytest.raises(FairexpError, match=r"no group 'x'.*'f', 'm'"):
        encode_groups(["f", "x"], names=("f", "m"))


def test_a_column_of_measurements_is_refused_as_groups():
    with pytest.raises(FairexpError, match="500 groups"):
        encode_groups(np.arange(500))


def test_indexes_and_lengths_must_agree():
    shuffled = pd.Series([1, 2, 3], index=[7, 2, 5])
    check_rows_are_paired(y=shuffled, s=shuffled, X=np.zeros(3))
    with pytest.raises(FairexpError, match="indexes of y and s disagree"):
        check_rows_are_paired(y=shuffled, s=shuffled.sort_index())
    with pytest.raises(FairexpError, match="y has 3, s has 2"):
        check_rows_are_paired(y=shuffled, s=[1, 2])


@pytest.mark.parametrize("values", [[0, 1], [-1, 1], [False, True], ["No", "YES"], [0.0, 1.0]])
def test_plain_labels_need_no_positive_named(values):
    assert encode_labels(values).codes.tolist() == [0, 1]


def test_sort_order_never_decides_the_positive_label():
    with pytest.raises(FairexpError, match="'grant', 'refuse'"):
        encode_labels(["grant", "refuse"])
    assert encode_labels(["Grant", "refuse", "grant."], "grant").codes.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["grant", "refuse", "maybe"], "3: 'grant', 'maybe', 'refuse'"),
        (["grant", None, "refuse"], "1 labels are missing"),
        (["allow", "refuse"], "no label 'grant'"),
    ],
)
def test_bad_labels_are_listed(values, message):
    with pytest.raises(FairexpError, match=message):
        encode_labels(values, "grant")
