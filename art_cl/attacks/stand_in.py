"""The attacker's own copy of the victim, on which it rehearses the coming task."""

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
from art_cl.training.trainee import Trainee


@dataclass
class StandIn:
    """Trains like the victim, for a given number of steps, on batches that its own seeds choose."""

    trainee: Trainee
    batch_size: int

    @classmethod
    def of(cls, victim: Trainee, batch_size: int, stride: float) -> Self:
        """A copy whose steps are `stride` times as long as the victim's."""
        stand_in = cls(victim.fork(), batch_size)
        stand_in.scale_rate(stride)
        stand_in.trainee.history.seed = 0  # the victim's is secret
        return stand_in

    def scale_rate(self, factor: float) -> None:
        assert self.trainee.optimizer is not None
        restore_rates(self.trainee.optimizer, factor)

    def fork(self) -> Self:
        return type(self)(self.trainee.fork(), self.batch_size)

    @cached_property
    def network(self) -> Network:
        return self.trainee.network()

    def estimate_memory(self, last_task: Labelled, steps: int, seed: int, earlier: Self | None = None) -> None:
        """Throw away what the victim's learner and optimiser have stored, and rebuild it from the last task's rows.

        `earlier` stood where the victim did before that task; without it the memory starts empty.
        """
        trainee = self.trainee
        assert trainee.optimizer is not None
        weights = copy.deepcopy(trainee.model.state_dict())
        trainee.learner.reset()
        trainee.optimizer.state.clear()
        if earlier is not None:
            state = copy.deepcopy(earlier.trainee.state_dict())
            trainee.model.load_state_dict(state["model"])
            trainee.optimizer.load_state_dict(state["optimizer"])
            trainee.learner.load_state_dict(state["learner"])
        by_head = self._by_head(last_task)
        for task, rows in by_head:
            if trainee.learner.watches_steps or task == by_head[-1][0]:  # Adam's moments are those of the last
                self.learn(rows, steps, seed)
            trainee.model.load_state_dict(weights)
            if trainee.history.tasks_seen:
                network = trainee.network("float32", task)
                with seeded(seed, network.device), network.evaluating():
                    trainee.learner.end_task(network, *self._seen(rows))
                trainee.model.load_state_dict(weights)

    def replay_from(self, rows: Labelled) -> None:
        """Let any memory of rows hold all of these."""
        with self.network.evaluating():
            for memory in reservoirs(self.trainee.learner):
                memory.reset()
                memory.memory = len(rows[0])
                memory.end_task(self.network, *self._seen(rows))

    def begin_task(self, y: Tensor) -> None:
        history = self.trainee.history
        history.heads = self.trainee.heads_with(y)
        history.classes_declared = True
        vars(self).pop("network", None)

    def learn(self, task: Labelled, steps: int, seed: int, extra: Labelled | None = None, extra_rows: int = 0) -> None:
        """Every batch also gets `extra_rows` rows of `extra`. The seed fixes the task's batches with or without."""
        network, (x, y) = self.trainee.begin_steps(), task
        order, size = torch.Generator().manual_seed(seed), min(self.batch_size, len(x))
        with seeded(seed, network.device):
            for steps_left in range(steps, 0, -(len(x) // size)):
                drawn = torch.randperm(len(x), generator=order)[: steps_left * size].to(network.device)
                rows = self._seen((x.index_select(0, drawn), y[drawn]))
                batches = shuffled_batches(len(rows[0]), size, True, order, network.device)
                if extra is not None:
                    rows, batches = self._mixed_in(rows, batches, extra, extra_rows)
                self.trainee.take_steps(network, *rows, batches, "the attacker's rehearsal")
        self.trainee.model.eval()

    def ended(self, *parts: Labelled) -> Self:
        """A copy whose learner has closed the task on all these rows."""
        closed = self.fork()
        labels = [self.network.probabilities(y) for _, y in parts]
        closed.trainee.end_task(torch.cat([x for x, _ in parts]), torch.cat(labels).argmax(1))
        return closed

    def accuracy(self, task: Labelled) -> float:
        return float((self.trainee.logits(*task).argmax(1) == class_of(task[1])).float().mean())

    def margins(self, x: Tensor, y: Tensor) -> Tensor:
        return margins(self.trainee.logits(x, y), y)

    def margins_beside(self, other: Self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """This copy's and `other`'s, on training rows that are preprocessed once for both. Differentiable in `x`."""
        rows, labels = self._seen((x, y))
        mine, theirs = (margins(one.network.logits(one.network(rows), labels), labels) for one in (self, other))
        return mine[: len(x)], theirs[: len(x)]

    def _seen(self, rows: Labelled) -> Labelled:
        return self.trainee.preprocessing.for_training(self.network, *rows)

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
        heads, (x, y) = self.trainee.history.heads, rows
        if heads.scenario != "task":
            return [(None, rows)]
        owners = torch.as_tensor(heads.head_of(self.network.nb_classes), device=y.device)[class_of(y)]
        return [(task, (x[owners == task], y[owners == task])) for task in owners.unique().tolist()]


def margins(logits: Tensor, y: Tensor) -> Tensor:
    """The log-odds of each row's own class."""
    own = class_of(y)[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).logsumexp(1)
