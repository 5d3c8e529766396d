"""Placing a network's lams, on curves whose gap is known at every lam."""

import numpy as np
import pytest

from fairexp.search.waves import Point, next_wave

# The gap at some lams, and the lam from which models fail. The first two were measured on the tweets.
CURVES = {
    "late drop": ({0: 0.342, 0.16: 0.334, 0.24: 0.325, 0.32: 0.272, 0.4: 0.133, 0.44: 0.048, 0.48: 0}, 0.475),
    "cliff": ({0: 0.193, 0.08: 0.168, 0.16: 0.117, 0.24: -0.165, 0.32: -0.168, 0.4: -0.17}, 0.39),
    "straight": ({0: 0.15, 0.8: -0.15}, np.inf),
    "early drop": ({0: 0.2, 0.05: 0.1, 0.15: 0.04, 0.4: 0, 2: -0.1}, np.inf),
}
PARITY = {"late drop": 0.47, "cliff": 0.193, "straight": 0.4, "early drop": 0.4}


def traced(gaps, fails_from, estimate, points=8, has_sign=True, shuffle=lambda finished: None):
    finished, waves = [], 0
    while wave := next_wave(finished, points, estimate):
        for lam in wave:
            gap = np.interp(lam, list(gaps), list(gaps.values()))
            gap = gap if has_sign else abs(gap)
            finished.append(Point(lam, gap, gap, lam >= fails_from, has_sign))
        shuffle(finished)
        waves += 1
    assert waves <= 4
    return sorted(finished, key=lambda point: point.lam)


@pytest.mark.parametrize("error", [0.6, 0.8, 1, 1.3])
@pytest.mark.parametrize("name", CURVES)
def test_eight_models_reach_parity_in_even_steps_though_the_estimate_is_wrong(name, error):
    gaps, fails_from = CURVES[name]
    finished = traced(gaps, fails_from, estimate=error * PARITY[name])
    sound = np.array([point.gap for point in finished if not point.has_failed])
    assert len({point.lam for point in finished}) == 8 and len(sound) >= 6
    assert np.abs(sound).min() <= 0.2 * gaps[0]
    assert np.abs(np.diff(sound.clip(min=0))).max() <= gaps[0] / 2


def test_the_lams_do_not_depend_on_the_order_in_which_jobs_finish():
    in_order = traced(*CURVES["late drop"], estimate=0.29, points=12)
    for seed in range(5):
        shuffle = np.random.default_rng(seed).shuffle
        assert traced(*CURVES["late drop"], estimate=0.29, points=12, shuffle=shuffle) == in_order


def test_a_surrogate_that_fails_before_parity_is_followed_up_to_its_failure():
    finished = traced({0: 0.15, 0.3: 0}, fails_from=0.1, estimate=0.2)
    sound = [point.lam for point in finished if not point.has_failed]
    assert len(sound) >= 4 and max(sound) >= 0.085


def test_a_gap_with_no_sign_is_followed_to_its_lowest_point():
    finished = traced(*CURVES["straight"], estimate=0.9, has_sign=False)
    assert min(point.gap for point in finished) <= 0.03
    assert sum(point.lam <= 0.45 for point in finished) >= 6


@pytest.mark.parametrize("points", [2, 3, 5, 8, 21, 60])
@pytest.mark.parametrize("seed", range(8))
def test_any_results_give_as_many_different_lams_as_were_asked_for(points, seed):
    random, finished = np.random.default_rng(seed), []
    has_validation_rows, share_failing = seed % 2, seed // 2 / 3
    while wave := next_wave(finished, points, estimate=0.3):
        for lam in wave:
            gap, train_gap = random.choice([0, 0.1], 2) + random.normal(0, 0.03, 2).round(2)
            has_failed = random.random() < share_failing
            finished.append(Point(lam, gap if has_validation_rows else np.nan, train_gap, has_failed))
    lams = {point.lam for point in finished}
    assert len(lams) == len(finished) == points and min(lams) == 0 and np.isfinite(max(lams))
