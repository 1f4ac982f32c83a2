"""Run the pieces that a store lacks, each after the opening that it continues."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from art_cl.progress import Progress
from art_cl.runs.backends import Backend
from art_cl.runs.experiment import Outcome
from art_cl.runs.store import Store, key_of

_TRIES = 3  # for a piece whose worker dies


@dataclass(frozen=True, eq=False)
class Piece:
    """`work(shared)`, or `work(shared, opening)`, returns an `Outcome`; for an opening itself, its bytes."""

    settings: dict[str, Any]
    cost: float
    work: Callable[..., Outcome | bytes]
    shared: object
    opening: "Piece | None" = None

    @cached_property
    def key(self) -> str:
        return key_of(self.settings)


def missing(pieces: Iterable[Piece], store: Store) -> list[Piece]:
    """What has yet to run, once each, with openings ahead of their arms."""
    found: dict[str, Piece] = {}
    for piece in pieces:
        if piece.key not in found and store.record(piece.key) is None:
            if piece.opening and not store.opening_file(piece.opening.key).exists():
                found.setdefault(piece.opening.key, piece.opening)
            found[piece.key] = piece
    return list(found.values())


def run_pieces(pieces: list[Piece], store: Store, backend: Backend, progress: Progress) -> dict[str, str]:
    """Store each piece as it ends. Returns why each failed one failed, by key."""
    waiting = {piece.key: piece for piece in pieces}
    unfinished, total, done = set(waiting), sum(piece.cost for piece in pieces), 0.0
    running: dict[Future, tuple[int, Piece]] = {}
    free, tries, failures = list(range(backend.slots)), Counter[str](), dict[str, str]()
    while unfinished:
        progress(f"Study: {len(pieces) - len(unfinished)} of {len(pieces)} pieces", done / total)
        while free and (
            piece := next((p for p in waiting.values() if not (p.opening and p.opening.key in unfinished)), None)
        ):
            del waiting[piece.key]
            if piece.opening and piece.opening.key in failures:
                failures[piece.key] = failures[piece.opening.key]
                unfinished.remove(piece.key)
                continue
            opening = [store.opening_file(piece.opening.key).read_bytes()] if piece.opening else []
            slot = free.pop()
            running[backend.submit(slot, _on_one_thread, piece.shared, piece.work, *opening)] = slot, piece
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            slot, piece = running.pop(future)
            free.append(slot)
            tries[piece.key] += 1
            if (error := future.exception()) is None:
                _keep(store, piece, *future.result())
            elif not backend.recover(slot, error):
                failures[piece.key] = " ".join(str(getattr(error, "cause", error)).split()) or repr(error)
            elif tries[piece.key] == _TRIES:
                failures[piece.key] = f"Its worker died {_TRIES} times, perhaps for lack of memory."
            else:
                waiting[piece.key] = piece
                continue
            unfinished.remove(piece.key)
            done += piece.cost
    return failures


def _keep(store: Store, piece: Piece, outcome: Outcome | bytes, seconds: float) -> None:
    if isinstance(outcome, bytes):
        store.put_opening(piece.key, outcome)
    else:
        store.put(piece.key, piece.settings, outcome.record, outcome.exhibits, seconds)


def _on_one_thread(
    shared: object, work: Callable[..., Outcome | bytes], *opening: bytes
) -> tuple[Outcome | bytes, float]:
    """The order of sums can depend on the number of threads, and a study's figures must not depend on --jobs."""
    torch.set_num_threads(1)
    started = time.perf_counter()
    with threadpool_limits(1):
        return work(shared, *opening), time.perf_counter() - started
