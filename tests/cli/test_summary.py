from tests.outputs import results


def test_a_sweep_over_seeds_shows_one_line_of_means_for_each_setting(fairexp):
    output = fairexp(
        "data=compas", "-m", "seed=0,1,2", "lam=0.1", "surrogate=sigmoid,linear", "logger=disabled"
    ).output
    for _, own in results().query("split == 'test'").groupby("surrogate"):
        assert len(own) == 3
        for column in ("accuracy", "gap"):
            assert f"{own[column].mean():.3f} ± {own[column].std():.3f}" in output
    assert "seed=" not in output
