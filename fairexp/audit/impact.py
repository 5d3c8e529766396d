"""Disparate impact: repair at each level, train again, and see what is left and what it costs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from fairexp.audit.classifiers import encode, fit_group, fit_outcome, standardising_encoder, training_sample
from fairexp.audit.outcomes import CONFIDENCE, Estimate, Outcome, Yardstick
from fairexp.audit.picture import Picture, draw_picture
from fairexp.audit.repair import FeldmanRepair
from fairexp.audit.subject import Attribute, Fold, Subject
from fairexp.groups import UNKNOWN, Groups
from fairexp.metrics.intervals import difference_upper_limits

REPAIR_LEVELS = [step / 10 for step in range(11)]
MAX_GROUPS_TO_PREDICT = 6


@dataclass(frozen=True)
class RepairLevel:
    """`ber` is that of the group that is easiest to tell from the rest, `exposed`."""

    level: float
    outcome: Outcome
    ber: Estimate
    exposed: str


@dataclass(frozen=True)
class RepairStudy:
    levels: list[RepairLevel]
    picture: Picture


@dataclass(frozen=True)
class Retrained:
    """By level and scored row: the decisions, and the decision values of the outcome and of each group."""

    decisions: NDArray[np.bool_]
    outcome_values: NDArray[np.float32]
    group_values: NDArray[np.float32]


def study_repair(
    subject: Subject, attribute: Attribute, yardstick: Yardstick, seed: int, advance: Callable[[int], None]
) -> RepairStudy:
    # Of two groups, telling one from the other is the same task as the reverse.
    targets = [1] if len(attribute.groups.names) == 2 else yardstick.largest(MAX_GROUPS_TO_PREDICT)
    parts = [retrain(subject, attribute, fold, targets, seed, advance) for fold in subject.model_folds]
    order = np.argsort(np.concatenate([fold.scored for fold in subject.model_folds]))
    decisions = np.concatenate([part.decisions for part in parts], axis=-1)[..., order]
    outcome_values = np.concatenate([part.outcome_values for part in parts], axis=-1)[..., order]
    group_values = np.concatenate([part.group_values for part in parts], axis=-1)[..., order]

    names, levels = attribute.groups.names, []
    for level, after, values in zip(REPAIR_LEVELS, decisions, group_values, strict=True):
        errors = {
            names[code]: balanced_error(guess > 0, yardstick.groups, code)
            for code, guess in zip(targets, values, strict=True)
        }
        exposed = min(errors, key=lambda name: errors[name].value)
        levels.append(RepairLevel(level, yardstick.outcome(decisions[0], after), errors[exposed], exposed))
    across = group_values[:, targets.index(names.index(levels[0].exposed))]
    return RepairStudy(levels, draw_picture(across, outcome_values, yardstick))


def retrain(
    subject: Subject,
    attribute: Attribute,
    fold: Fold,
    targets: list[int],
    seed: int,
    advance: Callable[[int], None],
) -> Retrained:
    """Fit a repair and both classifiers on the fold's fitted rows, and apply them to its scored rows."""
    training = training_sample(fold.fitted, seed)
    rows, split = np.concatenate([training, fold.scored]), len(training)
    codes = attribute.groups.codes[training]
    encoder = standardising_encoder(subject.features.iloc[training])
    outcome_values = np.empty((len(REPAIR_LEVELS), len(fold.scored)), dtype=np.float32)
    group_values = np.empty((len(REPAIR_LEVELS), len(targets), len(fold.scored)), dtype=np.float32)
    decisions = np.empty(outcome_values.shape, dtype=bool)
    threshold = subject.threshold

    # A tiny group may have no row to fit on. It cannot be repaired in this fold, and so is left as it is.
    seen = np.unique(attribute.groups.codes[fold.fitted])
    groups = Groups(
        attribute.groups.names,
        np.where(np.isin(attribute.groups.codes, seen), attribute.groups.codes, UNKNOWN),
    )
    table = with_groups(subject.features, attribute.name, groups)
    if (seen != UNKNOWN).sum() < 2:
        versions = iter([subject.features.iloc[rows]] * len(REPAIR_LEVELS))
    else:
        repair = FeldmanRepair(attribute.name, seed=seed).fit(table.iloc[fold.fitted])
        versions = repair.transform_at(table.iloc[rows], REPAIR_LEVELS)

    for step, repaired in enumerate(versions):
        matrix = encode(encoder, repaired)
        fitted, scored = matrix[:split], matrix[split:]
        model = fit_outcome(fitted, subject.labels.codes[training], seed)
        if step == 0 and subject.origin.kind != "reference":
            # The audited model cannot be trained again here. Its stand-in says yes as often as it does.
            threshold = float(np.quantile(expit(model.values(fitted)), 1 - subject.decisions.mean()))
        outcome_values[step] = values = model.values(scored)
        decisions[step] = expit(values) > threshold
        known = np.flatnonzero(codes != UNKNOWN)
        for place, code in enumerate(targets):
            group_values[step, place] = fit_group(fitted[known], codes[known] == code, seed).values(scored)
        advance(1)
    return Retrained(decisions, outcome_values, group_values)


def with_groups(features: pd.DataFrame, name: str, groups: Groups) -> pd.DataFrame:
    """The table that a repair reads: the features, and each row's group."""
    return pd.concat(
        [
            features,
            pd.Series(pd.Categorical.from_codes(groups.codes, groups.names), features.index, name=name),
        ],
        axis=1,
    )


def balanced_error(guessed: NDArray[np.bool_], groups: Groups, code: int) -> Estimate:
    """BER = (P(guess the group | the rest) + P(guess the rest | the group)) / 2."""
    sides = groups.codes == code, (groups.codes != code) & (groups.codes != UNKNOWN)
    hits, rows = np.array([guessed[side].sum() for side in sides]), np.array([side.sum() for side in sides])
    # BER is (1 - d) / 2, where d is a difference of two rates, so it takes that difference's interval.
    upper = difference_upper_limits(hits, rows, (1 - CONFIDENCE) / 2)
    differences = hits[0] / rows[0] - hits[1] / rows[1], upper[0, 1], -upper[1, 0]
    return Estimate(*(float(1 - difference) / 2 for difference in differences))
