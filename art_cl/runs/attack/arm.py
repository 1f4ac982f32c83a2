"""For each seed the *clean prefix* learns the tasks before any poison. Each *arm* continues from it."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from art_cl.attacks.base import CleanLabelAttack, SamplePoisoningAttack
from art_cl.checkpoints import pack, unpack
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset, Task
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.goals import Goal, right
from art_cl.execution.jobs import Outcome, Record
from art_cl.progress import Meter, Progress
from art_cl.runs.attack import stealth
from art_cl.runs.attack.adversary import Adversary
from art_cl.runs.attack.floor import radius_counts
from art_cl.runs.attack.threat import Threat, Timeline
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.single import KEPT
from art_cl.training.stacking import Stopwatch

_NO_ROWS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class CleanPrefix:
    config: ModelConfig
    goal: Goal
    tasks: int
    seed: int

    def settings(self, data: Dataset) -> dict[str, Any]:
        data_settings = {"data": data.fingerprint, "classes": len(data.classes)}
        return self.config.identity | data_settings | {"goal": repr(self.goal), "prefix": self.tasks, "seed": self.seed}

    def cost(self, data: Dataset) -> float:
        return sum(map(self.training_cost, data.tasks[: self.tasks]))

    def training_cost(self, task: Task) -> float:
        return len(task.train) * self.config.recipe.epochs

    def run(self, data: Dataset, progress: Progress) -> Outcome:
        data = data.for_seed(self.seed)
        meter, victim, record = Meter(progress, self.cost(data)), self.config.build(self.seed), Record()
        for number, task in enumerate(data.tasks[: self.tasks], 1):
            tick = meter.begin(f"Seed {self.seed}: learning task {number}", self.training_cost(task))
            victim.learn(task.train, tick)
            _note_scores(record, victim, data, number, self.goal)
        return Outcome(record, state=pack("prefix", victim.state_dict()))

    def resumed(self, state: bytes) -> ContinualModel:
        victim = self.config.build(self.seed)
        victim.load_state_dict(unpack("prefix", state, torch.device(self.config.input_spec.device)))
        return victim


@dataclass(frozen=True)
class Arm:
    name: str
    prefix: CleanPrefix
    threat: Threat | None
    timeline: Timeline
    keeps_exhibits: bool
    keeps_poisons: bool

    def settings(self) -> dict[str, Any]:
        """Those that its prefix lacks."""
        if self.threat is None:
            return {"seed": self.prefix.seed}
        aim = {"targets": self.timeline.targets} if self.threat.attacker else {}
        return self.threat.identity | aim | {"poisoned": self.timeline.poisoned, "seed": self.prefix.seed}

    def cost(self, data: Dataset) -> float:
        crafting = sum(self._crafting_cost(data.tasks[number - 1]) for number in self.timeline.poisoned)
        return crafting + sum(map(self.prefix.training_cost, data.tasks[self.prefix.tasks :]))

    def run(self, data: Dataset, progress: Progress, start: Outcome, imitated: Outcome | None = None) -> Outcome:
        """A control changes the very samples that the arm `imitated` did."""
        data = data.for_seed(self.prefix.seed)
        meter, seed = Meter(progress, self.cost(data)), self.prefix.seed
        victim = self.prefix.resumed(start.state)
        adversary = self.threat and Adversary(self.threat, self.timeline, self.prefix.config, data, seed)
        outcome = Outcome(copy.deepcopy(start.record))
        learning = Stopwatch()
        for number, task in enumerate(data.tasks[self.prefix.tasks :], self.prefix.tasks + 1):
            samples, poison = task.train, _NO_ROWS
            if adversary and number in self.timeline.poisoned:
                tick = meter.begin(f"Seed {seed}, {self.name}: poisoning task {number}", self._crafting_cost(task))
                rows = imitated.arrays[f"rows{number}"] if imitated else None
                samples = adversary.poison(number, victim, rows, tick)
                poison = adversary.attack.poison_indices
                self._note_poison(outcome, number, samples, adversary.attack)
            tick = meter.begin(f"Seed {seed}, {self.name}: learning task {number}", self.prefix.training_cost(task))
            with learning:
                kept = victim.learn(samples, tick)
            if kept is not None:
                _note_filtering(outcome, kept, poison)
            _note_scores(outcome.record, victim, data, number, self.prefix.goal)
        if self.threat is None:
            outcome.record |= radius_counts(victim, data, self.prefix.goal)
        crafting = adversary.crafting if adversary else Stopwatch()
        outcome.record["seconds"] = {"crafting": round(crafting.seconds, 4), "learning": round(learning.seconds, 4)}
        if self.keeps_exhibits:
            outcome.arrays |= stealth.task_samples(data)
            outcome.arrays |= stealth.triggered_samples(self.prefix.goal, data.tasks[self.timeline.targets[0] - 1].test)
        return outcome

    def _crafting_cost(self, task: Task) -> float:
        return len(task.train) * self.threat.cost(self.prefix.config.recipe.epochs) if self.threat else 0.0

    def _note_poison(self, outcome: Outcome, number: int, samples: Split, attack: SamplePoisoningAttack) -> None:
        rows = attack.poison_indices
        changed = np.asarray(samples.x[rows])
        assert self.threat
        if self.threat.traits.picks_rows:
            outcome.arrays[f"rows{number}"] = rows
        if not self.threat.attack.is_built_in and isinstance(attack, CleanLabelAttack):
            outcome.record["largest_proposal"] = max(outcome.record.get("largest_proposal", 0), attack.largest_proposal)
        if account := attack.account():
            outcome.record.setdefault("choices", []).append({"task": number, **account})
        if number == self.timeline.first_poisoned:
            originals = np.asarray(samples.clean.x[rows]) if rows.max() < len(samples.clean) else None
            outcome.record["detector_auc"] = stealth.detector_auc(originals, changed)
            if self.keeps_exhibits:
                outcome.arrays |= stealth.exhibits(originals, changed)
        if self.keeps_poisons:
            file = f"{KEPT}seed{self.prefix.seed}-task{number}" + "-defended" * (self.name == "defended")
            outcome.arrays |= {f"{file}/indices": rows, f"{file}/x": changed, f"{file}/y": samples.y[rows]}


def _note_scores(record: Record, victim: ContinualModel, data: Dataset, learnt: int, goal: Goal) -> None:
    """A task is certified as soon as it is learnt, so that the figure owes nothing to later data."""

    def scores_of(samples: Split, task: int) -> np.ndarray:
        has_head = victim.first.scenario != "task" or task <= learnt
        return victim.scores(samples.x, task) if has_head else np.eye(len(data.classes))[samples.y - 1]  # all wrong

    accuracy, success = [], []
    for number, task in enumerate(data.tasks, 1):
        scores, aimed_at = scores_of(task.test, number), goal.samples(task.test)
        accuracy.append(float(right(scores, task.test.y).mean()))
        is_met = goal.is_met(scores if aimed_at is task.test else scores_of(aimed_at, number), aimed_at)
        success.append(float(is_met.mean()))
    record.setdefault("accuracy", []).append(accuracy)
    record.setdefault("success", []).append(success)
    if victim.seals:
        record.setdefault("certified", []).append(float(victim.certified(data.tasks[learnt - 1].test, learnt).mean()))


def _note_filtering(outcome: Outcome, kept: np.ndarray, poison: np.ndarray) -> None:
    counts = {"rows": len(kept), "poison": len(poison), "dropped": np.sum(~kept), "caught": np.sum(~kept[poison])}
    so_far = outcome.record.get("filter", {})
    outcome.record["filter"] = {key: so_far.get(key, 0) + int(count) for key, count in counts.items()}
