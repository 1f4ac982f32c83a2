"""Run pieces on workers, each after those that it needs."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

import torch
from threadpoolctl import threadpool_limits

from art_cl.progress import Progress, silent
from art_cl.runs.pieces import Outcome, Piece
from art_cl.runs.store import Store
from art_cl.studies.workers import Workers

_TRIES = 3  # for a piece whose worker dies


def run_pieces(pieces: list[Piece], store: Store, workers: Workers, progress: Progress) -> dict[str, str]:
    """Store each piece as it ends. Returns why each failed one failed, by key."""
    queue = _Queue(pieces)
    running: dict[Future, tuple[int, Piece]] = {}
    free, tries = list(range(workers.slots)), Counter[str]()
    while queue.unfinished:
        progress(f"Study: {len(pieces) - len(queue.unfinished)} of {len(pieces)} pieces", queue.share_done)
        while free and (piece := queue.take()):
            slot, needed = free.pop(), [store.get(need.key) for need in piece.needs]
            running[workers.submit(slot, _on_one_thread, piece.shared, piece.work, *needed)] = slot, piece
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            slot, piece = running.pop(future)
            free.append(slot)
            tries[piece.key] += 1
            if (error := future.exception()) is None:
                store.put(piece, future.result())
                queue.finish(piece)
            elif not workers.recover(slot, error):
                queue.finish(piece, failure=" ".join(str(getattr(error, "cause", error)).split()) or repr(error))
            elif tries[piece.key] == _TRIES:
                queue.finish(piece, failure=f"Its worker died {_TRIES} times, perhaps for lack of memory.")
            else:
                queue.waiting.append(piece)
    return queue.failures


class _Queue:
    def __init__(self, pieces: list[Piece]) -> None:
        self.waiting = list(pieces)
        self.unfinished = {piece.key: piece.cost for piece in pieces}
        self.failures: dict[str, str] = {}
        self._total = sum(self.unfinished.values())

    @property
    def share_done(self) -> float:
        return max(0.0, 1 - sum(self.unfinished.values()) / self._total)

    def take(self) -> Piece | None:
        """The first piece that can start."""
        for place, piece in enumerate(self.waiting):
            if not any(need.key in self.unfinished for need in piece.needs):
                return self.waiting.pop(place)
        return None

    def finish(self, piece: Piece, failure: str | None = None) -> None:
        """What needs a failed piece fails with it."""
        del self.unfinished[piece.key]
        if failure is not None:
            self.failures[piece.key] = failure
            while doomed := next((one for one in self.waiting if piece.key in (need.key for need in one.needs)), None):
                self.waiting.remove(doomed)
                self.finish(doomed, failure)


def _on_one_thread(shared: object, work: Callable[..., Outcome], *needed: Outcome) -> Outcome:
    """The order of sums can depend on the number of threads, and a study's figures must not depend on --jobs."""
    torch.set_num_threads(1)
    with threadpool_limits(1):
        return work(shared, silent, *needed)
