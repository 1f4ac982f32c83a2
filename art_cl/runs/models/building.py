"""A model component to a module of its own."""

import torch
from torch import nn

from art_cl.components import Component
from art_cl.errors import InputError
from art_cl.training.anatomy import as_input, copy_model, scores_of


def build_model(component: Component, input_shape: tuple[int, ...], nb_classes: int) -> nn.Module:
    model = component.build_model(input_shape, nb_classes)
    if component.is_built_in:
        return model
    if not isinstance(model, nn.Module):
        raise InputError(f"The model {component.name} gave a {type(model).__name__}, not a torch.nn.Module.")
    # A factory may hand out one module, or one backbone, each time; training that would reach later seeds.
    with component.blamed():
        model = copy_model(model).eval()
        with torch.no_grad():
            scores = scores_of(model(as_input(model, torch.zeros(2, *input_shape, dtype=torch.int64))), 2, nb_classes)
        if scores.shape != (2, nb_classes):
            raise InputError(f"two samples gave an output of shape {tuple(scores.shape)}, not (2, {nb_classes})")
    return model
