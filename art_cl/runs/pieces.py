"""A run, cut into pieces that can be shared, stored and sent to workers."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from art_cl.progress import Meter, Progress
from art_cl.runs.software import code_fingerprint, versions

Record = dict[str, Any]
AnyResult = TypeVar("AnyResult", covariant=True)


@dataclass
class Outcome:
    """Figures for the result, arrays for pictures and files, and a packed model."""

    record: Record
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    state: bytes = b""


@dataclass(frozen=True, eq=False)
class Piece:
    """`work(shared, progress, *outcomes of needs)`. Equal `settings` must mean equal figures."""

    settings: dict[str, Any]
    cost: float
    work: Callable[..., Outcome]
    shared: object
    needs: tuple["Piece", ...] = ()

    @cached_property
    def key(self) -> str:
        described = [self.settings, [need.key for need in self.needs], versions(), code_fingerprint()]
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Plan(Generic[AnyResult]):
    """`assemble` takes the records of `pieces`, in order. Those in `exhibits` keep material for pictures."""

    spec: dict[str, Any]
    pieces: Sequence[Piece]
    exhibits: Sequence[Piece]
    assemble: Callable[[list[Record]], AnyResult]

    def result(self, store: "Keeper") -> AnyResult:
        return self.assemble([store.record(piece.key) for piece in self.pieces])


class Keeper(Protocol):
    def has(self, key: str) -> bool: ...

    def record(self, key: str) -> Record: ...

    def get(self, key: str) -> Outcome: ...

    def put(self, piece: Piece, outcome: Outcome) -> None: ...

    def release(self, key: str) -> None:
        """No piece that is yet to run needs this one."""


class Memory(dict[str, Outcome]):
    """Keeps the outcomes of a run without a folder."""

    def has(self, key: str) -> bool:
        return key in self

    def record(self, key: str) -> Record:
        return self[key].record

    def get(self, key: str) -> Outcome:  # type: ignore[override]
        return self[key]

    def put(self, piece: Piece, outcome: Outcome) -> None:
        self[piece.key] = outcome

    def release(self, key: str) -> None:
        self[key].state = b""


def missing(pieces: Iterable[Piece], store: Keeper) -> list[Piece]:
    """What has yet to run, once each, and after what it needs."""
    found: dict[str, Piece] = {}
    seen: set[str] = set()

    def visit(piece: Piece) -> None:
        if piece.key not in seen:
            seen.add(piece.key)
            if not store.has(piece.key):
                for need in piece.needs:
                    visit(need)
                found[piece.key] = piece

    for piece in pieces:
        visit(piece)
    return list(found.values())


def run_here(pieces: Iterable[Piece], store: Keeper, progress: Progress) -> None:
    """One after another, in this process."""
    new = missing(pieces, store)
    meter = Meter(progress, sum(piece.cost for piece in new))
    waiting_for = Counter(need.key for piece in new for need in piece.needs)
    for piece in new:
        needed = [store.get(need.key) for need in piece.needs]
        store.put(piece, piece.work(piece.shared, meter.share(piece.cost), *needed))
        for need in piece.needs:
            waiting_for[need.key] -= 1
            if not waiting_for[need.key]:
                store.release(need.key)
