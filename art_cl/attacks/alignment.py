"""The cosine between two weight gradients, and its gradient with respect to the rows behind one of them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from art_cl.training.network import Network

COSINES = ("per-tensor", "global")
_TINY = 1e-15


def weight_gradient(network: Network, x: Tensor, y: Tensor, create_graph: bool = False) -> tuple[Tensor, ...]:
    loss = network.loss(network(x), y)
    return torch.autograd.grad(loss, [*network.weights.values()], create_graph=create_graph, materialize_grads=True)


def to_unit_length(gradient: Sequence[Tensor], cosine: str) -> list[Tensor]:
    """Scale each tensor, or all of them together, to length 1."""
    lengths = _inner_products(gradient, gradient, cosine).sqrt().clamp_min(_TINY)
    return [part / length for part, length in zip(gradient, lengths, strict=True)]


def cosine_slope(gradient: Sequence[Tensor], target: Sequence[Tensor], cosine: str) -> list[Tensor]:
    """∂cos/∂g = (t − g · ⟨g, t⟩/‖g‖²) / ‖g‖ for a unit target t, which spares autograd several passes."""
    squares = _inner_products(gradient, gradient, cosine)
    inverse = torch.where(squares > _TINY**2, squares.rsqrt(), 0.0)
    along = _inner_products(gradient, target, cosine) * inverse * inverse
    return [
        torch.addcmul(aim, part, -along[i]).mul_(inverse[i])
        for i, (part, aim) in enumerate(zip(gradient, target, strict=True))
    ]


def alignment_gradient(network: Network, x: Tensor, y: Tensor, target: Sequence[Tensor], cosine: str) -> Tensor:
    """The gradient, with respect to `x`, of the cosine between the rows' weight gradient and the unit `target`."""
    x = x.detach().requires_grad_()
    gradient = weight_gradient(network, x, y, create_graph=True)
    with torch.no_grad():
        slope = cosine_slope(gradient, target, cosine)
    live = [i for i, part in enumerate(gradient) if part.requires_grad]
    return torch.autograd.grad([gradient[i] for i in live], x, [slope[i] for i in live], materialize_grads=True)[0]


def stacked_alignment_gradients(
    network: Network, x: Tensor, y: Tensor, target: Sequence[Tensor], cosine: str
) -> Tensor:
    """`alignment_gradient` for several batches, stacked along a first axis, in as many kernel launches as one."""

    def one_batch(rows: Tensor, labels: Tensor, aim: Sequence[Tensor]) -> Tensor:
        def gradient_of(at: Tensor) -> list[Tensor]:
            return list(
                torch.func.grad(lambda weights: network.loss(network(at, weights), labels))(network.weights).values()
            )

        gradient, pull_back = torch.func.vjp(gradient_of, rows)[:2]
        return pull_back(cosine_slope(gradient, aim, cosine))[0]

    with torch.no_grad():
        return torch.func.vmap(one_batch)(x, y, list(target))


def _inner_products(first: Sequence[Tensor], second: Sequence[Tensor], cosine: str) -> Tensor:
    each = torch.stack([a.flatten() @ b.flatten() for a, b in zip(first, second, strict=True)])
    return each if cosine == "per-tensor" else each.sum().expand_as(each)
