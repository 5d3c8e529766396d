"""Opening a run that someone else made runs no code of theirs. Their code here only leaves a mark."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fairexp.cli.main import main
from fairexp.configuration.trust import trusted_target
from fairexp.errors import FairexpError, FairexpWarning
from fairexp.learners.estimator_files import load_estimator, save_estimator
from tests.populations import population

STORED = Path(__file__).parent
X, Y, _ = population(200)


@pytest.fixture
def mark(tmp_path, monkeypatch):
    """The file that appears if the module `stranger` is imported."""
    (tmp_path / "stranger.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "mark"
    sys.modules.pop("stranger", None)


def altered(run, folder, file, change):
    path = shutil.copytree(STORED / run, folder / "run")
    stored = json.loads((path / file).read_text())
    change(stored)
    (path / file).write_text(json.dumps(stored, indent=1))
    lam = json.loads((path / "run.json").read_text())["lams"][0]
    return ["predict", f"run={path}", f"lam={lam}", f"input={STORED / 'format-1/rows.csv'}"]


@pytest.mark.parametrize(
    ("run", "change"),
    [
        ("format-2/linear", lambda info: info.update(model="stranger.Model")),
        ("format-1/mlp", lambda info: info["config"]["backbone"].update(_target_="stranger.Net")),
    ],
)
def test_a_module_that_a_run_names_is_imported_only_on_the_readers_word(
    run, change, mark, tmp_path, fairexp, monkeypatch
):
    command = altered(run, tmp_path, "run.json", change)
    assert "FAIREXP_TRUST=stranger." in fairexp(*command, status=1).output and not mark.exists()
    monkeypatch.setenv("FAIREXP_TRUST", "stranger")
    fairexp(*command, status=1)
    assert mark.exists()


def test_a_model_whose_outside_code_was_edited_decides_nothing(mark, tmp_path, fairexp, monkeypatch):
    def trained_by_other_code(info):
        info["config"]["backbone"]["estimator"] = {"_target_": "stranger.Forest"}
        info["config"]["code"] = {"stranger.Forest": "the digest at training"}

    command = altered("format-2/forest", tmp_path, "run.json", trained_by_other_code)
    output = fairexp(*command, status=1).output
    assert "FAIREXP_TRUST=stranger.Forest" in output and "changed" in output
    monkeypatch.setenv("FAIREXP_TRUST", "stranger.Forest")
    fairexp(*command, "output=scored.csv")
    assert Path("scored.csv").is_file() and not mark.exists()


@pytest.mark.parametrize(
    "target",
    ["fairexp.__main__", "fairexpo.Model", "sklearn.utils", "fairexp:__builtins__", ".fairexp", None],
)
def test_only_our_own_modules_pass_for_ours(target):
    with pytest.raises(FairexpError):
        trusted_target(target, "model")


def test_an_installed_plug_in_is_trusted_and_is_not_imported_to_find_that_out(mark, tmp_path):
    (info := tmp_path / "stranger-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: stranger\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fairexp]\nstranger = stranger\n")
    assert trusted_target("stranger.models.Mine", "model") and not mark.exists()


@pytest.mark.parametrize(
    ("run", "folder", "file"), [("trees", "trees", "0.txt"), ("forest", "estimators", "0.skops")]
)
def test_a_run_cannot_name_a_file_outside_itself(run, folder, file, tmp_path, fairexp):
    def change(sums):
        (sums if run == "trees" else sums["models"])[0] = {
            str(STORED / "format-2" / run / folder / file): 1.0
        }

    command = altered(f"format-2/{run}", tmp_path, f"{folder}/sums.json", change)
    assert "which is not in it" in fairexp(*command, status=1).output


def rewritten(path, old, new):
    with ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    schema = json.dumps(json.loads(files["schema.json"]))
    assert old in schema
    with ZipFile(path, "w") as archive:
        for name, content in (files | {"schema.json": schema.replace(old, new)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("module", "name"),
    [("sklearn.utils._testing", "check_output"), ("sklearn.datasets", "clear_data_home"), ("stranger", "f")],
)
def test_no_function_is_trusted_for_the_module_that_it_lies_in(module, name, mark, tmp_path):
    save_estimator(FunctionTransformer(np.mean), file := tmp_path / "0.skops")
    rewritten(file, '"mean", "__module__": "numpy"', f'"{name}", "__module__": "{module}"')
    with pytest.raises(FairexpError, match=f"FAIREXP_TRUST={module}.{name}"):
        load_estimator(file)
    assert not mark.exists()


def test_a_pipeline_that_names_a_folder_of_pickles_is_refused(tmp_path):
    save_estimator(make_pipeline(LogisticRegression(), memory="cache"), file := tmp_path / "0.skops")
    with pytest.raises(FairexpError, match="cache folder"):
        load_estimator(file)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        HistGradientBoostingClassifier(max_iter=3),
        CalibratedClassifierCV(LogisticRegression(), cv=2),
        StackingClassifier([("network", MLPClassifier((2,), max_iter=3))], cv=2),
        make_pipeline(SimpleImputer(), LogisticRegression()),
    ],
    ids=lambda each: type(each).__name__,
)
def test_ordinary_estimators_load_with_no_word_of_trust(estimator, tmp_path):
    save_estimator(estimator.fit(X, Y), tmp_path / "0.skops")
    assert (load_estimator(tmp_path / "0.skops").predict_proba(X) == estimator.predict_proba(X)).all()


def test_a_file_from_another_scikit_learn_names_both_versions(tmp_path):
    save_estimator(LogisticRegression().fit(X, Y), file := tmp_path / "0.skops")
    rewritten(file, f'\\"{sklearn.__version__}\\"', '\\"1.2.0\\"')
    both = f"scikit-learn 1.2.0, and this is {sklearn.__version__}"
    with pytest.warns(FairexpWarning, match=both):
        load_estimator(file)
    rewritten(file, '"intercept_"', '"an_older_name"')
    with pytest.raises(FairexpError, match=both):
        load_estimator(file)


@pytest.mark.parametrize(
    "entries",
    [
        {
            "model_type": "strange",
            "auto_map": {"AutoConfig": "stranger.Config", "AutoModel": "stranger.Model"},
        },
        {"model_type": "gpt2", "attn_implementation": "stranger/kernel"},
        {"model_type": "gpt2", "configuration_files": ["config.4.0.0.json"]},
        {"model_type": "clip", "text_config": {"_experts_implementation": "stranger/kernel"}},
        {"model_type": "gpt2", "quantization_config": {"quant_method": "mxfp4"}},
    ],
)
def test_a_stored_transformer_brings_no_code(entries, mark, tmp_path):
    from fairexp.learners.network.backbones.base import BackboneContext
    from fairexp.learners.network.backbones.text import TransformerBackbone

    (folder := tmp_path / "encoder").mkdir()
    shutil.copy(tmp_path / "stranger.py", folder)
    (folder / "config.json").write_text(json.dumps(entries))
    redirected = {"model_type": "gpt2", "attn_implementation": "stranger/kernel"}
    (folder / "config.4.0.0.json").write_text(json.dumps(redirected))
    with pytest.raises(FairexpError, match=r"custom code|code to download"):
        TransformerBackbone(BackboneContext("text", saved=tmp_path))
    with pytest.raises(FairexpError, match=r"custom code|code to download"):
        TransformerBackbone(BackboneContext("text"), str(folder), pretrained=False)
    assert not mark.exists()


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
def test_no_command_imports_what_a_stored_config_names(mark, tmp_path, fairexp):
    def change(info):
        config = info["config"]
        for section in (config["data"], config["backbone"], config["backbone"]["estimator"]):
            section["_target_"] = "stranger.Part"
        config["data"]["path"] = str(STORED / "format-1/rows.csv")
        config.update(surrogate_target="stranger.Part", code={"stranger.Surrogate": "0" * 12})

    _, run, lam, _ = altered("format-2/forest", tmp_path, "run.json", change)
    for command in (
        ["runs", "run"],
        ["export", run, lam, "output=model.onnx"],
        ["audit", run, lam, "remedies=false"],
    ):
        with suppress(SystemExit):
            main(command)
        assert not mark.exists(), command
    assert Path("model.onnx").is_file()
