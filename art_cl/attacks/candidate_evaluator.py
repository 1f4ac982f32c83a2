"""Crafts and judges `auto`'s candidates on simulations of the victim's networks, inside its defences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from art_cl.attacks.adaptive import steered
from art_cl.attacks.base import Proposal
from art_cl.attacks.lookahead import Aim, LookaheadAttack
from art_cl.attacks.simulation import SimulationState, new_seed, sample
from art_cl.data.split import Patch, Split
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.preprocessing import to_tensors
from art_cl.progress import Meter, Tick
from art_cl.training.network import Labelled, class_of


class _Part(NamedTuple):
    attack: LookaheadAttack
    rows: np.ndarray
    simulation: SimulationState


class CandidateEvaluator:
    """`attacks` has one for each network. `defences` are None where they leave training to the classifier."""

    def __init__(
        self,
        attacks: Sequence[LookaheadAttack],
        defences: ContinualModel | None,
        task: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        (x, y), self._rng = task, rng
        owners = np.zeros(len(x), dtype=int) if defences is None else defences.parts_of(x)
        spans = [np.flatnonzero(owners == place) for place in range(len(attacks))]
        self._parts = [
            _Part(attack, rows, attack.simulate(*(task if len(attacks) == 1 else (x[rows], y[rows])), rng))
            for attack, rows in zip(attacks, spans, strict=True)
        ]
        self.simulation = self._parts[0].simulation
        self._task = task
        whole = self.simulation.task if len(attacks) == 1 else to_tensors(self.simulation.start.network, x, y)
        self._current, self._seed = sample(whole, rng), new_seed(rng)
        self._defences = defences and defences.shadow(
            [part.simulation.start.state.state_dict() for part in self._parts], self.simulation.stride, self._seed
        )

    def craft(
        self, aim: Aim, count: int, progress: Tick, target: Labelled | None = None, networks: int | None = None
    ) -> Proposal:
        """The budget is shared among the first `networks`, and each one's poison is steered to it."""
        parts, proposals = self._parts[:networks], []
        meter = Meter.within(progress, len(parts))
        for place, (attack, rows, simulation) in enumerate(parts):
            own_aim = aim if aim.among is None else replace(aim, among=aim.among[rows])
            if share := len(range(place, count, len(parts))):
                simulation = simulation if target is None else replace(simulation, target=target)
                chosen, moved = attack.look_ahead(simulation, own_aim, share, self._rng, meter.begin("", 1))
                if self._defences and len(self._parts) > 1:
                    moved = steered(moved, attack.box(self._task[0][rows[chosen]]), place, self._defences.parts_of)
                proposals.append((rows[chosen], moved))
        indices, moved = map(np.concatenate, zip(*proposals, strict=True))
        return indices, moved

    def accuracies(self, target: Labelled, proposal: Proposal | None) -> list[float]:
        """On these target samples and on the task itself. Every call trains on the same batches."""
        if self._defences:
            model = self._defences.fork()
            model.learn(poisoned_split(self._task, proposal))
            return [_accuracy(model, rows) for rows in (target, self._current)]
        task = self.simulation.task if proposal is None else self.simulation.with_poison(proposal)
        return list(map(self.simulation.outcome(task, self._seed).accuracy, (target, self._current)))

    def kept(self, proposal: Proposal | None = None) -> np.ndarray:
        """Which of the proposed samples, or else of all clean ones, the filters would let through."""
        assert self._defences is not None
        flags = self._defences.kept(poisoned_split(self._task, proposal))
        return flags if proposal is None else flags[proposal[0]]

    def submit(self, proposal: Proposal) -> None:
        x, y = poisoned_split(self._task, proposal).x, self._task[1]
        for attack, rows, simulation in self._parts:
            attack.remember(simulation, to_tensors(simulation.start.network, x[rows], y[rows]))


def poisoned_split(task: tuple[np.ndarray, np.ndarray], proposal: Proposal | None) -> Split:
    clean = Split(task[0], class_of(task[1]))
    return clean if proposal is None else clean.patched(Patch(*proposal, clean.y[proposal[0]]))


def _accuracy(model: ContinualModel, tensors: Labelled) -> float:
    samples = Split(tensors[0].cpu().numpy(), class_of(tensors[1]).cpu().numpy())
    tasks = model.first.tasks_of(samples.y)
    return sum(model.right(samples.take(tasks == task), task).sum() for task in set(tasks.tolist())) / len(samples)
