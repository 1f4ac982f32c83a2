"""The vote of the nearest samples, which is certified by its margin (Jia et al., 2022)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from art_cl.errors import InputError, check_count
from art_cl.learners.closed_form import Statistics, Vote, is_traced
from art_cl.models.inference import fast_inference

_SOFTNESS = 0.02  # of the step into the neighbourhood, for gradients
_SIMILARITIES_AT_ONCE = 2**24


class KNN(Vote):
    """Keeps every sample's features, and answers by the vote of the `k` of the highest cosine. It forgets nothing.

    :param k: how many vote. More give larger radii and less accuracy; about half of a class's samples is usual. It must
        not be chosen from the untrusted data.
    """

    remembers = ("points", "labels")

    def __init__(self, k: int = 3000) -> None:
        check_count("k", k)
        self.k = k
        super().__init__()

    def learnt(self, memory: Statistics, z: Tensor, y: Tensor) -> Statistics:
        if not memory and len(z) <= self.k:
            raise InputError(f"The first task has {len(z):,} samples, too few for k={self.k:,}; give knn:k=N.")
        added = {"points": z, "labels": y.argmax(1)}
        return {name: torch.cat([memory[name], new]) if memory else new for name, new in added.items()}

    def scores(self, memory: Statistics, z: Tensor, nb_classes: int) -> Tensor:
        points, labels = memory["points"], memory["labels"]
        if not is_traced(z, points):
            return self.as_logits(z.new_tensor(self.tally(memory, z, nb_classes)), self.k)
        similarity = z @ points.T
        nearest = similarity.detach().topk(self.k, sorted=False)
        votes = z.new_zeros(z.shape[0], nb_classes)
        votes = votes.scatter_add(1, labels[nearest.indices], torch.ones_like(nearest.values))
        if torch.compiler.is_exporting():
            return self.as_logits(votes, self.k)
        inside = torch.sigmoid((similarity - nearest.values.amin(1, keepdim=True)) / _SOFTNESS)
        soft = inside @ functional.one_hot(labels, nb_classes).to(z)
        return self.as_logits(votes, self.k, self.k * soft / soft.sum(1, keepdim=True))

    def tally(self, memory: Statistics, z: Tensor, nb_classes: int, slack: float | None = None) -> np.ndarray:
        """Without `slack`, the votes themselves, shape (n, classes)."""
        points, labels = memory["points"], memory["labels"].cpu().numpy()
        counted = []
        for block in z.split(max(1, _SIMILARITIES_AT_ONCE // len(points))):
            with fast_inference(z.device):
                similarity = functional.linear(block, points, None).cpu().numpy()
            border = np.partition(similarity, -self.k, axis=1)[:, -self.k, None]
            places = np.flatnonzero(similarity >= border - 2 * (slack or 0))
            sample, voter = np.divmod(places, len(points))
            is_sure = similarity.ravel()[places] > border[sample, 0] + 2 * (slack or 0)
            keys, size = sample * nb_classes + labels[voter], len(block) * nb_classes
            sure, doubtful = (
                np.bincount(keys[own], minlength=size).reshape(-1, nb_classes) for own in (is_sure, ~is_sure)
            )
            seats = self.k - sure.sum(1, keepdims=True)
            if slack is None:  # of equally near samples, those of the lowest labels vote
                counted.append(sure + np.diff(np.minimum(doubtful.cumsum(1), seats), prepend=0))
            else:
                rivals = doubtful.sum(1, keepdims=True) - doubtful
                counted.append(np.stack([sure + (seats - rivals).clip(0), sure + np.minimum(seats, doubtful)]))
        return np.concatenate(counted, axis=-2)
