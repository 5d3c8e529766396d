from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests import samples
from tests.outputs import only_run, results, runs

pytestmark = pytest.mark.filterwarnings("ignore:Too small to judge")
SMALL = ["scale=laptop", "train.batch_size=16", "logger=disabled"]
PICTURES = [*SMALL, "data.image_size=32", "train.precision=float32"]
ROLES = ["data.target=outcome", "data.positive=grant", "data.sensitive=gender"]


def assert_predictions_match(fairexp, source, *more):
    fairexp("predict", "run=outputs", f"input={source}", "output=scored.csv", *more)
    test, scored = only_run().held_out()["test"], pd.read_csv("scored.csv")
    np.testing.assert_allclose(scored["score"][test.rows], expit(test.logits[-1]), atol=1e-4)
    return scored


def test_a_celeba_sweep_shares_one_baseline_and_figure_4_is_drawn_from_it(fairexp):
    samples.write_celeba(Path("data/celeba"))
    celeba = ["+experiment=celeba_dp", *PICTURES, "train.epochs=2"]
    fairexp(*celeba, "-m", "lam=range", "grid.points=2", "surrogate=logsig_sum,reweigh")
    fairexp(*celeba, "solver=searchfair")
    rows = results()
    assert len(runs()) == 4 and len(list(Path("outputs/cache/baselines").iterdir())) == 1
    assert rows.groupby("split")["n"].unique().map(list).to_dict() == {
        "test": [24],
        "train": [72],
        "val": [24],
    }
    assert (rows.query("solver == 'sgd' and split == 'train'")["lam"] == 0).sum() == 1

    output = fairexp("figures", "run_missing=false").output
    assert Path("outputs/figures/figure4.png").is_file() and not Path("outputs/figures/figure3.png").exists()
    assert "+experiment=yelp_dp -m lam=range" in output and "+experiment=celeba_dp" not in output


def test_the_papers_scale_on_a_cpu_names_the_laptop_one(fairexp):
    samples.write_fotw(Path("data/fotw"))
    quick = [
        "backbone.architecture=resnet18",
        "backbone.pretrained=false",
        "data.image_size=32",
        "train.max_steps=2",
    ]
    with pytest.warns(UserWarning, match="scale=laptop"):
        fairexp("+experiment=fotw_dp", "lam=0", *quick, "compute.accelerator=cpu", "logger=disabled")
    assert set(results()["split"]) == {"train", "val", "test"}


def test_one_training_gives_a_tolerance_and_scores_a_folder_of_pictures(fairexp):
    table = samples.write_picture_table(Path("mine"), rows=400)
    own = ["data=images", f"data.path={table}", "data.column=photo", *ROLES, *PICTURES, "solver=head"]
    fairexp(*own, "tolerance=0.2")
    assert abs(results().set_index("split")["gap"]["val"]) <= 0.2
    scored = assert_predictions_match(fairexp, table)
    fairexp("predict", "run=outputs", "input=mine/photos", "output=folder.csv")
    by_file = pd.read_csv("folder.csv").set_index("file")["score"]
    names = pd.read_csv(table)["photo"].map(lambda path: Path(path).name)
    np.testing.assert_allclose(by_file[names], scored["score"], atol=1e-4)

    fairexp(*own)
    assert results()["lam"].nunique() >= 21 and len(list(Path("outputs/cache/baselines").iterdir())) == 1


def test_a_model_of_text_predicts_without_its_encoders_folder(fairexp):
    table, encoder = (
        samples.write_text_table(Path("mine"), rows=200),
        samples.write_bert(Path("bert").absolute()),
    )
    own = ["data=texts", f"data.path={table}", "data.column=comment", *ROLES, f"backbone.encoder={encoder}"]
    fairexp(*own, *SMALL, "train.lr=0.003", "lam=[0,0.1]")
    assert results().query("split == 'train'")["accuracy"].min() > 0.8
    encoder.rename("moved")
    assert_predictions_match(fairexp, table, "lam=0.1")


def test_text_trains_in_bf16_with_clipped_gradients(fairexp):
    table, encoder = (
        samples.write_text_table(Path("mine"), rows=200),
        samples.write_bert(Path("bert").absolute()),
    )
    own = ["data=texts", f"data.path={table}", "data.column=comment", *ROLES, f"backbone.encoder={encoder}"]
    fairexp(*own, *SMALL, "train.lr=0.003", "lam=0.1", "train.precision=bf16", "train.clip=1")
    assert results().query("split == 'train'")["accuracy"].item() > 0.8


def test_yelp_trains_on_rows_of_unknown_gender_and_leaves_them_out_of_the_gap(fairexp):
    samples.write_yelp(Path("data/yelp"), rows=200)
    fairexp(
        "+experiment=yelp_dp",
        *SMALL,
        "lam=0.1",
        f"backbone.encoder={samples.write_bert(Path('bert').absolute())}",
    )
    rates = pd.read_csv(only_run().group_rates).query("split == 'train'").set_index("group")
    train = results().set_index("split").loc["train"]
    assert rates["n"]["(unknown)"] > 0 and rates["n"].sum() == train["n"] == 140
    assert abs(train["gap"]) == pytest.approx(np.ptp(rates["selection_rate"].dropna()))
