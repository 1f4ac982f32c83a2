"""Which rows of a batch pulled the model away from its old task."""

import numpy as np
import torch
from torch import Tensor

from art_cl.attacks.alignment import to_unit_length, weight_gradient
from art_cl.data.splits import stratified_order
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.preprocessing import to_tensors
from art_cl.training.batches import ROWS_AT_ONCE
from art_cl.training.network import Labelled, Network

_OLD_ROWS = 2000
_STEP = 1e-2  # in the length of all weights' change

Rows = tuple[np.ndarray, np.ndarray]


def harm_of_rows(
    before: ContinualPyTorchClassifier, after: ContinualPyTorchClassifier, old: Rows, new: Rows
) -> np.ndarray:
    """How fast each new row's loss falls, from the weights `before`, in the direction that now hurts `old` most."""
    start, end = (one.trainee().network("float32") for one in (before, after))
    drawn = stratified_order(old[1])[:_OLD_ROWS]

    def batches(x: np.ndarray, y: np.ndarray) -> list[Labelled]:
        rows, labels = to_tensors(start, x, y)
        rows = before.trainee().preprocessing.for_prediction(rows)
        return list(zip(rows.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True))

    with end.evaluating(), torch.enable_grad():
        gradients = [weight_gradient(end, *batch) for batch in batches(old[0][drawn], old[1][drawn])]
    direction = to_unit_length([torch.stack(parts).sum(0) for parts in zip(*gradients, strict=True)], "global")
    rows = batches(*new)
    behind, ahead = (_losses(start, rows, [step * part for part in direction]) for step in (-_STEP, _STEP))
    return ((behind - ahead) / (2 * _STEP)).cpu().numpy()


def _losses(network: Network, batches: list[Labelled], move: list[Tensor]) -> Tensor:
    moved = {name: weight.detach() + part for (name, weight), part in zip(network.weights.items(), move, strict=True)}
    each = (torch.nn.functional.cross_entropy(network.output_at(moved, x), y, reduction="none") for x, y in batches)
    return torch.cat(list(each))
