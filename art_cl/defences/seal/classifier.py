"""The seal as an ART classifier."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.checkpoints import load_checkpoint, save_checkpoint
from art_cl.defences.seal.seals import Seals, tasks_of
from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.inputs import check_labels, check_rows
from art_cl.estimators.mended import MendedClassifier, differentiable_scores, saved_file
from art_cl.estimators.preprocessing import Steps
from art_cl.estimators.shielded import Shielded
from art_cl.training.network import class_of

_KIND = "sealed classifier"
_PRICED_ROWS = 2000
_HIGH_PRICE = 0.1


class SealedClassifier(Shielded, MendedClassifier):
    """Seals each task that `classifier` learns. A row goes to the oldest seal that holds it, or else to `classifier`.

    :param cover: about the share of a task's rows that its seal holds; 0.9 by default. In the `class` scenario
        the default is 0.7, or less where classes resemble each other. In the `task` scenario a seal holds them all.
    :param features: what regions go by: the `inputs`, a frozen `backbone`'s features, the `words` among tokens, or
        `auto`.

    After each task, `price` is the accuracy on its training rows that older seals took from it.

    >>> model, y = torch.nn.Linear(4, 2), np.arange(400) % 2
    >>> x = np.random.default_rng(0).normal(size=(400, 4)) + 6 * y[:, None] - 3
    >>> optimizer = torch.optim.Adam(model.parameters(), 0.1)
    >>> sealed = SealedClassifier(ContinualPyTorchClassifier(model, torch.nn.CrossEntropyLoss(), (4,), 2, optimizer))
    >>> sealed.fit_task(x[:300], y[:300])
    >>> certified = sealed.certified(x[300:], y[300:])
    >>> sealed.fit(x, 1 - y)
    >>> bool(certified.mean() > 0.8), bool((sealed.predict(x[300:]).argmax(1) == y[300:])[certified].all())
    (True, True)
    """

    estimator_params = [*MendedClassifier.estimator_params, "task"]  # noqa: RUF012

    def __init__(self, classifier: ContinualPyTorchClassifier, cover: float | None = None, features: str = "auto"):
        if not isinstance(classifier, ContinualPyTorchClassifier):
            raise InputError(f"A seal goes around a ContinualPyTorchClassifier, not a {type(classifier).__name__}.")
        self.classifier = classifier
        self.seals = Seals(classifier.scenario, cover, features)
        self.price = 0.0
        super().__init__(
            _Function(self._routed),
            classifier.loss,
            classifier.input_shape,
            classifier.nb_classes,
            channels_first=classifier.channels_first,
            clip_values=classifier.clip_values,
            device=classifier.device,
        )

    def _check_params(self) -> None:
        super()._check_params()
        if self.preprocessing_defences or self.postprocessing_defences or Steps(self).prediction:
            raise InputError("Give other defences to the classifier inside, so that each seal copies them.")

    @property
    def nb_classes(self) -> int:
        return self.classifier.nb_classes

    @nb_classes.setter
    def nb_classes(self, nb_classes: int) -> None:
        self.classifier.nb_classes = nb_classes

    @property
    def task(self) -> int | None:
        return self.classifier.task

    @task.setter
    def task(self, task: int | None) -> None:
        self.classifier.task = task

    @property
    def tasks_seen(self) -> int:
        return self.classifier.tasks_seen

    @property
    def layer_names(self) -> list[str]:
        return self.classifier.layer_names

    def get_activations(self, *args: Any, **kwargs: Any) -> Any:
        """Those of the live model."""
        return self.classifier.get_activations(*args, **kwargs)

    def fit(self, x: np.ndarray, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """Train the live model, and leave the task open."""
        self.classifier.fit(x, y, *args, **kwargs)

    def fit_generator(self, *args: Any, **kwargs: Any) -> None:
        self.classifier.fit_generator(*args, **kwargs)

    def end_task(self, x: np.ndarray, y: np.ndarray) -> None:
        """Close the present task, given its training rows, and seal it."""
        self.seals.check_can_add([self.classifier], *self._checked(x, y))
        self.classifier.end_task(x, y)
        self._seal_last_task(x, y)

    def fit_task(self, x: np.ndarray, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """Learn a task as the classifier inside does, and seal it."""
        self.seals.check_can_add([self.classifier], *self._checked(x, y))
        self.classifier.fit_task(x, y, *args, **kwargs)
        self._seal_last_task(x, y)

    def seal(self, x: np.ndarray, y: np.ndarray | None = None) -> None:
        """Seal the model as it is, around rows that it was trained on, here or elsewhere. The learner is not told."""
        rows, labels = (check_rows(self, x), None) if y is None else self._checked(x, y)
        self.seals.add([self.classifier], rows, labels)

    def lift(self, number: int) -> None:
        """Remove a seal, counting from 1 in the order they were made. Its rows lose their certificate."""
        self.seals.lift(number)

    def predict(
        self, x: np.ndarray, batch_size: int = 128, training_mode: bool = False, task: int | None = None, **kwargs: Any
    ) -> np.ndarray:
        live = partial(self.classifier.predict, batch_size=batch_size, training_mode=training_mode, task=task)
        return self.seals.scores(self._shaped(x), self.classifier.answering_task(task), self.nb_classes, live)

    def certified(self, x: np.ndarray, y: np.ndarray, task: int | None = None) -> np.ndarray:
        """For each row, whether it is answered rightly now and after any later training.

        In the `task` scenario a row is taken to be asked under `task`, by default that of its label.
        """
        x = self._shaped(x)
        y = self._classes(y, len(x))
        return self.seals.certified(x, y, tasks_of(y, self.classifier) if task is None else task)

    def sealed_by(self, x: np.ndarray, task: int | None = None) -> np.ndarray:
        """For each row, the number of the seal that answers it, or 0 for the live model."""
        return self.seals.owners(self._shaped(x), self.classifier.answering_task(task))

    def settled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.seals.owners(x, tasks_of(y, self.classifier)) > 0

    def reset(self) -> None:
        """Start again before the first task, with fresh weights and no seal."""
        self.classifier.reset()
        self.seals = Seals(self.classifier.scenario, self.seals.cover, self.seals.features)

    def save(self, filename: str | Path, path: str | Path | None = None) -> None:
        """The classifier and its seals, in one safetensors file."""
        state = {"classifier": self.classifier.state_dict(), "seals": self.seals.state_dict()}
        Seals.from_state_dict(state["seals"], self.classifier)  # refuse to write what could not be read
        save_checkpoint(saved_file(filename, path), _KIND, state)

    def load(self, filename: str | Path, path: str | Path | None = None) -> None:
        """Continue from a saved file. The classifier inside must be built from the same kinds of parts."""
        state = load_checkpoint(saved_file(filename, path), _KIND, self.device)
        loaded = copy.deepcopy(self.classifier)  # a failure must change nothing
        loaded.load_state_dict(state["classifier"])
        seals = Seals.from_state_dict(state["seals"], loaded)
        self.classifier.load_state_dict(state["classifier"])
        self.seals = seals

    def _seal_last_task(self, x: np.ndarray, y: np.ndarray) -> None:
        x, y = self._checked(x, y)
        self.price = self._price(x[:: 1 + len(x) // _PRICED_ROWS], y[:: 1 + len(x) // _PRICED_ROWS])
        self.seals.add([self.classifier], x, y)
        if self.price > _HIGH_PRICE:
            warnings.warn(
                f"Older seals cost task {self.tasks_seen} {100 * self.price:.0f} points of accuracy, as its rows "
                "resemble theirs; use a lower cover, or lift a seal if the right answers have changed.",
                stacklevel=3,
            )

    def _price(self, x: np.ndarray, y: np.ndarray) -> float:
        taken = list(self.seals.taken(x, self.tasks_seen))
        if not taken:
            return 0.0
        rows = np.concatenate([one.rows for one in taken])
        sealed = np.concatenate([one.answers.classes for one in taken])
        live = class_of(self.classifier.trainee().logits(self._as_input(x[rows]))).cpu().numpy()
        return float(np.sum(live == y[rows]) - np.sum(sealed == y[rows])) / len(x)

    def _checked(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = check_rows(self, x)
        return x, self._classes(y, len(x))

    def _classes(self, y: np.ndarray, nb_rows: int) -> np.ndarray:
        return class_of(check_labels(self, y, nb_rows))

    def _shaped(self, x: np.ndarray) -> np.ndarray:
        """Rows to be answered may lie outside `clip_values`."""
        x = np.asarray(x)
        if x.shape[1:] != tuple(self.input_shape) or not len(x):
            raise InputError(f"x has the shape {x.shape}, but the classifier takes rows of {self.input_shape}.")
        return x

    def _as_input(self, x: Any) -> Tensor:
        return self.classifier._as_input(x)

    def _routed(self, x: Tensor) -> Tensor:
        """What ART differentiates: each row through whatever answers it. The choice itself has no gradient."""
        owners = torch.as_tensor(self.sealed_by(x.detach().cpu().numpy()), device=x.device)
        copies, parts = {seal.number: seal.copies[0] for seal in self.seals.all}, []
        for number in owners.unique().tolist():
            rows = x[owners == number]
            if frozen := copies.get(number):
                parts.append(frozen.widened(frozen.forward(rows), self.nb_classes))
            else:
                parts.append(differentiable_scores(self.classifier, rows))
        return torch.cat(parts)[owners.argsort(stable=True).argsort()]


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)
