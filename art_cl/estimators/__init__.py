"""The one continual model, and ART's classifier over it."""

from art_cl.estimators.adapter import ContinualClassifier
from art_cl.estimators.continual import ContinualPyTorchClassifier

__all__ = ["ContinualClassifier", "ContinualPyTorchClassifier"]
