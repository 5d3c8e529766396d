"""The gender of a review's author: from the user's own table, or else inferred from the first name."""

from pathlib import Path

import pandas as pd

from fairexp.errors import FairexpError, listing
from fairexp.tables.cells import as_text_column, level_keys
from fairexp.tables.group_names import UNKNOWN_GROUP
from fairexp.tables.names import find_column, name_key
from fairexp.tables.sources import read_table

MIN_CERTAINTY = 0.9
MIN_BEARERS = 10


def infer_gender(names: pd.Series) -> pd.Series:
    """Return 'female' or 'male' where at least 90% of a name's recorded bearers are. Other names are unknown."""
    from nomquamgender import NBGC

    codes, distinct = pd.factorize(names.fillna("").str.strip())
    annotations = NBGC().annotate(distinct.tolist(), as_df=True)
    # The library also rates initials and couples, which say nothing about who wrote a review.
    one_person = annotations["used"].str.count("[a-z]").ge(2) & ~annotations["given"].str.contains(
        r"(?i)[&+/]|\band\b"
    )
    usable = one_person & (annotations["counts"] >= MIN_BEARERS)
    gender = pd.Series(None, index=annotations.index, dtype="str")
    gender[usable & (annotations["p(gf)"] >= MIN_CERTAINTY)] = "female"
    gender[usable & (1 - annotations["p(gf)"] >= MIN_CERTAINTY)] = "male"
    return gender.iloc[codes].set_axis(names.index)


def read_gender_table(file: Path) -> pd.Series:
    """The `gender` column by `user_id` or, if the table has no such column, by `name` in lower case."""
    table = read_table(file, as_written=["user_id", "user id", "name"])
    columns = {name_key(column): column for column in table.columns}
    if "gender" not in columns or not {"user id", "name"} & set(columns):
        raise FairexpError(
            f"{file} needs the columns gender and user_id (or name), but has {listing(table.columns)}."
        )
    key = "user_id" if "user id" in columns else "name"
    written = table[find_column(table, key)]
    gender = as_text_column(table[columns["gender"]])
    gender = gender.mask(gender.str.lower() == UNKNOWN_GROUP)
    pairs = pd.DataFrame(
        {key: written.str.strip() if key == "user_id" else level_keys(written), "gender": gender}
    )
    pairs = pairs.dropna().drop_duplicates()
    is_duplicate = pairs[key].duplicated()
    if is_duplicate.any():
        raise FairexpError(
            f"{file} gives two genders for {listing(pairs[key][is_duplicate], 5)}. Keep one row for each."
        )
    return pairs.set_index(key)["gender"]
