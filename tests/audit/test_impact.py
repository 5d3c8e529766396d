from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from fairexp.audit.classifiers import encode, fit_group, standardising_encoder
from fairexp.audit.from_table import cross_fitted
from fairexp.audit.impact import balanced_error, retrain
from fairexp.audit.leniency import thresholds_by_fold
from fairexp.audit.study import carry_out
from fairexp.audit.subject import cross_folds
from fairexp.groups import encode_groups
from fairexp.tables.german import german
from tests.audit.examples import loans, subject_from


def test_the_ber_of_sex_on_german_credit_is_the_reference_value():
    """One deal of the folds moves it by about 0.01, so this is the mean of several."""
    table = german("sex")
    matrix, is_male = encode(standardising_encoder(table.features), table.features), table.groups.codes == 1
    errors = []
    for seed in range(8):
        guessed = np.zeros(1000, dtype=bool)
        for fold in cross_folds(np.arange(1000), seed):
            svm = fit_group(matrix[fold.fitted], is_male[fold.fitted], seed)
            guessed[fold.scored] = svm.values(matrix[fold.scored]) > 0
        errors.append(balanced_error(guessed, table.groups, 1).value)
        assert errors[-1] == pytest.approx(1 - balanced_accuracy_score(is_male, guessed))
    assert 0.36 <= np.mean(errors) <= 0.37


def test_rows_of_unknown_group_are_in_neither_side_of_the_ber():
    groups = encode_groups(["a", "a", "b", "b", None])
    found = balanced_error(np.array([True, False, False, False, True]), groups, 0)
    assert found.low < found.value == 0.25 < found.high


def test_repair_hides_the_group_and_closes_the_gap(tmp_path):
    study = carry_out(*subject_from(loans(2000), tmp_path, {"drop": "model"})).studies[0]
    none, full = study.repair.levels[0], study.repair.levels[-1]
    assert np.array_equal(none.outcome.changes, study.audited.changes)
    assert none.ber.high < 0.3
    assert full.ber.low < 0.5 < full.ber.high
    assert none.outcome.ratio.high < 0.8 < full.outcome.ratio.low
    assert full.outcome.gains[0] > full.outcome.losses[0]
    # In the picture, the densest cells of the two groups start apart along x, and end closer.
    centres = [
        [(grid <= 50).nonzero()[1].mean() for grid in level] for level in study.repair.picture.enclosed
    ]
    assert np.ptp(centres[-1]) < np.ptp(centres[0]) / 3


def test_flipping_the_scored_labels_changes_no_score_repair_or_threshold(tmp_path):
    subject, _ = subject_from(loans(), tmp_path, {"drop": "model"})
    attribute, fold = subject.attributes[0], subject.model_folds[0]
    labels = subject.labels.codes.copy()
    labels[fold.scored] ^= 1
    scores, folds = cross_fitted(subject.features, labels, subject.model_folds, seed=0)
    flipped = replace(
        subject, labels=replace(subject.labels, codes=labels), scores=scores, threshold_folds=folds
    )

    assert np.array_equal(subject.scores[fold.scored], scores[fold.scored])
    assert not np.allclose(subject.scores[fold.fitted], scores[fold.fitted])
    before, after = (thresholds_by_fold(each, attribute.groups) for each in (subject, flipped))
    assert np.array_equal(before[0], after[0])
    assert not np.array_equal(before[1], after[1])
    before, after = (retrain(each, attribute, fold, [1], 0, lambda _: None) for each in (subject, flipped))
    assert np.array_equal(before.outcome_values, after.outcome_values)
    assert np.array_equal(before.group_values, after.group_values)


def test_one_scored_row_does_not_move_the_repair_of_the_others(tmp_path):
    subject, _ = subject_from(loans(), tmp_path, {"drop": "model"})
    fold, features = subject.model_folds[0], subject.features.copy()
    features.loc[fold.scored[:60], "income"] += 50
    before, after = (
        retrain(each, subject.attributes[0], fold, [1], 0, lambda _: None).outcome_values
        for each in (subject, replace(subject, features=features))
    )
    assert np.array_equal(before[:, 60:], after[:, 60:])
    assert not np.array_equal(before[:, :60], after[:, :60])


def test_the_stand_in_for_someone_elses_model_says_yes_as_often(tmp_path):
    study = carry_out(*subject_from(loans(1000), tmp_path, score="model", threshold=0.85)).studies[0]
    audited, stand_in = study.audited.counts.decisions[1], study.repair.levels[0].outcome.counts.decisions[1]
    assert audited < 250
    assert stand_in == pytest.approx(audited, abs=15)


def test_a_wild_number_does_not_spoil_the_reference_model(tmp_path):
    table = loans(1000)
    clean, _ = subject_from(table, tmp_path, {"drop": "model"})
    table.loc[0, "income"] = 1e9
    spoilt, _ = subject_from(table, tmp_path, {"drop": "model"})
    assert (clean.decisions == spoilt.decisions).mean() > 0.98
