"""The order in which jobs run, and which of them go together as one stack."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from art_cl.devices import repeatable
from art_cl.execution.jobs import Job, Outcome, ResultStore, missing
from art_cl.progress import Meter, Progress
from art_cl.training.stacking import run_stacked

_MOST_UNSTORED = 0.1  # of all the work
_LOOK_AHEAD = 2000  # jobs


class Call(NamedTuple):
    """A job, ready to be sent to a worker."""

    work: Callable[..., Outcome]
    needed: list[Outcome]


class Queue:
    def __init__(self, jobs: list[Job], store: ResultStore) -> None:
        self.unfinished = {job.key: job.cost for job in jobs}
        self.failures: dict[str, BaseException] = {}
        self._waiting = {job.key: job for job in jobs}
        self._store, self._total = store, sum(self.unfinished.values())
        self._needed_by = Counter(need.key for job in jobs for need in job.needs)
        self._lone: set[str] = set()

    @property
    def share_done(self) -> float:
        return max(0.0, 1 - sum(self.unfinished.values()) / self._total)

    def take(self, takers: int = 1) -> list[Job]:
        """The first job that can start, with those that can go beside it, but a fair share for each taker."""
        ready = (one for one in self._waiting.values() if not any(need.key in self.unfinished for need in one.needs))
        if (first := next(ready, None)) is None:
            return []
        stack = [first]
        if first.stack.size > 1 and first.key not in self._lone:
            others = list(islice(ready, _LOOK_AHEAD))
            fitting = [one for one in others if one.stack == first.stack and one.key not in self._lone]
            stack += sorted(fitting, key=lambda one: _but_for_seed(one) != _but_for_seed(first))
            del stack[min(self._most_stacked(first), math.ceil((1 + len(others)) / takers)) :]
        return [self._waiting.pop(job.key) for job in stack]

    def _most_stacked(self, job: Job) -> int:
        """A stack stores nothing until it ends, so an interruption must not cost much of the whole."""
        if not (self._store.is_lasting and job.cost):
            return job.stack.size
        return min(job.stack.size, max(job.stack.least, int(_MOST_UNSTORED * self._total / job.cost)))

    def calls(self, stack: list[Job]) -> list[Call]:
        return [Call(job.work, [self._store.get(need.key) for need in job.needs]) for job in stack]

    def finish(self, stack: list[Job], outcomes: list[Outcome]) -> None:
        for job, outcome in zip(stack, outcomes, strict=True):
            self._store.put(job, outcome)
            del self.unfinished[job.key]
            for need in job.needs:
                self._needed_by[need.key] -= 1
                if not self._needed_by[need.key]:
                    self._store.release(need.key)

    def retry_alone(self, stack: list[Job]) -> None:
        """So that a failure falls only on the job that caused it."""
        self._lone.update(job.key for job in stack)
        self._waiting.update({job.key: job for job in stack})

    def fail(self, job: Job, error: BaseException) -> None:
        """What needs a failed job fails with it."""
        del self.unfinished[job.key]
        self.failures[job.key] = error
        for one in list(self._waiting.values()):
            if one.key in self._waiting and job.key in (need.key for need in one.needs):
                self.fail(self._waiting.pop(one.key), error)


def _but_for_seed(job: Job) -> dict[str, object]:
    return job.settings | {"seed": None}


def run_calls(shared: object, calls: Sequence[Call], progress: Progress) -> list[Outcome]:
    """All at once. Their progress is reported as its mean."""
    shares = [0.0] * len(calls)

    def report(member: int, doing: str, share: float) -> None:
        shares[member] = share
        progress(doing, sum(shares) / len(shares))

    with repeatable():
        return run_stacked([partial(one.work, shared, partial(report, i), *one.needed) for i, one in enumerate(calls)])


def run_here(jobs: Iterable[Job], store: ResultStore, progress: Progress) -> None:
    """One stack after another, in this process."""
    new = missing(jobs, store)
    queue, meter = Queue(new, store), Meter(progress, sum(job.cost for job in new))
    while stack := queue.take():
        share = meter.share(sum(job.cost for job in stack))
        queue.finish(stack, run_calls(stack[0].shared, queue.calls(stack), share))
