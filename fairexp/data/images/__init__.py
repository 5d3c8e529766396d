"""Picture data sets: their shared DataModule, where their bytes lie, how they are framed, and the user's own."""

from fairexp.data.images.own import Images, read_pictures

__all__ = ["Images", "read_pictures"]
