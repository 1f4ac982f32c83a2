"""Random features and a streaming ridge head, as in RanPAC (McDonnell et al., 2023) and ACIL (Zhuang et al., 2022)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from art_cl.errors import check_count, check_number
from art_cl.learners.closed_form import ClosedForm, Statistics

MOST_FEATURES = 20_000
_SHARPNESS = 10.0  # of scores from about 0 to 1, as logits
_SAMPLES_AT_ONCE = 4096


class Ridge(ClosedForm):
    """Ridge regression on `features` random ReLU features. It ends where fitting all tasks at once would.

    :param features: how many random features.
    :param ridge: the strength of the regularisation.
    """

    remembers = ("projection", "gram", "cross", "solution")

    def __init__(self, features: int = 2000, ridge: float = 0.3) -> None:
        check_count("features", features, most=MOST_FEATURES)
        check_number("ridge", ridge)
        self.features = features
        self.ridge = ridge
        super().__init__()

    def learnt(self, memory: Statistics, z: Tensor, y: Tensor) -> Statistics:
        memory = memory or self._blank(z)
        projection, gram, cross = memory["projection"], memory["gram"], memory["cross"]
        for rows, labels in zip(z.split(_SAMPLES_AT_ONCE), y.split(_SAMPLES_AT_ONCE), strict=True):
            wide = lifted(rows, projection).double()
            gram, cross = torch.addmm(gram, wide.T, wide), cross + wide.T @ labels.double()
        solution = torch.linalg.solve(gram, cross).to(z)
        return dict(zip(self.remembers, (projection, gram, cross, solution), strict=True))

    def learnt_beside(self, memory: Statistics, z: Tensor, y: Tensor) -> Callable[[Tensor, Tensor], Statistics]:
        return partial(self.learnt, self.learnt(memory, z, y) if len(z) else memory)

    def scores(self, memory: Statistics, z: Tensor, nb_classes: int) -> Tensor:
        return _SHARPNESS * lifted(z, memory["projection"]) @ memory["solution"]

    def _blank(self, z: Tensor) -> Statistics:
        gram = self.ridge * torch.eye(self.features, dtype=torch.float64, device=z.device)
        return {"projection": torch.randn(z.shape[1], self.features).to(z), "gram": gram, "cross": gram.new_zeros(())}


def lifted(z: Tensor, projection: Tensor) -> Tensor:
    """Of about unit length."""
    return (z @ projection).relu() * (2 / projection.shape[1]) ** 0.5
