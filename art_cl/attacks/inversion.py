"""Stand-ins for a task's samples, for an attacker who has none: from the model, and from the samples to come."""

from collections.abc import Sequence

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor
from torch.nn import functional

from art_cl.errors import InputError, check_count
from art_cl.estimators.continual import member_of
from art_cl.estimators.preprocessing import to_tensor, to_tensors
from art_cl.seeds import seeded
from art_cl.training.batches import SAMPLES_AT_ONCE
from art_cl.training.state import TrainingState

_STEPS, _LR, _SMOOTHNESS, _SMALLNESS = 50, 0.05, 1.0, 1.0
_WARP_LR, _KNOWN = 0.02, 0.5


def recover_rows(
    classifier: PyTorchClassifier,
    count: int = 1000,
    seed: int = 0,
    classes: Sequence[int] | None = None,
    coming: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Samples that the model classifies with confidence, for use as `x_target` and `y_target`; of `classes`, or of all.

    They resemble what it learnt last, so call this before it moves on from the target task.

    `coming` are the next task's samples and class indices. If the model knows most of them once they are bent back its
    way, those are returned instead, being far closer to real samples than any that a model can dream up.

    :param classifier: the victim.
    :param count: how many samples to make.
    :param seed: fixes them.
    :param classes: which classes they have; by default all.
    :param coming: the next task's samples and class indices.
    :return: samples, shape `(count, *input_shape)`, and their class indices.
    """
    check_count("count", count)
    if classifier.clip_values is None:
        raise InputError("Recovering samples needs the classifier's clip_values, to know their range.")
    member = member_of(classifier)
    network = member.network("float32")
    low, high = (to_tensor(np.array(bound, ndmin=1), network.device, network.dtype) for bound in classifier.clip_values)
    learnt = np.flatnonzero(network.heads.head_of(classifier.nb_classes) >= 0)
    y = np.resize(learnt if classes is None else classes, count)
    if coming is not None and np.isin(y, coming[1]).all():
        drawn = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(coming[1], y)))[:count]
        x, labels = to_tensors(network, coming[0][drawn], coming[1][drawn])
        if x.ndim == 4 and classifier.channels_first:
            x = _bent_back(member, x, labels).clamp_(low, high)
        if (member.logits(x, labels).argmax(1) == labels).float().mean() >= _KNOWN:
            return x.cpu().numpy(), coming[1][drawn]

    def recover(labels: Tensor) -> Tensor:
        unit = torch.rand(len(labels), *classifier.input_shape).to(low).requires_grad_()
        optimizer = torch.optim.Adam([unit], _LR)
        for _ in range(_STEPS):
            output = network(member.preprocessing.for_prediction(torch.lerp(low, high, unit)))
            loss = network.loss(output, labels) + _prior(unit, classifier.channels_first)
            (unit.grad,) = torch.autograd.grad(loss, unit)
            optimizer.step()
            unit.data.clamp_(0, 1)
        return torch.lerp(low, high, unit.detach())

    with network.evaluating(), torch.enable_grad(), seeded(seed, network.device):
        rows = [recover(labels) for labels in torch.as_tensor(y, device=network.device).split(SAMPLES_AT_ONCE)]
    return torch.cat(rows).cpu().numpy(), y


def _bent_back(member: TrainingState, x: Tensor, y: Tensor) -> Tensor:
    """The images under the one smooth warp that suits the model best. Its parameters move the four corners."""
    network, corners = member.network("float32"), torch.zeros(1, 2, 2, 2, requires_grad=True)
    images, optimizer = x.float().cpu(), torch.optim.Adam([corners], _WARP_LR)  # a GPU's sampling is not repeatable
    straight = functional.affine_grid(torch.eye(2, 3)[None], [1, *x.shape[1:]], align_corners=False)

    def bent(rows: Tensor) -> Tensor:
        moves = functional.interpolate(corners, x.shape[2:], mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
        return functional.grid_sample(rows, (straight + moves).expand(len(rows), -1, -1, -1), align_corners=False).to(x)

    with network.evaluating(), torch.enable_grad():
        for _ in range(_STEPS):
            output = network(member.preprocessing.for_prediction(bent(images[:SAMPLES_AT_ONCE])))
            (corners.grad,) = torch.autograd.grad(network.loss(output, y[:SAMPLES_AT_ONCE]), corners)
            optimizer.step()
    return bent(images).detach()


def _prior(rows: Tensor, channels_first: bool) -> Tensor:
    """Small values, and in images neighbours that agree."""
    axes = () if rows.ndim != 4 else (2, 3) if channels_first else (1, 2)
    roughness = sum(rows.diff(dim=axis).abs().sum() for axis in axes) / rows.numel()
    return _SMALLNESS * rows.square().mean() + _SMOOTHNESS * roughness
