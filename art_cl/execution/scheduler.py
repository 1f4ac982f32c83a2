"""Run jobs on workers, each after those that it needs."""

import io
import pickle
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import cloudpickle
import torch

from art_cl.errors import InputError, RunError
from art_cl.execution.jobs import Job, MemoryStore, Outcome, Plan, ResultStore, missing
from art_cl.execution.queue import Call, Queue, run_calls
from art_cl.execution.workers import Workers
from art_cl.progress import Progress, silent

_TRIES = 3  # for a job whose worker dies


def run_jobs(jobs: list[Job], store: ResultStore, workers: Workers, progress: Progress) -> dict[str, BaseException]:
    """Store each job as it ends. Returns why each failed one failed, by key."""
    queue = Queue(jobs, store)
    running: dict[Future, tuple[int, list[Job]]] = {}
    free, deaths = list(range(workers.slots)), Counter[str]()
    while queue.unfinished:
        progress(f"{len(jobs) - len(queue.unfinished)} of {len(jobs)} jobs", queue.share_done)
        while free and (stack := queue.take(takers=len(free))):
            slot = free.pop()
            running[workers.submit(slot, _on_one_thread, stack[0].shared, queue.calls(stack))] = slot, stack
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            slot, stack = running.pop(future)
            free.append(slot)
            if (error := future.exception()) is None:
                queue.finish(stack, future.result())
                continue
            died = workers.recover(slot, error)
            deaths[stack[0].key] += died
            if len(stack) > 1 or (died and deaths[stack[0].key] < _TRIES):
                queue.retry_alone(stack)
            elif died:
                queue.fail(stack[0], RunError(f"Its worker died {_TRIES} times, perhaps for lack of memory."))
            else:
                queue.fail(stack[0], getattr(error, "cause", error))
    return queue.failures


def prepare(plans: Sequence[Plan], store: ResultStore, workers: Workers, progress: Progress) -> None:
    """For the plans that `store` lacks jobs of. What fails here fails again in the run itself, which reports it."""
    blocks, done = (job for plan in plans if missing(plan.jobs, store) for job in plan.preparing), MemoryStore()
    run_jobs(missing(blocks, done), done, workers, lambda _, share: progress("Computing features", share))


def planned_on(workers: Workers, planner: Callable[[Any], Plan], data: object) -> Plan:
    """`planner(data)` as a worker sees it, whose hardware decides the device, the precision and the engine."""
    future = workers.submit(0, _packed_plan, data, planner)
    if isinstance(error := getattr(future.exception(), "cause", None), InputError | RunError):
        raise error

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _: object) -> object:
            return data

    return Unpickler(io.BytesIO(future.result())).load()


def _packed_plan(data: object, planner: Callable[[Any], Plan]) -> bytes:
    """Without the data, which the driver has."""

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            return "data" if value is data else None

    packed = io.BytesIO()
    Pickler(packed).dump(planner(data))
    return packed.getvalue()


def _on_one_thread(shared: object, calls: Sequence[Call]) -> list[Outcome]:
    """The order of sums can depend on the number of threads, and figures must not depend on --jobs."""
    torch.set_num_threads(1)
    return run_calls(shared, calls, silent)
