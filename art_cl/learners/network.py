"""A model with its loss, as learners and attacks see it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from art_cl.errors import InputError, check_name

PRECISIONS = ("float32", "bfloat16")


class Network:
    """Runs `model` and `loss` on labels that are class indices, shape (n,), or probabilities, shape (n, classes).

    `weights` holds the trainable parameters by name.
    """

    def __init__(self, model: nn.Module, loss: nn.Module, nb_classes: int, precision: str = "float32") -> None:
        check_name("precision", precision, PRECISIONS)
        self.model = model
        self.nb_classes = nb_classes
        self.weights: dict[str, Tensor] = {name: w for name, w in model.named_parameters() if w.requires_grad}
        if not self.weights:
            raise InputError("The model has no trainable weights.")
        first = next(iter(self.weights.values()))
        self.device, self.dtype = first.device, first.dtype
        self.criterion = loss
        self.bfloat16 = precision == "bfloat16"

    def __call__(self, x: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
        """The model's output, at its own weights or at `weights`."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            output = self.model(x) if weights is None else torch.func.functional_call(self.model, weights, (x,))
        return output.to(self.dtype)

    def loss(self, output: Tensor, y: Tensor) -> Tensor:
        """The training loss, with the labels in the form that ART would give it."""
        if isinstance(self.criterion, nn.CrossEntropyLoss):
            return self.criterion(output, y)
        if isinstance(self.criterion, nn.NLLLoss | nn.MultiMarginLoss):
            return self.criterion(output, y if y.ndim == 1 else y.argmax(1))
        target = self.probabilities(y)
        return self.criterion(output, target[:, 1].reshape(output.shape) if _is_single(output) else target)

    def logits(self, output: Tensor) -> Tensor:
        """One logit per class, also for a binary model with a single output."""
        if isinstance(self.criterion, nn.BCELoss):
            output = torch.logit(output, eps=1e-7)
        return nn.functional.pad(output.reshape(-1, 1), (1, 0)) if _is_single(output) else output

    def probabilities(self, y: Tensor) -> Tensor:
        if y.ndim == 1:
            y = y[:, None] == torch.arange(self.nb_classes, device=y.device)
        return y.to(self.dtype)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode, so that dropout is off and BatchNorm learns nothing; each layer's mode is put back."""
        modes = [(layer, layer.training) for layer in self.model.modules()]
        cudnn = torch.backends.cudnn.enabled
        self.model.eval()
        # cuDNN cannot differentiate a recurrent layer in evaluation mode.
        torch.backends.cudnn.enabled = cudnn and not any(isinstance(layer, nn.RNNBase) for layer, _ in modes)
        try:
            yield
        finally:
            torch.backends.cudnn.enabled = cudnn
            for layer, training in modes:
                layer.training = training

    def snapshot(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self.weights.items()}

    def gradient(self, name: str) -> Tensor:
        """The gradient of one weight, to edit in place; zeros if the batch did not reach it."""
        weight = self.weights[name]
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        return weight.grad


def _is_single(output: Tensor) -> bool:
    return output.ndim == 1 or output.shape[1] == 1
