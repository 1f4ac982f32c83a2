"""The sets of samples on which updates are measured. Only those that the user holds out may veto one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from art_cl.data.batch import Batch
from art_cl.data.splits import stratified_order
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
    x: np.ndarray
    y: np.ndarray
    right_when_learnt: np.ndarray
    is_held_out: bool = True
    vetoes: bool = True
    looks: int = 0
    copies: int = 0

    @classmethod
    def of_user(cls, name: str, task: Task, model: ContinualModel) -> Self:
        """From the test part of a task."""
        whole = cls(name, task.x_test, task.y_test, model.right(task.x_test, task.y_test))
        return whole.without_copies(None if task.x_train is task.x_test else task.x_train)

    @classmethod
    def of_supplier(cls, name: str, batch: Batch, model: ContinualModel) -> Self:
        _, _, x, y = batch.task
        kept = slice(None) if batch.has_test_rows else stratified_order(y)[:_OWN_SAMPLES]
        return cls(name, x[kept], y[kept], model.right(x[kept], y[kept]), batch.has_test_rows, vetoes=False)

    def without_copies(self, x_train: np.ndarray | None = None) -> Self:
        kept = independent_samples(self.x, x_train)
        copies = self.copies + len(self.y) - len(kept)
        return replace(
            self, x=self.x[kept], y=self.y[kept], right_when_learnt=self.right_when_learnt[kept], copies=copies
        )

    def learnt_by(self, model: ContinualModel) -> Self:
        return replace(self, right_when_learnt=model.right(self.x, self.y))

    def compared_with(self, model: ContinualModel) -> Comparison:
        return Comparison(self.name, self.right_when_learnt, model.right(self.x, self.y), self.y, self.looks + 1)

    def check_unseen(self, batch: Batch) -> None:
        if self.vetoes and (count := count_leaked(self.x, batch.task.x_train)):
            raise InputError(
                f"{count:,} test rows of {self.name} also occur in the batch, and so cannot judge it; "
                "remove them from one."
            )

    def notes(self) -> list[str]:
        return [f"{self.copies:,} test rows of {self.name} are copies of others, and were left out."] * bool(
            self.copies
        )
