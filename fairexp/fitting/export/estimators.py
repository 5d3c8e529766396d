"""scikit-learn's classifiers as ONNX nodes, by skl2onnx but for the common ensembles of trees."""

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

# By the name that an estimator knows it under: a tensor, its width, and whether it is text.
Operands = Mapping[str, tuple[str, int, bool]]


def estimator_logits(graph: Graph, model: WeightedModel, operands: Operands, precision: Any) -> str:
    """`precision` is the type that converted parts compute in. Not every converter has float64."""
    op = graph.op
    terms = [
        op("Mul", _chances(graph, each, model.label, operands, precision), weight)
        for each, weight in model.terms
    ]
    logits = graph.logit(op("Sum", *terms), SMALLEST_CHANCE)
    return op("Mul", op("Sub", logits, TIE_BREAK), float(model.sign))


def _chances(graph: Graph, estimator: Any, label: Any, operands: Operands, precision: Any) -> str:
    if isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            (features,) = _converted(graph, estimator[:-1], operands, precision)
            operands = {"X": (graph.cast(features, np.float64), estimator[-1].n_features_in_, False)}
        return _chances(graph, estimator[-1], label, operands, precision)
    op, is_label = graph.op, (estimator.classes_ == label).astype(np.float64)
    features = graph.side_by_side(tensor for tensor, _, _ in operands.values())
    if isinstance(estimator, DummyClassifier):
        return tree_sum(graph, features, [(0, lambda _: float(estimator.class_prior_ @ is_label))])
    if type(estimator) in (DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier):
        trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]
        rounded = graph.cast(graph.cast(features, np.float32), np.float64)
        total = tree_sum(
            graph, rounded, (of_scikit_learn(tree, tree.value[:, 0] @ is_label) for tree in trees)
        )
        return op("Div", total, float(len(trees)))
    if (logits := _boosted_logits(graph, estimator, features)) is not None:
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
    """Of the second class, for boosters that split in float64."""
    if type(estimator) is HistGradientBoostingClassifier and estimator.is_categorical_ is None:
        total = tree_sum(graph, features, (of_histogram_boosting(each) for (each,) in estimator._predictors))
        return graph.op("Add", total, estimator._baseline_prediction)
    if (lightgbm := sys.modules.get("lightgbm")) and isinstance(estimator, lightgbm.LGBMClassifier):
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
    if isinstance(
        estimator, VotingClassifier
    ):  # its converter refuses the default, which no prediction reads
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
        if (
            node.op_type == "ZipMap"
        ):  # it makes a dictionary of each row, and only some converters can leave it out
            node.CopyFrom(make_node("Identity", node.input, node.output))
    return graph.include(
        model,
        [
            _with_nan(graph, tensor) if is_text else graph.cast(tensor, precision)
            for tensor, _, is_text in operands.values()
        ],
    )


def _with_nan(graph: Graph, texts: str) -> str:
    """skl2onnx knows a blank among an encoder's categories as the text "nan"."""
    blank, nan = (np.array(text, dtype=object) for text in ("", "nan"))
    return graph.op("Where", graph.op("Equal", texts, blank), nan, texts)


def _register_xgboost() -> None:
    if xgboost := sys.modules.get("xgboost"):
        from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost

        update_registered_converter(
            xgboost.XGBClassifier,
            "XGBoostXGBClassifier",
            calculate_linear_classifier_output_shapes,
            convert_xgboost,
            options={"nocl": [True, False], "zipmap": [True, False]},
        )
