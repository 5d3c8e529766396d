"""Text data sets: their shared DataModule, their tokens, and the user's own."""

from fairexp.data.texts.own import Texts

__all__ = ["Texts"]
