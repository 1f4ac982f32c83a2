"""A run, cut into pieces that can be shared, stored and sent to workers."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from art_cl.runs.software import code_fingerprint, versions

Record = dict[str, Any]
AnyResult = TypeVar("AnyResult", covariant=True)


@dataclass
class Outcome:
    """Figures for the result, arrays for pictures and files, and a packed model."""

    record: Record
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    state: bytes = b""


class Stack(NamedTuple):
    """Up to `size` pieces of one `kind`, on the same data, may run as one."""

    kind: str = ""
    size: int = 1


@dataclass(frozen=True, eq=False)
class Piece:
    """`work(shared, progress, *outcomes of needs)`. Equal `settings` must mean equal figures."""

    settings: dict[str, Any]
    cost: float
    work: Callable[..., Outcome]
    shared: object
    needs: tuple["Piece", ...] = ()
    stack: Stack = field(default_factory=Stack)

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
