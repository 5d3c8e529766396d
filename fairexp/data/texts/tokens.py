"""Turn texts into token ids, and token ids into a batch that is as long as its longest row."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from fairexp.errors import FairexpError
from fairexp.storage import digest

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

MIN_LENGTH = 4
# A tokenizer reads a text to its end before it cuts it, so a huge cell is cut first, far past what is kept.
MAX_CHARACTERS_PER_TOKEN = 100


@dataclass(frozen=True)
class TextEncoder:
    tokenizer: "PreTrainedTokenizerBase"
    max_length: int

    @classmethod
    def of_model(cls, model: str, max_length: int) -> "TextEncoder":
        """The tokenizer of a `transformers` model, given by its name or its folder."""
        from transformers import AutoConfig, AutoTokenizer

        try:
            config = AutoConfig.from_pretrained(model, trust_remote_code=False)
            tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise FairexpError(
                f"The tokenizer of backbone.encoder={model} cannot be loaded: {error}\n"
                "Give a model's name on the Hugging Face Hub, or a folder that save_pretrained wrote."
            ) from error
        # Without its files, transformers makes an empty tokenizer that reads every word as unknown.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise FairexpError(f"{model} has no vocabulary. Save the model's tokenizer into the same folder.")
        limits = (tokenizer.model_max_length, getattr(config, "max_position_embeddings", 0))
        token_limit = min(limit for limit in limits if limit > 0)
        if max_length > token_limit:
            raise FairexpError(
                f"{model} reads at most {token_limit} tokens. Set data.max_length={token_limit}, or less."
            )
        return cls(tokenizer, max_length)

    @classmethod
    def load(cls, folder: Path, max_length: int) -> "TextEncoder":
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        return cls(tokenizer, max_length)

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)

    @property
    def pad_id(self) -> int:
        return int(self.tokenizer.pad_token_id or 0)

    def digest(self) -> str:
        """Return a digest of the tokenizer's rules. Its name is not enough, because a folder's content can change."""
        tokenizer = self.tokenizer
        self.encode([""])  # Encoding sets the truncation, which is part of the rules below.
        rules = tokenizer.backend_tokenizer.to_str() if tokenizer.is_fast else tokenizer.get_vocab()
        return digest([type(tokenizer).__name__, rules, self.max_length])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        # Line ends are made alike, so that it does not matter on which system a table was saved.
        max_characters = MAX_CHARACTERS_PER_TOKEN * self.max_length
        return self.tokenizer(
            [text.strip()[:max_characters].replace("\r\n", "\n") for text in texts],
            truncation=True,
            max_length=self.max_length,
            return_attention_mask=False,
            return_token_type_ids=False,
        )["input_ids"]


def check_max_length(max_length: object) -> None:
    if not (isinstance(max_length, int) and max_length >= MIN_LENGTH):
        raise FairexpError(f"data.max_length must be a whole number from {MIN_LENGTH}, not {max_length!r}.")


def pad(rows: Sequence[Any], pad_id: int) -> dict[str, torch.Tensor]:
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    ids = np.full(mask.shape, pad_id, dtype=np.int64)
    ids[mask] = np.concatenate(rows)
    return {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(mask.astype(np.int64))}
