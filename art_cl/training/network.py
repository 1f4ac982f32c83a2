"""A model with its loss, as learners and attacks see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from art_cl.errors import InputError, check_name
from art_cl.torch_internals import has_hooks
from art_cl.training.anatomy import named_tensors, scores_of
from art_cl.training.heads import Heads

PRECISIONS = ("float32", "bfloat16")
SILENCED = -1e4
"""The logit of an output that does not compete. It is finite, so that a probability of 0 times it is 0."""

Labelled = tuple[Tensor, Tensor]
Labels = TypeVar("Labels", Tensor, np.ndarray)


class Network:
    """A model with its loss and heads, as learners see it. `weights` holds the trainable parameters by name.

    Labels are class indices, shape (n,), or probabilities, shape (n, classes).

    :param model: the module.
    :param loss: its training loss.
    :param nb_classes: the number of outputs.
    :param precision: `float32`, or `bfloat16` to run the products in that type.
    :param heads: which classes compete. With a head a task, a labelled sample goes to its label's head.
    :param task: the head for samples without labels, counting from 0; by default the latest.
    """

    def __init__(
        self,
        model: nn.Module,
        loss: nn.Module,
        nb_classes: int,
        precision: str = "float32",
        heads: Heads | None = None,
        task: int | None = None,
    ) -> None:
        check_name("precision", precision, PRECISIONS)
        self.model = model
        self.criterion = loss
        self.nb_classes = nb_classes
        self.bfloat16 = precision == "bfloat16"
        self.weights: dict[str, Tensor] = {name: w for name, w in model.named_parameters() if w.requires_grad}
        first = next(model.parameters(), torch.empty(0))
        self.device, self.dtype = first.device, first.dtype
        self.heads = heads or Heads()
        self._finished: dict[int, list[Tensor | slice]] = {}
        if self.heads.classes:
            self._head_of = torch.as_tensor(self.heads.head_of(nb_classes), device=self.device)
            latest = len(self.heads.classes) - 1
            self._head = 0 if self.heads.scenario == "class" else latest if task is None else task

    def __call__(self, x: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
        """The model's output, at its own weights or, differentiably, at `weights`."""
        x = x.clone()  # a model may work in place, and these may be the caller's own samples
        with self.autocast():
            output = self.model(x) if weights is None else torch.func.functional_call(self.model, weights, (x,))
        return scores_of(output, len(x), self.nb_classes).to(self.dtype)

    def autocast(self) -> torch.autocast:
        """:return: the context for its precision, without the cache of cast weights that a CUDA graph cannot keep."""
        return torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def loss(self, output: Tensor, y: Tensor) -> Tensor:
        """Compute the training loss, with the labels in the form that ART would give it.

        :param output: what the model gave for a batch.
        :param y: their labels, shape (n,).
        :return: a scalar.
        """
        if output.ndim == 3:  # an ensemble's members, side by side
            return torch.stack([self.loss(member, y) for member in output.unbind(2)]).mean()
        if isinstance(self.criterion, nn.CrossEntropyLoss):
            output = self.within_head(output, y)
            return self.criterion(output, y) if y.ndim == 1 else self._soft_loss(output, self.target(y))
        if isinstance(self.criterion, nn.NLLLoss | nn.MultiMarginLoss):
            return self.criterion(output, class_of(y))
        target = self.probabilities(y)
        return self.criterion(output, target[:, 1:] if output.shape[1] == 1 else target)

    def _soft_loss(self, output: Tensor, y: Tensor) -> Tensor:
        """torch weighs and ignores classes otherwise for probabilities than for indices. This does as for indices."""
        loss = self.criterion
        assert isinstance(loss, nn.CrossEntropyLoss)
        if loss.weight is None and loss.ignore_index < 0:
            return loss(output, y)
        each = functional.cross_entropy(output, y, loss.weight, reduction="none", label_smoothing=loss.label_smoothing)
        counted = (y.argmax(1) != loss.ignore_index).to(each.dtype)
        total = (each * counted).sum()
        sample_weights = counted if loss.weight is None else counted * (y @ loss.weight.to(y))
        return total if loss.reduction == "sum" else total / sample_weights.sum()

    def logits(self, output: Tensor, y: Tensor | None = None) -> Tensor:
        """Read the samples' own head.

        :param output: what the model gave for a batch.
        :param y: their labels, shape (n,).
        :return: one logit a class, silenced outside that head.
        """
        return self.within_head(self.all_logits(output), y)

    def all_logits(self, output: Tensor) -> Tensor:
        """Read every head, also of a binary model with a single output.

        :param output: what the model gave for a batch.
        :return: one logit a class.
        """
        if isinstance(self.criterion, nn.BCELoss):
            output = torch.logit(output, eps=1e-7)
        return functional.pad(output, (1, 0)) if output.shape[1] == 1 else output

    def within_head(self, scores: Tensor, y: Tensor | None = None, others: float = SILENCED) -> Tensor:
        """Silence the classes that do not compete for these samples.

        :param scores: shape (n, classes).
        :param y: the samples' labels, which choose their heads.
        :param others: the value for the silenced classes.
        :return: scores of that shape.
        """
        if not self.heads.classes:
            return scores
        head = self._head if y is None else self._head_of[class_of(y)][:, None]
        return scores.masked_fill(self._head_of != head, others)

    def finished_heads(self, tasks: int) -> list[Tensor | slice]:
        """Find the outputs of each finished head.

        :param tasks: after how many tasks.
        :return: indices into the logits, kept on the device.
        """
        if tasks not in self._finished:
            self._finished[tasks] = [
                head if isinstance(head, slice) else torch.tensor(head, device=self.device)
                for head in self.heads.finished(tasks)
            ]
        return self._finished[tasks]

    def probabilities(self, y: Tensor) -> Tensor:
        """Turn labels into probabilities.

        :param y: class indices or probabilities.
        :return: shape (n, classes).
        """
        if y.ndim == 1:
            y = y[:, None] == torch.arange(self.nb_classes, device=y.device)
        return y.to(self.dtype)

    def target(self, y: Tensor) -> Tensor:
        """As `probabilities`, but smoothed labels stay within each sample's head.

        :param y: class indices or probabilities.
        :return: shape (n, classes).
        """
        if y.ndim == 1 or not self.heads.classes:
            return self.probabilities(y)
        return functional.normalize(self.within_head(y, y, others=0.0), p=1)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """:return: a context in which dropout is off and BatchNorm learns nothing. Each layer's mode is put back."""
        modes = [(layer, layer.training) for layer in self.model.modules()]
        cudnn = torch.backends.cudnn.enabled
        self.model.eval()
        # cuDNN cannot differentiate a recurrent layer in evaluation mode.
        torch.backends.cudnn.enabled = cudnn and not any(isinstance(layer, nn.RNNBase) for layer, _ in modes)
        try:
            with torch.compiler.set_stance("force_eager"):  # compiled code has no second derivative, and skips hooks
                yield
        finally:
            torch.backends.cudnn.enabled = cudnn
            for layer, training in modes:
                layer.training = training

    def output_at(self, stored: dict[str, Tensor], x: Tensor) -> Tensor:
        """Run the model as it once was. Unlike `functional_call`, this bears DataParallel and TorchScript.

        :param stored: what `snapshot` returned.
        :param x: samples, shape `(n, *input_shape)`.
        :return: its output.
        """
        tensors = named_tensors(self.model)
        present = {name: tensors[name].data for name in stored}
        try:
            for name, value in stored.items():
                tensors[name].data = value
            with torch.no_grad(), self.evaluating():
                return self(x).detach()  # TorchScript can record a graph even without autograd
        finally:
            for name, value in present.items():
                tensors[name].data = value

    def counterparts(self, stored: dict[str, Tensor], owner: str) -> dict[str, Tensor]:
        """Find the model's tensors for those that a learner stored.

        :param stored: tensors by name.
        :param owner: the learner's name, for the error.
        :return: the model's, which may have grown.
        :raises InputError: if one is gone or has shrunk.
        """
        tensors = named_tensors(self.model)
        for name, old in stored.items():
            new = tensors.get(name)
            if new is None or new.ndim != old.ndim or any(map(int.__lt__, new.shape, old.shape)):
                raise InputError(
                    f"{owner} remembers the weight {name} of shape {tuple(old.shape)}, which the model no longer has, "
                    "so it could not protect earlier tasks; keep the layers that it knows, or call learner.reset()."
                )
        return {name: tensors[name].detach() for name in stored}

    def snapshot(self) -> dict[str, Tensor]:
        """:return: a copy of the model's tensors, for `output_at`."""
        return {name: weight.detach().clone() for name, weight in self.weights.items()}

    def is_hooked(self) -> bool:
        """:return: whether hooks watch the model, which an engine must then call as it is."""
        return any(map(has_hooks, self.model.modules())) or any(map(has_hooks, self.weights.values()))

    def flat_weights(self) -> Tensor:
        """:return: all trainable weights in one vector."""
        return torch.cat([weight.detach().flatten() for weight in self.weights.values()])

    def gradient(self, name: str) -> Tensor:
        """Find the gradient of one weight, to edit in place.

        :param name: the weight's.
        :return: zeros if the batch did not reach it.
        """
        weight = self.weights[name]
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        return weight.grad


def class_of(y: Labels) -> Labels:
    return y if y.ndim == 1 else y.argmax(1)
