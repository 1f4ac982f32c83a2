"""Defences, in the order given, around a continual model."""

import copy
import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from art.defences.postprocessor.postprocessor import Postprocessor
from art.defences.preprocessor.preprocessor import Preprocessor

from art_cl.data.splits import stratified_order
from art_cl.defences.borrowed import BorrowedTrainer
from art_cl.defences.ensemble import Ensemble, Partition, parts_of
from art_cl.defences.kinds import Filter, Suspects, Trainer
from art_cl.defences.seal import SealedModel, Sealing
from art_cl.errors import InputError, RunError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.defended import Defended
from art_cl.estimators.model import ContinualModel, Lesson, SingleNetwork
from art_cl.estimators.preprocessing import preprocess
from art_cl.learners.replay import reservoirs
from art_cl.progress import Tick, silent
from art_cl.seeds import derive_seed, seeded
from art_cl.training.recipe import Recipe

Defence: TypeAlias = Preprocessor | Postprocessor | Filter | Trainer | Partition | Sealing


class Chain(Defended):
    """Filters run first, then each classifier's own preprocessors, and a seal goes around all.

    `make(seed)` gives a new, bare classifier. If that `is_trained`, its first task is only closed.
    """

    def __init__(
        self,
        defences: Sequence[Defence],
        make: Callable[[int], ContinualPyTorchClassifier],
        recipe: Recipe,
        seed: int,
        is_trained: bool = False,
    ) -> None:
        for defence in defences:
            if not isinstance(defence, Defence):
                raise InputError(
                    f"A {type(defence).__name__} cannot take part in learning a task: a defence is a preprocessor, "
                    "a postprocessor, a trainer, a Filter, or one of ART's detectors of poison."
                )
        self._defences, self._recipe, self._seed = defences, recipe, seed
        self._make = lambda own_seed: make(own_seed)  # a fork would copy a bound method's whole owner
        partition = self._only(Partition)
        seeds = [seed, *(derive_seed(seed, "member", i) for i in range(1, partition.ensemble_size if partition else 1))]
        self.members = [self._network(make(own)) for own in seeds]
        live = Ensemble(self.members) if partition else self.members[0]
        sealing = self._only(Sealing)
        self.sealed: SealedModel | None = sealing.around(live, self.classifiers) if sealing else None
        self._inner: ContinualModel = self.sealed or live
        self._tasks_seen, self._is_trained = 0, is_trained

    @property
    def classifier(self) -> ContinualPyTorchClassifier:
        return self._inner.classifier

    @property
    def classifiers(self) -> list[ContinualPyTorchClassifier]:
        return [member.classifier for member in self.members]

    @property
    def has_filters(self) -> bool:
        return bool(self._all(Filter))

    @property
    def changes_training(self) -> bool:
        return bool(self._all(Filter | Trainer | Partition))

    def needs(self) -> dict[str, int]:
        """The rows that the defender must keep from old tasks, and must trust of each new one."""
        kept = (memory.memory for one in self.classifiers for memory in reservoirs(one.learner))
        return {"old_rows": sum(kept), "trusted_rows": max((one.trusted_rows for one in self._all(Filter)), default=0)}

    def parts_of(self, x: np.ndarray) -> np.ndarray:
        return parts_of(x, len(self.members))

    def stand_in(self, states: Sequence[dict[str, Any]], speedup: float, seed: int) -> "Chain":
        epochs = max(1, round(self._recipe.epochs / speedup))
        recipe = replace(self._recipe, epochs=epochs, lr=self._recipe.lr * self._recipe.epochs / epochs)
        unsealed = [defence for defence in self._defences if not isinstance(defence, Sealing)]
        chain = Chain(copy.deepcopy(unsealed), self._make, recipe, seed)
        for classifier, state in zip(chain.classifiers, states, strict=True):
            classifier.load_state_dict(state)
            classifier.seed = seed
        chain._tasks_seen = self._tasks_seen
        return chain

    def kept(self, lesson: Lesson) -> np.ndarray:
        trial = self.fork()  # a filter may remember what it saw
        trial._tasks_seen += 1
        with seeded(derive_seed(self._seed, "defences", trial._tasks_seen), self.classifiers[0].device):
            return trial._screen(lesson)

    def learn(self, lesson: Lesson, tick: Tick = silent) -> np.ndarray | None:
        self._tasks_seen += 1
        with seeded(derive_seed(self._seed, "defences", self._tasks_seen), self.members[0].classifier.device):
            lesson = replace(lesson, is_known=self._is_trained and self._tasks_seen == 1)
            kept = self._screen(lesson) if self.has_filters and not lesson.is_known else None
            self._inner.learn(lesson if kept is None else lesson.only(kept), tick)
        return kept

    def scores(self, x: np.ndarray, task: int) -> np.ndarray:
        with seeded(derive_seed(self._seed, "prediction"), self.members[0].classifier.device):
            return self._inner.scores(x, task)

    def certified(self, x: np.ndarray, y: np.ndarray, task: int) -> np.ndarray | None:
        return self._inner.certified(x, y, task)

    def settled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._inner.settled(x, y)

    def features(self, x: np.ndarray) -> np.ndarray:
        return self._inner.features(x)

    def state_dict(self) -> dict[str, Any]:
        remembered = [defence.state_dict() for defence in self._all(Filter | Trainer)]
        return {"model": self._inner.state_dict(), "tasks_seen": self._tasks_seen, "defences": remembered}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._inner.load_state_dict(state["model"])
        self._tasks_seen = state["tasks_seen"]
        for defence, remembered in zip(self._all(Filter | Trainer), state["defences"], strict=True):
            defence.load_state_dict(remembered)

    def _all(self, kind: Any, before: int | None = None) -> list[Any]:
        return [defence for defence in self._defences[:before] if isinstance(defence, kind)]

    def _only(self, kind: type) -> Any:
        if len(found := self._all(kind)) > 1:
            raise InputError(f"Only one {kind.__name__.lower()} can be among the defences.")
        return found[0] if found else None

    def _network(self, classifier: ContinualPyTorchClassifier) -> SingleNetwork:
        classifier.set_params(
            preprocessing_defences=self._all(Preprocessor), postprocessing_defences=self._all(Postprocessor)
        )
        trainer = self._only(Trainer)
        if classifier.learner.solves and self._all(Trainer | Partition):
            raise InputError(f"{classifier.learner.name} solves for one head, so it takes no trainer and no ensemble.")
        if isinstance(trainer, BorrowedTrainer):
            if self._recipe.schedule != "constant":
                raise InputError("A trainer of ART's runs all epochs itself, so --schedule would have no effect.")
            trainer.around(classifier, self._recipe)  # its settings are checked before any training
        return _Trained(classifier, self._recipe, trainer) if trainer else SingleNetwork(classifier, self._recipe)

    def _screen(self, lesson: Lesson) -> np.ndarray:
        """Each filter sees the rows that earlier filters kept, as the preprocessors named before it leave them."""
        kept = np.ones(len(lesson.y), dtype=bool)
        order = stratified_order(lesson.y_clean, derive_seed(self._seed, "trusted", self._tasks_seen))
        for position, defence in enumerate(self._defences):
            if isinstance(defence, Filter):
                suspects = self._suspects(lesson.only(kept), order[: defence.trusted_rows], position)
                flags = np.asarray(defence.keep(suspects))
                if flags.shape != suspects.y.shape or not np.isin(flags, (0, 1)).all():
                    raise RunError(f"{type(defence).__name__} must return one flag, true or false, for each row.")
                kept[kept] = flags
                if kept.sum() < 2:
                    raise RunError(f"The filters left no rows of task {self._tasks_seen} to learn from; loosen them.")
        return kept

    def _suspects(self, lesson: Lesson, trusted: np.ndarray, position: int) -> Suspects:
        steps, y_trusted = self._all(Preprocessor, before=position), lesson.y_clean[trusted]
        lesson = replace(lesson, x=self._preprocessed(steps, lesson.x, lesson.y))
        x_trusted = self._preprocessed(steps, lesson.x_clean[trusted], y_trusted)
        return Suspects(lesson.x, lesson.y, x_trusted, y_trusted, partial(self._trial, lesson))

    def _preprocessed(self, steps: list[Preprocessor], x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not (steps and len(x)):
            return x
        one_hot = np.eye(self.members[0].classifier.nb_classes, dtype=np.float32)[y]
        return preprocess(steps, torch.tensor(x), torch.from_numpy(one_hot))[0][: len(x)].numpy()

    def _trial(self, lesson: Lesson) -> SingleNetwork:
        trial = SingleNetwork(self.members[0].classifier, self._recipe).fork()
        trial.classifier.set_params(preprocessing_defences=None)
        trial.classifier.begin_task(np.unique(lesson.y_clean))
        trial.train(lesson.x, lesson.y, silent)
        return trial


class _Trained(SingleNetwork):
    def __init__(self, classifier: ContinualPyTorchClassifier, recipe: Recipe, trainer: Trainer) -> None:
        super().__init__(classifier, recipe)
        self._trainer = trainer

    def train(self, x: np.ndarray, y: np.ndarray, tick: Tick) -> None:
        one_hot = np.eye(self.classifier.nb_classes, dtype=np.float32)[y]
        with redirect_stderr(io.StringIO()):  # ART's trainers draw progress bars that cannot be switched off
            self._trainer.train(self.classifier, x, one_hot, self.recipe, tick)
