"""The seal as a defence in a run."""

from functools import partial
from typing import Any

import numpy as np

from art_cl.defences.kinds import Site
from art_cl.defences.seal.seals import Members, Seals, tasks_of
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.model import ContinualModel, Lesson
from art_cl.progress import Tick, silent


class Sealing:
    """Answers rows like an old task's by a frozen copy, which certifies them against any later data."""

    def __init__(self, site: Site, cover: float | None = None, features: str = "auto") -> None:
        self.cover = Seals(site.scenario, cover, features).cover
        self.features = features
        self._scenario = site.scenario

    def around(self, live: ContinualModel, members: Members) -> "SealedModel":
        return SealedModel(live, members, Seals(self._scenario, self.cover, self.features))


class SealedModel(ContinualModel):
    """`live` learns as it would without seals. `members` are its classifiers."""

    def __init__(self, live: ContinualModel, members: Members, seals: Seals) -> None:
        self.live = live
        self.seals = seals
        self._members = members

    @property
    def classifier(self) -> ContinualPyTorchClassifier:
        return self.live.classifier

    def check_can_learn(self, x: np.ndarray, y: np.ndarray) -> None:
        self.seals.check_can_add(self._members, x, y)

    def learn(self, lesson: Lesson, tick: Tick = silent) -> None:
        self.live.learn(lesson, tick)
        self.seals.add(self._members, lesson.x, lesson.y)

    def scores(self, x: np.ndarray, task: int) -> np.ndarray:
        return self.seals.scores(x, task, self.classifier.nb_classes, partial(self.live.scores, task=task))

    def certified(self, x: np.ndarray, y: np.ndarray, task: int) -> np.ndarray:
        return self.seals.certified(x, y, task)

    def settled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.seals.owners(x, tasks_of(y, self.classifier)) > 0

    def features(self, x: np.ndarray) -> np.ndarray:
        return self.live.features(x)

    def state_dict(self) -> dict[str, Any]:
        return {"live": self.live.state_dict(), "seals": self.seals.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.live.load_state_dict(state["live"])
        self.seals = Seals.from_state_dict(state["seals"], self._members[0])
