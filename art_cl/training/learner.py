"""The hooks through which a learner takes part in training."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from art_cl.errors import InputError
from art_cl.training.network import Network

_STEP_HOOKS = ("before_step", "extra_loss", "adjust_gradients", "after_step")


class Quadratic(NamedTuple):
    """½ · strength · Σ importance · (θ − anchor)², by weight name. Each step adds −g·Δθ to `path`.

    `replay(count)` draws remembered samples, whose mean loss is added.
    """

    strength: float = 0.0
    importance: Mapping[str, Tensor] = {}
    anchor: Mapping[str, Tensor] = {}
    path: Mapping[str, Tensor] = {}
    replay: Callable[[int], Sequence[Tensor]] | None = None


class Learner:
    """Override the hooks you need, in the order they are listed.

    Keep settings and memory in attributes made of tensors, numbers, lists and dicts, and create the memory in
    `reset`: saving, loading and cloning then need no code. Draw random numbers from torch's global generator,
    which the classifier seeds.

    A class whose step hooks only queue the same tensor operations each time, and change no attribute, may say
    `capturable = True`. On a GPU they then run in a CUDA graph.
    """

    capturable: ClassVar[bool] = True
    solves: ClassVar[bool] = False  # for its head, in closed form
    votes: ClassVar[bool] = False  # so that its answers have a radius

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every task and keep the settings."""

    def attach(self, model: nn.Module) -> None:
        """Called when it is given to a classifier, maybe more than once.

        :param model: the classifier's.
        """

    def takes_steps(self, network: Network) -> bool:
        """Called before a task.

        :param network: the model that is being trained, with its loss and heads.
        :return: whether the task is trained at all before it ends.
        """
        return True

    def adapt(self, network: Network) -> None:
        """Training is about to begin, on a model that may have changed. Fit the memory to it, or raise.

        :param network: the model that is being trained, with its loss and heads.
        """

    def before_step(self, network: Network) -> None:
        """A training step is about to begin.

        :param network: the model that is being trained, with its loss and heads.
        """

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        """Add to the loss of a batch.

        :param network: the model that is being trained, with its loss and heads.
        :param x: samples, shape `(n, *input_shape)`.
        :param output: what the model gave for a batch.
        :return: a scalar, or None.
        """
        return None

    def adjust_gradients(self, network: Network, x: Tensor) -> None:
        """Edit the gradients of the batch `x` in place. Autograd is off.

        :param network: the model that is being trained, with its loss and heads.
        :param x: samples, shape `(n, *input_shape)`.
        """

    def after_step(self, network: Network) -> None:
        """The optimiser has moved the weights; the gradients are still there. Autograd is off.

        :param network: the model that is being trained, with its loss and heads.
        """

    def check_task_can_end(self) -> None:
        """Raise if ending the task now would leave it unprotected."""

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        """Remember the finished task from its training samples. The model is in evaluation mode.

        :param network: the model that is being trained, with its loss and heads.
        :param x: samples, shape `(n, *input_shape)`.
        :param y: their labels, shape (n,).
        """

    def quadratic(self) -> Quadratic:
        """:return: all that this class's step hooks do, for engines that do it themselves."""
        return Quadratic()

    @property
    def is_quadratic(self) -> bool:
        """Whether `quadratic` still tells the whole story, which a subclass with other step hooks ends."""
        return self._has_step_hooks_of_who_declared("quadratic")

    @property
    def watches_steps(self) -> bool:
        """Whether its memory may depend on how a task was trained, and not only on the samples and the result."""
        return not self.is_quadratic or type(self).after_step is not Learner.after_step

    @property
    def can_be_captured(self) -> bool:
        return self.capturable and self._has_step_hooks_of_who_declared("capturable")

    def _has_step_hooks_of_who_declared(self, name: str) -> bool:
        kind = type(self)
        declarer = next(parent for parent in kind.__mro__ if name in vars(parent))
        return all(getattr(kind, hook) is getattr(declarer, hook) for hook in _STEP_HOOKS)

    @property
    def reads_batch(self) -> bool:
        return not self.is_quadratic

    def state_dict(self) -> dict[str, Any]:
        """:return: the settings and the memory; by default all attributes."""
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the settings and the memory.

        :param state: what `state_dict` returned.
        """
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
        if any(part.solves for part in parts):
            raise InputError("A learner in closed form takes no training steps, so no other can be added to it.")
        self.parts = parts

    def attach(self, model: nn.Module) -> None:
        for part in self.parts:
            part.attach(model)

    def reset(self) -> None:
        for part in self.parts:
            part.reset()

    def adapt(self, network: Network) -> None:
        for part in self.parts:
            part.adapt(network)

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

    def check_task_can_end(self) -> None:
        for part in self.parts:
            part.check_task_can_end()

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        for part in self.parts:
            part.end_task(network, x, y)

    def quadratic(self) -> Quadratic:
        penalty, replay = (part.quadratic() for part in sorted(self.parts, key=lambda part: part.reads_batch))
        return penalty._replace(replay=replay.replay)

    @property
    def is_quadratic(self) -> bool:
        """Only for one penalty with one replay."""
        are_plain = all(part.is_quadratic and not isinstance(part, Combined) for part in self.parts)
        return type(self) is Combined and are_plain and sorted(part.reads_batch for part in self.parts) == [False, True]

    @property
    def can_be_captured(self) -> bool:
        return type(self) is Combined and all(part.can_be_captured for part in self.parts)

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self.parts, state["parts"], strict=True):
            part.load_state_dict(saved)

    @property
    def reads_batch(self) -> bool:
        return any(part.reads_batch for part in self.parts)

    @property
    def name(self) -> str:
        return " + ".join(part.name for part in self.parts)
