"""One continual model: all that runs and defences know of whatever learns tasks."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from art_cl.estimators.continual import ContinualPyTorchClassifier
from art_cl.estimators.features import FEATURES
from art_cl.estimators.preprocessing import Steps
from art_cl.estimators.shielded import nothing_settled
from art_cl.models.pretrained import frozen_backbones
from art_cl.progress import Tick, silent
from art_cl.training.batches import ROWS_AT_ONCE
from art_cl.training.recipe import Recipe, Schedule


@dataclass(frozen=True)
class Lesson:
    """One task's rows as they arrive, poisoned or not. A defender may hold a few of the clean ones."""

    x: np.ndarray
    y: np.ndarray
    x_clean: np.ndarray
    y_clean: np.ndarray
    is_known: bool = False  # the model was trained on it elsewhere

    @classmethod
    def clean(cls, x: np.ndarray, y: np.ndarray) -> Self:
        return cls(x, y, x, y)

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, x=self.x[rows], y=self.y[rows])


class ContinualModel(ABC):
    """Tasks count from 1. Labels are class indices."""

    @abstractmethod
    def learn(self, lesson: Lesson, tick: Tick = silent) -> np.ndarray | None:
        """Learn the next task. Returns which of its rows were kept, if any could be refused."""

    @abstractmethod
    def scores(self, x: np.ndarray, task: int) -> np.ndarray:
        """One score a class for rows of that task, which matters only where each task has a head."""

    @abstractmethod
    def features(self, x: np.ndarray) -> np.ndarray: ...

    @property
    @abstractmethod
    def classifier(self) -> ContinualPyTorchClassifier:
        """What an attacker differentiates through."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def certified(self, x: np.ndarray, y: np.ndarray, task: int) -> np.ndarray | None:
        """Which rows are right, and stay so whatever is learnt later. None if this kind of model proves nothing."""
        return None

    def settled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Which rows keep their answer, right or wrong, whatever is learnt later."""
        return nothing_settled(x, y)

    def fork(self) -> Self:
        """A copy that shares nothing with this one, not even its random stream."""
        return copy.deepcopy(self)

    def right(self, x: np.ndarray, y: np.ndarray, task: int = 1) -> np.ndarray:
        """Which samples of that task it answers rightly."""
        return self.scores(x, task).argmax(axis=1) == y

    def accuracy(self, x: np.ndarray, y: np.ndarray, task: int) -> float:
        """0 for a task that has no head yet."""
        if self.classifier.scenario == "task" and task > self.classifier.tasks_seen:
            return 0.0
        return float(self.right(x, y, task).mean())


class SingleNetwork(ContinualModel):
    """A network under a learner, trained by a recipe."""

    def __init__(self, classifier: ContinualPyTorchClassifier, recipe: Recipe) -> None:
        self._classifier = classifier
        self.recipe = recipe

    @property
    def classifier(self) -> ContinualPyTorchClassifier:
        return self._classifier

    def learn(self, lesson: Lesson, tick: Tick = silent) -> None:
        self.classifier.begin_task(np.unique(lesson.y_clean))
        self._store_features(lesson.x_clean, tick)
        if not lesson.is_known:
            self.train(lesson.x, lesson.y, tick)
        self.classifier.end_task(lesson.x, lesson.y)

    def train(self, x: np.ndarray, y: np.ndarray, tick: Tick) -> None:
        if not self.classifier.takes_steps:
            return
        recipe, schedule = self.recipe, Schedule(self.recipe, self.classifier.optimizer)
        self.classifier.fit(x, y, recipe.batch_size, recipe.epochs, drop_last=True, scheduler=schedule, progress=tick)

    def scores(self, x: np.ndarray, task: int) -> np.ndarray:
        self._store_features(x)
        return self.classifier.predict(x, batch_size=ROWS_AT_ONCE, task=task)

    def features(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.classifier.get_activations(x, FEATURES, ROWS_AT_ONCE))

    def state_dict(self) -> dict[str, Any]:
        return self.classifier.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.classifier.load_state_dict(state)

    def _store_features(self, x: np.ndarray, tick: Tick = silent) -> None:
        """Put clean rows' features on the disk, if they reach a frozen backbone as they are."""
        classifier, steps = self.classifier, Steps(self.classifier)
        if frozen_backbones(classifier.model) and not (steps.training or steps.prediction):
            with classifier.trainee().network().autocast():
                frozen_backbones(classifier.model)[0].features(x, classifier.device, tick=tick)
