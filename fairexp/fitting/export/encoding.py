"""Express a TableEncoder as ONNX nodes.

Each cell gets a state: an ordinary number, or one of its column's special cells, such as a blank or a level. The
encoding of each special state is computed by the column itself and stored as a lookup table, so only the scaling of
ordinary numbers is implemented a second time. All columns go through each node together, which keeps a single row
fast.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.fitting.export.graph import Graph
from fairexp.fitting.export.spellings import places_among
from fairexp.fitting.export.table_inputs import Input
from fairexp.tables.columns import loose_key
from fairexp.tables.robust import HUGE, RobustColumn


class Encoding:
    """Adds the inputs of a table to a graph. The methods add nodes, and return the names of their tensors."""

    def __init__(self, graph: Graph, inputs: Sequence[Input]) -> None:
        self.graph = graph
        self.inputs = inputs
        self.numeric = [input_ for input_ in inputs if not input_.is_text]
        self._textual = [input_ for input_ in inputs if input_.is_text]
        for input_ in inputs:
            graph.input(input_.name, str if input_.is_text else np.float64, [1], input_.meaning)
            if input_.words_name:
                graph.input(input_.words_name, str, [1], f'A word in place of {input_.name}, or "".')
        # State 0 is any ordinary number. Each column's special cells follow.
        self._first_state = _starts(inputs, [len(input_.special_cells) for input_ in inputs], 1)
        self._first_feature = _starts(inputs, [len(input_.column.feature_names) for input_ in inputs], 0)
        self.width = sum(len(input_.column.feature_names) for input_ in inputs)

    def native(self) -> str:
        """Return the tensor that equals `TableEncoder.native`, of shape (n_rows, n_columns)."""
        graph = self.graph
        parts = []
        values = np.concatenate(
            [[0.0], *(input_.column.native(input_.series(input_.special_cells)) for input_ in self.inputs)]
        )
        if self.numeric:
            numbers = graph.clip(self._numbers, -HUGE, HUGE)
            parts.append(
                graph.op("Where", self._is_ordinary, numbers, graph.op("Gather", values, self._number_states))
            )
        if self._textual:
            parts.append(graph.op("Gather", values, self._text_states))
        order = [input_.name for input_ in (*self.numeric, *self._textual)]
        return graph.op(
            "Gather", graph.side_by_side(parts), [order.index(input_.name) for input_ in self.inputs], axis=1
        )

    def weighted_terms(self, weights: Floats) -> tuple[str, list[str]]:
        """Return the features of `TableEncoder.transform` times `weights`, and the column behind each term.

        A column's indicators share one term, because at most one of them is 1.
        """
        graph = self.graph
        terms = [graph.op("Gather", np.append(weights, 0.0)[self._indicators], self._states)]
        terms += [graph.op("Mul", amounts, weights[places]) for amounts, places in self._amounts]
        of_feature = [input_.column.name for input_ in self.inputs for _ in input_.column.feature_names]
        sources = [input_.column.name for input_ in (*self.numeric, *self._textual)]
        sources += [of_feature[place] for _, places in self._amounts for place in places]
        return graph.side_by_side(terms), sources

    def dense(self) -> str:
        """Return the tensor that equals `TableEncoder.transform`, of shape (n_rows, width)."""
        graph = self.graph
        places = graph.op("Gather", self._indicators, self._states)
        shape = graph.op("Concat", graph.op("Shape", places, end=1), [self.width + 1], axis=0)
        matrix = graph.op("Expand", 0.0, shape)
        for values, where in [(1.0, places), *self._amounts]:
            if not isinstance(where, str):
                where = graph.op("Expand", where, graph.op("Shape", values))
            values = graph.op("Expand", values, graph.op("Shape", where))
            matrix = graph.op("ScatterElements", matrix, where, values, axis=1)
        return graph.op("Slice", matrix, [0], [self.width], [1])

    def unrecognised(self) -> str:
        """Return a tensor that is 1 for a row with a category, or a word for a number, that training never saw."""
        graph = self.graph
        counts = [self.graph.op("Mul", self._states, 0)]
        if self._textual:
            counts.append(graph.cast(graph.op("Equal", self._text_states, self._new_states), np.int64))
        for input_ in self.numeric:
            if input_.words_name:
                counts.append(
                    self._look_up_texts([input_.words_name], [dict.fromkeys(["", *input_.texts], 0)], [1])
                )
        return graph.op("ReduceMax", graph.side_by_side(counts), [1])

    def numbers_at(self, splits: dict[int, set[float]]) -> dict[str, Floats]:
        """Return, for each column, the raw numbers that are scaled to these split values of the dense features."""
        return {
            input_.column.name: np.fromiter(splits.get(self._first_feature[input_.name], ()), float) * span
            + low
            for input_, low, span in zip(
                self.numeric, self._by_column("low"), self._by_column("span"), strict=True
            )
        }

    @cached_property
    def _numbers(self) -> str:
        return self.graph.side_by_side(input_.name for input_ in self.numeric)

    @cached_property
    def _number_states(self) -> str:
        graph = self.graph
        first = np.array([self._first_state[input_.name] for input_ in self.numeric])
        states: Any = np.array(0)
        codes = sorted({code for input_ in self.numeric for code in (*input_.codes, *input_.blanks)})
        if codes:
            # By column, and by place among the codes of all columns. The last place is for any other number.
            table = np.zeros((len(first), len(codes) + 1), dtype=np.int64)
            for row, input_ in enumerate(self.numeric):
                table[row, np.searchsorted(codes, input_.codes)] = (
                    first[row] + 1 + np.arange(len(input_.codes))
                )
                table[row, np.searchsorted(codes, input_.blanks)] = first[row]
            places = graph.look_up(self._numbers, {code: at for at, code in enumerate(codes)}, len(codes))
            places = graph.op("Add", places, table.shape[1] * np.arange(len(first)))
            states = graph.op("Gather", table.ravel(), places)
        states = graph.op("Where", graph.op("IsNaN", self._numbers), first, states)
        for row, input_ in enumerate(self.numeric):
            if input_.words_name:
                word = self._look_up_texts([input_.words_name], [self._states_of_texts(input_)], [0])
                is_word = graph.op("And", graph.op("Greater", word, 0), np.arange(len(first)) == row)
                states = graph.op("Where", is_word, word, states)
        return states

    @cached_property
    def _text_states(self) -> str:
        tables = [
            dict.fromkeys(["", *input_.blanks], self._first_state[input_.name])
            | self._states_of_texts(input_)
            for input_ in self._textual
        ]
        return self._look_up_texts([input_.name for input_ in self._textual], tables, self._new_states)

    @property
    def _new_states(self) -> list[int]:
        return [self._first_state[input_.name] + len(input_.special_cells) - 1 for input_ in self._textual]

    def _look_up_texts(self, names: list[str], tables: list[dict[str, int]], defaults: list[int]) -> str:
        """Look up each input's cells in that input's table, matching spellings as the predictor does."""
        graph = self.graph
        count = len(names)
        spellings = [text for table in tables for text in table]
        tables = [{loose_key(text): state for text, state in table.items()} for table in tables]
        words = {
            word: place for place, word in enumerate(sorted({word for table in tables for word in table}))
        }
        places = places_among(graph, graph.side_by_side(names), count, list(words), spellings)
        pairs = {
            column * (len(words) + 1) + words[word]: state
            for column, table in enumerate(tables)
            for word, state in table.items()
        }
        states = graph.look_up(graph.op("Add", places, (len(words) + 1) * np.arange(count)), pairs, -1)
        return graph.op("Where", graph.op("Less", states, 0), defaults, states)

    @cached_property
    def _states(self) -> str:
        parts = [self._number_states] if self.numeric else []
        return self.graph.side_by_side(parts + ([self._text_states] if self._textual else []))

    @cached_property
    def _is_ordinary(self) -> str:
        return self.graph.op("Equal", self._number_states, 0)

    @cached_property
    def _indicators(self) -> NDArray[np.int64]:
        """For each state, the index of the feature that is 1. If there is none, it is `width`."""
        tables = [np.array([self.width])]
        for input_ in self.inputs:
            amounts = 0 if input_.is_text else 1 + bool(getattr(input_.column, "log", None))
            table = np.full(len(input_.special_cells), self.width)
            for place, is_set, _ in list(input_.column.slots(input_.series(input_.special_cells)))[amounts:]:
                table = np.where(is_set, self._first_feature[input_.name] + place, table)
            tables.append(table)
        return np.concatenate(tables).astype(np.int64)

    @cached_property
    def _amounts(self) -> list[tuple[str, NDArray[np.int64]]]:
        """The numeric features with their indices: the scaled numbers, and their logarithms."""
        if not self.numeric:
            return []
        graph = self.graph
        places = np.array([self._first_feature[input_.name] for input_ in self.numeric])
        filled = graph.op("Where", self._is_ordinary, self._numbers, self._by_column("median"))
        clipped = graph.clip(filled, self._by_column("floor", -np.inf), self._by_column("ceiling", np.inf))
        amounts = [(self._scaled(clipped, self._by_column("low"), self._by_column("span")), places)]
        logs = {
            row: input_.column.log
            for row, input_ in enumerate(self.numeric)
            if isinstance(input_.column, RobustColumn) and input_.column.log
        }
        rows = list(logs)
        if rows:
            origin, unit, mean, deviation = np.transpose(list(logs.values()))
            tails = graph.op("Gather", filled, rows, axis=1)
            tails = graph.clip(tails, self._by_column("least")[rows], self._by_column("most")[rows])
            compressed = self._asinh(self._scaled(tails, origin, unit))
            amounts.append((self._scaled(compressed, mean, deviation), places[rows] + 1))
        return amounts

    def _scaled(self, tensor: str, origin: Floats, unit: Floats) -> str:
        return self.graph.op("Div", self.graph.op("Sub", tensor, origin), unit)

    def _asinh(self, x: str) -> str:
        """Compute asinh from its definition, because onnxruntime has the operator only in float32."""
        op = self.graph.op
        root = op("Sqrt", op("Add", op("Mul", x, x), 1.0))
        return op("Mul", op("Sign", x), op("Log", op("Add", op("Abs", x), root)))

    def _by_column(self, field: str, default: float = np.nan) -> Floats:
        return np.array([getattr(input_.column, field, default) for input_ in self.numeric], dtype=np.float64)

    def _states_of_texts(self, input_: Input) -> dict[Any, int]:
        first = self._first_state[input_.name] + 1 + len(input_.codes)
        return {text: first + place for place, text in enumerate(input_.texts)}


def _starts(inputs: Sequence[Input], sizes: Sequence[int], first: int) -> dict[str, int]:
    starts = np.cumsum([first, *sizes[:-1]]).tolist()
    return {input_.name: start for input_, start in zip(inputs, starts, strict=True)}
