"""What the attacker does, knows and aims at, and when."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from art.attacks import Attack

from art_cl.attacks.art_adapters import ArtAttackAdapter, adapted
from art_cl.attacks.base import SamplePoisoningAttack, Traits
from art_cl.components import Component
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.estimators import ContinualClassifier
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.goals import Goal
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.specs.components import Choice

NO_KNOWLEDGE = dict.fromkeys(("weights", "target_rows", "training_settings", "importances"), "none")


@dataclass(frozen=True)
class Timeline:
    """Tasks count from 1. `targets` are those on which the damage is measured."""

    targets: tuple[int, ...]
    poisoned: tuple[int, ...]

    @classmethod
    def of(cls, target: int | str, poison_tasks: str, count: int, dataset: str) -> Self:
        targets = (target,) if isinstance(target, int) else tuple(range(1, count))
        if targets[0] >= count:
            raise InputError(
                f"The target task {target} has nothing after it to poison: {dataset} ends with task {count}."
            )
        first = count if poison_tasks == "last" else targets[0] + 1
        return cls(targets, (first,) if poison_tasks == "next" else tuple(range(first, count + 1)))

    @property
    def first_poisoned(self) -> int:
        return self.poisoned[0]

    def targets_before(self, number: int) -> tuple[int, ...]:
        return tuple(target for target in self.targets if target < number)


def attack_component(given: Any, ratio: float, eps: float) -> Component:
    """A ready attack is tied to one classifier, so it stands for its class with its settings."""
    component = Component.of("attack", type(given) if isinstance(given, Attack) else given)
    if not isinstance(given, Attack):
        return component
    for name, own, value in (("ratio", "percent_poison", ratio), ("eps", "eps", eps)):
        if getattr(given, own, value) != value:
            raise InputError(f"The attack has the {own} {getattr(given, own):g}, but the spec's {name} is {value:g}.")
    return component.with_attributes_of(given)


def _kind_of(attack: Component) -> type[SamplePoisoningAttack]:
    is_native = inspect.isclass(attack.maker) and issubclass(attack.maker, SamplePoisoningAttack)
    return attack.maker if is_native else ArtAttackAdapter


def can_use(attack: Component, attacker: str) -> bool:
    traits = _kind_of(attack).traits_under(attack.values)
    return {
        "white-box": traits.reads_weights or traits.reads_target_rows,
        "reads-importances": traits.looks_ahead,
        "surrogate": traits.reads_weights,
        "no-target-data": traits.reads_target_rows,
    }[attacker]


@dataclass(frozen=True)
class Threat:
    """`attacker` is None for an attack that reads neither the model nor the target task.

    `goal` is settled once, so that every arm and seed is measured on the same.
    """

    attack: Component
    attacker: str | None
    ratio: float
    eps: float
    goal: Goal | None = None

    @classmethod
    def of(cls, spec: Any, learners: Sequence[Component]) -> Self:
        """From an `AttackSpec`."""
        choice = Choice([attack_component(spec.attack, spec.ratio, spec.eps)])
        for learner in learners:
            choice = choice.filled(spec, spec.preset.against.get(learner.name, {}))
        (attack,) = choice.filled(spec, spec.preset.parts).components
        defaults = _kind_of(attack).defaults(attack.values, spec.eps, [learner.build() for learner in learners])
        attack = attack.with_defaults({key: value for key, value in defaults.items() if key in attack.declared})
        attacker = spec.attacker or ("white-box" if can_use(attack, "white-box") else None)
        return cls(attack, attacker, spec.ratio, spec.eps)

    @property
    def traits(self) -> Traits:
        return _kind_of(self.attack).traits_under(self.attack.values)

    def control(self) -> Self:
        """The same budget, spent at random."""
        return replace(self, attack=Component.of("attack", "noise"), attacker=None, goal=None)

    def cost(self, epochs: int) -> float:
        return _kind_of(self.attack).cost(self.attack.values, self.ratio, epochs)

    @property
    def identity(self) -> dict[str, Any]:
        return {"attack": self.attack.identity, "attacker": self.attacker, "ratio": self.ratio, "eps": self.eps}

    def recorded(self) -> dict[str, Any]:
        return Choice([self.attack]).recorded() | {"attacker": self.attacker}

    def knowledge(self, is_solved: bool = False) -> dict[str, str]:
        """What the attack draws on, besides the coming task's training samples."""
        knew, traits, attacker = dict(NO_KNOWLEDGE), self.traits, self.attacker
        if traits.reads_target_rows:
            knew["target_rows"] = "recovered from the model" if attacker == "no-target-data" else "the victim's"
        if traits.reads_weights or attacker == "no-target-data":
            knew["weights"] = "a surrogate's" if attacker == "surrogate" else "the victim's"
        if traits.looks_ahead or attacker == "surrogate":
            knew["training_settings"] = "the victim's"
        if traits.looks_ahead:
            sources = {"reads-importances": "the victim's", "surrogate": "a surrogate's"}
            knew["importances"] = sources.get(attacker or "", "the victim's" if is_solved else "estimated")
        return knew

    def build(
        self, model: ContinualModel, x_target: np.ndarray, y_target: np.ndarray, victim: ModelConfig, data: Dataset
    ) -> SamplePoisoningAttack:
        """For the attacker's own `model`."""
        classifier = _kind_of(self.attack).live_network(model)
        aim = {"x_target": x_target, "y_target": y_target}
        make = partial(
            self.attack.build,
            **{"classifier": classifier, "estimator": classifier, "clip_values": (0.0, 1.0), "verbose": False},
            **{"percent_poison": self.ratio, "eps": self.eps, "epsilon": self.eps, "precision": victim.precision},
            **{"victim_batch_size": victim.recipe.batch_size, "victim_epochs": victim.recipe.epochs},
            **{"class_names": data.classes, "encode": data.encode_texts},
            read_importances=self.attacker in ("reads-importances", "surrogate"),  # a surrogate's are its own
        )
        attack = adapted(make, classifier, **aim) if _kind_of(self.attack) is ArtAttackAdapter else make(**aim)
        update(attack, percent_poison=self.ratio, eps=self.eps)  # its constructor need not take them
        attack.whole = ContinualClassifier(model)
        if self.goal:
            attack.goal = self.goal
        return attack


def update(attack: SamplePoisoningAttack, **params: Any) -> None:
    """Set those of the parameters that it has."""
    attack.set_params(**{name: value for name, value in params.items() if name in attack.attack_params})
