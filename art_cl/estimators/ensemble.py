"""Deep partition aggregation (Levine and Feizi, 2021): a hash gives each sample to one member, and the members vote."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.training.anatomy import scores_of


def votes_of(answers: Sequence[np.ndarray], nb_classes: int) -> np.ndarray:
    """For each sample and class, how many members gave that answer."""
    votes = np.zeros((len(answers[0]), nb_classes))
    for classes in answers:
        votes[np.arange(len(classes)), classes] += 1
    return votes


class SideBySide(nn.Module):
    """The members' scores, shape (n, classes, members)."""

    def __init__(self, models: list[nn.Module], nb_classes: int) -> None:
        super().__init__()
        self.models = nn.ModuleList(models)
        self.nb_classes = nb_classes

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([scores_of(model(x.clone()), len(x), self.nb_classes) for model in self.models], dim=2)
