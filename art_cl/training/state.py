"""A network in training, with all that its next step depends on."""

import copy
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from art_cl.errors import InputError, RunError
from art_cl.progress import Tick, silent
from art_cl.seeds import derive_seed, seeded
from art_cl.training.agreement import check_agrees
from art_cl.training.anatomy import copy_model, frozen_norms, named_tensors
from art_cl.training.batches import SAMPLES_AT_ONCE, Augment, Batches, shuffled_batches
from art_cl.training.engines import check_unhindered, choose_engine, train_epoch
from art_cl.training.graphs import LEAST_STEPS
from art_cl.training.heads import Heads
from art_cl.training.history import History
from art_cl.training.learner import Learner
from art_cl.training.network import Labelled, Network, class_of
from art_cl.training.outside_steps import unwatched
from art_cl.training.rates import note_rates


class Preprocessing(Protocol):
    """What happens to samples on their way to the model. Both are differentiable."""

    def for_training(self, network: Network, x: Tensor, y: Tensor) -> Labelled: ...

    def for_prediction(self, x: Tensor) -> Tensor: ...


class Scheduler(Protocol):
    def step(self) -> None: ...


@dataclass
class TrainingState:
    """Takes tensors on the model's device, before preprocessing."""

    model: nn.Module
    loss: nn.Module
    optimizer: Optimizer | None
    nb_classes: int
    learner: Learner
    history: History
    preprocessing: Preprocessing
    augment: Augment | None = None
    precision: str = "float32"
    engine: str = "auto"

    @property
    def takes_steps(self) -> bool:
        return self.learner.takes_steps(self.network())

    def network(self, precision: str | None = None, task: int | None = None) -> Network:
        return Network(self.model, self.loss, self.nb_classes, precision or self.precision, self.history.heads, task)

    def network_for(self, y: Tensor, precision: str | None = None) -> Network:
        """With the heads that it will have in a task of these labels."""
        return Network(self.model, self.loss, self.nb_classes, precision or self.precision, self.heads_with(y))

    def fork(self) -> Self:
        """A copy that shares nothing with this one."""
        memo: dict[int, Any] = {}
        copy_model(self.model, self.optimizer, memo)
        return copy.deepcopy(self, memo)

    def heads_with(self, y: Tensor) -> Heads:
        """The heads, were these labels part of the present task."""
        history = self.history
        if history.heads.shared or history.classes_declared:
            return history.heads
        return history.heads.including(history.tasks_seen, class_of(y).unique().tolist())

    def begin_task(self, classes: Iterable[int]) -> None:
        self.history.heads = self.history.heads.including(self.history.tasks_seen, classes)
        self.history.classes_declared = True

    def fit(
        self,
        x: Tensor,
        y: Tensor,
        batch_size: int,
        nb_epochs: int,
        *,
        training_mode: bool = True,
        drop_last: bool = False,
        scheduler: Scheduler | None = None,
        progress: Tick = silent,
    ) -> float:
        """Returns the last epoch's mean loss."""
        self._take_classes(y)
        stream, loss = self.history.stream, float("nan")
        network = self.begin_steps()
        # A generator of its own, so that dropout and replay cannot change which batches come.
        order = torch.Generator().manual_seed(derive_seed(*stream, "order"))
        with seeded(derive_seed(*stream), network.device):
            x, y = self.preprocessing.for_training(network, x, y)
            for epoch in range(1, nb_epochs + 1):
                batches = shuffled_batches(len(x), batch_size, drop_last, order, network.device)
                when = f"epoch {epoch} of task {self.history.tasks_seen + 1}"
                loss = self.take_steps(network, x, y, batches, when, training_mode)
                self.advance(scheduler, loss)
                progress(epoch / nb_epochs)
        return loss

    def begin_steps(self) -> Network:
        """Make the learner ready for the model as it is now, and move on to a new random stream."""
        network = self._followed(self.network())
        note_rates(self._optimizer, new_task=self.history.fits_in_task == 0)
        self.history.fits_in_task += 1
        return network

    def take_steps(
        self, network: Network, x: Tensor, y: Tensor, batches: list[Tensor], when: str, training_mode: bool = True
    ) -> float:
        """One step for each batch of indices into preprocessed samples. Returns the mean loss."""
        self.model.train(training_mode)
        for layer in frozen_norms(self.model, self._optimizer):
            layer.eval()
        self._optimizer.zero_grad()  # also those of layers frozen since the last epoch
        epoch = Batches(x, y, batches, self.augment)
        with unwatched(self._optimizer):
            engine = choose_engine(self.engine, network, self.learner, self._optimizer)
            work = self.learner.name, type(self.optimizer).__name__, self.history.tasks_seen > 0
            check_agrees(engine, work, network, partial(self._first_move, epoch))
            total = self._run(engine, network, epoch)
        if not sum((weight.detach().sum() for weight in network.weights.values()), total).isfinite():
            raise RunError(f"The loss turned NaN or infinite in {when}; lower the learning rate or the penalty.")
        return float(total) / len(batches)

    def planned_engine(self, x: Tensor, y: Tensor, stacks: bool = False) -> str:
        """The engine for a whole run. Only steps on some samples can show if a graph works."""
        with unwatched(self._optimizer):
            engine = choose_engine(self.engine, self.network(), self.learner, self._optimizer, stacks)
        if engine != "graph":
            return engine
        trial = self.fork()
        with seeded(0, x.device):
            batches = [torch.arange(len(x), device=x.device)] * LEAST_STEPS
            trial.take_steps(trial.begin_steps(), x, y, batches, "a trial of the engine")
        return trial.history.engine or engine

    def _run(self, engine: str, network: Network, batches: Batches) -> Tensor:
        with torch.enable_grad():
            total, hindrance = train_epoch(engine, network, self.learner, self._optimizer, batches)
        check_unhindered(self.engine, hindrance)
        self.history.engine = "autograd" if hindrance else engine
        return total

    def _first_move(self, batches: Batches, engine: str) -> Tensor:
        """How far a few steps on the first batch move each weight of a copy."""
        trial = self.fork()
        network = trial.network()
        start = network.flat_weights()
        with seeded(0, network.device):
            trial._run(engine, network, batches._replace(indices=batches.indices[:1] * LEAST_STEPS))
        return network.flat_weights() - start

    def advance(self, scheduler: Scheduler | None, loss: float) -> None:
        """Tell the scheduler that an epoch is over."""
        if isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step(loss if scheduler.mode == "min" else -loss)
        elif scheduler is not None:
            scheduler.step()
        note_rates(self._optimizer)

    def end_task(self, x: Tensor, y: Tensor) -> None:
        history = self.history
        self._take_classes(y)
        network = self._followed(self.network("float32"))
        self.learner.check_task_can_end()
        with seeded(derive_seed(history.seed, history.tasks_seen, "end"), network.device), network.evaluating():
            self.learner.end_task(network, *self.preprocessing.for_training(network, x, y))
        if self.optimizer is not None and history.fits_in_task:
            note_rates(self.optimizer)
        history.tasks_seen += 1
        history.fits_in_task = 0
        history.classes_declared = False

    @torch.no_grad()
    def logits(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        """As in prediction; within the head of each sample's label, if those are given."""
        network = self.network()
        with network.evaluating():
            outputs = [network(self.preprocessing.for_prediction(rows)) for rows in x.split(SAMPLES_AT_ONCE)]
        return network.logits(torch.cat(outputs), y)

    def state_dict(self) -> dict[str, Any]:
        """As in torch, the tensors are not copies."""
        history = self.history
        history.follow(self.model, self.optimizer, self.learner)
        return {
            "parts": self._part_names(),
            "model": self.model.state_dict(),
            "optimizer": self.optimizer and self.optimizer.state_dict(),
            "learner": self.learner.state_dict(),
            "position": [history.seed, self.precision, history.tasks_seen, history.fits_in_task],
            "heads": asdict(history.heads),
            "classes_declared": history.classes_declared,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state, history = copy.deepcopy(state), self.history
        heads = Heads(**state.get("heads", {}))
        saved = state["parts"] | {"scenario": heads.scenario}
        for part, name in (self._part_names() | {"scenario": history.heads.scenario}).items():
            if saved[part] != name:
                raise InputError(f"The classifier was saved with the {part} {saved[part]}, not {name}.")
        try:
            self.fork()._load_weights(state)  # a failure must change nothing
        except (RuntimeError, ValueError) as error:
            raise InputError("The classifier was saved with other layers or shapes than this model has.") from error
        self._load_weights(state)
        self.learner.load_state_dict(state["learner"])
        history.seed, self.precision, history.tasks_seen, history.fits_in_task = state["position"]
        history.heads = heads
        history.classes_declared = state.get("classes_declared", False)
        history.tensors = named_tensors(self.model)

    @property
    def _optimizer(self) -> Optimizer:
        if self.optimizer is None:
            raise InputError("Training needs an optimizer, and the classifier was given none.")
        return self.optimizer

    def _take_classes(self, y: Tensor) -> None:
        heads = self.history.heads = self.heads_with(y)
        if self.history.classes_declared and not heads.shared:
            labels = class_of(y).unique().cpu().numpy()
            for label in labels[heads.head_of(self.nb_classes)[labels] < 0]:
                raise InputError(f"Class {label} is not among those that begin_task was given.")

    def _followed(self, network: Network) -> Network:
        if not network.weights:
            raise InputError("The model has no trainable weights.")
        self.history.follow(self.model, self.optimizer, self.learner)
        self.learner.adapt(network)
        return network

    def _load_weights(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        if self.optimizer is not None:
            self.optimizer.load_state_dict(state["optimizer"])

    def _part_names(self) -> dict[str, str]:
        return {"learner": self.learner.name, "optimizer": type(self.optimizer).__name__}
