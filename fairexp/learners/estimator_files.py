"""A scikit-learn classifier from a config, and to and from a skops file, which runs no code as it loads."""

import json
import sys
import warnings
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from fairexp.configuration.trust import TRUST_VARIABLE, is_vouched_for
from fairexp.errors import FairexpError, listing, warn
from fairexp.storage import atomic

TRIAL_FILE = "trial.json"  # made-up rows with their scores, which are checked in place of the version
_NEEDS_TORCH = "sklearn.externals.array_api_compat.torch"
# What fitted estimators hold besides the types that skops trusts. Each only holds numbers or computes with them:
# none imports, opens a file, or looks up a name that it is given. A module is never trusted whole, as whatever
# it imports can be reached through it.
_REVIEWED = {
    "functools": ["partial"],  # what it calls is checked in its own right
    "numpy": ["dtype", "number", "mean"],
    "scipy._lib.array_api_compat.numpy._aliases": ["asarray"],
    "scipy.interpolate._bsplines": ["BSpline"],
    "sklearn.calibration": ["_CalibratedClassifier", "_SigmoidCalibration", "_TemperatureScaling"],
    "sklearn.compose._column_transformer": ["make_column_selector", "_RemainderColsList"],
    "sklearn.ensemble._hist_gradient_boosting.predictor": ["TreePredictor"],
    "sklearn.feature_selection._mutual_info": ["mutual_info_classif"],
    "sklearn.feature_selection._univariate_selection": ["chi2", "f_classif"],
    "sklearn.metrics._dist_metrics": ["EuclideanDistance64"],
    "sklearn.model_selection._split": ["KFold", "ShuffleSplit", "StratifiedKFold", "StratifiedShuffleSplit"],
    "sklearn.neighbors._kd_tree": ["KDTree"],
    "sklearn.neural_network._stochastic_optimizers": ["AdamOptimizer", "SGDOptimizer"],
    "sklearn.tree._tree": ["Tree"],
    "sklearn.utils._bunch": ["Bunch"],
    "sklearn.utils._metadata_requests": ["MetadataRequest", "MethodMetadataRequest"],
    "sklearn.utils.validation": ["check_array"],
}


def estimator_from(options: Any) -> Any:
    """Each mapping with a `_target_` becomes that class, so that one estimator may hold others."""
    if isinstance(options, list):
        return [estimator_from(each) for each in options]
    if not isinstance(options, Mapping):
        return options
    arguments = {key: estimator_from(value) for key, value in options.items() if key != "_target_"}
    if "_target_" not in options:
        return arguments
    try:
        kind = resolve_name(str(options["_target_"]))
        if not (isinstance(kind, type) and hasattr(kind, "get_params")):
            raise TypeError("it is no scikit-learn estimator")
        return kind(**arguments)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise FairexpError(f"backbone.estimator {options['_target_']} cannot be built: {error}.") from error


def save_estimator(estimator: Any, path: Path) -> None:
    with atomic(path) as scratch:
        _skops().dump(estimator, scratch, compression=ZIP_DEFLATED, compresslevel=1)


def load_estimator(path: Path) -> Any:
    """Types beyond the reviewed ones are built only on the word of whoever loads the file."""
    try:
        fields = _fields(path)
    except (BadZipFile, KeyError, ValueError) as error:
        raise FairexpError(f"{path} is damaged: {error}.") from error
    if any(map(_names_a_cache, fields["memory"])):
        raise FairexpError(f"{path} names a cache folder, whose pickles could run code. It is not opened.")
    versions = {str(each.get("content")).strip('"') for each in fields["_sklearn_version"]}
    others = ", ".join(sorted(versions - {sklearn.__version__}))
    mismatch = f"{path} was written by scikit-learn {others}, and this is {sklearn.__version__}."
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            estimator = _skops().load(path, trusted=_trusted_types(path))
        if others and not hasattr(estimator, "feature_names_in_"):
            estimator.predict(np.zeros((1, estimator.n_features_in_)))
    except FairexpError:
        raise
    except Exception as error:  # a changed layout can fail in any way
        cause = f"{mismatch} Install that version, or train again." if others else f"{path} is damaged."
        raise FairexpError(f"{cause} ({type(error).__name__}: {error})") from error
    if others and not (path.parent.parent / TRIAL_FILE).is_file():
        warn(f"{mismatch} It loads, but scikit-learn does not promise the same scores across versions.")
    return estimator


def _trusted_types(path: Path) -> list[str]:
    reviewed = {f"{module}.{name}" for module, names in _REVIEWED.items() for name in names}
    types: list[str] = _skops().get_untrusted_types(file=path)
    foreign = [name for name in types if name not in reviewed and not is_vouched_for(name)]
    if foreign:
        raise FairexpError(
            f"{path} holds types that could run code, as they have not been reviewed: {listing(foreign)}. "
            f"If you trust the file, set {TRUST_VARIABLE}={','.join(foreign)}"
        )
    return types


def _fields(path: Path) -> dict[str, list[dict[str, Any]]]:
    """Two attributes of every estimator in a file, as skops describes them. Nothing is built."""
    found: dict[str, list[dict[str, Any]]] = {"memory": [], "_sklearn_version": []}

    def note(node: dict[str, Any]) -> dict[str, Any]:
        for name in found.keys() & node.keys():
            found[name].append(dict(node[name]))
        return node

    with ZipFile(path) as archive:
        json.loads(archive.read("schema.json"), object_hook=note)
    return found


def _names_a_cache(memory: Mapping[str, Any]) -> bool:
    """A number is no Pipeline's `memory`, but the place of that word in a vocabulary."""
    if memory.get("__loader__") == "JsonNode":
        return not (memory.get("content") == "null" or str(memory.get("content")).isdigit())
    return memory.get("__class__") not in ("int32", "int64")


def _skops() -> Any:
    """skops imports every part of scikit-learn that it can, and one of those would spend seconds importing torch."""
    sys.modules.setdefault(_NEEDS_TORCH, None)  # type: ignore[arg-type]
    try:
        return import_module("skops.io")
    finally:
        if sys.modules[_NEEDS_TORCH] is None:
            del sys.modules[_NEEDS_TORCH]
