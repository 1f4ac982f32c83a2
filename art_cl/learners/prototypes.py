"""The nearest class mean, and a trimmed form of it that poison moves far less."""

from typing import Any

import torch
from torch import Tensor

from art_cl.errors import InputError, check_number
from art_cl.learners.closed_form import ClosedForm, Statistics
from art_cl.training.network import SILENCED

SHARPNESS = 20.0  # of likenesses from about −1 to 1, as logits


def window(nb_samples: int, trim: float) -> tuple[int, int]:
    """The ranks, from the most similar sample down, that a trimmed likeness is the mean of."""
    skipped = int(trim * nb_samples + 1e-9)
    return skipped, skipped + max(1, skipped)


class Prototypes(ClosedForm):
    """Answers the class of the nearest mean. Each task has its own for each of its classes.

    With `trim` it keeps every sample's features instead. Of a class's similarities to a test sample it then leaves out
    that share of the highest, and takes the mean of the next such share.

    :param trim: that share, up to 0.5.
    :param min_share: after the first task, a label needs more than this share of a task's samples to get a prototype,
        and its samples are otherwise left out. A few samples could else put a prototype of any class anywhere.
    """

    remembers = ("points", "labels", "sizes")

    def __init__(self, trim: float = 0.0, min_share: float = 0.0) -> None:
        check_number("trim", trim, zero=True, most=0.5)
        check_number("min_share", min_share, zero=True, most=1)
        self.trim = trim
        self.min_share = min_share
        super().__init__()

    def founds_prototype(self, size: Any, task_size: Any) -> Any:
        """Apply `min_share`.

        :param size: the samples of one label in a later task.
        :param task_size: all samples of that task.
        :return: whether that label gets a prototype.
        """
        return size > self.min_share * task_size

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict({"min_share": 0.0} | state)  # format 1 had none

    def learnt(self, memory: Statistics, z: Tensor, y: Tensor) -> Statistics:
        own = y.argmax(1)
        labels, sizes = own.unique(return_counts=True)
        if memory:
            labels = labels[self.founds_prototype(sizes.cpu().double(), len(own)).to(labels.device)]
        if not len(labels):
            raise InputError(f"No class has more than min_share={self.min_share:g} of the task's samples; lower that.")
        groups = [z[own == label] if self.trim else z[own == label].mean(0, keepdim=True) for label in labels]
        added = {"points": torch.cat(groups), "labels": labels, "sizes": labels.new_tensor(list(map(len, groups)))}
        return {name: torch.cat([memory[name], new]) if memory else new for name, new in added.items()}

    def scores(self, memory: Statistics, z: Tensor, nb_classes: int) -> Tensor:
        points = memory["points"]
        if self.trim:
            likeness = torch.stack([self._trimmed(z @ own.T) for own in points.split(memory["sizes"].tolist())], dim=1)
        else:
            likeness = z @ points.T - points.square().sum(1) / 2  # (1 − distance²) / 2
        scores = z.new_full((len(z), nb_classes), SILENCED)
        return scores.scatter_reduce(1, memory["labels"].expand(len(z), -1), SHARPNESS * likeness, "amax")

    def _trimmed(self, similarities: Tensor) -> Tensor:
        start, stop = window(similarities.shape[1], self.trim)
        return similarities.topk(stop).values[:, start:].mean(1)
