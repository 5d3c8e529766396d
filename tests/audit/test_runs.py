import json

import numpy as np
import pandas as pd
import pytest

from fairexp.audit.options import AuditOptions
from fairexp.audit.sources.from_run import audit_run
from fairexp.errors import FairexpError
from fairexp.runs.record import Choice
from tests.audit.examples import carry_out, loans, only, table_config, write_run


@pytest.fixture
def data(tmp_path):
    return table_config(loans(900), tmp_path)


def audited_run(path, **more):
    options = AuditOptions(data={}, run=path, **more)
    return audit_run(path, options), options


def test_a_run_is_judged_on_its_test_rows_with_thresholds_from_its_validation_rows(tmp_path, data):
    held = write_run(tmp_path / "run", data).held_out()
    audited, options = audited_run(tmp_path / "run")
    (fold,), (training,) = audited.threshold_folds, audited.model_folds
    assert np.array_equal(fold.fitted, held["val"].rows)
    assert np.array_equal(fold.scored, held["test"].rows)
    assert set(training.fitted) == set(range(900)) - set(held["val"].rows) - set(held["test"].rows)
    study = carry_out(audited, options).studies[0]
    for logits, outcome in zip(held["test"].logits, study.training, strict=True):
        by_hand = pd.Series(logits > 0).groupby(held["test"].groups.codes).mean()
        assert outcome.gaps["selection_rate"].value == pytest.approx(np.ptp(by_hand))


def test_with_only_test_rows_the_thresholds_are_cross_fitted_within_them(tmp_path, data):
    rows = write_run(tmp_path / "run", data, splits=["test"]).held_out()["test"].rows
    audited, _ = audited_run(tmp_path / "run")
    assert np.array_equal(audited.scored, rows)
    for fold in audited.threshold_folds:
        assert set(fold.fitted) == set(rows) - set(fold.scored)


@pytest.mark.parametrize(("fault", "said"), [("gone", "can no longer be read"), ("changed", "has changed")])
def test_without_its_table_a_run_keeps_the_parts_that_need_only_scores(tmp_path, data, fault, said):
    write_run(tmp_path / "run", data)
    whole = carry_out(*audited_run(tmp_path / "run")).studies[0]
    (tmp_path / "loans.csv").unlink()
    if fault == "changed":
        table_config(loans(900).assign(income=0.0), tmp_path)
    audit = carry_out(*audited_run(tmp_path / "run"))
    assert any(said in caution for caution in audit.cautions)
    assert audit.studies[0].repair is None
    assert np.array_equal(audit.studies[0].leniency.effects[20].changes, whole.leniency.effects[20].changes)
    assert np.array_equal(audit.studies[0].training[1].changes, whole.training[1].changes)


def test_a_run_on_images_gets_a_page_without_proxies_or_repair(tmp_path, data, fairexp):
    write_run(tmp_path / "run", data, kind="image")
    fairexp("audit", "run=run")
    page = only(tmp_path, "report.html").read_text()
    assert 'data-remedy="training"' in page
    assert 'data-remedy="repair"' not in page
    assert pd.read_csv(only(tmp_path, "proxies.csv")).empty
    assert "only scores" in fairexp("audit", "run=run", "repair=1", status=1).output


def test_the_audited_model_is_the_one_named_or_chosen_or_least_constrained(tmp_path, data):
    write_run(tmp_path / "plain", data)
    write_run(tmp_path / "chosen", data, choice=Choice(lam=0.2, met=True, message=""))
    assert audited_run(tmp_path / "plain")[0].origin.model.lam == 0
    assert audited_run(tmp_path / "chosen")[0].origin.model.lam == 0.2
    write_run(tmp_path / "unmet", data, choice=Choice(lam=0.2, met=False, message="No model meets it."))
    assert audited_run(tmp_path / "unmet")[0].cautions == ["No model meets it."]
    assert "degenerate" in audited_run(tmp_path / "chosen", lam=0.9)[0].cautions[0]
    with pytest.raises(FairexpError, match=r"Choose from: 0, 0\.1, 0\.2, 0\.9"):
        audited_run(tmp_path / "plain", lam=0.5)


def test_the_runs_of_a_multirun_make_one_curve_and_unlike_runs_do_not(tmp_path, data):
    for name, lam in (("a", 0.2), ("b", 0.0), ("c", 0.1)):
        write_run(tmp_path / "runs" / name, data, lams=[lam])
    curve = audited_run(tmp_path / "runs")[0].curve
    assert [(model.lam, model.run.name) for model in curve] == [(0, "b"), (0.1, "c"), (0.2, "a")]
    write_run(tmp_path / "runs" / "d", data, lams=[0.3], recipe="other")
    with pytest.raises(FairexpError, match=r"\blam\b.*runs.a\b.*runs.d\b"):
        audited_run(tmp_path / "runs")


def test_a_diverged_model_is_never_drawn(tmp_path, data):
    folder = write_run(tmp_path / "run", data)
    held, record = folder.held_out(), folder.record()
    held["test"].logits[2] = np.nan
    folder.save_held_out(held)
    folder.finish(record)
    audited, _ = audited_run(folder.path)
    assert [model.lam for model in audited.curve] == [0, 0.1, 0.9]
    assert "diverged for 1" in audited.cautions[0]
    with pytest.raises(FairexpError, match="gives no scores"):
        audited_run(folder.path, lam=0.2)


def test_a_run_on_intersections_is_audited_by_them_and_by_each_column(tmp_path):
    write_run(tmp_path / "run", table_config(loans(900), tmp_path, sensitive=["sex", "debts"], cut=2))
    audited, _ = audited_run(tmp_path / "run")
    assert [attribute.name for attribute in audited.attributes] == ["sex & debts", "sex", "debts"]


def test_flipping_every_test_label_leaves_the_saved_thresholds_alone(tmp_path, data, fairexp):
    table = loans(900)
    table.loc[write_run(tmp_path / "run", data).held_out()["test"].rows, "repaid"] ^= 1
    fairexp("audit", "run=run", "fpr=0.2", "output_dir=before")
    write_run(tmp_path / "run", table_config(table, tmp_path))
    fairexp("audit", "run=run", "fpr=0.2", "output_dir=after")
    before, after = (json.loads(only(tmp_path / name, "*.json").read_text()) for name in ("before", "after"))
    assert before == after
    assert before["thresholds"]["f"] < before["thresholds"]["m"]
