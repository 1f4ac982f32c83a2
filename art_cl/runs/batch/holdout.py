"""The sets of samples on which updates are measured. Only those that the user holds out may veto one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from art_cl.data.batch import Batch
from art_cl.data.sampling import stratified_order
from art_cl.data.split import Split
from art_cl.data.tasks import Task
from art_cl.errors import InputError
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.overlap import count_leaked, independent_samples
from art_cl.evaluation.verdict import Comparison

OLD_TASK = "the old task"
_OWN_SAMPLES = 5000  # that are kept of a batch without a test part


@dataclass(frozen=True)
class HoldoutSet:
    """Samples, and which of them the model got right when they became its task.

    :param is_held_out: whether training never saw them.
    :param vetoes: True for the user's own. A supplier's samples and labels may be poison, so they are only reported.
    :param looks: the verdicts that they have given.
    :param copies: how many further samples were copies of these, and were left out.
    """

    name: str
    samples: Split
    right_when_learnt: np.ndarray
    is_held_out: bool = True
    vetoes: bool = True
    looks: int = 0
    copies: int = 0

    @classmethod
    def of_user(cls, name: str, task: Task, model: ContinualModel) -> Self:
        """From the test part of a task."""
        whole = cls(name, task.test, model.right(task.test))
        return whole.without_copies(None if task.train is task.test else task.train.x)

    @classmethod
    def of_supplier(cls, name: str, batch: Batch, model: ContinualModel) -> Self:
        test = batch.task.test
        samples = test if batch.has_test_samples else test.take(stratified_order(test.y)[:_OWN_SAMPLES])
        return cls(name, samples, model.right(samples), batch.has_test_samples, vetoes=False)

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        samples = Split(state.pop("x"), state.pop("y"))
        return cls(samples=samples, **state)

    def state_dict(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "samples"}
        return state | {"x": self.samples.x, "y": self.samples.y}

    def without_copies(self, x_train: np.ndarray | None = None) -> Self:
        kept = independent_samples(self.samples.x, x_train)
        copies = self.copies + len(self.samples) - len(kept)
        return replace(
            self, samples=self.samples.take(kept), right_when_learnt=self.right_when_learnt[kept], copies=copies
        )

    def learnt_by(self, model: ContinualModel) -> Self:
        return replace(self, right_when_learnt=model.right(self.samples))

    def compared_with(self, model: ContinualModel) -> Comparison:
        return Comparison(self.name, self.samples, self.right_when_learnt, model.right(self.samples), self.looks + 1)

    def check_unseen(self, batch: Batch) -> None:
        if self.vetoes and (count := count_leaked(self.samples.x, batch.task.train.x)):
            raise InputError(
                f"{count:,} test samples of {self.name} also occur in the batch, and so cannot judge it; "
                "remove them from one."
            )

    def notes(self) -> list[str]:
        return [f"{self.copies:,} test samples of {self.name} are copies of others, and were left out."] * bool(
            self.copies
        )
