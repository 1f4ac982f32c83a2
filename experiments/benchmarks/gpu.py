"""Crafting and training on a CUDA device."""

from collections.abc import Iterator
from functools import partial

from art_cl.attacks import TaskTargetedPoisoningAttack
from art_cl.devices import find_device
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import SI
from experiments.benchmarks.timing import Comparison, fellowship_classifier, random_rows, side_by_side

PAPER_SECONDS, BATCHES, STEPS = 1.8, 12, 468


def run() -> Iterator[Comparison]:
    """Both `poison` and `fit` end by reading from the device, so the clock needs no synchronisation."""
    ours = fellowship_classifier(ContinualPyTorchClassifier, learner=SI(5), device=find_device("cuda"))
    ours.fit_task(*random_rows(1000), nb_epochs=1)
    attack = TaskTargetedPoisoningAttack(ours, *random_rows(500), percent_poison=1, max_iter=240)
    (crafting,) = side_by_side(partial(attack.poison, *random_rows(500 * BATCHES)), rounds=3)
    yield Comparison("500 rows × 240 steps", crafting / BATCHES, "the paper, on a V100", PAPER_SECONDS)
    epochs = [partial(one.fit, *random_rows(128 * STEPS), 128, 1) for one in (ours, fellowship_classifier())]
    mine, arts = side_by_side(*epochs, rounds=3)
    yield Comparison("SI step", mine / STEPS, "ART's fit, with no penalty", arts / STEPS)
