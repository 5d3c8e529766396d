"""The user's own texts: to train on, and to score with a saved model."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from fairexp.data.cache import digest_of_parts, remembered
from fairexp.data.hub import HubData
from fairexp.data.own import OwnData, OwnRows
from fairexp.data.roles import Roles
from fairexp.data.texts.base import READER_FILE, TEXTS_AT_ONCE, TOKENIZER_FOLDER, TextDataModule
from fairexp.data.texts.tokens import TextEncoder, pad
from fairexp.errors import warn
from fairexp.storage import read_json
from fairexp.tables.cells import as_text_column
from fairexp.tables.cuts import Cut
from fairexp.tables.names import find_column
from fairexp.tables.new_rows import Reading, read_source
from fairexp.tables.rows import DataContext

SCORING_ROWS = 16


class Texts(TextDataModule):
    def __init__(
        self,
        context: DataContext,
        path: str | Path | None = None,
        subset: str | None = None,
        column: str | None = None,
        target: str | None = None,
        positive: object = None,
        sensitive: str | Sequence[str] | None = None,
        cut: Cut = None,
        sheet: str | None = None,
        decimal: str | None = None,
        max_length: int = 512,
        val: float = 0.2,
        test: float = 0.2,
        *,
        negative: str | list[str] | None = None,
        weight: str | None = None,
        person: str | None = None,
        time: str | None = None,
        split: str | None = None,
        membership: str | list[str] | None = None,
        schema: Any = None,
    ) -> None:
        super().__init__(context, max_length, val, test)
        options: dict[str, Any] = {"target": target, "positive": positive, "negative": negative}
        options |= {"sensitive": sensitive, "cut": cut, "membership": membership}
        options |= {"weight": weight, "person": person, "time": time, "split": split}
        options |= {"sheet": sheet, "decimal": decimal, "schema": schema}
        self.user_data = OwnData(path, subset, column, options)

    def check(self) -> None:
        self.user_data.check()

    def read_roles(self) -> Roles:
        return self._read.roles

    def texts(self) -> Iterator[list[str]]:
        source = self._read.source
        used = self._read.used
        column = self.roles.column
        for start in range(0, len(used), TEXTS_AT_ONCE):
            rows = used[start : start + TEXTS_AT_ONCE]
            yield (
                source.texts(column, rows)
                if isinstance(source, HubData)
                else source[column].iloc[rows].tolist()
            )

    def texts_digest(self) -> str:
        def compute() -> str:
            return digest_of_parts(text.encode() for texts in self.texts() for text in texts)

        column = self.roles.column
        source = self._read.source
        if isinstance(source, HubData):
            return remembered(self.context.cache_dir, [source.stamp(), column, self._read.used], compute)
        return compute()

    @cached_property
    def _read(self) -> OwnRows:
        return self.user_data.read(self.context.cache_dir)


def read_texts(
    folder: Path, source: Path | pd.DataFrame, reading: Reading
) -> tuple[pd.DataFrame, Iterator[dict[str, torch.Tensor]]]:
    """The rows of the table `source` and their inputs, tokenised as `save_reader` recorded in `folder`."""
    reader = read_json(folder / READER_FILE)
    table = read_source(source, [reader["column"]], reading).cells
    texts = as_text_column(table[find_column(table, reader["column"])]).fillna("")
    encoder = TextEncoder.load(folder / TOKENIZER_FOLDER, reader["max_length"])
    chunks = (
        texts.iloc[start : start + SCORING_ROWS].tolist() for start in range(0, len(texts), SCORING_ROWS)
    )
    return table, (pad(encoder.encode(chunk), encoder.pad_id) for chunk in chunks)


def notes_on_texts(folder: Path, table: pd.DataFrame) -> NDArray[np.object_]:
    """Return a note for each row that has no text. Training skips such rows, so their scores are unreliable."""
    column = find_column(table, read_json(folder / READER_FILE)["column"])
    is_empty = (as_text_column(table[column]).fillna("").str.strip() == "").to_numpy()
    if is_empty.any():
        warn(f"{is_empty.sum():,} rows have no text. They get the score of an empty text.")
    return np.where(is_empty, f"{column}: blank, scored as an empty text", "").astype(object)
