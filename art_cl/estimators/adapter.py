"""ART's interface to any continual model."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from art.data_generators import DataGenerator, PyTorchDataGenerator
from torch import Tensor, nn

from art_cl.checkpoints import load_checkpoint, save_checkpoint
from art_cl.data.split import Split
from art_cl.errors import InputError, check_count, check_no_keywords
from art_cl.estimators.art_compat import CompatibleClassifier, layer_names_of, redraw, saved_file
from art_cl.estimators.inputs import check_labels, check_samples
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.preprocessing import Steps
from art_cl.estimators.voting import certified_radius
from art_cl.progress import Tick, shown, silent
from art_cl.training.heads import Heads
from art_cl.training.network import class_of
from art_cl.training.rates import check_rates
from art_cl.training.state import Scheduler


class ContinualClassifier(CompatibleClassifier):
    """An ART classifier that learns task after task, be its model plain, in closed form, an ensemble or sealed.

    Make one with `ContinualPyTorchClassifier` or `SealedClassifier`, or around the model of a run.

    :param continual: the model, which it shares.
    """

    estimator_params = [*CompatibleClassifier.estimator_params, "task"]  # noqa: RUF012
    task: int | None = None
    _saved_as = "continual model"

    def __init__(self, continual: ContinualModel) -> None:
        self._continual, first = continual, continual.first
        steps = first.preprocessing
        super().__init__(
            _Function(self._outputs),
            first.loss,
            steps.input_shape,
            first.nb_classes,
            channels_first=steps.channels_first,
            clip_values=steps.clip_values,
            device=steps.device,
        )

    @property
    def continual(self) -> ContinualModel:
        """The model inside."""
        return self._continual

    @property
    def scenario(self) -> str:
        """`domain`, `task` or `class`."""
        return self.continual.first.scenario

    @property
    def tasks_seen(self) -> int:
        """How many tasks have been closed."""
        return self.continual.tasks_seen

    @property
    def layer_names(self) -> list[str]:
        """Those of the live network. The last stands for its features, which ART's detectors of poison read."""
        return layer_names_of(self.continual.first.model)

    def begin_task(self, classes: Iterable[int]) -> None:
        """Name the classes that the coming task brings. Otherwise they are those among its labels.

        :param classes: class indices.
        """
        listed = np.array(list(classes))
        self.continual.begin_task(check_labels(self, listed, len(listed), "classes"))

    def fit(self, x: np.ndarray, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """Train on the present task under the learner. The task stays open, so this may be called many times.

        :param x: samples of shape `(n, *input_shape)`.
        :param y: class indices, shape (n,), or one-hot or soft labels, shape (n, nb_classes).
        :param args: as for `PyTorchClassifier.fit`: `batch_size`, `nb_epochs`, `training_mode`, `drop_last`,
            `scheduler` and `verbose`. A scheduler is stepped after each epoch; `ReduceLROnPlateau` with the mean loss.
        :param kwargs: the same by name, and `progress`, which is called with the share done after each epoch.
        :raises InputError: for samples or labels that do not fit, and for any other keyword.
        :raises RunError: if the loss turns NaN.
        """
        self._train(self.continual.fit, self._checked(x, y), *args, **kwargs)

    def fit_task(self, x: np.ndarray, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """Learn one whole task: `fit`, unless the learner needs none, then `end_task`.

        :param x: samples of shape `(n, *input_shape)`.
        :param y: their labels, as for `fit`.
        :param args: as for `fit`, as are `kwargs`.
        """
        samples = self._checked(x, y)
        self.continual.check_can_learn(samples)
        self._train(self.continual.learn, samples, *args, **kwargs)
        self._after_task(samples)

    def end_task(self, x: np.ndarray, y: np.ndarray) -> None:
        """Close the present task. The learner protects it from now on, and any seals take it in.

        :param x: its training samples, shape `(n, *input_shape)`.
        :param y: their labels, as for `fit`.
        :raises InputError: if the task would be left unprotected.
        """
        samples = self._checked(x, y)
        self.continual.check_can_learn(samples)
        self.continual.end_task(samples)
        self._after_task(samples)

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
        """One step of `fit` for each batch of a generator.

        :param generator: one of ART's, whose size is known.
        :param nb_epochs: passes over it.
        :param verbose: draw a progress bar.
        :param scheduler: is stepped after each epoch.
        :param training_mode: whether dropout and BatchNorm act as in training.
        """
        check_no_keywords("fit_generator", kwargs)
        if not isinstance(generator, DataGenerator) or generator.size is None:
            raise InputError("fit_generator needs an ART DataGenerator whose size is known.")
        if not isinstance(verbose, int):
            raise InputError("As in ART, the third argument of fit_generator is verbose; name a scheduler by keyword.")
        model = self._ready_to_train(scheduler)
        with shown(f"Task {self.tasks_seen + 1}", silent, verbose) as tick:
            for epoch in range(1, nb_epochs + 1):
                batches = (self._checked(x, y) for x, y in _epoch_of(generator))
                losses = [
                    model.fit(one, batch_size=len(one), nb_epochs=1, training_mode=training_mode) for one in batches
                ]
                model.first.advance(scheduler, float(np.mean(losses)))
                tick(epoch / nb_epochs)

    def predict(
        self, x: np.ndarray, batch_size: int = 128, training_mode: bool = False, task: int | None = None, **kwargs: Any
    ) -> np.ndarray:
        """Answer some samples.

        :param x: shape `(n, *input_shape)`. They may lie outside `clip_values`.
        :param batch_size: samples a forward pass.
        :param training_mode: whether dropout and BatchNorm act as in training. Sealed copies never do.
        :param task: in the `task` scenario, whose head answers, counting from 1; by default `self.task`.
        :return: shape (n, nb_classes): the outputs after any postprocessors, with −10,000 outside the answering head;
            or an ensemble's votes.
        """
        return self.continual.predict(self._shaped(x), self._asked(task), batch_size, training_mode)

    def certified(self, x: np.ndarray, y: np.ndarray, task: int | None = None) -> np.ndarray:
        """Find the samples that are answered rightly now and after any later training. Without seals, none is.

        :param x: shape `(n, *input_shape)`.
        :param y: their true labels.
        :param task: in the `task` scenario, the task under which they are asked; by default that of each label.
        :return: one flag a sample.
        """
        x = self._shaped(x)
        return self.continual.certified(Split(x, class_of(check_labels(self, y, len(x)))), task)

    def certified_radius(self, x: np.ndarray, task: int | None = None) -> np.ndarray:
        """Count how many training samples, of any task, may be poisoned without changing each answer.

        Under `KNN` a poisoned sample is added, removed or replaced; in an ensemble a replaced one counts twice.

        :param x: shape `(n, *input_shape)`.
        :param task: as for `predict`.
        :return: one whole number a sample; −1 where a tie could change the answer without any poison.
        :raises InputError: if the model does not vote, or training samples could move what its voters share.
        """
        return certified_radius(self.continual, self._shaped(x), self._asked(task))[1]

    def reset(self) -> None:
        """Start again before the first task, with fresh weights, an empty memory and no seal."""
        for member in self.continual.members:
            redraw(member.model, member.optimizer)
            member.learner.reset()
            vars(member.history).update(vars(type(member.history)(member.history.seed, Heads(member.scenario))))
        if self.continual.seals:
            self.continual.seals.clear()

    def save(self, filename: str | Path, path: str | Path | None = None) -> None:
        """Write all that training and prediction depend on to one safetensors file.

        :param filename: its name.
        :param path: its folder; as in ART, by default ART's data folder.
        """
        state = self.state_dict()
        if self.continual.seals:
            self.continual.fork().load_state_dict(self.continual.state_dict())  # what could not be read is not written
        save_checkpoint(saved_file(filename, path), self._saved_as, state)

    def load(self, filename: str | Path, path: str | Path | None = None) -> None:
        """Continue from a saved file, exactly as the saved classifier would have.

        :param filename: its name.
        :param path: its folder.
        :raises InputError: if it is damaged, or was saved with another kind of model, optimiser or learner.
        """
        self.load_state_dict(load_checkpoint(saved_file(filename, path), self._saved_as, self.device))

    def state_dict(self) -> dict[str, Any]:
        """As in torch, the tensors are not copies.

        :return: all that `save` writes.
        """
        return self.continual.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A failure changes nothing.

        :param state: what `state_dict` gave.
        """
        self.continual.fork().load_state_dict(state)
        self.continual.load_state_dict(state)

    def _check_params(self) -> None:
        super()._check_params()
        if isinstance(self.model, _Function) and (self.postprocessing_defences or Steps(self).all):
            raise InputError("Give other defences to the classifier inside, so that each seal and member has them.")

    def _train(
        self,
        method: Callable[..., object],
        samples: Split,
        batch_size: int = 128,
        nb_epochs: int = 10,
        training_mode: bool = True,
        drop_last: bool = False,
        scheduler: Scheduler | None = None,
        verbose: bool = False,
        progress: Tick = silent,
        **kwargs: Any,
    ) -> None:
        check_no_keywords("fit", kwargs)
        check_count("batch_size", batch_size)
        check_count("nb_epochs", nb_epochs, least=0)
        self._ready_to_train(scheduler)
        options = {"training_mode": training_mode, "drop_last": drop_last, "scheduler": scheduler}
        with shown(f"Task {self.tasks_seen + 1}", progress, verbose) as tick:
            method(samples, tick, batch_size=batch_size, nb_epochs=nb_epochs, **options)

    def _ready_to_train(self, scheduler: Scheduler | None) -> ContinualModel:
        model = self.continual
        if scheduler is not None and len(model.members) > 1:
            raise InputError("Each member of an ensemble has its own optimizer, so one scheduler cannot serve them.")
        if scheduler is None and model.first.optimizer is not None:
            check_rates(model.first.optimizer)
        return model

    def _after_task(self, samples: Split) -> None:
        pass

    def _asked(self, task: int | None) -> int | None:
        return self.task if task is None else task

    def _checked(self, x: np.ndarray, y: np.ndarray) -> Split:
        x = check_samples(self, x)
        return Split(x, check_labels(self, y, len(x)))

    def _shaped(self, x: np.ndarray) -> np.ndarray:
        x = np.asarray(x)
        if isinstance(self.model, _Function) and (x.shape[1:] != tuple(self.input_shape) or not len(x)):
            raise InputError(f"x has the shape {x.shape}, but the classifier takes samples of {self.input_shape}.")
        return x

    def _network_and_steps(self) -> tuple[nn.Module, Steps]:
        return self.continual.first.model, self.continual.first.preprocessing

    def _outputs(self, x: Tensor) -> Tensor:
        return self.continual.outputs(x, self._asked(None))


class _Function(nn.Module):
    """What ART takes for the model, where no one network answers."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def _epoch_of(generator: DataGenerator) -> Iterator[Iterable[np.ndarray]]:
    if isinstance(generator, PyTorchDataGenerator):
        return ([torch.as_tensor(part).cpu().numpy() for part in batch] for batch in generator.iterator)
    return (generator.get_batch() for _ in range(0, generator.size, generator.batch_size))
