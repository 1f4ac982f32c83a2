"""The sets of samples on which updates are measured. Only those that the user holds out may veto one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from art_cl.data.batch import Batch
from art_cl.data.sampling import stratified_order
from art_cl.data.split import Split, objects
from art_cl.data.tasks import Task
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.overlap import check_unseen, independent_samples, note_on_copies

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
        return whole.without_copies(None if task.train is task.test else task.train.as_given)

    @classmethod
    def of_supplier(cls, name: str, batch: Batch, model: ContinualModel) -> Self:
        test = batch.task.test
        samples = test if batch.has_test_samples else test.take(stratified_order(test.y)[:_OWN_SAMPLES])
        return cls(name, samples, model.right(samples), batch.has_test_samples, vetoes=False)

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        listed = {name: objects(state.pop(name)) for name in ("ids", "texts") if name in state}
        metadata = {name: objects(cells) for name, cells in state.pop("metadata", {}).items()}
        return cls(samples=Split(state.pop("x"), state.pop("y"), metadata=metadata, **listed), **state)  # type: ignore[arg-type]

    def state_dict(self) -> dict[str, Any]:
        state, samples = {name: value for name, value in vars(self).items() if name != "samples"}, self.samples
        metadata = {name: list(map(str, cells.tolist())) for name, cells in samples.metadata.items()}
        state |= {"x": samples.x, "y": samples.y, "ids": samples.ids.tolist(), "metadata": metadata}
        return state if samples.texts is None else state | {"texts": samples.texts.tolist()}

    def without_copies(self, x_train: np.ndarray | None = None) -> Self:
        kept = independent_samples(self.samples.as_given, x_train)
        copies = self.copies + len(self.samples) - len(kept)
        return replace(
            self, samples=self.samples.take(kept), right_when_learnt=self.right_when_learnt[kept], copies=copies
        )

    def learnt_by(self, model: ContinualModel) -> Self:
        return replace(self, right_when_learnt=model.right(self.samples))

    def compared_with(self, model: ContinualModel) -> Comparison:
        answers = model.answers(self.samples.x)
        return Comparison(self.name, self.samples, self.right_when_learnt, answers, self.looks + 1)

    def sliced_by(self, columns: Sequence[str]) -> Self:
        """With only those of its slices."""
        metadata = {name: cells for name, cells in self.samples.metadata.items() if name in columns}
        return replace(self, samples=replace(self.samples, metadata=metadata))

    def check_unseen(self, batch: Batch) -> None:
        if self.vetoes:
            check_unseen(self.samples.as_given, batch.task.train.as_given, self.name)

    def notes(self) -> list[str]:
        return note_on_copies(self.copies, self.name)
