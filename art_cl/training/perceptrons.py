"""A stack of ReLU perceptrons under cross-entropy, with its derivatives written out.

Every tensor has a first axis for the members of the stack. Weights are listed as matrix, bias, matrix, bias...
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from art_cl.torch_internals import ONEDNN_PAYS, onednn_linear
from art_cl.training.network import Network

_LEAST_FOR_ONEDNN = 2**22  # multiplications


def obstacle(network: Network) -> str | None:
    """What keeps `Pass` from computing exactly what this network does, if anything."""
    weights = list(network.model.parameters())
    if not _is_relu_mlp(network.model):
        return "a plain stack of linear and ReLU layers"
    if not all(w.dtype == torch.float32 and w.requires_grad and w.is_contiguous() for w in weights):
        return "trainable float32 weights"
    if network.is_hooked():
        return "a model without hooks"
    return None if _is_mean_cross_entropy(network.criterion) else "plain cross-entropy"


def working_type(network: Network) -> torch.dtype:
    return torch.bfloat16 if network.bfloat16 else torch.float32


class Pass:
    """Forward and back, for samples (members, n, features) and probabilities `y`. The loss is the sum over `size`.

    `network` lends only its heads.
    """

    def __init__(self, network: Network, weights: Sequence[Tensor], x: Tensor, y: Tensor, size: int) -> None:
        self._matrices, biases, self._size = weights[::2], weights[1::2], size
        self._inputs = [x]
        for matrix, bias in zip(self._matrices[:-1], biases, strict=False):
            self._inputs.append(linear(self._inputs[-1], matrix, bias).relu_())
        logits = linear(self._inputs[-1], *weights[-2:]).flatten(0, 1)
        self.log_p = network.within_head(logits, y.flatten(0, 1)).log_softmax(1, torch.float32).view_as(y)
        self._p = self.log_p.exp()
        self._deltas = [(self._p - y).div_(size).to(x.dtype)]
        for layer in range(len(self._inputs) - 1, 0, -1):
            self._deltas.insert(0, self._gated(linear(self._deltas[0], self._matrices[layer].mT), layer))

    def weight_gradients(self, into: Sequence[Tensor]) -> None:
        for delta, inputs, matrix, bias in zip(self._deltas, self._inputs, into[::2], into[1::2], strict=True):
            linear(delta.mT, inputs.mT, out=matrix)
            torch.sum(delta, 1, out=bias)

    def pulled_back(self, slopes: Sequence[Tensor]) -> Tensor:
        """The gradient, with respect to the samples, of the inner product of the weight gradients with `slopes`."""
        # How the logits move when the weights move along the slopes...
        motion = linear(self._inputs[0], *slopes[:2])
        for layer in range(1, len(self._inputs)):
            carried = linear(self._gated(motion, layer), self._matrices[layer])
            motion = carried.add_(linear(self._inputs[layer], *slopes[2 * layer : 2 * layer + 2]))
        # ...and how the backward pass moves with them.
        centred = motion - (self._p * motion).sum(2, keepdim=True)
        back = centred.mul_(self._p).div_(self._size).to(motion.dtype)
        for layer in reversed(range(len(self._inputs))):
            back = linear(back, self._matrices[layer].mT).add_(linear(self._deltas[layer], slopes[2 * layer].mT))
            back = self._gated(back, layer) if layer else back
        return back

    def _gated(self, values: Tensor, layer: int) -> Tensor:
        return torch.ops.aten.threshold_backward(values, self._inputs[layer], 0)


def linear(x: Tensor, matrix: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """x @ matrixᵀ + bias."""
    is_large = x.shape[1] * x.shape[2] * matrix.shape[1] >= _LEAST_FOR_ONEDNN
    if ONEDNN_PAYS and is_large and x.is_cpu and x.dtype == torch.float32:
        each = [onednn_linear(x[i], matrix[i], None if bias is None else bias[i]) for i in range(len(x))]
        return each[0][None] if len(each) == 1 and out is None else torch.stack(each, out=out)
    product = torch.bmm(x, matrix.mT, out=out)
    return product if bias is None else product.add_(bias[:, None])


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    """A stack of one is the tensor itself, and no copy."""
    return tensors[0].detach()[None] if len(tensors) == 1 else torch.stack([one.detach() for one in tensors])


def _is_relu_mlp(model: nn.Module) -> bool:
    if type(model) is not nn.Sequential:
        return False
    layers = list(model)
    if type(layers[0]) is nn.Flatten and (layers[0].start_dim, layers[0].end_dim) == (1, -1):
        del layers[0]
    expected = [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]
    # The count rules out missing biases and shared weights.
    return list(map(type, layers)) == expected and len(list(model.parameters())) == len(layers) + 1


def _is_mean_cross_entropy(loss: nn.Module) -> bool:
    if type(loss) is not nn.CrossEntropyLoss:
        return False
    return loss.weight is None and loss.reduction == "mean" and loss.label_smoothing == 0 and loss.ignore_index < 0
