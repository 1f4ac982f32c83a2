"""What training must know about the models that people really have."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from art_cl.errors import InputError
from art_cl.torch_internals import uncopied_attributes

_EMBEDDINGS = ("Embedding", "EmbeddingBag")


def scores_of(output: Any, nb_samples: int, nb_classes: int | None = None) -> Tensor:
    """The class scores in whatever a model returned, with one line a sample."""
    output = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    if isinstance(output, tuple | list):
        matrices = (part for part in output if isinstance(part, Tensor) and part.ndim == 2)
        fitting = [part for part in matrices if part.shape == (nb_samples, nb_classes or part.shape[1])]
        output = fitting[0] if len(fitting) == 1 else output[0] if len(output) == 1 else None
    if not isinstance(output, Tensor):
        raise InputError(
            "The class scores cannot be told from the rest of the model's output; "
            "wrap the model in a module that returns them alone, or as `.logits`."
        )
    return output.reshape(nb_samples, -1) if output.ndim < 2 else output


def float_type(model: nn.Module) -> torch.dtype:
    return next((weight.dtype for weight in model.parameters()), torch.float32)


def embeds(model: nn.Module) -> bool:
    """Whether it looks anything up in a table: tokens, category codes, or only positions."""
    return any(
        isinstance(layer, nn.Embedding | nn.EmbeddingBag) or getattr(layer, "original_name", "") in _EMBEDDINGS
        for layer in model.modules()
    )


def takes_tokens(model: nn.Module, x: Tensor) -> bool:
    """Whether these whole numbers index an embedding. Otherwise they are values, such as bytes."""
    if x.is_floating_point() or not embeds(model):
        return False
    modes = {layer: layer.training for layer in model.modules()}
    try:
        with torch.no_grad():
            model.eval()(x[:1].to(float_type(model), copy=True))
    except RuntimeError:  # an embedding refuses floats; a model that only embeds positions does not
        return True
    finally:
        for layer, training in modes.items():
            layer.training = training
    return False


def as_input(model: nn.Module, x: Tensor) -> Tensor:
    return x.long() if takes_tokens(model, x) else x.to(float_type(model))


def stepped_weights(optimizer: Optimizer) -> set[Tensor]:
    return {weight for group in optimizer.param_groups for weight in group["params"]}


def frozen_norms(model: nn.Module, optimizer: Optimizer | None) -> list[nn.Module]:
    """The layers with running statistics, in parts of the model of which no weight is trained."""
    weights = model.parameters() if optimizer is None else stepped_weights(optimizer)
    trained = {weight for weight in weights if weight.requires_grad}

    def search(part: nn.Module, frozen: bool) -> list[nn.Module]:
        if own := set(part.parameters()):
            frozen = trained.isdisjoint(own)
        found = [part] if frozen and getattr(part, "running_mean", None) is not None else []
        return found + [layer for child in part.children() for layer in search(child, frozen)]

    has_statistics = any(name.endswith("running_mean") for name, _ in model.named_buffers())
    return search(model, frozen=False) if has_statistics else []


def named_tensors(model: nn.Module) -> dict[str, Tensor]:
    return dict(model.named_parameters()) | dict(model.named_buffers())


def copy_model(model: nn.Module, optimizer: Optimizer | None = None, memo: dict[int, Any] | None = None) -> nn.Module:
    """Copy both into `memo`, so that a deep copy that uses it has an optimiser which trains the new model.

    `deepcopy` alone does not give that for TorchScript, which copies its weights without telling `memo`.
    """
    memo = {} if memo is None else memo
    with torch.no_grad():
        twin = copy.deepcopy(model, memo)
    for old, new in zip(named_tensors(model).values(), named_tensors(twin).values(), strict=True):
        memo[id(old)] = new.requires_grad_(old.requires_grad)
    if optimizer is not None:
        vars(copy.deepcopy(optimizer, memo)).update(copy.deepcopy(uncopied_attributes(optimizer), memo))
    return twin


def grown(old: Tensor, filler: Tensor) -> Tensor:
    """`old`, continued by `filler` to the shape of that."""
    if old.shape == filler.shape:
        return old
    whole = filler.detach().clone()
    whole[tuple(map(slice, old.shape))] = old
    return whole
