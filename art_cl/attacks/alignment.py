"""The cosine between two weight gradients, and its slope with respect to the samples behind one of them.

Samples, labels and gradients have a first axis for several batches, each with a target gradient of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from art_cl.attacks.second_order import InputGradientsOnly
from art_cl.training.network import Network
from art_cl.training.perceptrons import Pass, working_type

COSINES = ("per-tensor", "global")
DISTANCE = "distance"  # in place of a cosine: minus half the squared distance, to a target of its own length
_TINY = 1e-15


def weight_gradient(network: Network, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    """Of one batch."""
    loss = network.loss(network(x), y)
    return torch.autograd.grad(loss, [*network.weights.values()], materialize_grads=True)


def pulled_back(
    network: Network, x: Tensor, y: Tensor, slope_at: Callable[[Sequence[Tensor]], Sequence[Tensor]]
) -> Tensor:
    """The samples' gradient of any function of one batch's weight gradient, given that function's slope."""
    x = x.detach().requires_grad_()
    with InputGradientsOnly():
        loss = network.loss(network(x), y)
    gradient = torch.autograd.grad(loss, [*network.weights.values()], create_graph=True, materialize_grads=True)
    pairs = zip(gradient, slope_at([part.detach() for part in gradient]), strict=True)
    outputs, slopes = zip(*((part, slope) for part, slope in pairs if part.requires_grad), strict=True)
    return torch.autograd.grad(outputs, x, slopes, materialize_grads=True)[0]


@contextmanager
def twice_differentiable(network: Network) -> Iterator[None]:
    with network.evaluating(), sdpa_kernel(SDPBackend.MATH):  # the only attention kernel with a second derivative
        yield


def to_unit_length(gradient: Sequence[Tensor], cosine: str) -> list[Tensor]:
    """Scale each tensor, or all of them together, to length 1."""
    if cosine == DISTANCE:
        return list(gradient)
    lengths = _squares(gradient, cosine).sqrt().clamp_min(_TINY)
    return [part / _spread(length, part) for part, length in zip(gradient, lengths, strict=True)]


def cosine_slope(gradient: Sequence[Tensor], target: Sequence[Tensor], cosine: str) -> list[Tensor]:
    """∂cos/∂g = (t − g · ⟨g, t⟩/‖g‖²) / ‖g‖ for a unit target t, which spares autograd several passes."""
    if cosine == DISTANCE:
        return [aim - part for part, aim in zip(gradient, target, strict=True)]
    squares = _squares(gradient, cosine)
    inverse = torch.where(squares > _TINY**2, squares.rsqrt(), 0.0)
    products = [(g * t).reshape(len(g), -1).sum(1, dtype=squares.dtype) for g, t in zip(gradient, target, strict=True)]
    along = _pooled(products, cosine) * inverse * inverse
    along, inverse = along.to(gradient[0].dtype), inverse.to(gradient[0].dtype)
    return [
        torch.addcmul(aim, part, _spread(along[i], part), value=-1).mul_(_spread(inverse[i], part))
        for i, (part, aim) in enumerate(zip(gradient, target, strict=True))
    ]


@dataclass(frozen=True)
class Alignment:
    """The gradient, with respect to samples, of each batch's cosine with the unit vector `target`."""

    network: Network
    target: Sequence[Tensor]
    cosine: str

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.stack([self._of_batch(x[i], y[i], [aim[i, None] for aim in self.target]) for i in range(len(x))])

    def _of_batch(self, x: Tensor, y: Tensor, target: Sequence[Tensor]) -> Tensor:
        def slope_at(gradient: Sequence[Tensor]) -> list[Tensor]:
            return [part[0] for part in cosine_slope([part[None] for part in gradient], target, self.cosine)]

        return pulled_back(self.network, x, y, slope_at)


class VectorisedAlignment(Alignment):
    """All batches in as many kernel launches as one."""

    @torch.no_grad()
    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        network = self.network

        def of_batch(rows: Tensor, labels: Tensor, target: list[Tensor]) -> Tensor:
            def gradient_of(at: Tensor) -> list[Tensor]:
                by_name = torch.func.grad(lambda weights: network.loss(network(at, weights), labels))(network.weights)
                return [part[None] for part in by_name.values()]

            gradient, pull_back = torch.func.vjp(gradient_of, rows)[:2]
            return pull_back(cosine_slope(gradient, [aim[None] for aim in target], self.cosine))[0]

        # vmap must be outermost: inside vjp, torch gets the second derivative of a transformer layer wrong.
        return torch.func.vmap(of_batch)(x.detach(), y, list(self.target))


@dataclass(frozen=True)
class FusedAlignment(Alignment):
    """For a ReLU perceptron. Each batch has `weights` of its own, so that the batches of many models can be joined."""

    weights: Sequence[Tensor]

    @classmethod
    def of(cls, network: Network, target: Sequence[Tensor], cosine: str) -> Self:
        dtype = working_type(network)
        weights = [one.detach().to(dtype).expand(len(target[0]), *one.shape) for one in network.weights.values()]
        return cls(network, [aim.to(dtype) for aim in target], cosine, weights)

    def joined(self, *others: Self) -> Self:
        if not others:
            return self
        target = [torch.cat(parts) for parts in zip(self.target, *(one.target for one in others), strict=True)]
        weights = [torch.cat(parts) for parts in zip(self.weights, *(one.weights for one in others), strict=True)]
        return replace(self, target=target, weights=weights)

    @torch.no_grad()
    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        labels = self.network.target(y.flatten(0, 1)).unflatten(0, y.shape[:2])
        passed = Pass(self.network, self.weights, x.flatten(2).to(self.weights[0].dtype), labels, x.shape[1])
        gradient = [torch.empty_like(aim) for aim in self.target]
        passed.weight_gradients(into=gradient)
        return passed.pulled_back(cosine_slope(gradient, self.target, self.cosine)).to(x.dtype).view_as(x)


def _squares(gradient: Sequence[Tensor], cosine: str) -> Tensor:
    dtype = torch.promote_types(gradient[0].dtype, torch.float32)
    lengths = [torch.linalg.vector_norm(part.reshape(len(part), -1), dim=1, dtype=dtype) for part in gradient]
    return _pooled([length.square() for length in lengths], cosine)


def _pooled(by_tensor: list[Tensor], cosine: str) -> Tensor:
    each = torch.stack(by_tensor)
    return each if cosine == "per-tensor" else each.sum(0).expand_as(each)


def _spread(by_batch: Tensor, like: Tensor) -> Tensor:
    return by_batch.view(-1, *[1] * (like.ndim - 1))
