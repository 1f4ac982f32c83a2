"""Each class scores its k-th most similar sample, which poison moves by only one rank a sample."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from art_cl.errors import InputError, check_count
from art_cl.learners.closed_form import ClosedForm, Statistics, is_traced
from art_cl.models.inference import fast_inference
from art_cl.training.network import SILENCED

ABSENT = -2.0
"""The similarity at a rank that a class is too small to have."""
_SHARPNESS = 20.0  # of cosines, as logits


class KthNeighbour(ClosedForm):
    """Keeps every sample's features, and answers the class whose `k`-th nearest sample has the highest cosine.

    At equal accuracy its radii are larger than those of `KNN`, but a replaced sample counts twice.

    :param k: the rank, which every radius stays below. A class of fewer samples is never answered; a fifth to a third
        of a class's samples is usual. It must not be chosen from the untrusted data.
    """

    remembers = ("points", "labels")
    whitens = False
    votes = True

    def __init__(self, k: int = 2200) -> None:
        check_count("k", k)
        self.k = k
        super().__init__()

    def learnt(self, memory: Statistics, z: Tensor, y: Tensor) -> Statistics:
        points, labels = z, y.argmax(1)
        if memory:
            points, labels = torch.cat([memory["points"], points]), torch.cat([memory["labels"], labels])
        elif (labels.bincount() >= self.k).sum() < 2:
            raise InputError(f"The first task has no two classes of k={self.k:,} samples; give kth-neighbour:k=N.")
        order = labels.argsort(stable=True)
        return {"points": points[order], "labels": labels[order]}

    def scores(self, memory: Statistics, z: Tensor, nb_classes: int) -> Tensor:
        half = self.k // 2
        ranked = self.ranked(memory, z, nb_classes, self.k + half)
        cosines = ranked[..., self.k - 1]
        if ranked.requires_grad:  # only one sample of each class has a slope, so lend it that of the ranks around
            around = ranked[..., self.k - 1 - half :].mean(2)
            cosines = cosines.detach() + (around - around.detach())
        return torch.where(cosines > ABSENT, _SHARPNESS * cosines, SILENCED)

    def ranked(self, memory: Statistics, z: Tensor, nb_classes: int, depth: int) -> Tensor:
        """Find each class's highest cosines.

        :param memory: what it has learnt.
        :param z: features of unit length, shape (n, features).
        :param nb_classes: the number of outputs.
        :param depth: how many.
        :return: shape (n, classes, depth), from the highest down, and then `ABSENT`.
        """
        points, labels = memory["points"], memory["labels"]
        if torch.compiler.is_exporting():  # it cannot read the classes' sizes
            own = labels == torch.arange(nb_classes, device=z.device)[:, None]
            return _highest(torch.where(own, (z @ points.T)[:, None], ABSENT), depth)
        by_class = points.split(labels.bincount(minlength=nb_classes).tolist())
        return torch.stack([_highest(_cosines(z, own), depth) for own in by_class], dim=1)


def _cosines(z: Tensor, points: Tensor) -> Tensor:
    if is_traced(z, points) or not len(points):
        return z @ points.T
    with fast_inference(z.device):
        return functional.linear(z, points, None)


def _highest(cosines: Tensor, depth: int) -> Tensor:
    count = min(depth, cosines.shape[-1])
    if is_traced(cosines) or not cosines.is_cpu:
        highest = cosines.topk(count).values
    else:  # NumPy sorts many times faster
        highest = torch.from_numpy(-np.sort(-cosines.numpy(), axis=-1)[..., :count])
    return functional.pad(highest, (0, depth - count), value=ABSENT)
