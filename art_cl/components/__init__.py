"""`NAME[:key=value,...]`, a user's code or a Python object, to a checked and fingerprinted part."""

from art_cl.components.names import KINDS, known_names
from art_cl.components.part import Part

__all__ = ["KINDS", "Part", "known_names"]
