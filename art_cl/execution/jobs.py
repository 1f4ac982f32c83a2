"""A run, cut into jobs that can be shared, stored and sent to workers."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from art_cl.execution.software import code_fingerprint, versions

Record = dict[str, Any]


@dataclass
class Outcome:
    """Figures for the result, arrays for pictures and files, and a packed model."""

    record: Record
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    state: bytes = b""


class Stack(NamedTuple):
    """Up to `size` jobs of one `kind`, on the same data, may run as one. Fewer than `least` would waste the device."""

    kind: str = ""
    size: int = 1
    least: int = 1


@dataclass(frozen=True, eq=False)
class Job:
    """`work(shared, progress, *outcomes of needs)`. Equal `settings` must mean equal figures."""

    settings: dict[str, Any]
    cost: float
    work: Callable[..., Outcome]
    shared: object
    needs: tuple["Job", ...] = ()
    stack: Stack = field(default_factory=Stack)

    @cached_property
    def key(self) -> str:
        described = [self.settings, [need.key for need in self.needs], versions(), code_fingerprint()]
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Plan:
    """`assemble` takes the records of `jobs`, in order. Those in `exhibits` keep material for pictures.

    `preparing` only fill caches, which each job would otherwise fill for itself, in silence and on one worker.
    """

    spec: dict[str, Any]
    jobs: Sequence[Job]
    exhibits: Sequence[Job]
    assemble: Callable[[list[Record]], Any]
    preparing: Sequence[Job] = ()

    def result(self, store: "ResultStore") -> Any:
        return self.assemble([store.record(job.key) for job in self.jobs])


class ResultStore(Protocol):
    is_lasting: bool

    def has(self, key: str) -> bool: ...

    def record(self, key: str) -> Record: ...

    def get(self, key: str) -> Outcome: ...

    def put(self, job: Job, outcome: Outcome) -> None: ...

    def release(self, key: str) -> None:
        """No job that is yet to run needs this one."""


class MemoryStore(dict[str, Outcome]):
    """Keeps the outcomes of a run without a folder."""

    is_lasting = False

    def has(self, key: str) -> bool:
        return key in self

    def record(self, key: str) -> Record:
        return self[key].record

    def get(self, key: str) -> Outcome:  # type: ignore[override]
        return self[key]

    def put(self, job: Job, outcome: Outcome) -> None:
        self[job.key] = outcome

    def release(self, key: str) -> None:
        self[key].state = b""


def missing(jobs: Iterable[Job], store: ResultStore) -> list[Job]:
    """What has yet to run, once each, and after what it needs."""
    found: dict[str, Job] = {}
    seen: set[str] = set()

    def visit(job: Job) -> None:
        if job.key not in seen:
            seen.add(job.key)
            if not store.has(job.key):
                for need in job.needs:
                    visit(need)
                found[job.key] = job

    for job in jobs:
        visit(job)
    return list(found.values())
