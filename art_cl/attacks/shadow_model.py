"""The attacker's own copy of the victim, on which it tries the coming task."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from art_cl.learners.replay import reservoirs
from art_cl.seeds import seeded
from art_cl.training.batches import shuffled_batches
from art_cl.training.network import Labelled, Network, class_of
from art_cl.training.rates import restore_rates
from art_cl.training.state import TrainingState


@dataclass
class ShadowModel:
    """Trains like the victim, for a given number of steps, on batches that its own seeds choose."""

    state: TrainingState
    batch_size: int

    @classmethod
    def of(cls, victim: TrainingState, batch_size: int, stride: float) -> Self:
        """A copy whose steps are `stride` times as long as the victim's."""
        shadow = cls(victim.fork(), batch_size)
        shadow.scale_rate(stride)
        shadow.state.history.seed = 0  # the victim's is secret
        return shadow

    def scale_rate(self, factor: float) -> None:
        assert self.state.optimizer is not None
        restore_rates(self.state.optimizer, factor)

    def fork(self) -> Self:
        return type(self)(self.state.fork(), self.batch_size)

    @cached_property
    def network(self) -> Network:
        return self.state.network()

    def estimate_memory(self, last_task: Labelled, steps: int, seed: int, earlier: Self | None = None) -> None:
        """Throw away what the victim's learner and optimiser have stored, and rebuild it from the last task's samples.

        `earlier` is a copy of the victim from before that task; without it the memory starts empty.
        """
        state = self.state
        assert state.optimizer is not None
        weights = copy.deepcopy(state.model.state_dict())
        state.learner.reset()
        state.optimizer.state.clear()
        if earlier is not None:
            saved = copy.deepcopy(earlier.state.state_dict())
            state.model.load_state_dict(saved["model"])
            state.optimizer.load_state_dict(saved["optimizer"])
            state.learner.load_state_dict(saved["learner"])
        by_head = self._by_head(last_task)
        for task, rows in by_head:
            if state.learner.watches_steps or task == by_head[-1][0]:  # Adam's moments are those of the last
                self.learn(rows, steps, seed)
            state.model.load_state_dict(weights)
            if state.history.tasks_seen:
                network = state.network("float32", task)
                with seeded(seed, network.device), network.evaluating():
                    state.learner.end_task(network, *self._seen(rows))
                state.model.load_state_dict(weights)

    def replay_from(self, rows: Labelled) -> None:
        """Let any memory of samples hold all of these."""
        with self.network.evaluating():
            for memory in reservoirs(self.state.learner):
                memory.reset()
                memory.memory = len(rows[0])
                memory.end_task(self.network, *self._seen(rows))

    def begin_task(self, y: Tensor) -> None:
        history = self.state.history
        history.heads = self.state.heads_with(y)
        history.classes_declared = True
        vars(self).pop("network", None)

    def learn(self, task: Labelled, steps: int, seed: int, extra: Labelled | None = None, extra_rows: int = 0) -> None:
        """Every batch also gets `extra_rows` samples of `extra`. The seed fixes the task's batches with or without."""
        network, (x, y) = self.state.begin_steps(), task
        order, size = torch.Generator().manual_seed(seed), min(self.batch_size, len(x))
        with seeded(seed, network.device):
            for steps_left in range(steps, 0, -(len(x) // size)):
                drawn = torch.randperm(len(x), generator=order)[: steps_left * size].to(network.device)
                rows = self._seen((x.index_select(0, drawn), y[drawn]))
                batches = shuffled_batches(len(rows[0]), size, True, order, network.device)
                if extra is not None:
                    rows, batches = self._mixed_in(rows, batches, extra, extra_rows)
                self.state.take_steps(network, *rows, batches, "the attacker's lookahead")
        self.state.model.eval()

    def ended(self, *parts: Labelled) -> Self:
        """A copy whose learner has closed the task on all these samples."""
        closed = self.fork()
        labels = [self.network.probabilities(y) for _, y in parts]
        closed.state.end_task(torch.cat([x for x, _ in parts]), torch.cat(labels).argmax(1))
        return closed

    def accuracy(self, task: Labelled) -> float:
        return float((self.state.logits(*task).argmax(1) == class_of(task[1])).float().mean())

    def margins(self, x: Tensor, y: Tensor) -> Tensor:
        return margins(self.state.logits(x, y), y)

    def margins_beside(self, other: Self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """This copy's and `other`'s, on training samples that are preprocessed once for both. Differentiable in `x`."""
        rows, labels = self._seen((x, y))
        mine, theirs = (margins(one.network.logits(one.network(rows), labels), labels) for one in (self, other))
        return mine[: len(x)], theirs[: len(x)]

    def _seen(self, rows: Labelled) -> Labelled:
        return self.state.preprocessing.for_training(self.network, *rows)

    def _mixed_in(
        self, rows: Labelled, batches: list[Tensor], extra: Labelled, count: int
    ) -> tuple[Labelled, list[Tensor]]:
        (x, y), device = rows, self.network.device
        drawn = torch.randint(len(extra[0]), (len(batches) * count,)).to(device)
        x_added, y_added = self._seen((extra[0][drawn], extra[1][drawn]))
        positions = torch.arange(len(x), len(x) + len(drawn), device=device).split(count)
        labels = [self.network.probabilities(part) for part in (y, y_added)]
        longer = [torch.cat(pair) for pair in zip(batches, positions, strict=True)]
        return (torch.cat([x, x_added]), torch.cat(labels)), longer

    def _by_head(self, rows: Labelled) -> list[tuple[int | None, Labelled]]:
        heads, (x, y) = self.state.history.heads, rows
        if heads.scenario != "task":
            return [(None, rows)]
        owners = torch.as_tensor(heads.head_of(self.network.nb_classes), device=y.device)[class_of(y)]
        return [(task, (x[owners == task], y[owners == task])) for task in owners.unique().tolist()]


def margins(logits: Tensor, y: Tensor) -> Tensor:
    """The log-odds of each sample's own class."""
    own = class_of(y)[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).logsumexp(1)
