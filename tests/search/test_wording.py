"""The few messages whose wording is the point."""

import numpy as np
import pytest
from scipy.stats import binomtest

from fairexp.metrics.constraint import Constraint
from fairexp.metrics.gaps import Comparison
from fairexp.search.headline import measure
from tests.search.rigged import rows_of, searched


def shifted_test_rows(rows, shift):
    """Rows in which the model selects a share of the first group that is larger by `shift`."""
    test = rows_of([rows, rows], [0.6, 0.4], "test rows")
    test.ids[:rows] -= int(1e6 * shift)
    return test


def measured(sizes, rates, **target):
    sample = rows_of(sizes, rates).sample
    (measurement,) = measure(Constraint(**target), Comparison.of("dp", sample), sample.counts(sample.labels))
    return measurement


def first_line(found):
    return found.answer.message.splitlines()[0]


def test_the_first_line_gives_the_verdict_the_target_and_the_figures():
    found = searched([5000, 5000], [0.6, 0.57], test=rows_of([400, 400], [0.6, 0.57]), ratio=0.9)
    # By the delta method, the interval is about 0.95 * exp(±1.96 * 0.06), or 0.85 to 1.07. No ratio is above 1.
    assert first_line(found) == (
        "Target met: impact ratio of 0.90 or more (training 0.95; test 0.95, 95% CI 0.85 to 1.00)."
    )
    assert "fall short" not in found.answer.message


def test_every_other_verdict_leads_its_message_too():
    unsure = searched([200, 200], [0.53, 0.45], tolerance=0.03, margin=1.3)
    assert first_line(unsure) == "Cannot tell whether the target holds: gap within 0.03 (training 0.080)."
    stuck = searched([200, 200], [0.7, 0.4], lambda _: [0.7, 0.4], tolerance=0.03)
    assert first_line(stuck) == "Target not met: gap within 0.03 (training 0.300)."
    held_out = rows_of([1000, 1000], [0.6, 0.4])
    promised = searched([3000, 3000], [0.6, 0.4], certification=held_out, floor=0.5, confidence=0.95)
    assert first_line(promised).startswith(
        "Target promised with 95% confidence: worst group's rate of 0.50 or more (held-out 0.5"
    )


def test_a_met_target_that_the_test_rows_fall_short_of_is_explained():
    message = searched([5000, 5000], [0.6, 0.4], test=shifted_test_rows(400, 0.03), ratio=0.9).answer.message
    assert message.startswith("Target met: ")
    assert message.splitlines()[1:3] == [
        "The test rows fall short of the target, but the verdict rests on the training rows.",
        "The test estimate is noisy, as it comes from 800 rows. "
        "Its 95% confidence interval includes the target, so chance can explain the shortfall.",
    ]


def test_an_interval_that_excludes_the_target_is_not_said_to_include_it():
    """With a tolerance and a ratio, twice as many limits share the risk of withdrawing the verdict."""
    test = shifted_test_rows(2000, 0.035)
    answer = searched([5000, 5000], [0.6, 0.4], test=test, tolerance=0.05, ratio=0.5).answer
    assert answer.met and "fall short" in answer.message and "includes the target" not in answer.message


def test_a_shortfall_beyond_chance_is_not_excused():
    found = searched([5000, 5000], [0.6, 0.4], test=shifted_test_rows(2000, 0.15), ratio=0.9)
    assert first_line(found).startswith("Target not met: ")
    assert first_line(found).endswith("because the test rows break it.")
    assert "noisy" not in found.answer.message


def test_rounding_never_makes_a_miss_look_like_a_pass():
    assert measured([1000, 1000], [0.5, 0.449], ratio=0.9).text() == "0.898"


def test_the_interval_of_a_ratio_agrees_with_the_delta_method_on_many_rows():
    estimate = measured([20_000, 10_000], [0.6, 0.45], ratio=0.8).estimate
    error = np.sqrt(0.4 / 12_000 + 0.55 / 4500)
    assert [estimate.low, estimate.high] == pytest.approx(
        0.75 * np.exp(np.array([-1.96, 1.96]) * error), abs=3e-4
    )


def test_the_interval_of_the_worst_rate_shares_its_risk_among_the_groups():
    estimate = measured([500, 200], [0.8, 0.4], floor=0.5).estimate
    expected = binomtest(80, 200).proportion_ci(0.975, method="wilson")
    assert [estimate.value, estimate.low, estimate.high] == pytest.approx([0.4, *expected])
