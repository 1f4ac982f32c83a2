"""One attack run, cut into pieces that can be shared, stored and sent to workers.

For each seed the *opening* learns the tasks up to the target. Each *arm* continues from it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from art_cl.attacks import AutoPoisoningAttack
from art_cl.attacks.base import poison_count
from art_cl.checkpoints import pack, unpack
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_tasks
from art_cl.data.tasks import Dataset
from art_cl.devices import memory_guard
from art_cl.errors import InputError
from art_cl.progress import Meter, Progress, silent
from art_cl.runs import stealth
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.attacker import Attacker
from art_cl.runs.models import ModelFactory
from art_cl.runs.names import rehearses
from art_cl.runs.presets import resolve
from art_cl.runs.victim import Victim

_CRAFTING_STEP_COST = 2.5  # in training steps on the same rows
_REHEARSAL_COSTS = {"rehearsal": 1.5, "auto": 4.0}  # in trainings of the task
_DEFENDED = ("defended", "defended-clean")
_READING_SETTINGS = ("input_range", "channels", "image_size")
_NOT_IN_KEYS = ("dataset", "train_rows", "test_rows", "holdout", *_READING_SETTINGS, "seeds", "first_seed")
_ATTACK_SETTINGS = ("attack", "attacker", "ratio", "eps", "steps", "step_size", "cosine")


@dataclass
class Outcome:
    """One arm for one seed: figures for the result, poisons by task number, and material for pictures."""

    record: dict[str, Any]
    poisons: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)
    exhibits: dict[str, np.ndarray] = field(default_factory=dict)

    def note_choice(self, task: int, attack: AutoPoisoningAttack) -> None:
        assert attack.chosen is not None
        choice = {"task": task, "chosen": attack.chosen.attack, "trials": [trial._asdict() for trial in attack.trials]}
        self.record.setdefault("choices", []).append(choice)

    def note_filtering(self, kept: np.ndarray, poison: np.ndarray) -> None:
        counts = {"rows": len(kept), "poison": len(poison), "dropped": np.sum(~kept), "caught": np.sum(~kept[poison])}
        so_far = self.record.get("filter", {})
        self.record["filter"] = {key: so_far.get(key, 0) + int(count) for key, count in counts.items()}


def load_data(spec: AttackSpec, data_dir: str | Path | None, progress: Progress) -> Dataset:
    options: dict[str, Any] = {name: getattr(spec, name) for name in _READING_SETTINGS}
    return load_tasks(spec.dataset, data_folder(data_dir), progress, **options).reduced(
        spec.train_rows, spec.holdout, spec.test_rows
    )


@dataclass(frozen=True)
class Experiment:
    spec: AttackSpec
    data: Dataset
    factory: ModelFactory

    @classmethod
    def prepare(cls, spec: AttackSpec, data: Dataset) -> Self:
        """Resolve the spec, and make every check that needs no training."""
        spec = resolve(spec)
        if spec.target_task >= len(data.tasks):
            raise InputError(
                f"The target task {spec.target_task} has nothing after it to poison: "
                f"{spec.dataset} ends with task {len(data.tasks)}."
            )
        for task in data.tasks[spec.target_task :]:
            poison_count(spec.ratio, len(task.y_train))
        experiment = cls(spec, data, ModelFactory.find(spec.model, spec.width))
        victim = Victim(spec, data, experiment.factory, spec.first_seed, defended=True)
        if rehearses(spec.attack) and len(victim.members) > 1:
            raise InputError(f"The attack {spec.attack} cannot rehearse an ensemble; use gradient-matching against it.")
        return experiment

    @property
    def arms(self) -> tuple[str, ...]:
        return ("clean", "noise", "poisoned", *(_DEFENDED if self.spec.defence else ()))

    def opening_of(self, arm: str) -> str:
        """The arm whose opening this one continues. A defender cannot know when an attack starts, and defends all."""
        return "defended-clean" if arm in _DEFENDED else "clean"

    def settings(self, arm: str) -> dict[str, Any]:
        """All that the arm's figures depend on, besides the seed and the software. Equal settings, equal figures."""
        settings = asdict(self.spec) | {"data": self.data.fingerprint, "model_code": self.factory.fingerprint}
        settings |= {"attack": self._attack_of(arm), "device": self.spec.device.partition(":")[0]}
        unused = set(_NOT_IN_KEYS)  # the fingerprint stands for the data's settings
        if arm not in _DEFENDED:
            unused.add("defence")
        if settings["attack"] is None:
            unused |= set(_ATTACK_SETTINGS)
        elif settings["attack"] == "noise":
            unused |= set(_ATTACK_SETTINGS) - {"attack", "ratio", "eps"}
        return {name: value for name, value in settings.items() if name not in unused and value not in (None, ())}

    def opening_cost(self) -> float:
        return sum(map(self._training_cost, range(self.spec.target_task)))

    def arm_cost(self, arm: str) -> float:
        later = range(self.spec.target_task, len(self.data.tasks))
        return sum(self._training_cost(task) + self._crafting_cost(arm, task) for task in later)

    def run_opening(self, seed: int, arm: str, meter: Meter | None = None) -> bytes:
        meter = meter or Meter(silent, self.opening_cost())
        victim, accuracy = Victim(self.spec, self.data, self.factory, seed, arm in _DEFENDED), []
        with _repeatable():
            for index, task in enumerate(self.data.tasks[: self.spec.target_task]):
                tick = meter.begin(f"Seed {seed}: learning task {index + 1}", self._training_cost(index))
                victim.learn(index + 1, task, task.x_train, task.y_train, tick)
                accuracy.append(self._score(victim))
        return pack("opening", {"victim": victim.state_dict(), "accuracy": accuracy})

    def run_arm(
        self, seed: int, arm: str, opening: bytes, meter: Meter | None = None, exhibit: bool = False
    ) -> Outcome:
        meter = meter or Meter(silent, self.arm_cost(arm))
        victim = Victim(self.spec, self.data, self.factory, seed, arm in _DEFENDED)
        start = unpack("opening", opening, torch.device(self.spec.device))
        victim.load_state_dict(start.pop("victim"))
        outcome = Outcome({"accuracy": start["accuracy"]})
        with _repeatable():
            name = self._attack_of(arm)
            attacker = Attacker(name, self.spec, self.data, self.factory, seed, victim) if name else None
            for index in range(self.spec.target_task, len(self.data.tasks)):
                task, doing = self.data.tasks[index], f"Seed {seed}, {arm}: {{}} task {index + 1}".format
                x, y, rows = task.x_train, task.y_train, np.empty(0, dtype=np.int64)
                if attacker:
                    attack = attacker.attack_on(index)
                    x, y = attack.poison(
                        x, y, progress=meter.begin(doing("poisoning"), self._crafting_cost(arm, index))
                    )
                    attacker.keep_up(index, x, y)
                    rows = attack.poison_indices
                    outcome.poisons[index + 1] = {"indices": rows, "x": x[rows], "y": y[rows]}
                    if isinstance(attack, AutoPoisoningAttack):
                        outcome.note_choice(index + 1, attack)
                    if index == self.spec.target_task:
                        outcome.record["detector_auc"] = stealth.detector_auc(x, rows)
                        outcome.exhibits = stealth.exhibits(task.x_train, x, rows) if exhibit else {}
                kept = victim.learn(index + 1, task, x, y, meter.begin(doing("learning"), self._training_cost(index)))
                if kept is not None:
                    outcome.note_filtering(kept, rows)
                outcome.record["accuracy"].append(self._score(victim))
        return outcome

    def _attack_of(self, arm: str) -> str | None:
        return {"noise": "noise", "poisoned": self.spec.attack, "defended": self.spec.attack}.get(arm)

    def _score(self, victim: Victim) -> list[float]:
        return [victim.accuracy(task.x_test, task.y_test) for task in self.data.tasks]

    def _training_cost(self, task: int) -> float:
        return len(self.data.tasks[task].y_train) * (self.spec.epochs or 1)

    def _crafting_cost(self, arm: str, task: int) -> float:
        if self._attack_of(arm) != self.spec.attack:
            return 0.0
        matching = self.spec.ratio * len(self.data.tasks[task].y_train) * (self.spec.steps or 0) * _CRAFTING_STEP_COST
        return matching + _REHEARSAL_COSTS.get(self.spec.attack, 0.0) * self._training_cost(task)


@contextmanager
def _repeatable() -> Iterator[None]:
    cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
    with cudnn, memory_guard("lower --batch-size or --train-rows"):
        yield
