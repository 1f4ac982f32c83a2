"""One network of a continual model, between ART's preprocessors and postprocessors. Arrays in, arrays out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from art_cl.data.lazy import LazyArray, blocks_of, in_memory
from art_cl.data.split import Split
from art_cl.errors import InputError, check_count
from art_cl.estimators.features import FEATURE_LAYER, activations
from art_cl.estimators.preprocessing import Steps, to_labels
from art_cl.models.pretrained import frozen_backbones
from art_cl.progress import Tick, silent
from art_cl.training.batches import SAMPLES_AT_ONCE
from art_cl.training.network import Labelled
from art_cl.training.state import TrainingState
from art_cl.training.streams import Stream


@dataclass
class Member(TrainingState):
    """Tasks count from 1."""

    preprocessing: Steps

    def __post_init__(self) -> None:
        for backbone in frozen_backbones(self.model):  # alike in training, in closing a task and in prediction
            backbone.precision = self.precision

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.__post_init__()

    @property
    def device(self) -> torch.device:
        return self.preprocessing.device

    @property
    def scenario(self) -> str:
        return self.history.heads.scenario

    def as_input(self, x: np.ndarray | Tensor) -> Tensor:
        return self.preprocessing.as_input(self.model, x)

    def tensors(self, samples: Split) -> Labelled:
        x: Any = Stream(samples.x, self.as_input) if isinstance(samples.x, LazyArray) else self.as_input(samples.x)
        return x, to_labels(self.network(), samples.y)

    def answering_task(self, task: int | None) -> int | None:
        """Whose head answers, where each task has one: that task's, or else that of the task in training."""
        heads = len(self.history.heads.classes)
        if self.scenario != "task" or heads == 0:
            return None
        if task is None and heads > 1 and heads == self.history.tasks_seen:
            raise InputError("Each task has its own head, so say which: predict(x, task=N), or set_params(task=N).")
        check_count("task", heads if task is None else task, most=heads)
        return task or heads

    def tasks_of(self, y: np.ndarray) -> np.ndarray:
        """Where each task has a head, a sample's label tells its task."""
        return self.history.heads.head_of(self.nb_classes)[y] + 1

    def outputs(self, x: Tensor, task: int | None, batch_size: int = SAMPLES_AT_ONCE) -> Tensor:
        """Differentiable, and before the postprocessors."""
        task = self.answering_task(task)
        network, batches = self.network(task=task and task - 1), self.preprocessing.for_prediction(x).split(batch_size)
        return torch.cat([network.within_head(network(batch)) for batch in batches])

    @torch.no_grad()
    def predict(self, x: np.ndarray, task: int | None, batch_size: int, training_mode: bool = False) -> np.ndarray:
        self.model.train(training_mode)
        blocks = [in_memory(x)] if training_mode else blocks_of(x)
        outputs = torch.cat([self.outputs(self.as_input(block), task, batch_size) for block in blocks])
        return self.preprocessing.postprocessed(outputs.reshape(len(x), -1).float().cpu().numpy())

    @torch.no_grad()
    def features(self, x: np.ndarray) -> np.ndarray:
        """What the last layer reads."""
        prepared = (self.preprocessing.for_prediction(self.as_input(block)) for block in blocks_of(x))
        batches = (batch for block in prepared for batch in block.split(SAMPLES_AT_ONCE))
        return torch.cat([activations(self.model.eval(), FEATURE_LAYER, batch) for batch in batches]).cpu().numpy()

    def store_features(self, x: np.ndarray, tick: Tick = silent) -> None:
        """Put clean samples' features on the disk, if they reach a frozen backbone as they are."""
        steps = self.preprocessing
        if (backbones := frozen_backbones(self.model)) and not (steps.training or steps.prediction):
            backbones[0].features(x, self.device, tick=tick)
