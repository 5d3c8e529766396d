"""Which cells of a sensitive column name a group, and which say that none is known."""

import re

import numpy as np
import pandas as pd

from fairexp.errors import has_setting, setting, warn
from fairexp.tables.headers import words_of
from fairexp.tables.numerals import SENTINELS, face_values

# A blank to R, and North America, Native American or Namibia to others.
NAME_OR_BLANK = "na"
MAX_AGE = 125

_SEXES = {"f", "m", "w", "female", "male", "woman", "man", "women", "men", "true", "false", "yes", "no"}
_NO_ANSWER = re.compile(
    r"(.* )?(not|un|non) ?(available|applicable|provided|stated|specified|reported|recorded|known|disclosed|"
    r"declared|answered|asked|collected|given|identified|determined|obtained|indicated)( .*)?"
    r"|(.* )?(declined?|declines|refused?|refusal|withheld|missing|invalid|unk|unable to .*)( .*)?"
    r"|(.* )?(prefers?|preferred|rather|chose|choose|wish) not( .*)?"
    r"|(.* )?(do|does|did) not (wish|want|know|say|answer|disclose|respond)( .*)?"
    r"|no (answer|response|data|information|reply)|don t know|n a|blank|empty|null|keine angabe|unbekannt"
)


def is_no_answer(name: str) -> bool:
    """Whether a group's name, such as 'Sex Not Available' or -999, says only that the group was not given."""
    return bool(_NO_ANSWER.fullmatch(words_of(name)) or re.fullmatch(r"-9+|9{3,}", name))


def markers_of_groups(column: pd.Series, markers: set[str], is_blank_elsewhere: bool) -> set[str]:
    """The markers of an empty cell for a column of text that gives groups. What NA is taken for is said."""
    values = pd.Series(column.dropna().unique()).str.strip()
    spellings = values[values.str.lower() == NAME_OR_BLANK]
    if spellings.empty:
        return markers
    others = values[~values.str.lower().isin(markers)]
    could_be_a_name = not (face_values(others, ".").notna() | others.str.lower().isin(_SEXES)).all()
    is_among_codes = others.str.fullmatch(r"[A-Z]{2,5}").mean() >= 0.5
    found = f"In column {column.name!r}, {spellings.iloc[0]!r} ({column.str.strip().isin(spellings).sum():,} rows)"
    if could_be_a_name and (is_among_codes or not is_blank_elsewhere):
        given = setting("data.missing", {column.name: [spellings.iloc[0]]})
        mend = f"give {given}" if has_setting("data.missing") else "make it NaN"
        warn(f"{found} is taken for a group's name. If it means that the group is unknown, {mend}.")
        return markers - {NAME_OR_BLANK}
    if could_be_a_name:
        warn(
            f"{found} is taken for an unknown group, as it stands for a blank in other columns. If it is a "
            f"name, list the words for a blank in {setting('data.missing')}, without it."
        )
    return markers


def without_sentinels(column: pd.Series) -> pd.Series:
    """A sensitive column of numbers, without the codes for "unknown" that would fall in its first or last band."""
    values = np.unique(column.dropna().to_numpy(dtype=float))
    is_code = np.isin(values, SENTINELS)
    is_age = "age" in words_of(column.name).split()
    is_code |= is_age & ((values <= 0) | (values > MAX_AGE))
    if len(others := values[~is_code]) < 2:
        return column
    least, most = others[0], others[-1]
    if is_age:  # 0 and 99 are ages, unless no one else is near them
        is_code &= (values < 0) | (values > MAX_AGE) | (values < least - 10) | (values > most + 10)
    else:
        reach = most - least
        is_code &= (values < least - reach) | (values > most + reach) | ((values < -1) & (least >= 0))
        is_code |= (values == -1) & (least > 0 or (least == 0 and len(others) > 10))
    if not (coded := column.isin(values[is_code])).any():
        return column
    named = ", ".join(f"{code:.0f}" for code in values[is_code] if code in (0, *SENTINELS))
    warn(
        f"In column {column.name!r}, {coded.sum():,} rows hold {named or 'an impossible value'}, which is taken "
        "to mean that the value is unknown. They are in no band."
    )
    return column.mask(coded)
