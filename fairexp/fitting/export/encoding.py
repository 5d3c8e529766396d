"""A TableEncoder as ONNX nodes.

Each cell gets a state: an ordinary number, or one of its column's special cells, such as a blank or a level.
What a state encodes to is asked of the column itself and stored as a table, so only the scaling of ordinary
numbers is written a second time. All columns go through each node together, which keeps one row quick.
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
    def __init__(self, graph: Graph, inputs: Sequence[Input]) -> None:
        self.graph, self.inputs = graph, inputs
        self.numeric = [each for each in inputs if not each.is_text]
        self._textual = [each for each in inputs if each.is_text]
        for each in inputs:
            graph.input(each.name, str if each.is_text else np.float64, [1], each.meaning)
            if each.words_name:
                graph.input(each.words_name, str, [1], f'A word in place of {each.name}, or "".')
        # State 0 is any ordinary number. Each column's special cells follow.
        self._first_state = _starts(inputs, [len(each.special_cells) for each in inputs], 1)
        self._first_feature = _starts(inputs, [len(each.column.feature_names) for each in inputs], 0)
        self.width = sum(len(each.column.feature_names) for each in inputs)

    def native(self) -> str:
        """What `TableEncoder.native` gives."""
        graph, parts = self.graph, []
        values = np.concatenate(
            [[0.0], *(each.column.native(each.series(each.special_cells)) for each in self.inputs)]
        )
        if self.numeric:
            numbers = graph.clip(self._numbers, -HUGE, HUGE)
            parts.append(
                graph.op("Where", self._is_ordinary, numbers, graph.op("Gather", values, self._number_states))
            )
        if self._textual:
            parts.append(graph.op("Gather", values, self._text_states))
        order = [each.name for each in (*self.numeric, *self._textual)]
        return graph.op(
            "Gather", graph.side_by_side(parts), [order.index(each.name) for each in self.inputs], axis=1
        )

    def weighted_terms(self, weights: Floats) -> tuple[str, list[str]]:
        """What `TableEncoder.transform` gives, times weights, without the indicators that are 0; and their columns."""
        graph = self.graph
        terms = [graph.op("Gather", np.append(weights, 0.0)[self._indicators], self._states)]
        terms += [graph.op("Mul", amounts, weights[places]) for amounts, places in self._amounts]
        of_feature = [each.column.name for each in self.inputs for _ in each.column.feature_names]
        sources = [each.column.name for each in (*self.numeric, *self._textual)]
        sources += [of_feature[place] for _, places in self._amounts for place in places]
        return graph.side_by_side(terms), sources

    def dense(self) -> str:
        """What `TableEncoder.transform` gives."""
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
        """1 for a row with a category, or a word in place of a number, that is none of training's."""
        graph, counts = self.graph, [self.graph.op("Mul", self._states, 0)]
        if self._textual:
            counts.append(graph.cast(graph.op("Equal", self._text_states, self._new_states), np.int64))
        for each in (each for each in self.numeric if each.words_name):
            known = self._look_up_texts([str(each.words_name)], [dict.fromkeys(["", *each.texts], 0)], [1])
            counts.append(known)
        return graph.op("ReduceMax", graph.side_by_side(counts), [1])

    def numbers_at(self, splits: dict[int, set[float]]) -> dict[str, Floats]:
        """By column, the numbers that are scaled to these values of the dense features."""
        return {
            each.column.name: np.fromiter(splits.get(self._first_feature[each.name], ()), float) * span + low
            for each, low, span in zip(self.numeric, self._each("low"), self._each("span"), strict=True)
        }

    @cached_property
    def _numbers(self) -> str:
        return self.graph.side_by_side(each.name for each in self.numeric)

    @cached_property
    def _number_states(self) -> str:
        graph, first = self.graph, np.array([self._first_state[each.name] for each in self.numeric])
        states: Any = np.array(0)
        if codes := sorted({code for each in self.numeric for code in (*each.codes, *each.blanks)}):
            # By column, and by place among the codes of all columns. The last place is for any other number.
            table = np.zeros((len(first), len(codes) + 1), dtype=np.int64)
            for row, each in enumerate(self.numeric):
                table[row, np.searchsorted(codes, each.codes)] = first[row] + 1 + np.arange(len(each.codes))
                table[row, np.searchsorted(codes, each.blanks)] = first[row]
            places = graph.look_up(self._numbers, {code: at for at, code in enumerate(codes)}, len(codes))
            places = graph.op("Add", places, table.shape[1] * np.arange(len(first)))
            states = graph.op("Gather", table.ravel(), places)
        states = graph.op("Where", graph.op("IsNaN", self._numbers), first, states)
        for row, each in enumerate(self.numeric):
            if each.words_name:
                word = self._look_up_texts([each.words_name], [self._states_of_texts(each)], [0])
                is_word = graph.op("And", graph.op("Greater", word, 0), np.arange(len(first)) == row)
                states = graph.op("Where", is_word, word, states)
        return states

    @cached_property
    def _text_states(self) -> str:
        tables = [
            dict.fromkeys(["", *each.blanks], self._first_state[each.name]) | self._states_of_texts(each)
            for each in self._textual
        ]
        return self._look_up_texts([each.name for each in self._textual], tables, self._new_states)

    @property
    def _new_states(self) -> list[int]:
        return [self._first_state[each.name] + len(each.special_cells) - 1 for each in self._textual]

    def _look_up_texts(self, names: list[str], tables: list[dict[str, int]], defaults: list[int]) -> str:
        """Each input's cells in its own table, as the predictor would match them."""
        graph, count = self.graph, len(names)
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
        """By state, the feature that is 1. For none it is `width`, one past the last."""
        tables = [np.array([self.width])]
        for each in self.inputs:
            amounts = 0 if each.is_text else 1 + bool(getattr(each.column, "log", None))
            table = np.full(len(each.special_cells), self.width)
            for place, is_set, _ in list(each.column.slots(each.series(each.special_cells)))[amounts:]:
                table = np.where(is_set, self._first_feature[each.name] + place, table)
            tables.append(table)
        return np.concatenate(tables).astype(np.int64)

    @cached_property
    def _amounts(self) -> list[tuple[str, NDArray[np.int64]]]:
        """The features that are no indicators, with their places: the scaled numbers, and their logarithms."""
        if not self.numeric:
            return []
        graph, places = self.graph, np.array([self._first_feature[each.name] for each in self.numeric])
        filled = graph.op("Where", self._is_ordinary, self._numbers, self._each("median"))
        held = graph.clip(filled, self._each("floor", -np.inf), self._each("ceiling", np.inf))
        amounts = [(self._scaled(held, self._each("low"), self._each("span")), places)]
        logs = {
            row: each.column.log
            for row, each in enumerate(self.numeric)
            if isinstance(each.column, RobustColumn) and each.column.log
        }
        if rows := list(logs):
            origin, unit, mean, deviation = np.transpose(list(logs.values()))
            tails = graph.op("Gather", filled, rows, axis=1)
            tails = graph.clip(tails, self._each("least")[rows], self._each("most")[rows])
            amounts.append(
                (
                    self._scaled(self._asinh(self._scaled(tails, origin, unit)), mean, deviation),
                    places[rows] + 1,
                )
            )
        return amounts

    def _scaled(self, tensor: str, origin: Floats, unit: Floats) -> str:
        return self.graph.op("Div", self.graph.op("Sub", tensor, origin), unit)

    def _asinh(self, x: str) -> str:
        """onnxruntime has its own only in float32."""
        op = self.graph.op
        root = op("Sqrt", op("Add", op("Mul", x, x), 1.0))
        return op("Mul", op("Sign", x), op("Log", op("Add", op("Abs", x), root)))

    def _each(self, field: str, default: float = np.nan) -> Floats:
        return np.array([getattr(each.column, field, default) for each in self.numeric], dtype=np.float64)

    def _states_of_texts(self, each: Input) -> dict[Any, int]:
        first = self._first_state[each.name] + 1 + len(each.codes)
        return {text: first + place for place, text in enumerate(each.texts)}


def _starts(inputs: Sequence[Input], sizes: Sequence[int], first: int) -> dict[str, int]:
    starts = np.cumsum([first, *sizes[:-1]]).tolist()
    return {each.name: start for each, start in zip(inputs, starts, strict=True)}
