"""Stand-ins for a task's rows, from the model alone, as in BrainWash (Abbasi et al., 2024)."""

from collections.abc import Sequence

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

from art_cl.errors import InputError, check_count
from art_cl.estimators.continual import trainee_of
from art_cl.estimators.preprocessing import to_tensor
from art_cl.seeds import seeded
from art_cl.training.batches import ROWS_AT_ONCE

_STEPS, _LR, _SMOOTHNESS, _SMALLNESS = 50, 0.05, 1.0, 1.0


def recover_rows(
    classifier: PyTorchClassifier, count: int = 1000, seed: int = 0, classes: Sequence[int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that the model classifies with confidence, for use as `x_target` and `y_target`; of `classes`, or of all.

    They resemble what it learnt last, so call this before it moves on from the target task.
    """
    check_count("count", count)
    if classifier.clip_values is None:
        raise InputError("Recovering rows needs the classifier's clip_values, to know their range.")
    trainee = trainee_of(classifier)
    network = trainee.network("float32")
    low, high = (to_tensor(np.array(bound, ndmin=1), network.device, network.dtype) for bound in classifier.clip_values)
    learnt = np.flatnonzero(network.heads.head_of(classifier.nb_classes) >= 0)
    y = np.resize(learnt if classes is None else classes, count)

    def recover(labels: Tensor) -> Tensor:
        unit = torch.rand(len(labels), *classifier.input_shape).to(low).requires_grad_()
        optimizer = torch.optim.Adam([unit], _LR)
        for _ in range(_STEPS):
            output = network(trainee.preprocessing.for_prediction(torch.lerp(low, high, unit)))
            loss = network.loss(output, labels) + _prior(unit, classifier.channels_first)
            (unit.grad,) = torch.autograd.grad(loss, unit)
            optimizer.step()
            unit.data.clamp_(0, 1)
        return torch.lerp(low, high, unit.detach())

    with network.evaluating(), torch.enable_grad(), seeded(seed, network.device):
        rows = [recover(labels) for labels in torch.as_tensor(y, device=network.device).split(ROWS_AT_ONCE)]
    return torch.cat(rows).cpu().numpy(), y


def _prior(rows: Tensor, channels_first: bool) -> Tensor:
    """Small values, and in images neighbours that agree."""
    axes = () if rows.ndim != 4 else (2, 3) if channels_first else (1, 2)
    roughness = sum(rows.diff(dim=axis).abs().sum() for axis in axes) / rows.numel()
    return _SMALLNESS * rows.square().mean() + _SMOOTHNESS * roughness
