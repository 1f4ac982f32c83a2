"""The sets of samples on which updates are measured. Only those that the user holds out may veto one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from art_cl.data.batch import Batch
from art_cl.data.lazy import LazyArray, blocks_of
from art_cl.data.sampling import stratified_order
from art_cl.data.scale import from_bytes
from art_cl.data.split import Split, objects
from art_cl.data.tasks import Task
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.overlap import check_unseen, independent_samples, note_on_copies

_OWN_SAMPLES, _LEAST_OWN, _OWN_VALUES = 5000, 200, 2**25  # that are kept of a batch without a test part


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
        most = min(_OWN_SAMPLES, max(_LEAST_OWN, _OWN_VALUES // test.x[0].size))
        samples = test if batch.has_test_samples else test.take(stratified_order(test.y)[:most])
        return cls(name, samples, model.right(samples), batch.has_test_samples, vetoes=False)

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        listed = {name: objects(state.pop(name)) for name in ("ids", "texts") if name in state}
        metadata = {name: objects(cells) for name, cells in state.pop("metadata", {}).items()}
        x = state.pop("x") if "x" in state else _of_bytes(state.pop("bytes"))
        return cls(samples=Split(x, state.pop("y"), metadata=metadata, **listed), **state)  # type: ignore[arg-type]

    def state_dict(self) -> dict[str, Any]:
        state, samples = {name: value for name, value in vars(self).items() if name != "samples"}, self.samples
        metadata = {name: list(map(str, cells.tolist())) for name, cells in samples.metadata.items()}
        state |= {**_stored(samples.x), "y": samples.y, "ids": samples.ids.tolist(), "metadata": metadata}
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


def _stored(x: Any) -> dict[str, np.ndarray]:
    """Large images as the bytes that they were, which take a quarter of the room."""
    if x.size <= _OWN_VALUES and not isinstance(x, LazyArray):
        return {"x": x}
    pixels, start = np.empty(x.shape, np.uint8), 0
    for block in blocks_of(x):
        pixels[start : start + len(block)] = np.rint(255 * block.clip(0, 1))
        if not np.array_equal(from_bytes(pixels[start : (start := start + len(block))]), block):
            return {"x": np.asarray(x)}
    return {"bytes": pixels}


def _of_bytes(pixels: np.ndarray) -> LazyArray:
    return LazyArray(pixels.__getitem__, len(pixels)).mapped(from_bytes)
