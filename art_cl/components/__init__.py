"""`NAME[:key=value,...]`, a user's code or a Python object, to a checked and fingerprinted component."""

from art_cl.components.component import Component
from art_cl.components.names import KINDS, known_names

__all__ = ["KINDS", "Component", "known_names"]
