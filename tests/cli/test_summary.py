from tests.outputs import results


def test_a_sweep_over_seeds_shows_one_line_of_means_for_each_setting(fairexp):
    output = fairexp(
        "data=compas", "-m", "seed=0,1,2", "lam=0.1", "surrogate=sigmoid,linear", "logger=disabled"
    ).output
    for _, own in results().query("split == 'test'").groupby("surrogate"):
        assert len(own) == 3
        for column in ("accuracy", "gap"):
            assert f"{own[column].abs().mean():.3f} ± {own[column].abs().std():.3f}" in output
    assert "seed=" not in output


def test_gaps_of_opposite_signs_do_not_cancel(fairexp):
    output = fairexp(
        "data=compas", "-m", "seed=0,1,2", "lam=0.25", "surrogate=linear", "logger=disabled"
    ).output
    gaps = results().query("split == 'train'")["gap"]
    assert gaps.min() < 0 and f" {gaps.abs().mean():.3f} " in output and f"{gaps.mean():.3f}" not in output
