"""Poisoning attacks on continual learners, and the controls that their figures are read against."""

from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.attacks.label_flip import LabelFlipAttack
from art_cl.attacks.noise import RandomNoiseAttack

__all__ = ["LabelFlipAttack", "RandomNoiseAttack", "TaskTargetedPoisoningAttack"]
