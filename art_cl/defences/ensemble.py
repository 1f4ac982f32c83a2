"""Deep partition aggregation (Levine and Feizi, 2021) over continual learners."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.errors import RunError, check_count
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.model import ContinualModel, Lesson
from art_cl.progress import Meter, Tick, silent
from art_cl.training.anatomy import scores_of


class Partition:
    """Learners that are each trained on their own part of the rows vote."""

    def __init__(self, ensemble_size: int = 5) -> None:
        check_count("ensemble_size", ensemble_size, least=2, most=1000)
        self.ensemble_size = ensemble_size


class Ensemble(ContinualModel):
    def __init__(self, members: Sequence[ContinualModel]) -> None:
        self.members = members
        first = members[0].classifier
        # Moving a row changes its partition, so an attack that leaves that to chance aims at all members.
        self._together = ContinualPyTorchClassifier(
            _SideBySide([member.classifier.model for member in members], first.nb_classes),
            first.loss,
            first.input_shape,
            first.nb_classes,
            clip_values=first.clip_values,
            preprocessing_defences=first.preprocessing_defences,
            preprocessing=first.preprocessing,
            device=first.device,
        )

    @property
    def classifier(self) -> ContinualPyTorchClassifier:
        self._together.history = self.members[0].classifier.history
        return self._together

    def learn(self, lesson: Lesson, tick: Tick = silent) -> None:
        parts = parts_of(lesson.x, len(self.members))
        if np.bincount(parts, minlength=len(self.members)).min() < 2:
            raise RunError(f"{len(parts):,} rows leave a member of the ensemble nothing to learn; lower ensemble_size.")
        meter = Meter.within(tick, len(self.members))
        for part, member in enumerate(self.members):
            member.learn(lesson.only(parts == part), meter.begin("", 1))

    def scores(self, x: np.ndarray, task: int) -> np.ndarray:
        return votes_of([member.scores(x, task).argmax(axis=1) for member in self.members], self.classifier.nb_classes)

    def features(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([member.features(x) for member in self.members])

    def state_dict(self) -> dict[str, Any]:
        return {"members": [member.state_dict() for member in self.members]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for member, saved in zip(self.members, state["members"], strict=True):
            member.load_state_dict(saved)


def parts_of(x: np.ndarray, count: int) -> np.ndarray:
    """ART's default, the whole part of a row's sum, puts rows of few features all in one part."""
    return np.array([zlib.crc32(row.tobytes()) % count for row in x])


def votes_of(answers: Sequence[np.ndarray], nb_classes: int) -> np.ndarray:
    """For each row and class, how many members gave that answer."""
    votes = np.zeros((len(answers[0]), nb_classes))
    for classes in answers:
        votes[np.arange(len(classes)), classes] += 1
    return votes


class _SideBySide(nn.Module):
    def __init__(self, models: list[nn.Module], nb_classes: int) -> None:
        super().__init__()
        self.models = nn.ModuleList(models)
        self.nb_classes = nb_classes

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([scores_of(model(x.clone()), len(x), self.nb_classes) for model in self.models], dim=2)
