"""The learner's part in steps that others take, as ART's FBF, TRADES and AWP trainers and users' own loops do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakMethod

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from art_cl.errors import InputError
from art_cl.seeds import derive_seed, seeded
from art_cl.training.anatomy import frozen_norms
from art_cl.training.history import History
from art_cl.training.learner import Learner
from art_cl.training.network import Network


class Stepped(Protocol):
    """What a `TrainingState` shows of itself here."""

    model: nn.Module
    optimizer: Optimizer | None
    learner: Learner
    history: History

    def begin_steps(self) -> Network: ...


_WATCHES: "WeakKeyDictionary[Optimizer, Watch]" = WeakKeyDictionary()


def watch(optimizer: Optimizer, state: Callable[[], Stepped]) -> "Watch":
    """Hook into the optimiser's steps, for as long as the owner of the method `state` lives and no other asks."""
    if optimizer not in _WATCHES:
        _WATCHES[optimizer] = Watch()
        _WATCHES[optimizer].attach(optimizer)
    _WATCHES[optimizer].state = WeakMethod(state)
    return _WATCHES[optimizer]


@contextmanager
def unwatched(optimizer: Optimizer) -> Iterator[None]:
    """For the engines, which apply the learner themselves."""
    found = _WATCHES.get(optimizer)
    if found:
        found.detach()
    try:
        yield
    finally:
        if found:
            found.attach(optimizer)


class Watch:
    state: "WeakMethod[Callable[[], Stepped]]"

    def __init__(self) -> None:
        self._step: tuple[Stepped, Network] | None = None
        self._batch: Tensor | None = None
        self._statistics: list[tuple[Tensor, Tensor]] = []

    def attach(self, optimizer: Optimizer) -> None:
        self._hooks = optimizer.register_step_pre_hook(self._before), optimizer.register_step_post_hook(self._after)

    def detach(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._batch, self._statistics = None, []

    def expect(self, batch: Tensor, state: Stepped) -> None:
        """The next step will be on these samples. Its taker may switch frozen layers to training mode on the way."""
        self._batch = batch.detach()
        layers = frozen_norms(state.model, state.optimizer)
        self._statistics = [(buffer, buffer.clone()) for layer in layers for buffer in layer.buffers()]

    def _before(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        owner = self.state()
        if owner is None or (state := owner()).optimizer is not optimizer:
            return None
        _check_outside_step(state, self._batch)
        network = state.begin_steps()
        self._step = state, network
        state.learner.before_step(network)
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            self._join_gradients(state, network)
            return None

        def joined() -> Tensor:
            return closure() + self._join_gradients(state, network)

        return args[:1], kwargs | {"closure": joined}

    def _join_gradients(self, state: Stepped, network: Network) -> Tensor | float:
        """Add the learner's part to the gradients that are there. Returns its part of the loss."""
        learner, extra = state.learner, None
        x = torch.empty(0) if self._batch is None else self._batch
        if learner.reads_batch and len(x) == 0:  # only in the first task, when there is nothing to keep
            return 0.0
        with seeded(derive_seed(*state.history.stream), network.device), torch.enable_grad():
            if learner.reads_batch and (extra := learner.extra_loss(network, x, network(x))) is not None:
                extra.backward()
            with torch.no_grad():
                learner.adjust_gradients(network, x)
        return 0.0 if extra is None else extra.detach()

    @torch.no_grad()
    def _after(self, *_: object) -> None:
        if self._step is not None:
            state, network = self._step
            state.learner.after_step(network)
            for buffer, value in self._statistics:
                buffer.copy_(value)
        self._step, self._batch, self._statistics = None, None, []


def _check_outside_step(state: Stepped, batch: Tensor | None) -> None:
    if not state.history.heads.shared:
        raise InputError(
            f"In the {state.history.heads.scenario} scenario the loss must keep to each sample's head, which a loop "
            "that steps the optimizer itself does not; train with fit, or with a trainer that calls it."
        )
    if batch is None and state.learner.reads_batch and state.history.tasks_seen:
        raise InputError(
            f"{state.learner.name} needs the samples of each step, which it cannot see when your loop steps the "
            "optimizer; call fit on each batch instead."
        )
    if getattr(state.optimizer, "grad_scale", None) is not None:
        raise InputError("The learner cannot work on scaled gradients; call the scaler's unscale_ before its step.")
