"""What the learners share that solve for the last layer, on features that no longer change."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from art_cl.data.lazy import at_once
from art_cl.errors import InputError
from art_cl.training.learner import Learner
from art_cl.training.network import Network

Statistics = dict[str, Tensor]
_WIDEST_WHOLE = 1024  # features
_VOTE_SHARPNESS = 20.0  # of shares of the vote, as logits


class ClosedForm(Learner, ABC):
    """Any trainable layers before the last are trained on the first task, and then stay as they are.

    If it `whitens`, features are centred and whitened as that task's are; and they are scaled to unit length. All that
    is remembered lies in the model's last layer, under the names `remembers`.
    """

    solves = True
    whitens: ClassVar[bool] = True
    remembers: ClassVar[tuple[str, ...]]

    @abstractmethod
    def learnt(self, memory: Statistics, z: Tensor, y: Tensor) -> Statistics:
        """The memory after a task of unit samples and class probabilities. Differentiable in `z`; it starts empty."""

    @abstractmethod
    def scores(self, memory: Statistics, z: Tensor, nb_classes: int) -> Tensor: ...

    def targets(self, network: Network, x: Tensor, y: Tensor) -> Tensor:
        """Make what `learnt` gets beside the features.

        :param network: the model, with its heads.
        :param x: samples, shape `(n, *input_shape)`.
        :param y: their labels.
        :return: by default their class probabilities, shape (n, classes).
        """
        return network.target(y)

    def learnt_beside(self, memory: Statistics, z: Tensor, y: Tensor) -> Callable[[Tensor, Tensor], Statistics]:
        """Prepare to learn a task many times, with different further samples.

        :param memory: before the task.
        :param z: the features of the samples that stay the same.
        :param y: their labels, shape (n,).
        :return: a function from further features and labels to the memory after the task.
        """
        return lambda more, labels: self.learnt(memory, torch.cat([z, more]), torch.cat([y, labels]))

    def attach(self, model: nn.Module) -> None:
        layers = [layer for layer in model.modules() if type(layer) in (nn.Linear, SolvedHead)]
        if not layers:
            raise InputError(f"{self.name} needs a model that ends in an nn.Linear.")
        SolvedHead.take_over(layers[-1], self)

    def takes_steps(self, network: Network) -> bool:
        head = solved_head(network.model)
        assert head is not None
        return not head.is_solved and bool(set(network.weights.values()) - set(head.parameters()))

    def before_step(self, network: Network) -> None:
        if not self.takes_steps(network):
            raise InputError(f"{self.name} takes no training steps here: it learns a task at once, in fit_task.")

    @torch.no_grad()
    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        head = solved_head(network.model)
        assert head is not None
        features, y = head.features_of(network, x), self.targets(network, x, y)
        memory = head.memory
        if not head.is_solved:
            as_they_are = features.new_zeros(features.shape[1]), features.new_empty(0)
            head.centre, head.whitening = _whitening(features, y) if self.whitens else as_they_are
        z = head.unit(features)
        if not z.isfinite().all():
            raise InputError("The features of some samples are NaN or infinite, which would ruin every answer.")
        for name, value in self.learnt(memory, z, y).items():
            setattr(head, name, value.contiguous())  # as when loaded, or the two would round otherwise
        if not torch.allclose(network(x[:2]), head(head.features_of(network, x[:2])), atol=1e-3):
            raise InputError(f"{self.name} needs a model whose output is that of its last nn.Linear.")


class Vote(ClosedForm, ABC):
    """Its answer is a vote, of which one poisoned sample can turn only one voter. Nothing is fitted that they share."""

    whitens = False
    votes = True

    @abstractmethod
    def tally(self, memory: Statistics, z: Tensor, nb_classes: int, slack: float) -> np.ndarray:
        """Bound the votes.

        :param memory: what it has learnt.
        :param z: features of unit length, shape (n, features).
        :param nb_classes: the number of outputs.
        :param slack: how far a product of unit vectors may be off.
        :return: shape (2, n, classes): the fewest and the most that each class can get.
        """

    @staticmethod
    def as_logits(votes: Tensor, voters: int, soft: Tensor | None = None) -> Tensor:
        """Scale the votes.

        :param votes: shape (n, classes).
        :param voters: how many there are.
        :param soft: a smooth form of the votes, which lends them its slope.
        :return: scores of that shape.
        """
        return _VOTE_SHARPNESS / voters * (votes if soft is None else votes + (soft - soft.detach()))


def is_traced(*tensors: Tensor) -> bool:
    """Whether autograd or `torch.export` follows the work on these, so that it must stay in torch's own operations."""
    return torch.compiler.is_exporting() or (torch.is_grad_enabled() and any(one.requires_grad for one in tensors))


class SolvedHead(nn.Linear):
    """A model's last layer. It is the linear one that it was until the first task ends, and then follows `rule`."""

    rule: ClosedForm
    centre: Tensor
    whitening: Tensor

    @classmethod
    def take_over(cls, layer: Any, rule: ClosedForm) -> None:
        """In place, so that the optimiser and the names of the weights stay as they are."""
        if isinstance(layer, cls) and layer.is_solved and layer.rule.state_dict() != rule.state_dict():
            raise InputError(f"The model's head was solved under other settings than {rule.name} has; call reset().")
        layer.__class__, layer.rule = cls, rule
        for name in ("centre", "whitening", *rule.remembers):
            if not hasattr(layer, name):
                layer.register_buffer(name, layer.weight.new_empty(0))

    @property
    def is_solved(self) -> bool:
        return self.centre.numel() > 0

    @property
    def memory(self) -> Statistics:
        return {name: getattr(self, name) for name in self.rule.remembers} if self.is_solved else {}

    def forward(self, input: Tensor) -> Tensor:
        if not self.is_solved:
            return super().forward(input)
        with torch.autocast(input.device.type, enabled=False):
            return self.rule.scores(self.memory, self.unit(input), self.out_features)

    def unit(self, features: Tensor) -> Tensor:
        features = features.to(self.centre)
        if not self.rule.whitens:
            return functional.normalize(features)
        centred, matrix = features - self.centre, self.whitening
        is_whole = matrix.shape[0] == matrix.shape[1]
        return functional.normalize(centred @ matrix if is_whole else centred - centred @ matrix @ matrix.T)

    def features_of(self, network: Network, x: Tensor) -> Tensor:
        """What this layer is given for these samples. Differentiable."""

        def stop(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            raise _Reached(arguments[0])

        def of_batch(rows: Tensor) -> Tensor:
            try:
                network(rows)
            except _Reached as reached:
                return reached.args[0]
            raise InputError("The model never runs its last nn.Linear.")

        with self.register_forward_pre_hook(stop):
            return torch.cat([of_batch(rows) for rows in x.split(at_once(x))]).to(network.dtype)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for name, _ in list(self.named_buffers()):
            setattr(self, name, self.weight.new_empty(0))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        for name, _ in list(self.named_buffers()):  # they grow from task to task
            if prefix + name in state_dict:
                setattr(self, name, torch.empty_like(state_dict[prefix + name], device=self.weight.device))
        super()._load_from_state_dict(state_dict, prefix, *arguments)


class _Reached(Exception):
    """Ends a forward pass at the head, whose scores may cost more than all before it."""


def solved_head(model: nn.Module) -> SolvedHead | None:
    return next((layer for layer in model.modules() if isinstance(layer, SolvedHead)), None)


def _whitening(features: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """By the spread within the classes, shrunk halfway to a sphere, as later classes vary in other directions too.

    For few samples of many features it gives, in place of the square matrix, a narrow U for which that is I − UUᵀ.
    """
    means = y.T @ features / y.sum(0).clamp_min(1e-12)[:, None]
    within = (features - y @ means).double()
    if features.shape[1] <= max(len(features), _WIDEST_WHOLE):
        spread, axes = torch.linalg.eigh(within.T @ within / len(within))
        matrix = axes * (spread + spread.mean()).clamp_min(1e-12).rsqrt()
    else:
        within = within / len(within) ** 0.5
        spread, mixes = torch.linalg.eigh(within @ within.T)
        spread, sphere = spread.clamp_min(1e-18), (spread.sum() / features.shape[1]).clamp_min(1e-12)
        matrix = within.T @ (mixes * ((1 - (sphere / (spread + sphere)).sqrt()) / spread).sqrt())
    return features.mean(0), matrix.to(features).contiguous()
