"""The seal: when a task ends, rows like its own are answered by a frozen copy of the model, for ever."""

from art_cl.defences.seal.classifier import SealedClassifier
from art_cl.defences.seal.model import SealedModel, Sealing

__all__ = ["SealedClassifier", "SealedModel", "Sealing"]
