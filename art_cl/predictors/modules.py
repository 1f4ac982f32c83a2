"""torch modules: a user's own object, or their factory with a checkpoint."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.components import Component
from art_cl.errors import InputError
from art_cl.models.image_networks import WholeClassifier
from art_cl.models.inference import fast_inference
from art_cl.models.weights import Weights, stated_classes
from art_cl.predictors.images import image_predictor
from art_cl.predictors.numbers import NumberInputs
from art_cl.predictors.predictor import Predictor
from art_cl.seeds import seeded
from art_cl.training.anatomy import as_input, scores_of


def module_predictor(name: str, module: nn.Module, inputs: NumberInputs, **others: Any) -> Predictor:
    """It runs where its weights are, in evaluation mode, and is left in the mode that it came in."""
    device = next(module.parameters(), torch.empty(0)).device
    stated = getattr(getattr(module, "config", None), "id2label", None) or {}
    described = {"labels": tuple(stated[place] for place in sorted(stated)), "device": str(device)} | others
    return inputs.predictor(name, _forward_of(module, device), **described)


def checkpoint_predictor(
    name: str, path: str, model: str, nb_classes: int, numbers: NumberInputs, device: torch.device
) -> Predictor:
    """`nb_classes` is a first guess, since the checkpoint may know fewer or more than the data hold."""
    weights, component = Weights.read(path), Component.of("model", model)
    if component.is_built_in and "whole" in component.values:
        component = component.with_defaults({"whole": True})
    module = _fitting_module(component, weights, numbers.shape, nb_classes).to(device)
    described: Any = {"labels": stated_classes(path), "fingerprint": weights.fingerprint}
    if isinstance(module, WholeClassifier) and module.processing and not numbers.is_stated:
        return image_predictor(name, module.network, module.folder, **described)
    stated = weights.fitted_to(module).normalisation
    if stated and stated.fits(numbers.shape) and not numbers.is_stated:
        numbers = replace(numbers, normalisation=stated, is_stated=True)
    return module_predictor(
        name, module.network if isinstance(module, WholeClassifier) else module, numbers, **described
    )


def _fitting_module(component: Component, weights: Weights, shape: tuple[int, ...], nb_classes: int) -> nn.Module:
    """The last tensors of a checkpoint tell how many outputs it may have."""
    sizes = [len(tensor) for key, tensor in weights.tensors.items() if key.endswith(("weight", "bias")) and tensor.ndim]
    failures = []
    for count in dict.fromkeys([nb_classes, *sizes[-1:], *sorted(set(sizes))[:4]]):
        with seeded(0):
            module = component.build_model(shape, count)
        if not isinstance(module, nn.Module):
            raise InputError(f"The model {component.name} gave a {type(module).__name__}, not a torch.nn.Module.")
        try:
            weights.load_into(module)
        except InputError as error:
            failures.append(error)
        else:
            return module
    raise failures[0]


def _forward_of(module: nn.Module, device: torch.device) -> Callable[[np.ndarray], Tensor]:
    def forward(x: np.ndarray) -> Tensor:
        training = [layer for layer in module.modules() if layer.training]
        try:
            with fast_inference(device):
                return scores_of(module.eval()(as_input(module, torch.as_tensor(x, device=device))), len(x))
        finally:
            for layer in training:
                layer.training = True

    return forward
