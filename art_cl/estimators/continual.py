"""A continual classifier from the arguments of ART's `PyTorchClassifier`."""

from dataclasses import replace
from typing import Any, Self

import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from art_cl.errors import InputError, check_count, check_name
from art_cl.estimators.adapter import ContinualClassifier
from art_cl.estimators.art_compat import CompatibleClassifier
from art_cl.estimators.ensemble import SideBySide
from art_cl.estimators.member import Member
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.preprocessing import Steps
from art_cl.training.batches import Augment
from art_cl.training.engines import ENGINES
from art_cl.training.engines.autograd import use_one_pass_adam
from art_cl.training.heads import Heads
from art_cl.training.history import History
from art_cl.training.learner import FineTuning, Learner
from art_cl.training.network import PRECISIONS
from art_cl.training.outside_steps import watch


class ContinualPyTorchClassifier(ContinualClassifier):
    """ART's `PyTorchClassifier`, trained under a learner that keeps earlier tasks.

    :param args: those of `PyTorchClassifier`: `model`, `loss`, `input_shape`, `nb_classes`, `optimizer` and so on.
    :param learner: such as `SI(strength=5)`; fine-tuning by default. It holds this classifier's memory, so give each
        classifier its own.
    :param scenario: `domain` for one shared head, `task` for a head a task, or `class` for one head that grows. The
        model always has `nb_classes` outputs; a head is those of them whose classes its tasks brought.
    :param task: in the `task` scenario, the task whose head answers, counting from 1.
    :param augment: a function that changes each training batch afresh, after the preprocessors.
    :param seed: fixes batch order, dropout, sampling and random preprocessors; by default the seed last given to
        `torch.manual_seed`.
    :param precision: `bfloat16` runs the products of `fit` and `predict` in that type. Weights and importances
        keep theirs.
    :param engine: `autograd`, `fused`, `graph` or `auto`. Afterwards `history.engine` names the one that ran.
    :param kwargs: as `args`, and `device`: `cpu`, `cuda:N`, `mps` or `auto`, which overrides `device_type`.
    :raises InputError: for a loss or an optimiser under which the learner could not act.

    >>> import numpy as np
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
        *ContinualClassifier.estimator_params,
        *("learner", "augment", "seed", "precision", "engine"),
    ]
    _saved_as = "continual classifier"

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
        CompatibleClassifier.__init__(self, *args, **kwargs)
        self.learner = FineTuning() if learner is None else learner
        self.history = History(torch.initial_seed() if seed is None else seed, Heads(scenario))
        self.task = task
        self.augment = augment
        self.precision = precision
        self.engine = engine
        self._check_params()
        if self.optimizer is not None:
            use_one_pass_adam(self.optimizer)

    @classmethod
    def _sharing(cls, member: Member) -> Self:
        network = member.model, member.loss, member.preprocessing.input_shape, member.nb_classes, member.optimizer
        settings = {name: getattr(member, name) for name in ("learner", "scenario", "augment", "precision", "engine")}
        classifier = cls(*network, **settings, **member.preprocessing.arguments)
        classifier.history = member.history
        return classifier

    @property
    def continual(self) -> ContinualModel:
        """The model inside. ART holds its parts, so that `set_params` may change them."""
        return ContinualModel([self._member()])

    @property
    def seed(self) -> int:
        """Fixes all that training draws."""
        return self.history.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        self.history.seed = seed

    def state_dict(self) -> dict[str, Any]:
        return self._member().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        member = self._member()
        member.load_state_dict(state)
        self.precision = member.precision

    def _member(self) -> Member:
        parts = self.model, self.loss, self.optimizer, self.nb_classes, self.learner, self.history, Steps(self)
        return Member(*parts, self.augment, self.precision, self.engine)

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

    def _scores(self, output: Any, nb_samples: int) -> Tensor:
        scores = super()._scores(output, nb_samples)
        if self.history.heads.shared:
            return scores
        task = self._member().answering_task(self.task)
        return self._member().network(task=task and task - 1).within_head(scores)

    def _expect_step(self, samples: Tensor) -> None:
        if self.optimizer is not None:
            watch(self.optimizer, self._member).expect(samples, self._member())

    def _watch_optimizer(self) -> None:
        if self.optimizer is not None:
            watch(self.optimizer, self._member)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._watch_optimizer()


def member_of(classifier: PyTorchClassifier) -> Member:
    """Any of ART's PyTorch classifiers is a network that fine-tunes."""
    if isinstance(classifier, ContinualClassifier):
        return classifier.continual.first
    parts = classifier.model, classifier.loss, classifier.optimizer, classifier.nb_classes
    return Member(*parts, FineTuning(), History(seed=0), Steps(classifier))


def classifier_of(*members: Member) -> ContinualPyTorchClassifier:
    """A live network as ART's attacks and trainers need it. It shares all its parts.

    Moving a sample changes its partition, so an attack on an ensemble that leaves that to chance aims at all members.
    """
    member = members[0]
    if len(members) > 1:
        together = SideBySide([one.model for one in members], member.nb_classes)
        member = replace(member, model=together, optimizer=None, learner=FineTuning())
    return ContinualPyTorchClassifier._sharing(member)
