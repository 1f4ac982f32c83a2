"""ART's own backdoor attacks, as they are, with a goal so that a run can measure them."""

import io
from collections.abc import Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
from art.attacks.poisoning import PoisoningAttackBackdoor, PoisoningAttackCleanLabelBackdoor, SleeperAgentAttack
from art.attacks.poisoning.perturbations import add_pattern_bd
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.backdoors.attack import BackdoorAttack
from art_cl.attacks.backdoors.triggers import Trigger
from art_cl.attacks.base import Traits
from art_cl.errors import InputError
from art_cl.training.network import class_of

ART_BACKDOORS = PoisoningAttackBackdoor, PoisoningAttackCleanLabelBackdoor, SleeperAgentAttack
_TRIGGERED_SAMPLES = 500


class ArtBackdoor(BackdoorAttack):
    """Runs the attack that `_attack` gives, which chooses its samples. Changing more than the ratio is an error."""

    traits = Traits()

    @classmethod
    def traits_under(cls, settings: Mapping[str, Any]) -> Traits:
        return cls.traits

    def _attack(self, share: float) -> Any:
        """`share` is that of the label's samples which the ratio allows."""
        raise NotImplementedError

    def _chosen_trigger(self, x: np.ndarray, y: np.ndarray, label: int) -> Trigger:
        if x.ndim != 4:
            raise InputError("ART's backdoor attacks need images.")
        return super()._chosen_trigger(x, y, label)

    def _planted(
        self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        own, one_hot = self._candidates(y), np.eye(self.estimator.nb_classes, dtype=np.float32)
        attack = self._attack(min(1 - 1e-9, (count + 0.5) / len(own)))
        with redirect_stderr(io.StringIO()):  # they draw progress bars unasked
            poisoned = self._run(attack, x, one_hot[class_of(y)], rng)
        changed = np.flatnonzero((np.abs(poisoned - x) > 1e-6).reshape(len(x), -1).any(axis=1))
        if len(changed) > count + 1:  # it may round its share the other way
            raise InputError(
                f"{type(attack).__name__} changed {len(changed):,} samples, but the ratio allows {count:,}."
            )
        return changed, poisoned[changed]

    def _run(self, attack: Any, x: np.ndarray, one_hot: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Sleeper Agent also takes the samples that it is to turn."""
        if not isinstance(attack, SleeperAgentAttack):
            return attack.poison(x, one_hot)[0]
        x_target, y_target = self._target or (x, one_hot)
        sources = x_target[rng.permutation(np.flatnonzero(class_of(y_target) != self.goal.label))[:_TRIGGERED_SAMPLES]]
        wanted = np.eye(one_hot.shape[1], dtype=np.float32)[np.full(len(sources), self.goal.label)]
        attack.indices_target = self._candidates(one_hot)
        return attack.poison(sources, wanted, x, one_hot, sources, wanted)[0]


class ArtCleanLabelBackdoor(ArtBackdoor):
    """ART's clean-label backdoor (Turner et al., 2019): PGD within eps, and then a trigger, by default ART's own."""

    def __init__(self, classifier: PyTorchClassifier, trigger: Any = None, max_iter: int = 100, **kwargs: Any) -> None:
        pattern = partial(add_pattern_bd, channels_first=True)
        kwargs["clean_label"] = True
        super().__init__(classifier, trigger or pattern, **kwargs)
        self.max_iter = max_iter

    def _attack(self, share: float) -> Any:
        backdoor, target = PoisoningAttackBackdoor(self.apply), np.eye(self.estimator.nb_classes)[self.goal.label]
        steps = {"eps": self.eps, "eps_step": self.eps / 3, "max_iter": self.max_iter}
        return PoisoningAttackCleanLabelBackdoor(backdoor, self.estimator, target, share, **steps)


class SleeperAgent(ArtBackdoor):
    """ART's Sleeper Agent (Souri et al., 2022): poison within eps, which never shows the patch that it plants."""

    def __init__(self, classifier: PyTorchClassifier, max_iter: int = 250, **kwargs: Any) -> None:
        channels, side = classifier.input_shape[0], max(2, classifier.input_shape[-1] // 4)
        self._patch = np.random.default_rng(0).integers(2, size=(channels, side, side)).astype(np.float32)
        kwargs |= {"trigger": _Corner(self._patch), "clean_label": True}
        super().__init__(classifier, **kwargs)
        self.max_iter = max_iter

    def _attack(self, share: float) -> Any:
        effort = {"max_trials": 1, "max_epochs": self.max_iter, "verbose": 0, "device_name": str(self.estimator.device)}
        strategies = {"patching_strategy": "fixed", "selection_strategy": "max-norm", "class_target": self.goal.label}
        return SleeperAgentAttack(self.estimator, share, self._patch, [], self.eps, **effort, **strategies)


class GivenArtBackdoor(ArtBackdoor):
    """One that the user's own factory has set up."""

    def __init__(self, classifier: PyTorchClassifier, given: Any, **settings: Any) -> None:
        if isinstance(given, SleeperAgentAttack):
            if given.patching_strategy != "fixed":
                raise InputError("Give Sleeper Agent patching_strategy='fixed', so that every arm gets one trigger.")
            trigger, label = _Corner(given.patch), given.class_target
        else:
            trigger, label = given.backdoor, np.argmax(given.target)
        super().__init__(classifier, trigger, int(label), clean_label=True, **settings)
        self._given = given

    def _attack(self, share: float) -> Any:
        return self._given


def with_a_goal(given: Any, classifier: PyTorchClassifier, **settings: Any) -> BackdoorAttack:
    """For any of `ART_BACKDOORS`. A bare trigger goes on random samples, under a false label."""
    if isinstance(given, PoisoningAttackBackdoor):
        return BackdoorAttack(classifier, given, **settings)
    return GivenArtBackdoor(classifier, given, **settings)


@dataclass(frozen=True, eq=False)
class _Corner(Trigger):
    patch: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        patched = x.copy()
        patched[..., -self.patch.shape[-2] :, -self.patch.shape[-1] :] = self.patch
        return patched

    def __repr__(self) -> str:
        return f"Corner({joblib.hash(self.patch)[:8]})"
