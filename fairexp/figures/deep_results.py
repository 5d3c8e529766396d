"""The table behind Figure 4 and the claims about networks: one row for each model of pictures or text."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from fairexp.metrics.status import OK
from fairexp.runs.record import RunInfo, RunRecord

SHIPPED_FILE = Path(__file__).parent / "files" / "figure4_results.csv"

# The models that share these columns share a row of the figure.
PANEL = ["experiment", "data", "criterion", "scale", "fingerprint"]
COLUMNS = [
    *PANEL, "network", "train_rows", "test_rows", "method", "surrogate", "seed", "lam", "status",
    "train_gap", "train_nll", "val_gap", "accuracy", "nll", "gap", "gap_low", "gap_high",
]  # fmt: skip

# The values of `method`. The first three train the whole network under a surrogate.
FROM_BASELINE = "from the unconstrained model"
FROM_RANDOM = "from random weights"
FROM_PRETRAINED = "from pretrained weights"
BY_SGD = (FROM_BASELINE, FROM_RANDOM, FROM_PRETRAINED)
LAST_LAYER = "last layer"
FROZEN = "frozen backbone"
SEARCHFAIR = "SearchFair"
REWEIGHING = "reweighing"
UNCONSTRAINED = "unconstrained"


def results_of(records: list[RunRecord]) -> tuple[pd.DataFrame, list[RunRecord]]:
    """The table, and the runs that are left out of it.

    A trial with other settings must not pass for the same method. So where a method was run under several
    recipes, only the recipe with the most models is kept.
    """
    by_method = defaultdict(list)
    for record in records:
        if record.info.data.kind != "table" and "test" in record.info.data.rows:
            by_method[(*_panel(record.info).values(), _training(record.info))].append(record)
    kept = []
    left_out = []
    for _, runs in sorted(by_method.items()):
        models = Counter(run.info.recipe for run in runs for _ in run.info.lams)
        recipe = models.most_common(1)[0][0]
        kept += [run for run in runs if run.info.recipe == recipe]
        left_out += [run for run in runs if run.info.recipe != recipe]
    if not kept:
        return pd.DataFrame(columns=COLUMNS), left_out
    table = pd.concat(map(_models, kept), ignore_index=True)
    # Every surrogate's curve starts from the same unconstrained model.
    identity = [*PANEL, "method", "surrogate", "seed", "lam"]
    return table.drop_duplicates(identity).sort_values(identity, ignore_index=True), left_out


def with_shipped(results: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Add the bundled results for the experiments that have no runs, and return those experiments' names too."""
    shipped = pd.read_csv(SHIPPED_FILE, dtype={"fingerprint": "str"}).fillna({"surrogate": ""})
    shipped = shipped[~shipped["experiment"].isin(results["experiment"])]
    parts = [part for part in (results, shipped) if len(part)]
    return pd.concat(parts, ignore_index=True), sorted(set(shipped["experiment"]))


def panels(results: pd.DataFrame) -> list[pd.DataFrame]:
    return [panel for _, panel in results.groupby(PANEL)]


def main_method(panel: pd.DataFrame) -> str | None:
    """The way of training the whole network under which most of a panel's models were trained."""
    counts = panel["method"][panel["method"].isin(BY_SGD)].value_counts()
    return counts.idxmax() if len(counts) else None


def nearest_parity(models: pd.DataFrame) -> pd.DataFrame:
    """For each method, surrogate and seed, the sound model whose validation gap is nearest to 0."""
    sound = models[models["status"] == OK]
    by_distance = sound.loc[sound["val_gap"].abs().sort_values(kind="stable").index]
    return by_distance.drop_duplicates([*PANEL, "method", "surrogate", "seed"])


def summary_table(results: pd.DataFrame) -> pd.DataFrame:
    """Each method's test results nearest to parity, as text: the mean and standard deviation over seeds."""
    methods = nearest_parity(results).groupby(["experiment", "method", "surrogate"])
    columns = {
        "seeds": methods.size().astype(str),
        "lam": methods["lam"].mean().map("{:.2g}".format).replace("nan", ""),
    }
    for name in ("accuracy", "gap", "nll"):
        spread = methods[name].std().map(" ± {:.3f}".format).replace(" ± nan", "")
        columns[f"test {name}"] = methods[name].mean().map("{:.3f}".format) + spread
    return pd.DataFrame(columns).reset_index()


def _panel(info: RunInfo) -> dict[str, str]:
    config = info.config
    values = (
        info.experiment,
        config["data"]["name"],
        config["criterion"],
        config["scale"],
        info.data.fingerprint,
    )
    return dict(zip(PANEL, values, strict=True))


def _training(info: RunInfo) -> str:
    config = info.config
    if config["backbone"].get("frozen") == "all":
        return FROZEN
    if config["solver"]["name"] != "sgd":
        return SEARCHFAIR if config["solver"]["name"] == "searchfair" else LAST_LAYER
    if config["init"] == "baseline":
        return FROM_BASELINE
    return FROM_PRETRAINED if config["backbone"].get("pretrained") else FROM_RANDOM


def _network(info: RunInfo) -> str:
    backbone = info.config["backbone"]
    source = str(backbone.get("architecture") or backbone.get("encoder") or backbone["name"])
    return Path(source).name + (f" at {info.data.width} px" if info.data.kind == "image" else "")


def _models(run: RunRecord) -> pd.DataFrame:
    info = run.info
    train = run.rows("train")
    test = run.rows("test")
    # With no validation rows, the training rows say which model is nearest to parity.
    validation = run.rows("val") if "val" in info.data.rows else train
    models = test.assign(
        **_panel(info),
        network=_network(info),
        train_rows=info.data.rows["train"],
        test_rows=info.data.rows["test"],
        method=REWEIGHING if info.config["surrogate"] == "reweigh" else _training(info),
        train_gap=train["gap"],
        train_nll=train["nll"],
        val_gap=validation["gap"],
    )
    models.loc[(models["lam"] == 0) & models["method"].isin(BY_SGD), "method"] = UNCONSTRAINED
    models.loc[models["method"].isin([UNCONSTRAINED, REWEIGHING]), "surrogate"] = ""
    measured = ["train_gap", "train_nll", "val_gap", "accuracy", "nll", "gap", "gap_low", "gap_high"]
    # Rounded as in the file, so that a figure drawn from the file is the figure drawn from the runs.
    models[measured] = np.round(models[measured].astype(float), 5)
    return models[COLUMNS]
