"""The seal around a user's classifier."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from art_cl.data.split import Split
from art_cl.defences.seal.seals import Seals
from art_cl.errors import InputError
from art_cl.estimators import ContinualClassifier, ContinualPyTorchClassifier
from art_cl.estimators.inputs import check_samples
from art_cl.estimators.model import ContinualModel
from art_cl.training.network import class_of

_PRICED_SAMPLES = 2000
_HIGH_PRICE = 0.1


class SealedClassifier(ContinualClassifier):
    """Seals each task that `classifier` learns.

    A sample goes to the oldest seal that holds it, or else to `classifier`.

    After each task, `price` is the accuracy on its training samples that older seals took from it.

    :param classifier: the live model, with any other defences.
    :param cover: about the share of a task's samples that its seal holds; 0.9 by default. In the `class` scenario
        the default is 0.7, or less where classes resemble each other. In the `task` scenario a seal holds them all.
    :param features: what regions go by: the `inputs`, a frozen `backbone`'s features, the `words` among tokens, or
        `auto`.

    >>> import torch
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

    _saved_as = "sealed classifier"

    def __init__(self, classifier: ContinualPyTorchClassifier, cover: float | None = None, features: str = "auto"):
        if not isinstance(classifier, ContinualPyTorchClassifier):
            raise InputError(f"A seal goes around a ContinualPyTorchClassifier, not a {type(classifier).__name__}.")
        self.classifier = classifier
        self.seals = Seals(classifier.scenario, cover, features)
        self.price = 0.0
        super().__init__(self.continual)

    @property
    def continual(self) -> ContinualModel:
        """The model inside, as `classifier` is now."""
        return replace(self.classifier.continual, seals=self.seals)

    @property
    def nb_classes(self) -> int:
        """That of `classifier`, whose last layer may grow."""
        return self.classifier.nb_classes

    @nb_classes.setter
    def nb_classes(self, nb_classes: int) -> None:
        self.classifier.nb_classes = nb_classes

    def seal(self, x: np.ndarray, y: np.ndarray | None = None) -> None:
        """Seal the model as it is, around samples that it was trained on, here or elsewhere. The learner is not told.

        :param x: shape `(n, *input_shape)`.
        :param y: their labels; without them, the model's own answers stand in.
        :raises InputError: if the model's answers depend on chance or on the batch, or the samples are too few.
        """
        labels = None if y is None else class_of(self._checked(x, y).y)
        self.seals.add(self.continual.members, check_samples(self, x), labels)

    def lift(self, number: int) -> None:
        """Remove a seal. Its samples lose their certificate.

        :param number: counting from 1, in the order in which they were made.
        """
        self.seals.lift(number)

    def sealed_by(self, x: np.ndarray, task: int | None = None) -> np.ndarray:
        """Find out what answers each sample.

        :param x: shape `(n, *input_shape)`.
        :param task: as for `predict`.
        :return: for each sample the number of its seal, or 0 for the live model.
        """
        return self.seals.owners(self._shaped(x), self.continual.first.answering_task(self._asked(task)))

    def state_dict(self) -> dict[str, Any]:
        return {"classifier": self.classifier.state_dict(), "seals": self.seals.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict({"model": {"live": state["classifier"], "seals": state["seals"]}})
        self.classifier.load_state_dict(state["classifier"])

    def _asked(self, task: int | None) -> int | None:
        return self.classifier._asked(super()._asked(task))

    def _after_task(self, samples: Split) -> None:
        (x, y), live = samples.take(slice(None, None, 1 + len(samples) // _PRICED_SAMPLES)).xy, self.continual.first
        lost = 0
        for seal, taken, answers in self.seals.taken(x, self.tasks_seen):
            if seal is not self.seals.all[-1]:
                unsealed, labels = class_of(live.logits(live.as_input(x[taken]))).cpu().numpy(), class_of(y)[taken]
                lost += np.sum(unsealed == labels) - np.sum(answers.classes == labels)
        self.price = float(lost) / len(x)
        if self.price > _HIGH_PRICE:
            warnings.warn(
                f"Older seals cost task {self.tasks_seen} {100 * self.price:.0f} points of accuracy, as its samples "
                "resemble theirs; use a lower cover, or lift a seal if the right answers have changed.",
                stacklevel=3,
            )
