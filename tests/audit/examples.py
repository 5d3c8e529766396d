"""Small seeded tables and runs for the audit's tests."""

import html
import json
import re
import shlex

import numpy as np
import pandas as pd
from scipy.special import expit

from fairexp.audit.options import AuditOptions
from fairexp.audit.sources.from_table import audit_file
from fairexp.audit.study import find, with_remedies
from fairexp.runs.folder import HeldOut, RunFolder
from fairexp.runs.record import DataInfo, RunInfo, RunRecord
from fairexp.tables.sources import load_table, table_fingerprint


def loans(rows=600, seed=0, groups=("f", "m")):
    """Each group earns more than the one before, and rents less. `model` is someone else's score."""
    random = np.random.default_rng(seed)
    rank = random.integers(len(groups), size=rows)
    income = random.normal(rank, 1.0)
    debts = random.poisson(1 + rank)
    logit = 1.5 * income - 0.5 * debts
    return pd.DataFrame(
        {
            "income": income.round(4),
            "debts": debts.astype(float),
            "home": np.where(
                random.random(rows) < 0.7 / (1 + rank), "rents", random.choice(["owns", "free"], rows)
            ),
            "sex": np.array(groups)[rank],
            "model": expit(logit + random.normal(0, 0.5, rows)).round(6),
            "repaid": (logit + random.logistic(size=rows) > 0).astype(int),
        }
    )


def table_config(table, folder, **data):
    table.to_csv(path := folder / "loans.csv", index=False)
    kind = {"name": "table", "_target_": "fairexp.data.tabular.Table", "val": 0.2, "test": 0.2}
    return kind | {"path": str(path), "target": "repaid", "sensitive": "sex"} | data


def audited_from(table, folder, data=None, **options):
    """The decisions and the options of an audit of `table`."""
    options = AuditOptions(data=table_config(table, folder, **data or {}), output_dir=folder, **options)
    return audit_file(options), options


def carry_out(audited, options):
    return with_remedies(find(audited, options))


def write_run(path, data, lams=(0.0, 0.1, 0.2, 0.9), splits=("val", "test"), kind="table", **info):
    """A run folder whose models ignore more of the group as lam grows. At lam 0.9 it refuses everyone."""
    table = load_table(data)
    order = np.random.default_rng(1).permutation(len(table.features))
    base = np.log(table.features["model"] / (1 - table.features["model"])).to_numpy()
    logits = np.array([base - 4 * lam * (table.groups.codes - 0.5) - 50 * (lam == 0.9) for lam in lams])
    held_out = {}
    for split, rows in zip(splits, np.array_split(order, 3), strict=False):
        rows = np.sort(rows)
        own = logits[:, rows].astype(np.float32)
        held_out[split] = HeldOut(rows, table.labels.codes[rows], table.groups.take(rows), own)
    folder = RunFolder(path)
    folder.save_held_out(held_out)
    same = {
        "experiment": "loans",
        "criterion": "dp",
        "surrogate": "logsig_diff",
        "solver": "newton",
        "seed": 0,
    }
    results = [
        same | {"lam": lam, "split": split, "status": "degenerate" if lam == 0.9 else "ok", "note": ""}
        for lam in lams
        for split in ("train", *splits)
    ]
    described = DataInfo(
        kind=kind,
        fingerprint=table_fingerprint(data),
        rows={split: len(held.rows) for split, held in held_out.items()},
        target=table.target,
        negative=table.labels.negative,
        positive=table.labels.positive,
        sensitive=list(table.sensitive),
        groups=list(table.groups.names),
    )
    config = {"data": data, "seed": 0, "criterion": "dp"} | dict.fromkeys(
        ["tolerance", "ratio", "confidence"]
    )
    fields = {"id": path.name, "experiment": "loans", "recipe": "same", "config": config}
    folder.finish(RunRecord(RunInfo(**fields | info, data=described, lams=list(lams)), pd.DataFrame(results)))
    return folder


def only(folder, name):
    (path,) = folder.rglob(name)
    return path


def decisions(counts):
    """Rows from {group: (selected, of)}."""
    rows = [(group, int(row < selected)) for group, (selected, of) in counts.items() for row in range(of)]
    return pd.DataFrame(rows, columns=["group", "score"])


def payload_in(folder):
    page = only(folder, "report.html").read_text()
    return json.loads(re.search(r'id="payload">(.*?)</script>', page)[1])


def words_in(folder):
    page = only(folder, "report.html").read_text()
    body = page[page.index("<body>") : page.index('<script type="application/json"')]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def obey(fairexp, commands):
    for line in commands.splitlines():
        program, *arguments = shlex.split(line)
        assert program == "fairexp"
        fairexp(*arguments)


def hires(rows=3000):
    """Asian men and women score highest, so narrowing the gap by race at the same share costs them most."""
    random = np.random.default_rng(0)
    race, sex = (
        random.choice(["Asian", "Black", "White"], rows, p=[0.2, 0.3, 0.5]),
        random.choice(["F", "M"], rows),
    )
    test, years = (
        random.normal((race == "Asian") - 0.7 * (race == "Black")),
        random.normal(0.3 * (sex == "M")),
    )
    columns = {
        "race": race,
        "sex": np.where(random.random(rows) < 0.05, None, sex),
        "test": test,
        "years": years,
    }
    hired = 1 * (test + years + random.logistic(size=rows) > 0)
    return pd.DataFrame(columns | {"model": expit(test + years), "hired": hired}).round(4)
