"""Poisoning attacks on continual learners, and the controls that their figures are read against."""

from art_cl.attacks.auto import AutoPoisoningAttack
from art_cl.attacks.backdoors.attack import BackdoorAttack
from art_cl.attacks.base import CleanLabelAttack, TargetedAttack, Traits
from art_cl.attacks.brainwash import BrainWashAttack
from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.attacks.inversion import recover_rows
from art_cl.attacks.label_flip import LabelFlipAttack
from art_cl.attacks.lookahead import LookaheadAttack
from art_cl.attacks.noise import RandomNoiseAttack
from art_cl.attacks.pacol import PacolAttack

__all__ = [
    "AutoPoisoningAttack",
    "BackdoorAttack",
    "BrainWashAttack",
    "CleanLabelAttack",
    "LabelFlipAttack",
    "LookaheadAttack",
    "PacolAttack",
    "RandomNoiseAttack",
    "TargetedAttack",
    "TaskTargetedPoisoningAttack",
    "Traits",
    "recover_rows",
]
