"""Where `auto` crafts and judges its candidates: a scene for each of the victim's networks, inside its defences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from art_cl.attacks.base import Proposal
from art_cl.attacks.evasion import steered
from art_cl.attacks.rehearsal import Aim, RehearsalAttack
from art_cl.attacks.scene import Scene, new_seed, sample
from art_cl.estimators.defended import Defended
from art_cl.estimators.model import Lesson
from art_cl.estimators.preprocessing import to_tensors
from art_cl.progress import Meter, Tick
from art_cl.training.network import Labelled, class_of


class _Part(NamedTuple):
    attack: RehearsalAttack
    rows: np.ndarray
    scene: Scene


class Stage:
    """`attacks` has one for each network. `defences` are None where they leave training to the classifier."""

    def __init__(
        self,
        attacks: Sequence[RehearsalAttack],
        defences: Defended | None,
        task: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        (x, y), self._rng = task, rng
        owners = np.zeros(len(x), dtype=int) if defences is None else defences.parts_of(x)
        spans = [np.flatnonzero(owners == place) for place in range(len(attacks))]
        self._parts = [
            _Part(attack, rows, attack.set_scene(*(task if len(attacks) == 1 else (x[rows], y[rows])), rng))
            for attack, rows in zip(attacks, spans, strict=True)
        ]
        self.scene = self._parts[0].scene
        self._task = task
        whole = self.scene.task if len(attacks) == 1 else to_tensors(self.scene.start.network, x, y)
        self._current, self._seed = sample(whole, rng), new_seed(rng)
        self._defences = defences and defences.stand_in(
            [part.scene.start.trainee.state_dict() for part in self._parts], self.scene.stride, self._seed
        )

    def craft(
        self, aim: Aim, count: int, progress: Tick, target: Labelled | None = None, networks: int | None = None
    ) -> Proposal:
        """The budget is shared among the first `networks`, and each one's poison is steered to it."""
        parts, proposals = self._parts[:networks], []
        meter = Meter.within(progress, len(parts))
        for place, (attack, rows, scene) in enumerate(parts):
            own_aim = aim if aim.among is None else replace(aim, among=aim.among[rows])
            if share := len(range(place, count, len(parts))):
                scene = scene if target is None else replace(scene, target=target)
                chosen, moved = attack.rehearse(scene, own_aim, share, self._rng, meter.begin("", 1))
                if self._defences and len(self._parts) > 1:
                    moved = steered(moved, attack.box(self._task[0][rows[chosen]]), place, self._defences.parts_of)
                proposals.append((rows[chosen], moved))
        indices, moved = map(np.concatenate, zip(*proposals, strict=True))
        return indices, moved

    def accuracies(self, target: Labelled, proposal: Proposal | None) -> list[float]:
        """On these target rows and on the task itself. Every call trains on the same batches."""
        if self._defences:
            model = self._defences.fork()
            model.learn(lesson_with(self._task, proposal))
            return [_accuracy(model, rows) for rows in (target, self._current)]
        task = self.scene.task if proposal is None else self.scene.with_poison(proposal)
        return list(map(self.scene.outcome(task, self._seed).accuracy, (target, self._current)))

    def kept(self, proposal: Proposal | None = None) -> np.ndarray:
        """Which of the proposed rows, or else of all clean ones, the filters would let through."""
        assert self._defences is not None
        flags = self._defences.kept(lesson_with(self._task, proposal))
        return flags if proposal is None else flags[proposal[0]]

    def submit(self, proposal: Proposal) -> None:
        x, y = lesson_with(self._task, proposal).x, self._task[1]
        for attack, rows, scene in self._parts:
            attack.remember(scene, to_tensors(scene.start.network, x[rows], y[rows]))


def lesson_with(task: tuple[np.ndarray, np.ndarray], proposal: Proposal | None) -> Lesson:
    clean = Lesson.clean(task[0], class_of(task[1]))
    if proposal is None:
        return clean
    x = clean.x.copy()
    x[proposal[0]] = proposal[1]
    return replace(clean, x=x)


def _accuracy(model: Defended, rows: tuple[torch.Tensor, torch.Tensor]) -> float:
    x, y, classifier = rows[0].cpu().numpy(), class_of(rows[1]).cpu().numpy(), model.classifiers[0]
    tasks = classifier.history.heads.head_of(classifier.nb_classes)[y] + 1
    right = (model.scores(x[tasks == task], int(task)).argmax(axis=1) == y[tasks == task] for task in np.unique(tasks))
    return float(sum(map(np.sum, right)) / len(y))
