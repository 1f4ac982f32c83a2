"""What a model's last layer reads."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from art_cl.errors import InputError

FEATURE_LAYER = "<features>"
_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def activations(model: nn.Module, layer: str, batch: Tensor) -> Tensor:
    """The output of a layer. `FEATURE_LAYER` stands for the input of the last linear or convolutional one that runs."""
    if any(isinstance(part, torch.jit.ScriptModule) for part in model.modules()):
        raise InputError("The layers of a TorchScript model cannot be read; use the module that it was made from.")
    seen: list[Tensor] = []

    def keep(value: Tensor) -> None:
        seen[:] = [value.clone()]  # a layer may run more than once, and the next may work in place

    with ExitStack() as hooks, torch.compiler.set_stance("force_eager"):
        if layer == FEATURE_LAYER:
            for part in (part for part in model.modules() if isinstance(part, _WEIGHTED)):
                hooks.enter_context(part.register_forward_pre_hook(lambda _, args: keep(args[0].flatten(1))))
        else:
            hooks.enter_context(model.get_submodule(layer).register_forward_hook(lambda _, __, output: keep(output)))
        model(batch.clone())
    if layer != FEATURE_LAYER and not seen:
        raise InputError(f"The model never runs its layer {layer}.")
    return seen[0] if seen else batch.flatten(1)
