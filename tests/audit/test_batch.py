"""A new batch beside a run's test rows, and a run audited at another cut-off."""

import pandas as pd
import pytest

from tests.audit.examples import loans, only, words_in
from tests.outputs import only_run

TRAIN = ["data=table", "data.path=loans.csv", "data.target=repaid", "data.sensitive=sex", "data.drop=model"]
TRAIN += ["favourable=positive", "logger=disabled"]
CHECK = ["audit", "run=outputs/runs", "input=next.csv", "strict=true"]

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")


@pytest.fixture
def train(fairexp):
    loans(5000).to_csv("loans.csv", index=False)
    return lambda *more: fairexp(*TRAIN, *more)


@pytest.mark.parametrize("backbone", ["linear", "trees"])
def test_a_batch_like_the_old_rows_passes_and_shows_no_drift(backbone, train, fairexp, tmp_path):
    train("tolerance=0.08", f"backbone={backbone}")
    batch = loans(3000, seed=1).drop(columns="repaid")
    batch.assign(sex=batch["sex"].str.upper()).to_csv("next.csv", index=False, sep=";")
    assert "No column that was compared has clearly drifted" in fairexp(*CHECK).output

    fairexp("predict", "run=outputs/runs", "input=next.csv", "output=scored.csv")
    rates = pd.read_csv(only(tmp_path, "batch.csv"), index_col="group")
    by_hand = pd.read_csv("scored.csv")["decision"].groupby(batch["sex"]).mean()
    assert rates["rate"].to_dict() == pytest.approx(by_hand.to_dict())
    assert rates["n_before"].sum() == 1000 and (rates["change_low"] < rates["change"]).all()


def test_a_shifted_batch_fails_and_names_its_column(train, fairexp, tmp_path):
    train("tolerance=0.08")
    batch = loans(3000, seed=1)
    batch.loc[batch["sex"] == "f", "income"] -= 1.5
    batch.loc[::2, "repaid"] = None
    batch.to_csv("next.csv", index=False)
    assert "does not hold in the new batch" in fairexp(*CHECK, status=1).output
    fairexp(*CHECK[:-1])
    drift = pd.read_csv(only(tmp_path, "drift.csv"), index_col="column")["drifted"]
    assert drift["income"] and not drift[["debts", "home"]].any()
    assert "1,500 rows have no known outcome" in words_in(tmp_path)


def test_a_target_on_mistakes_cannot_be_checked_without_outcomes(train, fairexp):
    train("tolerance=0.1", "criterion=eo_tpr")
    loans(500, seed=1).drop(columns="repaid").to_csv("next.csv", index=False)
    assert "needs true outcomes" in fairexp(*CHECK, status=1).output
    loans(500, seed=1).drop(columns="sex").to_csv("next.csv", index=False)
    assert "needs the run's sensitive columns" in fairexp(*CHECK, status=1).output


def test_a_run_is_audited_where_it_decides_or_at_another_share(train, fairexp, tmp_path):
    train("select=0.3", "ratio=0.8")
    stored = only_run().record().rows("test").iloc[0]
    for more, folder, share in (([], "own", stored["selected"]), (["select=0.6"], "moved", 0.6)):
        fairexp("audit", "run=outputs/runs", "remedies=false", f"output_dir={folder}", *more)
        assert pd.read_csv(only(tmp_path / folder, "impact.csv"))["selected"].sum() == round(1000 * share)
    assert pd.read_csv(only(tmp_path / "own", "impact.csv"))["ratio"].min() == pytest.approx(stored["ratio"])
