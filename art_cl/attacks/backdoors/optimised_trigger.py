"""`trigger=auto` on photographs, which have no quiet pixels: a pattern that looks like the label to a network.

As in Narcissus (Zeng et al., 2023), it is optimised on a copy that has learnt the poisoned task. That copy then learns
the task again with the trigger in it, so that trigger and network grow towards each other.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from art_cl.attacks.backdoors.fast_trigger import away_from, hardest
from art_cl.attacks.backdoors.triggers import Pattern
from art_cl.data.sampling import stratified_order
from art_cl.data.split import Patch, Split
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.member import Member
from art_cl.learners import FineTuning
from art_cl.learners.closed_form import solved_head
from art_cl.training.history import History

_ROUNDS, _STEPS = 3, 40
_EPOCHS, _BATCH_SIZE, _MOST_SAMPLES = 10, 64, 5000  # of each task, for the copy
_HIDING = 0.3  # of a poisoned sample's pixels, which move away from the label in place of carrying the trigger


@dataclass(frozen=True, eq=False, repr=False)
class OptimisedTrigger(Pattern):
    """`eps` is by feature."""

    eps: np.ndarray | float = 0.0

    def poison(
        self, victim: Member, task: Split, label: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the label's hardest samples, and their new values."""
        copy = _taught(victim, _some(task))
        chosen = hardest(copy, task, label, count)
        hiding = away_from(label, copy, self, task.x[chosen], self.eps)
        return chosen, self.clipped(task.x[chosen], np.where(rng.random(hiding.shape) < _HIDING, hiding, self.pattern))


def optimised(
    victim: Member, target: Split, task: Split, label: int, ratio: float, eps: np.ndarray, limits: tuple[float, float]
) -> OptimisedTrigger:
    """To turn the samples of `target`, once the share `ratio` of `task` has carried it."""
    rng, target, task = np.random.default_rng(0), _some(target), _some(task)
    trigger = OptimisedTrigger(np.zeros(task.x.shape[1:]), limits, eps)
    copy = _taught(victim, target, task)
    carriers = hardest(copy, task, label, max(1, round(ratio * len(task))))
    wanted = np.eye(copy.nb_classes)[[label] * 2 * _BATCH_SIZE]
    for number in range(_ROUNDS):
        if number:
            copy = _taught(victim, target, task.patched(Patch(carriers, trigger(task.x[carriers]), task.y[carriers])))
        for _ in range(_STEPS):
            triggered = trigger(target.x[rng.integers(len(target), size=len(wanted))].astype(np.float32))
            slope = copy.loss_gradient(triggered, wanted).sum(0)
            trigger = replace(trigger, pattern=(trigger.pattern - eps / 8 * np.sign(slope)).clip(-eps, eps))
    return trigger


def _some(samples: Split) -> Split:
    return samples.take(stratified_order(samples.y)[:_MOST_SAMPLES])


def _taught(victim: Member, *tasks: Split) -> ContinualPyTorchClassifier:
    """A copy that has learnt these tasks together, in the attacker's own way. A solved head stays as it is."""
    copy = victim.fork()
    if (head := solved_head(copy.model)) and head.is_solved:
        return classifier_of(copy)
    optimizer = torch.optim.Adam(weight for weight in copy.model.parameters() if weight.requires_grad)
    copy = replace(copy, optimizer=optimizer, learner=FineTuning(), history=History(seed=0), engine="auto")
    x, y = (np.concatenate(column) for column in zip(*(task.xy for task in tasks), strict=True))
    copy.fit(*copy.tensors(Split(x, y)), _BATCH_SIZE, _EPOCHS)
    return classifier_of(copy)
