"""Build an ONNX graph node by node. A tensor is referred to by its name."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

PRODUCER = "fairexp"
OPSET = 20
IR_VERSION = 10
ML = "ai.onnx.ml"


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="decision")
        self._functions: list[onnx.FunctionProto] = []
        self._numbers = count()
        # For each input of the model, the values at which a tree splits it. The export is tested on rows there.
        self.splits: dict[int, set[float]] = {}

    def input(self, name: str, kind: Any, shape: Sequence[int | str], meaning: str = "") -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, _code(kind), ["rows", *shape], meaning))
        return name

    def op(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its result. An operand that is not a name becomes a constant."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        tensors = {
            key: numpy_helper.from_array(value)
            for key, value in attributes.items()
            if isinstance(value, np.ndarray)
        }
        result = self._name(operator)
        self._graph.node.append(
            helper.make_node(operator, names, [result], domain=domain, **attributes | tensors)
        )
        return result

    def cast(self, tensor: str, kind: Any) -> str:
        return self.op("Cast", tensor, to=_code(kind))

    def side_by_side(self, tensors: Iterable[str]) -> str:
        return self.op("Concat", *tensors, axis=1)

    def as_column(self, tensor: str) -> str:
        """Cast a tensor to float64, in the shape (n_rows, 1)."""
        return self.op("Reshape", self.cast(tensor, np.float64), [-1, 1])

    def clip(self, tensor: str, low: Any, high: Any) -> str:
        """Clip each column to its bounds. ONNX's Clip operator takes only one pair of bounds for all columns."""
        return self.op("Min", self.op("Max", tensor, low), high)

    def words_of(self, texts: str, width: int) -> str:
        """Split texts into words, in the shape (n_rows + 1, width, n_words), padded with "".

        The first row is a dummy for the caller to discard. It keeps the last axis from being empty.
        """
        padded = self.op("Concat", np.full((1, width), "-", dtype=object), texts, axis=0)
        words = self.op("StringSplit", padded)
        self._graph.node[-1].output.append(self._name("counts"))
        return words

    def places_of_largest(self, tensor: str, count: int) -> str:
        """Return the indices of each row's `count` largest values, largest first. In a tie the lower index wins."""
        self.op("TopK", tensor, [count])
        places = self._name("places")
        self._graph.node[-1].output.append(places)
        return places

    def look_up(self, tensor: str, table: Mapping[Any, int], default: int) -> str:
        keys = list(table)
        given = {"keys_strings": keys} if isinstance(keys[0], str) else {"keys_tensor": np.array(keys)}
        values = list(table.values())
        return self.op(
            "LabelEncoder", tensor, domain=ML, values_int64s=values, default_int64=default, **given
        )

    def logit(self, chances: str, smallest: float) -> str:
        chances = self.clip(chances, smallest, 1 - smallest)
        return self.op("Log", self.op("Div", chances, self.op("Sub", 1.0, chances)))

    def refusing_nan(self, tensor: str, reason: str) -> str:
        """Return the same values, but make the call fail if any is NaN.

        ONNX has no assertion, so a NaN asks for an impossible shape. Every execution provider checks shapes,
        whereas not all of them check indices.
        """
        faults = self.op("ReduceSum", self.cast(self.op("IsNaN", tensor), np.int64))
        zero = self.op("Reshape", [0.0], self.op("Add", self.op("Reshape", faults, [1]), 1))
        self._graph.node[-1].name = reason  # which onnxruntime's error quotes
        return self.op("Add", tensor, zero)

    def include(self, model: onnx.ModelProto, operands: Sequence[str]) -> list[str]:
        """Add a converted model as a subgraph that is fed with `operands`, and return the names of its outputs."""
        inner = onnx.compose.add_prefix_graph(model.graph, f"{self._name('part')}/", inplace=True)
        for operand, taken in zip(operands, inner.input, strict=True):
            self._graph.node.append(helper.make_node("Identity", [operand], [taken.name]))
        for node in inner.node:
            attributes = {attribute.name: attribute for attribute in node.attribute}
            if "nodes_values" in attributes:
                for feature, value in zip(
                    attributes["nodes_featureids"].ints, attributes["nodes_values"].floats, strict=True
                ):
                    self.splits.setdefault(feature, set()).add(value)
        self._graph.node.extend(inner.node)
        self._graph.initializer.extend(inner.initializer)
        self._functions += model.functions
        return [output.name for output in inner.output]

    def output(self, name: str, column: str, kind: Any, meaning: str) -> None:
        self._graph.node.append(helper.make_node("Reshape", [column, self._constant([-1])], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, _code(kind), ["rows"], meaning))

    def model(self, metadata: Mapping[str, str]) -> onnx.ModelProto:
        # Version 5 brought trees in float64, and dropped the older ones that converters write.
        has_trees = any(node.op_type == "TreeEnsemble" for node in self._graph.node)
        versions = {"": OPSET, ML: 5 if has_trees else 4}
        model = helper.make_model(
            self._graph,
            opset_imports=[
                helper.make_opsetid(domain, versions.get(domain, 1))
                for domain in sorted({node.domain for node in self._graph.node})
            ],
            functions=self._functions,
            ir_version=IR_VERSION,
            producer_name=PRODUCER,
            producer_version=version("fairexp"),
        )
        helper.set_model_props(model, dict(metadata))
        return model

    def _constant(self, value: Any) -> str:
        name = self._name("constant")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _name(self, what: str) -> str:
        return f"fairexp/{next(self._numbers)}/{what}"


def _code(kind: Any) -> int:
    return onnx.TensorProto.STRING if kind is str else helper.np_dtype_to_tensor_dtype(np.dtype(kind))
