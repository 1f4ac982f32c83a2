"""Any chain of ART preprocessors as one differentiable function of tensors."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from art.defences.preprocessor.preprocessor import Preprocessor, PreprocessorPyTorch
from art.estimators.classification import PyTorchClassifier
from art.preprocessing.standardisation_mean_std import StandardisationMeanStdPyTorch
from torch import Tensor, nn

from art_cl.estimators.input_scale import InputScale
from art_cl.estimators.on_device import twin_of
from art_cl.training.anatomy import as_input
from art_cl.training.network import Labelled, Network
from art_cl.training.streams import Stream, as_tensor


class Steps:
    """What surrounds a classifier's network: its input's form, its preprocessors and its postprocessors.

    Of `all` preprocessors, some act in `training` and some in `prediction`.
    """

    def __init__(self, classifier: PyTorchClassifier) -> None:
        self.input_shape, self.device = tuple(classifier.input_shape), classifier.device
        self.clip_values, self.channels_first = classifier.clip_values, classifier.channels_first
        self.defences, self.scale = list(classifier.preprocessing_defences or ()), classifier.preprocessing
        self.postprocessors = list(classifier.postprocessing_defences or ())

    @property
    def all(self) -> list[Preprocessor]:
        return [step for step in (*self.defences, self.scale) if step is not None and not _is_identity(step)]

    @property
    def training(self) -> list[Preprocessor]:
        return [step for step in self.all if step.apply_fit]

    @property
    def prediction(self) -> list[Preprocessor]:
        return [step for step in self.all if step.apply_predict]

    @property
    def arguments(self) -> dict[str, Any]:
        """For another classifier with the same surroundings."""
        steps = {"preprocessing_defences": self.defences, "postprocessing_defences": self.postprocessors}
        form = {"clip_values": self.clip_values, "channels_first": self.channels_first, "device": self.device}
        return {"preprocessing": self.scale, **steps, **form}

    def without_defences(self) -> "Steps":
        bare = copy.copy(self)
        bare.defences = []
        return bare

    def as_input(self, model: nn.Module, x: np.ndarray | Tensor) -> Tensor:
        tensor = x.to(self.device) if isinstance(x, Tensor) else to_tensor(x, self.device)
        return (
            tensor if isinstance(self.scale, InputScale) and tensor.dtype == torch.float64 else as_input(model, tensor)
        )

    def postprocessed(self, scores: np.ndarray) -> np.ndarray:
        for step in self.postprocessors:
            scores = step(scores.copy()) if step.apply_predict else scores
        return scores

    def for_training(self, network: Network, x: Any, y: Tensor) -> tuple[Any, Tensor]:
        """ART's steps take one-hot labels, and may soften them or add samples."""
        if not self.training:
            return x, y
        if isinstance(x, Stream) and not any(step.apply_fit for step in self.defences):
            return x.then(lambda some: preprocess(self.training, some)[0]), y
        x, labels = preprocess(self.training, as_tensor(x), network.probabilities(y))
        assert labels is not None
        return x, labels.to(network.dtype)

    def for_prediction(self, x: Tensor) -> Tensor:
        return preprocess(self.prediction, x)[0]


def to_tensor(array: np.ndarray, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Share memory with `array` where that is possible. Nothing may write to the result."""
    return torch.as_tensor(np.require(array, requirements=["C", "W"]), dtype=dtype, device=device)


def to_tensors(network: Network, x: np.ndarray, labels: np.ndarray) -> Labelled:
    return as_input(network.model, to_tensor(x, network.device)), to_labels(network, labels)


def to_labels(network: Network, labels: np.ndarray) -> Tensor:
    return to_tensor(labels, network.device, torch.int64 if labels.ndim == 1 else network.dtype)


def preprocess(steps: Iterable[Preprocessor], x: Tensor, y: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
    """Run the steps in order. Where one has no gradient, ART's estimate stands in on the way back."""
    dtype = x.dtype
    for step in steps:
        if isinstance(step, InputScale):
            x, y = step.forward(x, y)
        elif isinstance(step, PreprocessorPyTorch):
            exact, new_y = step.forward(x.clone(), y)  # some steps write to their input
            if x.requires_grad and type(step).estimate_forward is not PreprocessorPyTorch.estimate_forward:
                estimate = step.estimate_forward(x, y)
                exact = exact.detach() + (estimate - estimate.detach())
            x, y = exact.to(dtype), new_y
        elif twin := twin_of(step, x):
            exact, y = twin(step, x.detach(), y)
            x = _EstimatedGradient.apply(x, exact.to(dtype), None)
        else:
            rows, labels = step(_to_array(x), None if y is None else _to_array(y))
            x = _EstimatedGradient.apply(x, to_tensor(rows, x.device, dtype), step)
            y = None if labels is None else torch.tensor(labels, device=x.device)
    return x, y


class _EstimatedGradient(torch.autograd.Function):
    """That of `step`; or without one, as ART does for a step that has no estimate, the gradient passed through."""

    @staticmethod
    def forward(context: Any, before: Tensor, after: Tensor, step: Preprocessor | None) -> Tensor:
        context.before, context.step = before.detach(), step
        return after.view_as(after)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        before = context.before
        # An augmenting step keeps the given samples first, and does not say where the added ones came from.
        gradient = gradient[: len(before)]
        if context.step is None:
            return gradient, None, None
        estimate = context.step.estimate_gradient(_to_array(before), _to_array(gradient))
        return to_tensor(estimate, before.device, before.dtype), None, None


def _to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", copy=True).numpy()


def _is_identity(step: Preprocessor) -> bool:
    return type(step) is StandardisationMeanStdPyTorch and bool(np.all(step.mean == 0) and np.all(step.std == 1))
