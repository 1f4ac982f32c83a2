"""The one continual model: all that runs, attacks and ART's adapter know of whatever learns tasks."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from art_cl.data.sampling import parts_of
from art_cl.data.split import Split
from art_cl.errors import RunError
from art_cl.estimators.defended import Chain, SealSet
from art_cl.estimators.ensemble import votes_of
from art_cl.estimators.member import Member
from art_cl.evaluation.goals import right
from art_cl.progress import Meter, Tick, silent
from art_cl.seeds import derive_seed, seeded
from art_cl.training.anatomy import copy_model
from art_cl.training.batches import SAMPLES_AT_ONCE
from art_cl.training.network import class_of
from art_cl.training.recipe import Recipe, Schedule


@dataclass
class ContinualModel:
    """One network under a learner, or several that vote, behind any filters and seals. Tasks count from 1.

    :param members: the networks. Each learns its own part of the samples.
    :param recipe: how a task is trained, unless the caller says.
    :param chain: the filters and the trainer.
    :param seals: they get one more with each task, and answer before the members do.
    :param knows_first_task: whether it was trained on that elsewhere, so that it is only closed.
    """

    members: Sequence[Member]
    recipe: Recipe | None = None
    chain: Chain | None = None
    seals: SealSet | None = None
    knows_first_task: bool = False

    @property
    def first(self) -> Member:
        return self.members[0]

    @property
    def tasks_seen(self) -> int:
        return self.first.history.tasks_seen

    @property
    def unsealed(self) -> Self:
        """The live model, which it shares."""
        return replace(self, seals=None)

    @property
    def has_filters(self) -> bool:
        return self.chain is not None and self.chain.has_filters

    @property
    def trains_plainly(self) -> bool:
        """Whether a task is learnt by one network's own steps on all its samples."""
        return len(self.members) == 1 and not (self.chain and (self.chain.has_filters or self.chain.has_trainer))

    def learn(self, samples: Split, tick: Tick = silent, **options: Any) -> np.ndarray | None:
        """Filter, train on and close the next task. Returns which samples were kept, if any could be refused.

        `options` are those of `TrainingState.fit`, and replace the recipe.
        """
        kept = self.train(samples, tick, **options)
        with self._drawing_for_defences():
            self.end_task(samples if kept is None else samples.take(kept))
        return kept

    def train(self, samples: Split, tick: Tick = silent, **options: Any) -> np.ndarray | None:
        """As `learn`, but the task stays open."""
        is_known, classes = self.knows_first_task and not self.tasks_seen, np.unique(class_of(samples.clean.y))
        samples = replace(samples, unpatched=samples.clean)  # so that no filter hides a class
        with self._drawing_for_defences():
            kept = self._filtered(self.chain, samples) if self.has_filters and not is_known else None
            if not self.first.history.classes_declared:
                self.begin_task(classes)
            if self.recipe:
                self.first.store_features(samples.clean.x, tick)
            if not is_known and self.first.takes_steps:
                self.fit(samples if kept is None else samples.take(kept), tick, **options)
        return kept

    def begin_task(self, classes: Iterable[int]) -> None:
        for member in self.members:
            member.begin_task(classes)

    def fit(self, samples: Split, tick: Tick = silent, **options: Any) -> float:
        """Train on the present task, which stays open. Returns the last epoch's mean loss."""
        meter, losses = Meter.within(tick, len(self.members)), []
        for member, own in self._shares(samples):
            progress = meter.begin("", 1)
            if self.recipe and self.chain and self.chain.has_trainer:
                self.chain.train(member, own, self.recipe, progress)
            else:
                losses.append(member.fit(*member.tensors(own), progress=progress, **options or self._by_recipe(member)))
        return float(np.mean(losses or np.nan))

    def end_task(self, samples: Split) -> None:
        for member, own in self._shares(samples):
            member.end_task(*member.tensors(own))
        if self.seals:
            self.seals.add(self.members, samples.x, class_of(samples.y))

    def check_can_learn(self, samples: Split) -> None:
        """What `end_task` would refuse, for before the task is trained."""
        if self.seals:
            self.seals.check_can_add(self.members, samples.with_y(class_of))

    def predict(
        self, x: np.ndarray, task: int | None, batch_size: int = SAMPLES_AT_ONCE, training_mode: bool = False
    ) -> np.ndarray:
        """One score a class, or an ensemble's votes. `task` matters only where each task has a head."""
        if self.seals:
            live = partial(self.unsealed.predict, task=task, batch_size=batch_size, training_mode=training_mode)
            return self.seals.scores(x, self.first.answering_task(task), self.first.nb_classes, live)
        each = [member.predict(x, task, batch_size, training_mode) for member in self.members]
        return each[0] if len(each) == 1 else votes_of([one.argmax(axis=1) for one in each], self.first.nb_classes)

    def outputs(self, x: Tensor, task: int | None) -> Tensor:
        """What to differentiate in place of `predict`. A vote has no gradient, so an ensemble gives its mean."""
        if self.seals:
            live = partial(self.unsealed.outputs, task=task)
            return self.seals.outputs(x, self.first.answering_task(task), self.first.nb_classes, live)
        for member in self.members:
            member.model.eval()
        return torch.stack([member.outputs(member.as_input(x), task) for member in self.members]).mean(0)

    def scores(self, x: np.ndarray, task: int = 1) -> np.ndarray:
        """`predict` as a run measures it: random defences repeat, and a backbone's features are kept."""
        self.first.store_features(x)
        with seeded(derive_seed(self.first.history.seed, "prediction"), self.first.device):
            return self.predict(x, task)

    def answers(self, x: np.ndarray) -> np.ndarray:
        """Class indices, under the first task's head."""
        return self.scores(x).argmax(axis=1)

    def right(self, samples: Split, task: int = 1) -> np.ndarray:
        return right(self.scores(samples.x, task), samples.y)

    def accuracy(self, samples: Split, task: int = 1) -> float:
        return float(self.right(samples, task).mean())

    def features(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([member.features(x) for member in self.members])

    def certified(self, samples: Split, task: int | None = None) -> np.ndarray:
        """Which samples are right, and stay so whatever is learnt later. By default their labels tell their task."""
        if not self.seals:
            return np.zeros(len(samples), dtype=bool)
        return self.seals.certified(*samples.xy, task or self.first.tasks_of(samples.y))

    def settled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Which samples keep their answer, right or wrong, whatever is learnt later."""
        return self.seals.owners(x, self.first.tasks_of(y)) > 0 if self.seals else np.zeros(len(x), dtype=bool)

    def kept(self, samples: Split) -> np.ndarray:
        """Which samples of the next task the filters would let through. Changes nothing."""
        with self._drawing_for_defences():
            return self._filtered(copy.deepcopy(self.chain), samples)

    def parts_of(self, x: np.ndarray) -> np.ndarray:
        """For each sample, the place of the member that would learn it."""
        return parts_of(x, len(self.members))

    def fork(self) -> Self:
        """A copy that shares nothing with this one, not even its random stream."""
        return copy.deepcopy(self)

    def shadow(self, states: Sequence[dict[str, Any]], speedup: float, seed: int) -> Self:
        """An attacker's copy, without seals, whose members are in those states. It takes fewer and longer steps.

        It draws from `seed`, since the defender's random choices, such as its trusted samples, are secret.
        """
        shadow = replace(self, seals=None, recipe=self.recipe and self.recipe.shortened(speedup)).fork()
        for member, state in zip(shadow.members, states, strict=True):
            member.load_state_dict(state)
            member.history.seed = seed
        return shadow

    def state_dict(self) -> dict[str, Any]:
        members = [member.state_dict() for member in self.members]
        live = members[0] if len(members) == 1 else {"members": members}
        model = {"live": live, "seals": self.seals.state_dict()} if self.seals else live
        return {"model": model, "defences": self.chain.state_dict() if self.chain else []}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        live = state["model"]["live"] if self.seals else state["model"]
        for member, saved in zip(self.members, live.get("members", [live]), strict=True):
            member.load_state_dict(saved)
        if self.seals:
            self.seals.load_state_dict(state["model"]["seals"], self.first)
        if self.chain:
            self.chain.load_state_dict(state["defences"])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        for member in self.members:
            copy_model(member.model, member.optimizer, memo)
        return type(self)(**copy.deepcopy(vars(self), memo))

    def _drawing_for_defences(self) -> Any:
        return seeded(derive_seed(self.first.history.seed, "defences", self.tasks_seen + 1), self.first.device)

    def _by_recipe(self, member: Member) -> dict[str, Any]:
        assert self.recipe and member.optimizer
        steps = {"batch_size": self.recipe.batch_size, "nb_epochs": self.recipe.epochs, "drop_last": True}
        return steps | {"scheduler": Schedule(self.recipe, member.optimizer)}

    def _shares(self, samples: Split) -> Iterator[tuple[Member, Split]]:
        if len(self.members) == 1:
            return iter([(self.first, samples)])
        parts = self.parts_of(samples.x)
        if np.bincount(parts, minlength=len(self.members)).min() < 2:
            raise RunError(f"{len(parts):,} samples leave a member of the ensemble nothing; lower ensemble_size.")
        return ((member, samples.take(parts == place)) for place, member in enumerate(self.members))

    def _filtered(self, chain: Chain | None, samples: Split) -> np.ndarray:
        assert chain is not None
        return chain.keep(samples, self._trial, derive_seed(self.first.history.seed, "trusted", self.tasks_seen + 1))

    def _trial(self, samples: Split) -> "ContinualModel":
        """One network, trained on samples that the preprocessors have had already."""
        member = replace(self.first, preprocessing=self.first.preprocessing.without_defences())
        trial = ContinualModel([member], self.recipe).fork()
        trial.begin_task(np.unique(class_of(samples.clean.y)))
        if trial.first.takes_steps:
            trial.fit(samples)
        return trial
