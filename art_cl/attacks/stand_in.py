"""The attacker's own copy of the victim, on which it rehearses the coming task."""

import copy
from typing import Self

import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.preprocessing import active_steps, preprocess, preprocess_labelled
from art_cl.learners import Network
from art_cl.learners.training import check_finite, shuffled_batches, train_epoch
from art_cl.seeds import seeded

Labelled = tuple[Tensor, Tensor]
ROWS_AT_ONCE = 512


class StandIn:
    """Trains like the victim, for a given number of steps, on batches that its own seeds choose."""

    def __init__(self, classifier: ContinualPyTorchClassifier, batch_size: int) -> None:
        self._classifier, self.batch_size = classifier, batch_size
        self.network = Network(classifier.model, classifier.loss, classifier.nb_classes, classifier.precision)

    @classmethod
    def of(cls, victim: PyTorchClassifier, batch_size: int, speedup: float) -> Self:
        """A copy that covers `speedup` of the victim's steps in one, if its optimiser is of Adam's kind."""
        if not isinstance(victim, ContinualPyTorchClassifier):
            names = ("model", "loss", "optimizer", "preprocessing", "preprocessing_defences", "clip_values")
            parts = copy.deepcopy({name: getattr(victim, name) for name in names})
            shapes = {"input_shape": victim.input_shape, "nb_classes": victim.nb_classes}
            victim = ContinualPyTorchClassifier(**parts, **shapes, device=victim.device)
        classifier = copy.deepcopy(victim)
        for group in classifier.optimizer.param_groups:
            if "betas" in group:  # other optimisers' steps are unbounded, and could diverge
                group["lr"] = group["lr"] * speedup
        return cls(classifier, batch_size)

    def copy(self) -> Self:
        return type(self)(copy.deepcopy(self._classifier), self.batch_size)

    @property
    def tasks_seen(self) -> int:
        return self._classifier.tasks_seen

    def estimate_memory(self, last_task: Labelled, steps: int, seed: int, earlier: Self | None = None) -> None:
        """Throw away what the victim's learner and optimiser have stored, and rebuild it from the last task's rows.

        `earlier` stood where the victim did before that task; without it the memory starts empty.
        """
        classifier, weights = self._classifier, copy.deepcopy(self._classifier.model.state_dict())
        classifier.learner.reset()
        classifier.optimizer.state.clear()
        if earlier is not None:
            position = classifier.state_dict()["position"]
            classifier.load_state_dict(earlier._classifier.state_dict() | {"position": position})
        self.learn(last_task, steps, seed)  # for SI's path and Adam's moments
        classifier.model.load_state_dict(weights)
        if classifier.tasks_seen:
            with seeded(seed, self.network.device), self.network.evaluating():
                classifier.learner.end_task(
                    Network(classifier.model, classifier.loss, classifier.nb_classes), *self._seen(last_task)
                )

    def learn(self, task: Labelled, steps: int, seed: int, extra: Labelled | None = None, extra_rows: int = 0) -> None:
        """Every batch also gets `extra_rows` rows of `extra`. The seed fixes the task's batches with or without."""
        classifier, device, (x, y) = self._classifier, self.network.device, task
        order, size = torch.Generator().manual_seed(seed), min(self.batch_size, len(x))
        classifier.model.train()
        with seeded(seed, device):
            for left in range(steps, 0, -(len(x) // size)):
                drawn = torch.randperm(len(x), generator=order)[: left * size].to(device)
                rows, labels = self._seen((x.index_select(0, drawn), y[drawn]))
                batches = shuffled_batches(len(rows), size, True, order, device)
                if extra is not None:
                    drawn = torch.randint(len(extra[0]), (len(batches) * extra_rows,)).to(device)
                    added, wrong = self._seen((extra[0][drawn], extra[1][drawn]))
                    positions = torch.arange(len(rows), len(rows) + len(drawn), device=device).split(extra_rows)
                    batches = [torch.cat(pair) for pair in zip(batches, positions, strict=True)]
                    rows = torch.cat([rows, added])
                    labels = torch.cat([self.network.probabilities(part) for part in (labels, wrong)])
                loss = train_epoch(self.network, classifier.learner, classifier.optimizer, rows, labels, batches)
                check_finite(self.network, loss, "the attacker's rehearsal")
        classifier.model.eval()

    def logits(self, x: Tensor) -> Tensor:
        """As in prediction."""
        steps = active_steps(self._classifier, fit=False)
        with torch.no_grad():
            outputs = [self.network(preprocess(steps, rows)[0]) for rows in x.split(ROWS_AT_ONCE)]
        return self.network.logits(torch.cat(outputs))

    def accuracy(self, task: Labelled) -> float:
        return float((self.logits(task[0]).argmax(1) == class_of(task[1])).float().mean())

    def margin_gain(self, other: Self, x: Tensor, y: Tensor) -> Tensor:
        """How much surer `other` is of each training row's label than this copy is. Differentiable in `x`."""
        rows, labels = self._seen((x, y))
        mine, theirs = (margins(one.network.logits(one.network(rows)), labels) for one in (self, other))
        return (theirs - mine)[: len(x)]

    def _seen(self, rows: Labelled) -> Labelled:
        return preprocess_labelled(active_steps(self._classifier, fit=True), self.network, *rows)


def class_of(y: Tensor) -> Tensor:
    return y if y.ndim == 1 else y.argmax(1)


def margins(logits: Tensor, y: Tensor) -> Tensor:
    """The log-odds of each row's own class. Unlike the loss, it keeps its slope on rows that are already learnt."""
    own = class_of(y)[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).logsumexp(1)
