"""The hooks through which a learner takes part in training."""

from typing import Any

from torch import Tensor

from art_cl.learners.network import Network


class Learner:
    """Override the hooks you need, in the order they are listed.

    Keep settings and memory in attributes made of tensors, numbers, lists and dicts, and create the memory in
    `reset`: saving, loading and cloning then need no code. Draw random numbers from torch's global generator,
    which the classifier seeds.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every task and keep the settings."""

    def before_step(self, network: Network) -> None:
        """A training step is about to begin."""

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        """A term to add to the loss of the batch `x`, for which the model gave `output`."""
        return None

    def adjust_gradients(self, network: Network, x: Tensor) -> None:
        """Edit the gradients of the batch `x` in place. Autograd is off."""

    def after_step(self, network: Network) -> None:
        """The optimiser has moved the weights; the gradients are still there. Autograd is off."""

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        """Remember the finished task from its training rows. The model is in evaluation mode."""

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def name(self) -> str:
        return type(self).__name__

    def __add__(self, other: "Learner") -> "Combined":
        return Combined(self, other)


class FineTuning(Learner):
    """Does nothing to keep old tasks."""


class Combined(Learner):
    """Several learners at once, each hook in the order given: `EWC(500) + Replay(100)`."""

    def __init__(self, *parts: Learner) -> None:
        self.parts = parts

    def reset(self) -> None:
        for part in self.parts:
            part.reset()

    def before_step(self, network: Network) -> None:
        for part in self.parts:
            part.before_step(network)

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        terms = [term for part in self.parts if (term := part.extra_loss(network, x, output)) is not None]
        return sum(terms[1:], terms[0]) if terms else None

    def adjust_gradients(self, network: Network, x: Tensor) -> None:
        for part in self.parts:
            part.adjust_gradients(network, x)

    def after_step(self, network: Network) -> None:
        for part in self.parts:
            part.after_step(network)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        for part in self.parts:
            part.end_task(network, x, y)

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self.parts, state["parts"], strict=True):
            part.load_state_dict(saved)

    @property
    def name(self) -> str:
        return " + ".join(part.name for part in self.parts)
