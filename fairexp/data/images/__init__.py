"""Picture data sets: their shared DataModule, where their bytes lie, how they are framed, and the user's own."""

from fairexp.data.images.own import Images

__all__ = ["Images"]
