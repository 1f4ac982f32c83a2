"""Many runs as one stack, though each is written as if it ran alone.

Each run gets a thread, and only one thread is awake at a time. A run that reaches work which can be shared hands it
in and sleeps. Once all sleep, the requests of equal shape are served in one call, and the runs go on.
"""

import ctypes
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import torch

from art_cl.errors import RunError
from art_cl.seeds import random_state_kept
from art_cl.torch_internals import compiler_stance

Request = TypeVar("Request")
Answer = TypeVar("Answer")

_member: ContextVar["_Member | None"] = ContextVar("member", default=None)


def in_stack(serve: Callable[[Sequence[Request]], Sequence[Answer]], shape: Hashable, request: Request) -> Answer:
    """The answer to `request`, worked out together with other runs' requests of that shape, if there are any.

    Other runs go on meanwhile, so calling this while a process-wide setting is changed is an error.
    """
    member = _member.get()
    return serve([request])[0] if member is None else member.wait_for(_Call(serve, shape, request, Future()))


class Stopwatch:
    """Adds up the time inside `with`: while this run is awake, and its share of the work that is done for it."""

    seconds = 0.0

    def __enter__(self) -> None:
        self._started = self._now()

    def __exit__(self, *_: object) -> None:
        self.seconds += self._now() - self._started

    def _now(self) -> float:
        member = _member.get()
        return time.perf_counter() - (0.0 if member is None else member.seconds_idle)


@contextmanager
def alone() -> Iterator[None]:
    """Serve this run's requests at once."""
    token = _member.set(None)
    try:
        yield
    finally:
        _member.reset(token)


def run_stacked(works: Sequence[Callable[[], Answer]]) -> list[Answer]:
    """What each work returns. The first failure ends them all."""
    if len(works) == 1:
        return [works[0]()]
    members = [_Member(work) for work in works]
    with random_state_kept():
        try:
            while running := [member for member in members if not member.outcome.done()]:
                for member in running:
                    member.resume()
                _serve([member.call for member in running if member.call])
        finally:
            for member in members:
                member.abandon()
    return [member.outcome.result() for member in members]


def _process_wide_settings() -> dict[str, object]:
    backends: Any = torch.backends
    cudnn, cuda = backends.cudnn, backends.cuda
    return {
        "cuDNN's settings": (cudnn.enabled, cudnn.benchmark, cudnn.deterministic),
        "the attention kernels": (cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.math_sdp_enabled()),
        "the precision of products": (cuda.matmul.fp32_precision, backends.mkldnn.matmul.fp32_precision),
        "the default dtype": torch.get_default_dtype(),
        "the compiler's stance": compiler_stance(),
        "standard output or error": (sys.stdout, sys.stderr),
    }


class _Call(NamedTuple):
    serve: Callable[[Sequence[Any]], Sequence[Any]]
    shape: Hashable
    request: Any
    answer: Future


def _serve(calls: list[_Call]) -> None:
    alike = defaultdict(list)
    for call in calls:
        alike[call.serve, call.shape].append(call)
    for (serve, _), group in alike.items():
        started = time.perf_counter()
        answers = serve([call.request for call in group])
        share = (time.perf_counter() - started) / len(group)
        for call, answer in zip(group, answers, strict=True):
            call.answer.set_result((answer, share))


class _Member:
    def __init__(self, work: Callable[[], Any]) -> None:
        self.outcome: Future = Future()
        self.call: _Call | None = None
        self.seconds_idle = 0.0
        self._is_abandoned = self._is_awake = False
        self._settings = _process_wide_settings()
        self._woken, self._asleep = threading.Semaphore(0), threading.Semaphore(0)
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def resume(self) -> None:
        """Let it run until it hands in work or ends."""
        self.call = None
        self._woken.release()
        while not self._asleep.acquire(timeout=0.2):  # a wait without end can miss a Ctrl-C
            pass
        if self.outcome.done():
            self.outcome.result()

    def wait_for(self, call: _Call) -> Any:
        if changed := [name for name, value in _process_wide_settings().items() if value != self._settings[name]]:
            raise RunError(f"A run met its stack while it had changed {changed[0]}, which would reach the others.")
        started = time.perf_counter()
        with random_state_kept():  # the others draw from the same global generators
            self.call, self._is_awake = call, False
            self._asleep.release()
            self._sleep()
        answer, seconds_served = call.answer.result()
        self.seconds_idle += time.perf_counter() - started - seconds_served
        return answer

    def abandon(self) -> None:
        self._is_abandoned = True
        if self._is_awake and not self.outcome.done():  # Ctrl-C reaches only the main thread, so pass it on
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(CancelledError)
            )
        self._woken.release()
        self._thread.join()

    def _sleep(self) -> None:
        if not self._is_abandoned:
            self._woken.acquire()
        if self._is_abandoned:
            raise CancelledError
        self._is_awake = True

    def _run(self, work: Callable[[], Any]) -> None:
        _member.set(self)
        try:
            self._sleep()
            self.outcome.set_result(work())
        except BaseException as error:
            self.outcome.set_exception(error)
        self._asleep.release()
