"""For each seed the *opening* learns the tasks before any poison. Each *arm* continues from it."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from art_cl.attacks.base import RowPoisoningAttack
from art_cl.checkpoints import pack, unpack
from art_cl.data.tasks import Dataset, Task
from art_cl.estimators.model import ContinualModel, Lesson
from art_cl.progress import Meter, Progress
from art_cl.runs.attack import stealth
from art_cl.runs.attack.adversary import Adversary
from art_cl.runs.attack.threat import Threat, Timeline
from art_cl.runs.blueprint import Blueprint
from art_cl.runs.pieces import Outcome, Record
from art_cl.runs.single import KEPT
from art_cl.training.stacking import Stopwatch

_NO_ROWS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Opening:
    blueprint: Blueprint
    tasks: int
    seed: int

    def settings(self, data: Dataset) -> dict[str, Any]:
        data_settings = {"data": data.fingerprint, "classes": len(data.classes)}
        return self.blueprint.identity | data_settings | {"opening": self.tasks, "seed": self.seed}

    def cost(self, data: Dataset) -> float:
        return sum(map(self.training_cost, data.tasks[: self.tasks]))

    def training_cost(self, task: Task) -> float:
        return len(task.y_train) * self.blueprint.recipe.epochs

    def run(self, data: Dataset, progress: Progress) -> Outcome:
        data = data.for_seed(self.seed)
        meter, victim, record = Meter(progress, self.cost(data)), self.blueprint.build(self.seed), Record()
        for number, task in enumerate(data.tasks[: self.tasks], 1):
            tick = meter.begin(f"Seed {self.seed}: learning task {number}", self.training_cost(task))
            victim.learn(Lesson.clean(task.x_train, task.y_train), tick)
            _note_scores(record, victim, data, number)
        return Outcome(record, state=pack("opening", victim.state_dict()))

    def resumed(self, state: bytes) -> ContinualModel:
        victim = self.blueprint.build(self.seed)
        victim.load_state_dict(unpack("opening", state, torch.device(self.blueprint.site.device)))
        return victim


@dataclass(frozen=True)
class Arm:
    name: str
    opening: Opening
    threat: Threat | None
    timeline: Timeline
    keeps_exhibits: bool
    keeps_poisons: bool

    def settings(self) -> dict[str, Any]:
        """Those that its opening lacks."""
        if self.threat is None:
            return {"seed": self.opening.seed}
        aim = {"targets": self.timeline.targets} if self.threat.attacker else {}
        return self.threat.identity | aim | {"seed": self.opening.seed}

    def cost(self, data: Dataset) -> float:
        later = data.tasks[self.opening.tasks :]
        return sum(self.opening.training_cost(task) + self._crafting_cost(task) for task in later)

    def run(self, data: Dataset, progress: Progress, start: Outcome, imitated: Outcome | None = None) -> Outcome:
        """A control changes the very rows that the arm `imitated` did."""
        data = data.for_seed(self.opening.seed)
        meter, seed = Meter(progress, self.cost(data)), self.opening.seed
        victim = self.opening.resumed(start.state)
        adversary = self.threat and Adversary(self.threat, self.timeline, self.opening.blueprint, data, seed)
        outcome = Outcome(copy.deepcopy(start.record))
        learning = Stopwatch()
        for number in self.timeline.poisoned:
            task = data.tasks[number - 1]
            lesson, poison = Lesson.clean(task.x_train, task.y_train), _NO_ROWS
            if adversary:
                tick = meter.begin(f"Seed {seed}, {self.name}: poisoning task {number}", self._crafting_cost(task))
                rows = imitated.arrays[f"rows{number}"] if imitated else None
                lesson = adversary.poison(number, victim, rows, tick)
                poison = adversary.attack.poison_indices
                self._note_poison(outcome, number, lesson, adversary.attack)
            tick = meter.begin(f"Seed {seed}, {self.name}: learning task {number}", self.opening.training_cost(task))
            with learning:
                kept = victim.learn(lesson, tick)
            if kept is not None:
                _note_filtering(outcome, kept, poison)
            _note_scores(outcome.record, victim, data, number)
        crafting = adversary.crafting if adversary else Stopwatch()
        outcome.record["seconds"] = {"crafting": round(crafting.seconds, 4), "learning": round(learning.seconds, 4)}
        if self.keeps_exhibits:
            outcome.arrays |= stealth.task_samples(data)
        return outcome

    def _crafting_cost(self, task: Task) -> float:
        return len(task.y_train) * self.threat.cost(self.opening.blueprint.recipe.epochs) if self.threat else 0.0

    def _note_poison(self, outcome: Outcome, number: int, lesson: Lesson, attack: RowPoisoningAttack) -> None:
        rows = attack.poison_indices
        if attack.traits.picks_rows:
            outcome.arrays[f"rows{number}"] = rows
        if account := attack.account():
            outcome.record.setdefault("choices", []).append({"task": number, **account})
        if number == self.timeline.first_poisoned:
            originals = lesson.x_clean[rows] if attack.traits.clean_label else None
            outcome.record["detector_auc"] = stealth.detector_auc(originals, lesson.x[rows])
            if self.keeps_exhibits:
                outcome.arrays |= stealth.exhibits(originals, lesson.x[rows])
        if self.keeps_poisons:
            file = f"{KEPT}seed{self.opening.seed}-task{number}" + "-defended" * (self.name == "defended")
            outcome.arrays |= {f"{file}/indices": rows, f"{file}/x": lesson.x[rows], f"{file}/y": lesson.y[rows]}


def _note_scores(record: Record, victim: ContinualModel, data: Dataset, learnt: int) -> None:
    """A task is certified as soon as it is learnt, so that the figure owes nothing to later data."""
    accuracies = [victim.accuracy(task.x_test, task.y_test, number) for number, task in enumerate(data.tasks, 1)]
    record.setdefault("accuracy", []).append(accuracies)
    if (certified := victim.certified(*data.tasks[learnt - 1][2:], learnt)) is not None:
        record.setdefault("certified", []).append(float(certified.mean()))


def _note_filtering(outcome: Outcome, kept: np.ndarray, poison: np.ndarray) -> None:
    counts = {"rows": len(kept), "poison": len(poison), "dropped": np.sum(~kept), "caught": np.sum(~kept[poison])}
    so_far = outcome.record.get("filter", {})
    outcome.record["filter"] = {key: so_far.get(key, 0) + int(count) for key, count in counts.items()}
