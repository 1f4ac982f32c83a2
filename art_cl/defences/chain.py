"""Defences, in the order given, and the continual model behind them."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from art.defences.postprocessor.postprocessor import Postprocessor
from art.defences.preprocessor.preprocessor import Preprocessor

from art_cl.data.lazy import in_memory
from art_cl.data.sampling import stratified_order
from art_cl.data.split import Split
from art_cl.defences.ensemble import Partition
from art_cl.defences.kinds import Filter, Suspects, Trainer
from art_cl.defences.seal.seals import Seals
from art_cl.errors import InputError, RunError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.member import Member
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.preprocessing import preprocess
from art_cl.progress import Tick
from art_cl.seeds import derive_seed
from art_cl.training.recipe import Recipe

Defence: TypeAlias = Preprocessor | Postprocessor | Filter | Trainer | Partition | Seals


def defended_model(
    defences: Sequence[Defence], make: Callable[..., ContinualPyTorchClassifier], recipe: Recipe, seed: int
) -> ContinualModel:
    """Filters run first, then each member's own preprocessors, and a seal goes around all.

    :param make: gives a new classifier from a seed and further arguments of ART's.
    """
    for defence in defences:
        if not isinstance(defence, Defence):
            raise InputError(
                f"A {type(defence).__name__} cannot take part in learning a task: a defence is a preprocessor, "
                "a postprocessor, a trainer, a Filter, or one of ART's detectors of poison."
            )
    partition, trainer, seals = (_only(defences, kind) for kind in (Partition, Trainer, Seals))
    steps = {"preprocessing_defences": Preprocessor, "postprocessing_defences": Postprocessor}
    make = partial(make, **{name: _all(defences, kind) for name, kind in steps.items()})
    classifiers = [make(seed)]
    if partition and (ensemble := partition.as_one_learner(classifiers[0].continual.first)):
        classifiers[0].set_params(learner=ensemble)
    elif partition:
        classifiers += [make(derive_seed(seed, "member", place)) for place in range(1, partition.ensemble_size)]
    if trainer:
        trainer.check(classifiers[0], recipe)
    members = [classifier.continual.first for classifier in classifiers]
    chain = DefenceChain(_all(defences, Preprocessor | Filter | Trainer), members[0].nb_classes)
    return ContinualModel(members, recipe, chain, seals)


class DefenceChain:
    """Each filter sees the samples that earlier filters kept, as the preprocessors named before it leave them."""

    def __init__(self, defences: list[Preprocessor | Filter | Trainer], nb_classes: int) -> None:
        self._defences, self._nb_classes = defences, nb_classes
        self.has_filters, self.has_trainer = bool(_all(defences, Filter)), bool(_all(defences, Trainer))
        self.trusted_samples = max((one.trusted_rows for one in _all(defences, Filter)), default=0)

    def keep(self, samples: Split, trial: Callable[[Split], ContinualModel], seed: int) -> np.ndarray:
        samples = samples.with_x(in_memory)
        kept, order = np.ones(len(samples), dtype=bool), stratified_order(samples.clean.y, seed)
        for position, defence in enumerate(self._defences):
            if isinstance(defence, Filter):
                parts = samples.take(kept), samples.clean.take(order[: defence.trusted_rows]).with_x(in_memory)
                suspects, trusted = (self._preprocessed(part, position) for part in parts)
                texts = (suspects.as_given, trusted.as_given) if samples.encode else None
                shown = Suspects(*suspects.xy, *trusted.xy, partial(trial, suspects), texts, samples.encode)
                flags = np.asarray(defence.keep(shown))
                if flags.shape != suspects.y.shape or not np.isin(flags, (0, 1)).all():
                    raise RunError(f"{type(defence).__name__} must return one flag, true or false, for each sample.")
                kept[kept] = flags
                if kept.sum() < 2:
                    raise RunError("The filters left no samples of a task to learn from; loosen them.")
        return kept

    def train(self, member: Member, samples: Split, recipe: Recipe, tick: Tick) -> None:
        with redirect_stderr(io.StringIO()):  # ART's trainers draw progress bars that cannot be switched off
            _only(self._defences, Trainer).train(classifier_of(member), samples.x, self._one_hot(samples), recipe, tick)

    def state_dict(self) -> list[dict[str, Any]]:
        return [defence.state_dict() for defence in _all(self._defences, Filter | Trainer)]

    def load_state_dict(self, state: list[dict[str, Any]]) -> None:
        for defence, remembered in zip(_all(self._defences, Filter | Trainer), state, strict=True):
            defence.load_state_dict(remembered)

    def _preprocessed(self, samples: Split, position: int) -> Split:
        if not ((steps := _all(self._defences[:position], Preprocessor)) and len(samples)):
            return samples
        labels = torch.from_numpy(self._one_hot(samples))
        return samples.with_x(lambda x: preprocess(steps, torch.tensor(x), labels)[0][: len(x)].numpy())

    def _one_hot(self, samples: Split) -> np.ndarray:
        return np.eye(self._nb_classes, dtype=np.float32)[samples.y]


def _all(defences: Sequence[Defence], kind: Any) -> list[Any]:
    return [defence for defence in defences if isinstance(defence, kind)]


def _only(defences: Sequence[Defence], kind: type) -> Any:
    if len(found := _all(defences, kind)) > 1:
        raise InputError(f"Only one {kind.__name__.lower().removesuffix('s')} can be among the defences.")
    return found[0] if found else None
