"""Deep partition aggregation (Levine and Feizi, 2021) over continual learners."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from art.estimators.classification import DeepPartitionEnsemble, PyTorchClassifier
from torch import Tensor, nn

from art_cl.defences.stages import Partition, Site
from art_cl.errors import check_count
from art_cl.estimators.mended import MendedClassifier


def deep_partition_ensemble(site: Site, ensemble_size: int = 5) -> Partition:
    check_count("ensemble_size", ensemble_size, least=2, most=1000)
    return Partition(ensemble_size)


def partition_of(x: np.ndarray, size: int) -> np.ndarray:
    """Each row's learner. ART's default, the whole part of the row's sum, puts rows of few features all in one."""
    return np.array([zlib.crc32(row.tobytes()) % size for row in x])


def vote(members: Sequence[PyTorchClassifier], x: np.ndarray) -> np.ndarray:
    ensemble = DeepPartitionEnsemble(
        list(members), ensemble_size=len(members), channels_first=True, clip_values=members[0].clip_values
    )
    return ensemble.predict(x)


def as_one_classifier(members: Sequence[PyTorchClassifier]) -> PyTorchClassifier:
    """All members under their summed loss. Moving a row changes its partition, so an attacker must aim at all."""
    first = members[0]
    return MendedClassifier(
        _SideBySide(member.model for member in members),
        _EachMembersLoss(),
        first.input_shape,
        first.nb_classes,
        clip_values=first.clip_values,
        preprocessing_defences=first.preprocessing_defences,
        device=first.device,
    )


class _SideBySide(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([model(x) for model in self], dim=2)


class _EachMembersLoss(nn.Module):
    def forward(self, logits: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, y[:, :, None].expand_as(logits))
