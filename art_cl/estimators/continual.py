"""A classifier that learns task after task."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from art.data_generators import DataGenerator, PyTorchDataGenerator
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

from art_cl.checkpoints import load_checkpoint, save_checkpoint
from art_cl.errors import InputError, check_count, check_name
from art_cl.estimators.inputs import check_labels, check_rows
from art_cl.estimators.mended import MendedClassifier, saved_file
from art_cl.estimators.preprocessing import active_steps, preprocess_labelled, to_tensors
from art_cl.learners import FineTuning, Learner, Network
from art_cl.learners.network import PRECISIONS
from art_cl.learners.training import check_finite, fuse_if_possible, shuffled_batches, train_epoch
from art_cl.progress import Tick, silent
from art_cl.seeds import derive_seed, seeded

_KIND = "continual classifier"


class ContinualPyTorchClassifier(MendedClassifier):
    """ART's `PyTorchClassifier`, trained under a learner that keeps earlier tasks.

    Takes every `PyTorchClassifier` argument, and:

    :param learner: such as `SI(strength=5)`; fine-tuning by default. It holds this classifier's memory, so give each
        classifier its own.
    :param seed: fixes batch order, dropout, sampling and random preprocessors; by default the seed last given to
        `torch.manual_seed`.
    :param device: `cpu`, `cuda:N`, `mps` or `auto`; overrides `device_type`.
    :param precision: `bfloat16` runs the products of `fit` and `predict` in that type. Weights and importances
        keep theirs.

    >>> from art_cl.learners import SI
    >>> model = torch.nn.Linear(4, 3)
    >>> classifier = ContinualPyTorchClassifier(
    ...     model, torch.nn.CrossEntropyLoss(), (4,), 3, torch.optim.Adam(model.parameters()), learner=SI(strength=1)
    ... )
    >>> classifier.fit_task(np.random.rand(30, 4), np.arange(30) % 3, nb_epochs=2)
    >>> classifier.tasks_seen
    1
    """

    estimator_params = [*MendedClassifier.estimator_params, "learner", "seed", "precision"]  # noqa: RUF012

    def __init__(
        self,
        *args: Any,
        learner: Learner | None = None,
        seed: int | None = None,
        precision: str = "float32",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.learner = FineTuning() if learner is None else learner
        self.seed = torch.initial_seed() if seed is None else seed
        self.precision = precision
        self.tasks_seen = 0
        self._fits_in_task = 0
        self._check_params()
        if self.optimizer is not None:
            fuse_if_possible(self.optimizer)

    def _check_params(self) -> None:
        super()._check_params()
        if not isinstance(self.learner, Learner):
            raise InputError(f"learner must be a Learner such as SI(strength=5), not {self.learner!r}.")
        if self.use_amp:
            raise InputError("use_amp scales the gradients that learners read; use precision='bfloat16' instead.")
        check_count("seed", self.seed, least=0)
        check_name("precision", self.precision, PRECISIONS)
        self._check_optimizer(self.model, self.optimizer)

    def fit(
        self,
        x: np.ndarray,
        y: np.ndarray,
        batch_size: int = 128,
        nb_epochs: int = 10,
        training_mode: bool = True,
        drop_last: bool = False,
        scheduler: LRScheduler | None = None,
        verbose: bool = False,
        progress: Tick = silent,
        **kwargs: Any,
    ) -> None:
        """Train on the present task under the learner. The task stays open, so this may be called many times.

        :param x: rows of shape (n, *input_shape).
        :param y: class indices (n,), or one-hot or soft labels (n, nb_classes).
        :param progress: called with the share done after each epoch. `verbose` is accepted and prints nothing.
        """
        if self.optimizer is None:
            raise InputError("Training needs an optimizer, and the classifier was given none.")
        check_count("batch_size", batch_size)
        check_count("nb_epochs", nb_epochs, least=0)
        network = Network(self.model, self.loss, self.nb_classes, self.precision)
        stream = (self.seed, self.tasks_seen, self._fits_in_task)
        # A generator of its own, so that dropout and replay cannot change which batches come.
        order = torch.Generator().manual_seed(derive_seed(*stream, "order"))
        with self._training_rows(network, x, y, derive_seed(*stream)) as (rows, labels), torch.enable_grad():
            self._fits_in_task += 1
            self._model.train(training_mode)
            for epoch in range(1, nb_epochs + 1):
                batches = shuffled_batches(len(rows), batch_size, drop_last, order, network.device)
                loss = train_epoch(network, self.learner, self.optimizer, rows, labels, batches)
                check_finite(network, loss, f"epoch {epoch} of task {self.tasks_seen + 1}")
                if scheduler is not None:
                    scheduler.step()
                progress(epoch / nb_epochs)

    def predict(self, x: np.ndarray, batch_size: int = 128, training_mode: bool = False, **kwargs: Any) -> np.ndarray:
        """The model's outputs, shape (n, nb_classes), after any postprocessors."""
        self._model.train(training_mode)
        rows, _ = self._apply_preprocessing(self._as_input(x), None)
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            outputs = torch.cat([self.model(batch) for batch in rows.split(batch_size)])
        return self._apply_postprocessing(outputs.reshape(len(rows), -1).float().cpu().numpy(), fit=False)

    def fit_generator(
        self, generator: DataGenerator, nb_epochs: int = 20, scheduler: LRScheduler | None = None, **kwargs: Any
    ) -> None:
        """Call `fit` once for each batch of the generator."""
        if not isinstance(generator, DataGenerator) or generator.size is None:
            raise InputError("fit_generator needs an ART DataGenerator whose size is known.")
        for _ in range(nb_epochs):
            if isinstance(generator, PyTorchDataGenerator):
                batches = ([torch.as_tensor(part).cpu().numpy() for part in batch] for batch in generator.iterator)
            else:
                batches = (generator.get_batch() for _ in range(0, generator.size, generator.batch_size))
            for x, y in batches:
                self.fit(x, y, **{**kwargs, "batch_size": len(x), "nb_epochs": 1})
            if scheduler is not None:
                scheduler.step()

    def end_task(self, x: np.ndarray, y: np.ndarray) -> None:
        """Close the present task, given its training rows: the learner protects it from now on."""
        network = Network(self.model, self.loss, self.nb_classes)
        seed = derive_seed(self.seed, self.tasks_seen, "end")
        with self._training_rows(network, x, y, seed) as (rows, labels), network.evaluating():
            self.learner.end_task(network, rows, labels)
        self.tasks_seen += 1
        self._fits_in_task = 0

    def fit_task(self, x: np.ndarray, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """`fit`, then `end_task`."""
        self.fit(x, y, *args, **kwargs)
        self.end_task(x, y)

    @contextmanager
    def _training_rows(
        self, network: Network, x: np.ndarray, y: np.ndarray, seed: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        x = check_rows(self, x)
        rows, labels = to_tensors(network, x, check_labels(self, y, len(x)))
        with seeded(seed, network.device):
            yield preprocess_labelled(active_steps(self, fit=True), network, rows, labels)

    def reset(self) -> None:
        """Start again before the first task, with fresh weights."""
        super().reset()
        self.learner.reset()
        self.tasks_seen = self._fits_in_task = 0

    def save(self, filename: str | Path, path: str | Path | None = None) -> None:
        """Write `state_dict` to one safetensors file. As in ART, `path` defaults to ART's data folder."""
        save_checkpoint(saved_file(filename, path), _KIND, self.state_dict())

    def load(self, filename: str | Path, path: str | Path | None = None) -> None:
        """Continue from a saved file. The model, optimiser and learner must be of the saved kinds."""
        self.load_state_dict(load_checkpoint(saved_file(filename, path), _KIND, self.device))

    def state_dict(self) -> dict[str, Any]:
        """All that training depends on. As in torch, the tensors are not copies."""
        return {
            "parts": self._part_names(),
            "model": self.model.state_dict(),
            "optimizer": self.optimizer and self.optimizer.state_dict(),
            "learner": self.learner.state_dict(),
            "position": [self.seed, self.precision, self.tasks_seen, self._fits_in_task],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = copy.deepcopy(state)
        for part, name in self._part_names().items():
            if state["parts"][part] != name:
                raise InputError(f"The classifier was saved with the {part} {state['parts'][part]}, not {name}.")
        try:
            _load_weights(*copy.deepcopy((self.model, self.optimizer)), state)  # a failure must change nothing
        except (RuntimeError, ValueError) as error:
            raise InputError("The classifier was saved with other layers or shapes than this model has.") from error
        _load_weights(self.model, self.optimizer, state)
        self.learner.load_state_dict(state["learner"])
        self.seed, self.precision, self.tasks_seen, self._fits_in_task = state["position"]

    def _part_names(self) -> dict[str, str]:
        return {"learner": self.learner.name, "optimizer": type(self.optimizer).__name__}


def _load_weights(model: torch.nn.Module, optimizer: torch.optim.Optimizer | None, state: dict[str, Any]) -> None:
    model.load_state_dict(state["model"])
    if optimizer is not None:
        optimizer.load_state_dict(state["optimizer"])
