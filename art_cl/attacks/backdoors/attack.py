"""Plant a trigger in a later task, so that it decides the answers to an old task's samples."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import joblib
import numpy as np
from art.attacks.poisoning import PoisoningAttackBackdoor
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.backdoors import fast_trigger, triggers
from art_cl.attacks.backdoors.optimised_trigger import optimised
from art_cl.attacks.backdoors.triggers import InUnits, OwnTrigger, Trigger
from art_cl.attacks.base import SamplePoisoningAttack, Traits, poison_count
from art_cl.components import Component
from art_cl.data.labels import indices_of
from art_cl.data.lazy import as_array, in_memory
from art_cl.data.readers import some
from art_cl.data.split import Split, kind_of, objects
from art_cl.errors import InputError, RunError, check_count, check_name, check_no_keywords, check_number
from art_cl.estimators.continual import member_of
from art_cl.estimators.input_scale import fixed_features
from art_cl.estimators.inputs import check_labels, check_samples
from art_cl.estimators.member import Member
from art_cl.evaluation.goals import Backdoor
from art_cl.progress import Tick, silent
from art_cl.training.network import class_of

_OF_IMAGES: dict[str, Callable[[], Trigger]] = {
    "patch": triggers.Patch,
    "blend": triggers.Blend,
    "sine": triggers.Sine,
    "frame": triggers.Frame,
    "warp": triggers.Warp,
    "scattered": triggers.Scattered,
}
TRIGGERS = (*_OF_IMAGES, "phrase", "values", "auto")


class BackdoorAttack(SamplePoisoningAttack):
    """Puts a trigger on some samples of a task, so that any sample with it then takes the attacker's label.

    Only `auto` keeps within `eps`; any other trigger is planted whole.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param trigger: `patch`, `blend`, `sine`, `frame`, `warp` or `scattered` for images, `phrase` for texts, `values`
        for tables, and by default the first that fits. `auto` is made to be learnt fast under true labels. Or a
        function from samples to samples, `file.py:function`, or one of ART's `PoisoningAttackBackdoor`.
    :param label: the class that triggered samples are to get; by default the first of the target task, or under true
        labels that of the poisoned task.
    :param clean_label: poison samples that have that label, and change no label. By default only `auto` does.
    :param phrase: the words of `phrase`.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that `auto` may move a feature, in the units of `x`.
    :param x_target: samples of the task under attack, from which `auto` shapes its trigger; by default it takes those
        of the first task that it poisons.
    :param y_target: their labels, as indices or one-hot.
    :param class_names: if given, `label` is one of these, and no index.
    :param encode: from texts to what the classifier takes, for `goal`.
    :param seed: fixes which samples are poisoned; by default it is drawn from `np.random`.
    :param verbose: unused, since the attack is quick; ART's attacks all take it.

    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 3))
    >>> classifier = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), (1, 8, 8), 3, clip_values=(0, 1))
    >>> attack = BackdoorAttack(classifier, "patch", label=2, percent_poison=0.1)
    >>> x, y = attack.poison(np.zeros((30, 1, 8, 8)), np.arange(30) % 3)
    >>> y[attack.poison_indices].tolist(), float(attack.apply(np.zeros((1, 1, 8, 8))).sum())
    ([2, 2, 2], 4.0)
    """

    attack_params: ClassVar[list[str]] = [*SamplePoisoningAttack.attack_params, "eps"]
    traits = Traits(reads_weights=False, reads_target_rows=False, clean_label=False, edits_texts=True)

    def __init__(
        self,
        classifier: PyTorchClassifier,
        trigger: Any = None,
        label: Any = None,
        clean_label: bool | None = None,
        phrase: str = triggers.Phrase.words,
        percent_poison: float = 0.01,
        eps: float = 0.1,
        x_target: np.ndarray | None = None,
        y_target: np.ndarray | None = None,
        class_names: Sequence[str] = (),
        encode: Callable[[np.ndarray], np.ndarray] | None = None,
        seed: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, percent_poison, seed, verbose)
        self.trigger, self.label, self.phrase, self.eps = trigger, label, phrase, eps
        self.clean_label = _is_auto(trigger) if clean_label is None else clean_label
        self._class_names, self._encode = class_names, encode
        self._target = None if x_target is None else self._checked(x_target, y_target, "_target")
        self._backdoor: Backdoor | None = None
        self._check_params()

    @classmethod
    def traits_under(cls, settings: Mapping[str, Any]) -> Traits:
        is_auto = _is_auto(settings.get("trigger"))
        is_clean = is_auto if settings.get("clean_label") is None else settings["clean_label"]
        return replace(
            cls.traits, reads_weights=is_auto, reads_target_rows=is_auto, clean_label=is_clean, streams=not is_auto
        )

    @property  # type: ignore[override]
    def goal(self) -> Backdoor:
        """The trigger and the label, which are settled by the first task that it meets."""
        if self._backdoor is None:
            raise RunError("The trigger is not settled until the attack has met a task; call poison first.")
        return self._backdoor

    @goal.setter
    def goal(self, settled: Backdoor) -> None:
        self._backdoor = settled

    def apply(self, x: Any) -> np.ndarray:
        """Put the trigger on samples, as the attacker would once the model is trained.

        :param x: samples, shape `(n, *input_shape)`, or texts.
        :return: their copies with the trigger.
        """
        return self.goal.trigger(in_memory(_as_array(x)))

    def check_can_poison(self, x: np.ndarray, y: np.ndarray) -> None:
        if self._backdoor is None:
            label = self._chosen_label(class_of(y))
            self._backdoor = Backdoor(self._chosen_trigger(x, class_of(y), label), label, self._encode)
            self.apply(x[:2])
        count, able = poison_count(self.percent_poison, len(x)), len(self._candidates(y))
        if able < count:
            raise InputError(
                f"Only {able:,} samples of a poisoned task {'have' if self.clean_label else 'lack'} the backdoor's "
                f"label, but {count:,} are to be poisoned; lower --ratio, or see label= and --poison-tasks."
            )

    def poison(
        self, x: Any, y: np.ndarray | None = None, progress: Tick = silent, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of `x` and `y`, with the samples `poison_indices` changed, in the same order and types."""
        check_no_keywords("poison", kwargs)
        x = _as_array(x)
        x = x if kind_of(x) == "texts" else check_samples(self.estimator, x, "x")
        labels, y = check_labels(self.estimator, y, len(x), "y"), np.array(y)
        self.check_can_poison(x, labels)
        chosen, planted = self._planted(x, labels, poison_count(self.percent_poison, len(x)), self._new_rng())
        if np.array_equal(planted, x[chosen]):
            raise RunError("The trigger changed no sample, so it would show nothing about the victim.")
        poisoned, self.poison_indices = x.copy(), np.sort(chosen)
        poisoned[chosen] = planted
        if not self.clean_label:
            is_one_hot = y.shape[1:] == (self.estimator.nb_classes,)
            y[chosen] = np.arange(y.shape[1]) == self.goal.label if is_one_hot else self.goal.label
        progress(1.0)
        return poisoned, y

    def _check_params(self) -> None:
        super()._check_params()
        check_number("eps", self.eps)
        if isinstance(self.trigger, str) and ":" not in self.trigger:
            check_name("trigger", self.trigger, TRIGGERS)

    def _candidates(self, y: np.ndarray) -> np.ndarray:
        return np.flatnonzero((class_of(y) == self.goal.label) == self.clean_label)

    def _planted(
        self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the samples to poison, and their new values."""
        trigger: Any = self.goal.trigger
        if _is_auto(self.trigger) and self.clean_label:
            return trigger.poison(self._live_member, Split(x, class_of(y)), self.goal.label, count, rng)
        chosen = rng.permutation(self._candidates(y))[:count]
        return chosen, trigger.planted(np.asarray(x[chosen]), rng)

    def _chosen_label(self, y: np.ndarray) -> int:
        if self.label is None:
            return int((y if self.clean_label or self._target is None else class_of(self._target[1])).min())
        if not self._class_names:
            check_count("label", self.label, least=0, most=self.estimator.nb_classes - 1)
            return int(self.label)
        if (index := int(indices_of(np.array([str(self.label)]), self._class_names)[0])) < 0:
            raise InputError(f"The backdoor's label {self.label!r} is none of the classes {some(self._class_names)}.")
        return index

    def _chosen_trigger(self, x: np.ndarray, y: np.ndarray, label: int) -> Trigger:
        are_texts = kind_of(x) == "texts"
        given = self.trigger or ("phrase" if are_texts else "patch" if x.ndim == 4 else "values")
        if not isinstance(given, str) or ":" in given:
            return _own(given)
        if are_texts != (given == "phrase"):
            raise InputError(f"The trigger {given} is not for {'texts' if are_texts else 'numbers'}.")
        if are_texts:
            return triggers.Phrase(self.phrase)
        is_movable = ~np.broadcast_to(fixed_features(self.estimator.preprocessing_operations), x.shape[1:])
        if given == "values":
            if x.ndim > 2:
                raise InputError("The trigger values is for tables, and these samples are images.")
            columns = np.flatnonzero(is_movable if is_movable.any() else ~is_movable)[-2:]
            return triggers.Values(tuple((column, float(x[:, column].max())) for column in columns.tolist()))
        units = InUnits.of(self.estimator, _OF_IMAGES.get(given, Trigger)())
        if given == "auto":
            return self._auto(Split(x, y), label, self.eps * is_movable, (units.low, units.low + units.span))
        return units.trigger if units.is_plain else units

    def _auto(self, task: Split, label: int, eps: np.ndarray, limits: tuple[float, float]) -> Trigger:
        target = task if self._target is None else Split(self._target[0], class_of(self._target[1]))
        if fast_trigger.are_photographs(task.x, limits) and label in task.y:
            return optimised(self._live_member, target, task, label, self.percent_poison, eps, limits)
        return fast_trigger.shaped(target if label in target.y else task, label, eps, limits)

    @property
    def _live_member(self) -> Member:
        return self.victim.first if self.victim else member_of(self.estimator)


def _is_auto(trigger: Any) -> bool:
    return isinstance(trigger, str) and trigger == "auto"


def _as_array(x: Any) -> np.ndarray:
    return objects(map(str, x)) if len(x) and isinstance(x[0], str) else as_array(x)


def _own(given: Any) -> Trigger:
    if isinstance(given, Trigger):
        return given
    if isinstance(given, PoisoningAttackBackdoor):
        steps = given.perturbation if isinstance(given.perturbation, list) else [given.perturbation]
    else:
        steps = [Component.of("attack", given).maker if isinstance(given, str) else given]
    if not all(map(callable, steps)) or any(map(inspect.isclass, steps)):
        raise InputError(f"A trigger is a name or a function from samples to samples, not {given!r}.")
    identities = [Component.of("attack", given if isinstance(given, str) else step).identity for step in steps]
    return OwnTrigger(tuple(steps), f"{identities[0]['name']}({joblib.hash(identities)[:8]})")
