"""The order in which pieces run, and which of them go together as one stack."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from art_cl.devices import repeatable
from art_cl.progress import Meter, Progress
from art_cl.runs.pieces import Keeper, Outcome, Piece, missing
from art_cl.training.stacking import run_stacked

_LOOK_AHEAD = 2000  # pieces


class Task(NamedTuple):
    """A piece, ready to be sent to a worker."""

    work: Callable[..., Outcome]
    needed: list[Outcome]


class Queue:
    def __init__(self, pieces: list[Piece], store: Keeper) -> None:
        self.unfinished = {piece.key: piece.cost for piece in pieces}
        self.failures: dict[str, BaseException] = {}
        self._waiting = {piece.key: piece for piece in pieces}
        self._store, self._total = store, sum(self.unfinished.values())
        self._needed_by = Counter(need.key for piece in pieces for need in piece.needs)
        self._lone: set[str] = set()

    @property
    def share_done(self) -> float:
        return max(0.0, 1 - sum(self.unfinished.values()) / self._total)

    def take(self, takers: int = 1) -> list[Piece]:
        """The first piece that can start, with those that can go beside it, but a fair share for each taker."""
        ready = (one for one in self._waiting.values() if not any(need.key in self.unfinished for need in one.needs))
        if (first := next(ready, None)) is None:
            return []
        stack = [first]
        if first.stack.size > 1 and first.key not in self._lone:
            others = list(islice(ready, _LOOK_AHEAD))
            fitting = [one for one in others if one.stack == first.stack and one.key not in self._lone]
            stack += sorted(fitting, key=lambda one: _but_for_seed(one) != _but_for_seed(first))
            del stack[min(first.stack.size, math.ceil((1 + len(others)) / takers)) :]
        return [self._waiting.pop(piece.key) for piece in stack]

    def tasks(self, stack: list[Piece]) -> list[Task]:
        return [Task(piece.work, [self._store.get(need.key) for need in piece.needs]) for piece in stack]

    def finish(self, stack: list[Piece], outcomes: list[Outcome]) -> None:
        for piece, outcome in zip(stack, outcomes, strict=True):
            self._store.put(piece, outcome)
            del self.unfinished[piece.key]
            for need in piece.needs:
                self._needed_by[need.key] -= 1
                if not self._needed_by[need.key]:
                    self._store.release(need.key)

    def retry_alone(self, stack: list[Piece]) -> None:
        """So that a failure falls only on the piece that caused it."""
        self._lone.update(piece.key for piece in stack)
        self._waiting.update({piece.key: piece for piece in stack})

    def fail(self, piece: Piece, error: BaseException) -> None:
        """What needs a failed piece fails with it."""
        del self.unfinished[piece.key]
        self.failures[piece.key] = error
        for one in list(self._waiting.values()):
            if one.key in self._waiting and piece.key in (need.key for need in one.needs):
                self.fail(self._waiting.pop(one.key), error)


def _but_for_seed(piece: Piece) -> dict[str, object]:
    return piece.settings | {"seed": None}


def run_tasks(shared: object, tasks: Sequence[Task], progress: Progress) -> list[Outcome]:
    """All at once. Their progress is reported as its mean."""
    shares = [0.0] * len(tasks)

    def report(member: int, doing: str, share: float) -> None:
        shares[member] = share
        progress(doing, sum(shares) / len(shares))

    with repeatable():
        return run_stacked([partial(one.work, shared, partial(report, i), *one.needed) for i, one in enumerate(tasks)])


def run_here(pieces: Iterable[Piece], store: Keeper, progress: Progress) -> None:
    """One stack after another, in this process."""
    new = missing(pieces, store)
    queue, meter = Queue(new, store), Meter(progress, sum(piece.cost for piece in new))
    while stack := queue.take():
        share = meter.share(sum(piece.cost for piece in stack))
        queue.finish(stack, run_tasks(stack[0].shared, queue.tasks(stack), share))
