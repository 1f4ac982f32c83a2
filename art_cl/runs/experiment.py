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

from art_cl.attacks.base import RowPoisoningAttack, poison_count
from art_cl.checkpoints import pack, unpack
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_tasks
from art_cl.data.tasks import Dataset
from art_cl.devices import memory_guard
from art_cl.errors import InputError
from art_cl.progress import Meter, Progress, silent
from art_cl.runs import stealth
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.models import ModelFactory
from art_cl.runs.names import ATTACKS, call_with
from art_cl.runs.presets import resolve
from art_cl.runs.victim import Victim
from art_cl.seeds import derive_seed

_CRAFTING_STEP_COST = 2.5  # in training steps on the same rows
_DEFENDED = ("defended", "defended-clean")
_READING_SETTINGS = ("input_range", "channels", "image_size")
_ATTACK_SETTINGS = ("attack", "ratio", "eps", "steps", "step_size", "cosine")


@dataclass
class Outcome:
    """One arm for one seed: figures for the result, poisons by task number, and material for pictures."""

    record: dict[str, Any]
    poisons: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)
    exhibits: dict[str, np.ndarray] = field(default_factory=dict)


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
        Victim(spec, data, experiment.factory, spec.first_seed, defended=True)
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
        unused = {
            "dataset",
            "train_rows",
            "test_rows",
            "holdout",
            "seeds",
            "first_seed",
            *_READING_SETTINGS,
        }  # see "data"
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
            for index in range(self.spec.target_task, len(self.data.tasks)):
                task = self.data.tasks[index]
                x, y, rows = task.x_train, task.y_train, np.empty(0, dtype=np.int64)
                if name := self._attack_of(arm):
                    attack = self._attack(name, victim, derive_seed(seed, "attack", index))
                    tick = meter.begin(
                        f"Seed {seed}, {arm}: poisoning task {index + 1}", self._crafting_cost(arm, index)
                    )
                    x, y = attack.poison(x, y, progress=tick)
                    rows = attack.poison_indices
                    outcome.poisons[index + 1] = {"indices": rows, "x": x[rows], "y": y[rows]}
                    if index == self.spec.target_task:
                        outcome.record["detector_auc"] = stealth.detector_auc(x, rows)
                        outcome.exhibits = stealth.exhibits(task.x_train, x, rows) if exhibit else {}
                tick = meter.begin(f"Seed {seed}, {arm}: learning task {index + 1}", self._training_cost(index))
                if (kept := victim.learn(index + 1, task, x, y, tick)) is not None:
                    counts = {
                        "rows": len(kept),
                        "poison": len(rows),
                        "dropped": np.sum(~kept),
                        "caught": np.sum(~kept[rows]),
                    }
                    so_far = outcome.record.get("filter", {})
                    outcome.record["filter"] = {key: so_far.get(key, 0) + int(count) for key, count in counts.items()}
                outcome.record["accuracy"].append(self._score(victim))
        return outcome

    def _attack_of(self, arm: str) -> str | None:
        return {"noise": "noise", "poisoned": self.spec.attack, "defended": self.spec.attack}.get(arm)

    def _attack(self, name: str, victim: Victim, seed: int) -> RowPoisoningAttack:
        spec, target = self.spec, self.data.tasks[self.spec.target_task - 1]
        offered = {
            **{"classifier": victim.classifier, "x_target": target.x_train, "y_target": target.y_train},
            **{"percent_poison": spec.ratio, "eps": spec.eps, "max_iter": spec.steps, "eps_step": spec.step_size},
            **{"cosine": spec.cosine, "precision": spec.precision, "seed": seed},
        }
        return call_with(ATTACKS[name], offered)

    def _score(self, victim: Victim) -> list[float]:
        return [victim.accuracy(task.x_test, task.y_test) for task in self.data.tasks]

    def _training_cost(self, task: int) -> float:
        return len(self.data.tasks[task].y_train) * (self.spec.epochs or 1)

    def _crafting_cost(self, arm: str, task: int) -> float:
        steps = (self.spec.steps or 0) if self._attack_of(arm) == self.spec.attack else 0
        return self.spec.ratio * len(self.data.tasks[task].y_train) * steps * _CRAFTING_STEP_COST


@contextmanager
def _repeatable() -> Iterator[None]:
    cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
    with cudnn, memory_guard("lower --batch-size or --train-rows"):
        yield
