"""The mean size of per-sample gradients, which is not the size of a batch's gradient."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from art_cl.training.layer_sums import Elementwise, has_one_line_a_row, has_sums, sums_of
from art_cl.training.network import Network
from art_cl.training.vectorising import can_vectorise

Score = Callable[[Tensor], Tensor]

_MOST_ROWS, _ROW_VALUES_AT_ONCE = 200, 2**17
_GRADIENT_VALUES_AT_ONCE = 2**24


def sample_rows(x: Tensor, count: int) -> Tensor:
    return x[torch.randperm(len(x), device=x.device)[:count]]


def mean_gradient_size(network: Network, x: Tensor, score: Score, size: Elementwise) -> dict[str, Tensor]:
    """For each trainable weight, the mean over the samples of `x` of size(∂ score / ∂ weight).

    `score` turns logits (n, classes) into one number a sample. `size` must be multiplicative, as square and abs are.
    """
    totals = {name: torch.zeros_like(weight) for name, weight in network.weights.items()}
    names = {weight: name for name, weight in network.weights.items()}
    with network.evaluating(), torch.enable_grad():
        for rows in x.split(max(1, min(_MOST_ROWS, _ROW_VALUES_AT_ONCE // x[0].numel()))):
            sums = {names[weight]: total for weight, total in _layer_sums(network, rows, score, size).items()}
            if rest := {name: weight for name, weight in network.weights.items() if name not in sums}:
                sums |= _any_layer_sums(network, rest, rows, score, size)
            for name, total in sums.items():
                totals[name] += total
    return {name: total.div_(len(x)) for name, total in totals.items()}


def _layer_sums(network: Network, x: Tensor, score: Score, size: Elementwise) -> dict[Tensor, Tensor]:
    """For the layers that have a way of their own, and are used once, in one pass for all samples."""
    with _recorded_calls(network.model) as calls:
        total = score(network.logits(network(x))).sum()
    uses = _count_uses(total)
    plain = {
        layer: seen[0]
        for layer, seen in calls.items()
        if len(seen) == 1 and has_one_line_a_row(layer, seen[0][0], len(x)) and uses[layer.weight] == 1
    }
    if not plain:
        return {}
    deltas = torch.autograd.grad(total, [edge for _, edge in plain.values()])
    sums: dict[Tensor, Tensor] = {}
    for (layer, (inputs, _)), delta in zip(plain.items(), deltas, strict=True):
        sums[layer.weight], of_bias = sums_of(layer, inputs.to(network.dtype), delta.to(network.dtype), size)
        if uses[layer.bias] == 1:
            sums[layer.bias] = of_bias
    return sums


@contextmanager
def _recorded_calls(model: nn.Module) -> Iterator[dict[Any, list[tuple[Tensor, GradientEdge]]]]:
    """Each layer's inputs, and its output's place in the graph, which an in-place activation does not move."""
    calls: dict[Any, list[tuple[Tensor, GradientEdge]]] = defaultdict(list)

    def record(layer: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor], output: Tensor) -> None:
        if output.requires_grad:
            calls[layer].append(((args[0] if args else kwargs["input"]).detach(), get_gradient_edge(output)))

    with ExitStack() as hooks:
        for layer in filter(has_sums, model.modules()):
            hooks.enter_context(layer.register_forward_hook(record, prepend=True, with_kwargs=True))
        yield calls


def _count_uses(result: Tensor) -> Counter[Tensor]:
    """How often each trainable weight enters `result`; a tied weight enters more than once."""
    uses: Counter[Tensor] = Counter()
    seen, pending = set(), [result.grad_fn]
    while pending:
        for node, _ in getattr(pending.pop(), "next_functions", ()):
            if hasattr(node, "variable"):
                uses[node.variable] += 1
            elif node not in seen:
                seen.add(node)
                pending.append(node)
    return uses


def _any_layer_sums(
    network: Network, weights: dict[str, Tensor], x: Tensor, score: Score, size: Elementwise
) -> dict[str, Tensor]:
    def sample_score(at: dict[str, Tensor] | None, row: Tensor) -> Tensor:
        return score(network.logits(network(row[None], at))).sum()

    def together(rows: Tensor) -> dict[str, Tensor]:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # vmap warns where it has to loop
            return torch.func.vmap(torch.func.grad(sample_score), in_dims=(None, 0))(weights, rows)

    def one_by_one(rows: Tensor) -> dict[str, Tensor]:
        each = [
            torch.autograd.grad(sample_score(None, row), [*weights.values()], materialize_grads=True) for row in rows
        ]
        return dict(zip(weights, map(torch.stack, zip(*each, strict=True)), strict=True))

    gradients_of = together if can_vectorise("Per-sample gradients", lambda: together(x[:1])) else one_by_one
    sums = {name: torch.zeros_like(weight) for name, weight in weights.items()}
    at_once = max(1, _GRADIENT_VALUES_AT_ONCE // sum(weight.numel() for weight in weights.values()))
    for rows in x.split(at_once):
        for name, gradient in gradients_of(rows).items():
            sums[name] += size(gradient).sum(0)
    return sums
