"""Which outputs compete for a sample: the one difference between the three scenarios."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from art_cl.errors import InputError, check_name

SCENARIOS = ("domain", "task", "class")


@dataclass(frozen=True)
class Heads:
    """The model has one output a class, and `classes` lists those that each task brought.

    In the `domain` scenario all outputs compete. In `class`, those of the tasks so far do, so the head grows. In
    `task`, only those of the sample's own task do, so each task has a head.
    """

    scenario: str = "domain"
    classes: tuple[tuple[int, ...], ...] = ()

    def __post_init__(self) -> None:
        check_name("scenario", self.scenario, SCENARIOS)

    @property
    def shared(self) -> bool:
        return self.scenario == "domain"

    def including(self, task: int, labels: Iterable[int]) -> Self:
        """With these classes in use, in the task that has `task` others before it."""
        if self.shared:
            return self
        earlier, own = self.classes[:task], {int(label) for label in labels}
        taken = {label for classes in earlier for label in classes}
        if self.scenario == "task" and own & taken:
            raise InputError(
                f"Class {min(own & taken)} belongs to an earlier task's head; in the task scenario, "
                "number the classes of all tasks in one series."
            )
        known = {label for classes in self.classes[task:] for label in classes}
        return replace(self, classes=(*earlier, tuple(sorted(known | (own - taken)))))

    def head_of(self, nb_classes: int) -> np.ndarray:
        """For each class, a number that it shares with its rivals; −1 if it is not in use."""
        head = np.full(nb_classes, 0 if self.shared else -1)
        for task, classes in enumerate(self.classes):
            head[list(classes)] = task if self.scenario == "task" else 0
        return head

    def finished(self, tasks: int) -> list[list[int] | slice]:
        """The outputs of each head, as they were after so many tasks."""
        if self.shared:
            return [slice(None)]
        if self.scenario == "class":
            return [[label for classes in self.classes[:tasks] for label in classes]]
        return [list(classes) for classes in self.classes[:tasks]]
