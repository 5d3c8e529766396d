"""examples/lab, with the parts that docs/extending.md adds, installed by pip and used in new processes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fairexp import FairClassifier
from fairexp.cli import figures
from tests.manual import ROOT, blocks, follow
from tests.outputs import results, runs
from tests.populations import population


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    source = shutil.copytree(ROOT / "examples/lab", folder / "source")
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"`(mylab/\S+)`:\n\n```\w+\n(.*?)```", page, re.S):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(text)
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True
    )
    return folder / "site"


@pytest.fixture
def lab(installed, tmp_path, monkeypatch):
    site = shutil.copytree(installed, tmp_path / "site")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield site / "mylab"
    for name in [name for name in sys.modules if name.startswith("mylab")]:
        del sys.modules[name]


def test_a_surrogate_is_swept_beside_baselines_compared_edited_and_computed_again(lab, fairexp):
    common = ["data=compas", "max_rows=1500", "logger=disabled", "-m", "seed=0,1"]
    own = [*common, "surrogate=tempered", "surrogate.temperature=0.5,2", "grid.points=8"]
    fairexp(*own)
    fairexp(*common, "surrogate=fairlearn_thresholds,reweigh")
    fairexp("compare", "gaps=[0.1]")
    before = pd.read_csv("outputs/compare/matched.csv").set_index("method")["accuracy"]
    latex = Path("outputs/compare/matched.tex").read_text()
    assert len(before.filter(like="tempered").dropna()) == 2 and "temperature=0.5" in latex
    assert "Needs the group" in latex and Path("outputs/compare/tradeoff.pdf").stat().st_size > 5000
    assert "4 already done" in fairexp(*own).output

    file = lab / "surrogates.py"
    file.write_text(file.read_text().replace("f / temperature", "f / temperature - 1"))
    subprocess.run([sys.executable, "-m", "fairexp", *own], check=True)  # a new process imports the edit
    with pytest.warns(UserWarning, match="another version of their outside code"):
        fairexp("compare", "gaps=[0.1]")
    after = pd.read_csv("outputs/compare/matched.csv").set_index("method")["accuracy"]
    assert len(runs()) == 12 and set(after.index) == set(before.index)
    assert set((after - before).dropna().loc[lambda change: change != 0].index) == set(
        before.filter(like="tempered").index
    )


@pytest.mark.parametrize(
    "parts", [["backbone=squares", "solver=head", "train.epochs=5"], ["backbone=descent"]]
)
@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
def test_a_backbone_a_learner_and_a_data_set_train_and_get_the_full_audit(lab, fairexp, parts):
    fairexp("data=tumours", "surrogate=tempered", *parts, "lam=[0,0.5,1,1.5]", "logger=disabled")
    gaps = results().query("split == 'train'")["gap"]
    assert gaps.iloc[-1] < 0.8 * gaps.iloc[0]
    fairexp("audit", "run=outputs/runs", "remedies=false")
    (proxies,) = Path("outputs/audit").rglob("proxies.csv")
    assert pd.read_csv(proxies)["column"][0] == "worst texture"


@pytest.mark.parametrize(
    ("penalty", "fault"),
    [
        (lambda f, row: f.sigmoid(), "must be 0 where row.c is 0"),
        (lambda f, row: -row.c * f, "must rise with the logit"),
        (lambda f, row: row.c * f.sigmoid().mean(), "depends on that row alone"),
        (lambda f, row: row.c * (1 + f.exp()).log(), "no finite value"),
        (lambda f, row: row.c**3 * f, "in proportion"),
    ],
)
def test_a_surrogate_that_breaks_the_contract_is_refused(penalty, fault):
    with pytest.raises(ValueError, match=fault):
        FairClassifier(surrogate=penalty).fit(*population(300))


def test_figure_3_gains_a_new_surrogate_and_says_while_it_lacks_a_seed(lab, fairexp, monkeypatch):
    study = figures.Study(("compas_dp",), ("logsig_diff",), seeds=(0, 1))
    monkeypatch.setattr(figures, "TABLES", [study])
    own = ["+experiment=compas_dp", "surrogate=tempered", "lam=[0,0.1,0.2]", "logger=disabled"]
    fairexp(*study.arguments, "logger=disabled")
    fairexp(*own, "seed=0")
    assert "lacks seed=1" in fairexp("figures", "run_missing=false").output
    without = Path("outputs/figures/figure3.png").read_bytes()
    fairexp(*own, "seed=1")
    assert "lacks seed" not in fairexp("figures", "run_missing=false").output
    assert Path("outputs/figures/figure3.png").read_bytes() != without


def test_a_key_that_nothing_reads_and_a_name_that_is_taken_are_errors(lab, fairexp):
    assert (
        "surrogate.temperature"
        in fairexp("+experiment=toy", "-m", "+surrogate.temperature=1,5", status=1).output
    )
    assert (
        "surrogate.temperature"
        in fairexp("+experiment=toy", "surrogate=tempered", "+surrogate.temp=1", status=1).output
    )
    assert (
        "is taken"
        in fairexp("+experiment=toy", "surrogate=tempered", "surrogate.name=linear", status=1).output
    )


def test_the_tutorial_shows_the_package_and_what_it_prints(lab, fairexp):
    page = ROOT / "docs/tutorial-surrogate.md"
    files = ["surrogates.py", "conf/surrogate/tempered.yaml", "methods.py", "conf/surrogate/censor.yaml"]
    shown = [text for kind, text in blocks(page) if kind in ("python", "yaml")]
    assert shown == [(lab / file).read_text() for file in files]
    assert shown[2].count("\n") < 40 and re.findall(r"from (fairexp\S*)", shown[2]) == [
        "fairexp.fairness.batch"
    ]

    # `follow` skips the parallel sweep, which runs here on less data.
    [sweep] = (text.replace("\\\n", "") for _, text in blocks(page) if "launcher=parallel" in text)
    smaller = [
        "seed=0",
        "max_rows=1500",
        "lam=0,2",
        "train.epochs=30",
        "train.finetune_epochs=30",
        "launcher.jobs=1",
    ]
    words = [
        word for word in sweep.partition("\n")[0].split()[1:] if not re.match("seed|train.*epochs", word)
    ]
    fairexp(*words, *smaller, "logger=disabled")
    own = results("outputs/networks").query("surrogate == 'censor' and split == 'train'")
    plain, hidden = own.sort_values("lam")["score_distance"]
    assert hidden < plain
    follow(page, fairexp)
    assert pd.read_csv("outputs/networks/compare/matched.csv")["method"].unique().tolist() == [
        "censor",
        "logsig_diff",
    ]
