"""The nearest class mean, and a trimmed form of it that poison moves far less."""

import torch
from torch import Tensor

from art_cl.errors import check_number
from art_cl.learners.closed_form import ClosedForm, Memory
from art_cl.training.network import SILENCED

SHARPNESS = 20.0  # of likenesses from about −1 to 1, as logits


def window(nb_rows: int, trim: float) -> tuple[int, int]:
    """The ranks, from the most similar row down, that a trimmed likeness is the mean of."""
    skipped = int(trim * nb_rows + 1e-9)
    return skipped, skipped + max(1, skipped)


class Prototypes(ClosedForm):
    """Answers the class of the nearest mean. Each task has its own for each of its classes.

    With `trim` it keeps every row's features instead. Of a class's similarities to a test row it then leaves out that
    share of the highest, and takes the mean of the next such share.
    """

    remembers = ("points", "labels", "sizes")

    def __init__(self, trim: float = 0.0) -> None:
        check_number("trim", trim, zero=True, most=0.5)
        self.trim = trim
        super().__init__()

    def learnt(self, memory: Memory, z: Tensor, y: Tensor) -> Memory:
        own = y.argmax(1)
        labels = own.unique()
        groups = [z[own == label] if self.trim else z[own == label].mean(0, keepdim=True) for label in labels]
        added = {"points": torch.cat(groups), "labels": labels, "sizes": labels.new_tensor(list(map(len, groups)))}
        return {name: torch.cat([memory[name], new]) if memory else new for name, new in added.items()}

    def scores(self, memory: Memory, z: Tensor, nb_classes: int) -> Tensor:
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
