"""ART's classifier, with a continual learner."""

from art_cl.estimators.continual import ContinualPyTorchClassifier

__all__ = ["ContinualPyTorchClassifier"]
