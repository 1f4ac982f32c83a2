"""A classifier that learns task after task: ART's interface to a `Trainee`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from art.data_generators import DataGenerator, PyTorchDataGenerator
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from art_cl.checkpoints import load_checkpoint, save_checkpoint
from art_cl.errors import InputError, check_count, check_name, check_no_keywords
from art_cl.estimators.inputs import check_labels, check_rows
from art_cl.estimators.mended import MendedClassifier, saved_file
from art_cl.estimators.preprocessing import Steps, to_labels
from art_cl.progress import Tick, shown, silent
from art_cl.training.batches import Augment
from art_cl.training.engines import ENGINES
from art_cl.training.engines.autograd import use_one_pass_adam
from art_cl.training.heads import Heads
from art_cl.training.history import History
from art_cl.training.learner import FineTuning, Learner
from art_cl.training.network import PRECISIONS, Labelled, Network
from art_cl.training.outside_steps import watch
from art_cl.training.rates import check_rates
from art_cl.training.trainee import Scheduler, Trainee

_KIND = "continual classifier"
_FIT_KEYWORDS = {"batch_size", "nb_epochs", "training_mode", "drop_last", "scheduler", "verbose", "progress"}


class ContinualPyTorchClassifier(MendedClassifier):
    """ART's `PyTorchClassifier`, trained under a learner that keeps earlier tasks.

    Takes every `PyTorchClassifier` argument, and:

    :param learner: such as `SI(strength=5)`; fine-tuning by default. It holds this classifier's memory, so give each
        classifier its own.
    :param scenario: `domain` for one shared head, `task` for a head a task, or `class` for one head that grows. The
        model always has `nb_classes` outputs; a head is those of them whose classes its tasks brought.
    :param task: in the `task` scenario, the task whose head answers, counting from 1.
    :param augment: a function that changes each training batch afresh, after the preprocessors.
    :param seed: fixes batch order, dropout, sampling and random preprocessors; by default the seed last given to
        `torch.manual_seed`.
    :param device: `cpu`, `cuda:N`, `mps` or `auto`; overrides `device_type`.
    :param precision: `bfloat16` runs the products of `fit` and `predict` in that type. Weights and importances
        keep theirs.
    :param engine: `autograd`, `fused`, `graph` or `auto`. Afterwards `history.engine` names the one that ran.

    >>> from art_cl.learners import SI
    >>> model = torch.nn.Linear(4, 3)
    >>> classifier = ContinualPyTorchClassifier(
    ...     model, torch.nn.CrossEntropyLoss(), (4,), 3, torch.optim.Adam(model.parameters()), learner=SI(strength=1)
    ... )
    >>> classifier.fit_task(np.random.rand(30, 4), np.arange(30) % 3, nb_epochs=2)
    >>> classifier.tasks_seen
    1
    """

    estimator_params = [  # noqa: RUF012
        *MendedClassifier.estimator_params,
        *("learner", "task", "augment", "seed", "precision", "engine"),
    ]

    def __init__(
        self,
        *args: Any,
        learner: Learner | None = None,
        scenario: str = "domain",
        task: int | None = None,
        augment: Augment | None = None,
        seed: int | None = None,
        precision: str = "float32",
        engine: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.learner = FineTuning() if learner is None else learner
        self.history = History(torch.initial_seed() if seed is None else seed, Heads(scenario))
        self.task = task
        self.augment = augment
        self.precision = precision
        self.engine = engine
        self._check_params()
        if self.optimizer is not None:
            use_one_pass_adam(self.optimizer)

    def _check_params(self) -> None:
        super()._check_params()
        if not isinstance(self.learner, Learner):
            raise InputError(f"learner must be a Learner such as SI(strength=5), not {self.learner!r}.")
        if self.use_amp:
            raise InputError("use_amp scales the gradients that learners read; use precision='bfloat16' instead.")
        if getattr(self.loss, "reduction", None) == "none":
            raise InputError("The loss must give one number for a batch; set its reduction to 'mean'.")
        is_plain = isinstance(self.loss, nn.CrossEntropyLoss) and self.loss.label_smoothing == 0
        if self.scenario != "domain" and not is_plain:
            raise InputError(f"The {self.scenario} scenario needs CrossEntropyLoss, without its label_smoothing.")
        check_count("seed", self.seed, least=0)
        check_name("precision", self.precision, PRECISIONS)
        check_name("engine", self.engine, ENGINES)
        self._check_optimizer(self.model, self.optimizer)
        self.learner.attach(self.model)
        self._watch_optimizer()

    @property
    def seed(self) -> int:
        return self.history.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        self.history.seed = seed

    @property
    def scenario(self) -> str:
        return self.history.heads.scenario

    @property
    def tasks_seen(self) -> int:
        return self.history.tasks_seen

    @property
    def takes_steps(self) -> bool:
        return self.learner.takes_steps(self.trainee().network())

    def trainee(self) -> Trainee:
        """This classifier's own parts, for work on tensors."""
        parts = self.model, self.loss, self.optimizer, self.nb_classes, self.learner, self.history, Steps(self)
        return Trainee(*parts, self.augment, self.precision, self.engine)

    def begin_task(self, classes: Iterable[int]) -> None:
        """Name the classes that the coming task brings. Otherwise they are those among its labels."""
        listed = np.array(list(classes))
        self.trainee().begin_task(check_labels(self, listed, len(listed), "classes"))

    def fit(
        self,
        x: np.ndarray,
        y: np.ndarray,
        batch_size: int = 128,
        nb_epochs: int = 10,
        training_mode: bool = True,
        drop_last: bool = False,
        scheduler: Scheduler | None = None,
        verbose: bool = False,
        progress: Tick = silent,
        **kwargs: Any,
    ) -> None:
        """Train on the present task under the learner. The task stays open, so this may be called many times.

        :param x: rows of shape (n, *input_shape).
        :param y: class indices (n,), or one-hot or soft labels (n, nb_classes).
        :param scheduler: is stepped after each epoch; `ReduceLROnPlateau` with that epoch's mean loss.
        :param progress: called with the share done after each epoch.
        """
        check_no_keywords("fit", kwargs.keys() - _unset(kwargs))
        check_count("batch_size", batch_size)
        check_count("nb_epochs", nb_epochs, least=0)
        self._check_can_train(scheduler)
        rows = self._tensors(x, y)
        with shown(f"Task {self.tasks_seen + 1}", progress, verbose) as tick:
            options: dict[str, Any] = {"training_mode": training_mode, "drop_last": drop_last, "scheduler": scheduler}
            self.trainee().fit(*rows, batch_size, nb_epochs, progress=tick, **options)

    def fit_generator(
        self,
        generator: DataGenerator,
        nb_epochs: int = 20,
        verbose: bool = False,
        *,
        scheduler: Scheduler | None = None,
        training_mode: bool = True,
        **kwargs: Any,
    ) -> None:
        """One step of `fit` for each batch of the generator."""
        check_no_keywords("fit_generator", kwargs.keys() - _unset(kwargs))
        if not isinstance(generator, DataGenerator) or generator.size is None:
            raise InputError("fit_generator needs an ART DataGenerator whose size is known.")
        if not isinstance(verbose, int):
            raise InputError("As in ART, the third argument of fit_generator is verbose; name a scheduler by keyword.")
        self._check_can_train(scheduler)
        trainee = self.trainee()
        with shown(f"Task {self.tasks_seen + 1}", silent, verbose) as tick:
            for epoch in range(1, nb_epochs + 1):
                batches = (self._tensors(x, y) for x, y in _epoch_of(generator))
                losses = [trainee.fit(x, y, len(x), 1, training_mode=training_mode) for x, y in batches]
                trainee.advance(scheduler, float(np.mean(losses)))
                tick(epoch / nb_epochs)

    def end_task(self, x: np.ndarray, y: np.ndarray) -> None:
        """Close the present task, given its training rows: the learner protects it from now on."""
        self.trainee().end_task(*self._tensors(x, y))

    def fit_task(self, x: np.ndarray, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """`fit`, unless the learner needs none, then `end_task`."""
        if self.takes_steps:
            self.fit(x, y, *args, **kwargs)
        else:
            check_no_keywords("fit_task", kwargs.keys() - _FIT_KEYWORDS)
        self.end_task(x, y)

    def predict(
        self, x: np.ndarray, batch_size: int = 128, training_mode: bool = False, task: int | None = None, **kwargs: Any
    ) -> np.ndarray:
        """The model's outputs, shape (n, nb_classes), after any postprocessors; −10,000 outside the answering head."""
        self.model.train(training_mode)
        network = self._answering(task)
        return self._predict_with(lambda rows: network.within_head(network(rows)), x, batch_size)

    def answering_task(self, task: int | None = None) -> int | None:
        """Whose head answers, where each task has one: that task's, `self.task`'s, or that of the task in training."""
        task, heads = self.task if task is None else task, len(self.history.heads.classes)
        if self.scenario != "task" or heads == 0:
            return None
        if task is None and heads > 1 and heads == self.tasks_seen:
            raise InputError("Each task has its own head, so say which: predict(x, task=N), or set_params(task=N).")
        check_count("task", heads if task is None else task, most=heads)
        return task or heads

    def reset(self) -> None:
        """Start again before the first task, with fresh weights."""
        super().reset()
        self.learner.reset()
        self.history = History(self.seed, Heads(self.scenario))

    def save(self, filename: str | Path, path: str | Path | None = None) -> None:
        """Write `state_dict` to one safetensors file. As in ART, `path` defaults to ART's data folder."""
        save_checkpoint(saved_file(filename, path), _KIND, self.state_dict())

    def load(self, filename: str | Path, path: str | Path | None = None) -> None:
        """Continue from a saved file. The model, optimiser and learner must be of the saved kinds."""
        self.load_state_dict(load_checkpoint(saved_file(filename, path), _KIND, self.device))

    def state_dict(self) -> dict[str, Any]:
        """All that training depends on. As in torch, the tensors are not copies."""
        return self.trainee().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        trainee = self.trainee()
        trainee.load_state_dict(state)
        self.precision = trainee.precision

    def _tensors(self, x: np.ndarray, y: np.ndarray) -> Labelled:
        x = check_rows(self, x)
        return self._as_input(x), to_labels(self.trainee().network(), check_labels(self, y, len(x)))

    def _check_can_train(self, scheduler: Scheduler | None) -> None:
        if self.optimizer is not None and scheduler is None:
            check_rates(self.optimizer)

    def _answering(self, task: int | None) -> Network:
        task = self.answering_task(task)
        return self.trainee().network(task=task and task - 1)

    def _scores(self, output: Any, nb_rows: int) -> Tensor:
        scores = super()._scores(output, nb_rows)
        return scores if self.scenario == "domain" else self._answering(None).within_head(scores)

    def _expect_step(self, rows: Tensor) -> None:
        if self.optimizer is not None:
            watch(self.optimizer, self.trainee).expect(rows, self.trainee())

    def _watch_optimizer(self) -> None:
        if self.optimizer is not None:
            watch(self.optimizer, self.trainee)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._watch_optimizer()


def trainee_of(classifier: PyTorchClassifier) -> Trainee:
    """Any of ART's PyTorch classifiers is one that fine-tunes."""
    if isinstance(classifier, ContinualPyTorchClassifier):
        return classifier.trainee()
    parts = classifier.model, classifier.loss, classifier.optimizer, classifier.nb_classes
    return Trainee(*parts, FineTuning(), History(seed=0), Steps(classifier))


def _unset(keywords: dict[str, Any]) -> set[str]:
    """ART's trainers pass on `validation_data=None`."""
    return {name for name, value in keywords.items() if value is None}


def _epoch_of(generator: DataGenerator) -> Iterator[Iterable[np.ndarray]]:
    if isinstance(generator, PyTorchDataGenerator):
        return ([torch.as_tensor(part).cpu().numpy() for part in batch] for batch in generator.iterator)
    return (generator.get_batch() for _ in range(0, generator.size, generator.batch_size))
