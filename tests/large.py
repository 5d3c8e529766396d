"""A table with everything that an engine must parse as pandas does, and limits under which it counts as large."""

import numpy as np
import pandas as pd

from fairexp.tables import sampling, streams

JOB = 'job\'); DROP TABLE t; -- "a.b" `c`'


def as_if_large(monkeypatch, sample_rows=1500):
    monkeypatch.setattr(streams, "LARGE_ROWS", 2000)
    monkeypatch.setattr(streams, "CELLS_IN_A_PART", 10_000)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", sample_rows)


def applications(rows=6000, seed=0):
    """It has blanks, spellings, a code, a time zone, weights, people, and a rare group at its very end."""
    random = np.random.default_rng(seed)
    who = random.integers(rows // 2, size=rows)
    skill = random.normal(size=rows) - 0.4 * (who % 2)
    hours = pd.to_timedelta(random.integers(24 * 88, size=rows), unit="h")
    table = pd.DataFrame(
        {
            "who": [f"P{each}" for each in who],
            "sex": np.array(["male", "female"])[who % 2],
            "age": 20.0 + who % 47,
            JOB: random.choice(["O'Neil's", "sales", 'a\\b"c'], rows),
            "applied": pd.Timestamp("2026-01-01", tz="Pacific/Auckland") + hours,
            "w": random.gamma(3, size=rows).round(2),
            "skill": skill.round(3),
            "score": (1 / (1 + np.exp(-skill - random.normal(0, 0.5, rows)))).round(4),
            "good": np.where(skill + random.logistic(size=rows) > 0, "yes", "no"),
        }
    )
    table.loc[::97, "sex"] = None
    table.loc[1::101, "sex"] = table.loc[1::101, "sex"].str.upper() + " "
    table.loc[2::211, "age"] = 999
    table.loc[3::89, ["score"]] = np.nan
    table.loc[4::53, "good"] = None
    table.loc[5::301, "who"] = None
    table.loc[6::401, JOB] = None
    table.loc[rows - 8 : rows - 3, "sex"] = "nonbinary"
    return table


def assert_equal_findings(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, check_dtype=False)
