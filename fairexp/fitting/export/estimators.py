"""Express scikit-learn's classifiers as ONNX nodes. skl2onnx converts all but the common tree ensembles."""

import sys
import warnings
from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from onnx.helper import make_node
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from fairexp.errors import FairexpError
from fairexp.fitting.export.graph import ML, OPSET, Graph
from fairexp.fitting.export.trees import lightgbm_sum, of_histogram_boosting, of_scikit_learn, tree_sum
from fairexp.learners.weighted import SMALLEST_CHANCE, TIE_BREAK, WeightedModel

# Maps the name that an estimator knows an input by to (tensor, width, whether it is text).
Operands = Mapping[str, tuple[str, int, bool]]


def estimator_logits(graph: Graph, model: WeightedModel, operands: Operands, precision: Any) -> str:
    """Return the model's logits. Converted parts compute in `precision`, since not every converter has float64."""
    op = graph.op
    terms = [
        op("Mul", _chances(graph, estimator, model.label, operands, precision), weight)
        for estimator, weight in model.terms
    ]
    logits = graph.logit(op("Sum", *terms), SMALLEST_CHANCE)
    return op("Mul", op("Sub", logits, TIE_BREAK), float(model.sign))


def _chances(graph: Graph, estimator: Any, label: Any, operands: Operands, precision: Any) -> str:
    if isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            (features,) = _converted(graph, estimator[:-1], operands, precision)
            operands = {"X": (graph.cast(features, np.float64), estimator[-1].n_features_in_, False)}
        return _chances(graph, estimator[-1], label, operands, precision)
    op = graph.op
    is_label = (estimator.classes_ == label).astype(np.float64)
    features = graph.side_by_side(tensor for tensor, _, _ in operands.values())
    if isinstance(estimator, DummyClassifier):
        return tree_sum(graph, features, [(0, lambda _: float(estimator.class_prior_ @ is_label))])
    if type(estimator) in (DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier):
        trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
        rounded = graph.cast(graph.cast(features, np.float32), np.float64)
        total = tree_sum(
            graph, rounded, (of_scikit_learn(tree, tree.value[:, 0] @ is_label) for tree in trees)
        )
        return op("Div", total, float(len(trees)))
    logits = _boosted_logits(graph, estimator, features)
    if logits is not None:
        return op("Sigmoid", op("Mul", logits, is_label[1] - is_label[0]))
    if hasattr(estimator, "predict_proba"):
        _, chances = _converted(graph, estimator, operands, precision)
        return op("MatMul", graph.cast(chances, np.float64), is_label[:, None])
    if not hasattr(estimator, "decision_function"):
        labels, _ = _converted(graph, estimator, operands, precision)
        return graph.as_column(
            op("Equal", labels, np.array(label, object if isinstance(label, str) else np.int64))
        )
    _, scores = _converted(graph, estimator, operands, precision, raw_scores=True)
    # Of two columns of scores, the last is the decision function.
    logits = graph.as_column(op("Gather", scores, -1, axis=1))
    return op("Sigmoid", op("Mul", logits, is_label[1] - is_label[0]))


def _boosted_logits(graph: Graph, estimator: Any, features: str) -> str | None:
    """Return the second class's logits for a booster that splits in float64, or None for any other estimator."""
    if type(estimator) is HistGradientBoostingClassifier and estimator.is_categorical_ is None:
        total = tree_sum(
            graph, features, (of_histogram_boosting(predictor) for (predictor,) in estimator._predictors)
        )
        return graph.op("Add", total, estimator._baseline_prediction)
    lightgbm = sys.modules.get("lightgbm")
    if lightgbm and isinstance(estimator, lightgbm.LGBMClassifier):
        roots = [(tree["tree_structure"], 1.0) for tree in estimator.booster_.dump_model()["tree_info"]]
        return lightgbm_sum(graph, features, roots, estimator.n_features_in_)
    return None


def _converted(
    graph: Graph, estimator: Any, operands: Operands, precision: Any, **options: bool
) -> list[str]:
    number = DoubleTensorType if precision is np.float64 else FloatTensorType
    types = [
        (name, (StringTensorType if is_text else number)([None, width]))
        for name, (_, width, is_text) in operands.items()
    ]
    _register_xgboost()
    if isinstance(estimator, VotingClassifier):
        # The converter refuses the default of this parameter, which has no effect on predictions.
        estimator = copy(estimator).set_params(flatten_transform=False)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = convert_sklearn(
                estimator,
                initial_types=types,
                target_opset={"": OPSET, ML: 3},
                options={id(estimator): options} if options else None,
            )
    except Exception as error:  # a converter gives up with an error of any kind
        cause = str(error).strip().partition("\n")[0][:300]
        raise FairexpError(f"skl2onnx cannot convert this {type(estimator).__name__}: {cause}") from error
    for node in model.graph.node:
        # ZipMap turns each row into a dictionary, and only some converters have an option to leave it out.
        if node.op_type == "ZipMap":
            node.CopyFrom(make_node("Identity", node.input, node.output))
    return graph.include(
        model,
        [
            _with_nan(graph, tensor) if is_text else graph.cast(tensor, precision)
            for tensor, _, is_text in operands.values()
        ],
    )


def _with_nan(graph: Graph, texts: str) -> str:
    """Replace blanks by "nan", which is how skl2onnx spells a blank among an encoder's categories."""
    blank, nan = (np.array(text, dtype=object) for text in ("", "nan"))
    return graph.op("Where", graph.op("Equal", texts, blank), nan, texts)


def _register_xgboost() -> None:
    xgboost = sys.modules.get("xgboost")
    if xgboost:
        from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost

        update_registered_converter(
            xgboost.XGBClassifier,
            "XGBoostXGBClassifier",
            calculate_linear_classifier_output_shapes,
            convert_xgboost,
            options={"nocl": [True, False], "zipmap": [True, False]},
        )
