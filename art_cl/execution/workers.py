"""Where jobs run: local processes, or a Ray cluster."""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import joblib
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor
from tqdm import tqdm

from art_cl.errors import InputError
from art_cl.files import writing

Work = Callable[..., Any]
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Workers(Protocol):
    slots: int

    def submit(self, slot: int, work: Work, shared: object, *args: object) -> Future:
        """Start `work(shared, *args)` in a free slot. `shared` is large, and is sent only once."""

    def recover(self, slot: int, error: BaseException) -> bool:
        """Whether `error` means that the worker died, and the job deserves another try."""

    def close(self) -> None: ...


class LocalWorkers:
    """One process a slot, so that a crash costs only its own job. They map the data from a file in `folder`."""

    def __init__(self, jobs: int | None, folder: Path, spread_over_gpus: bool) -> None:
        count = torch.cuda.device_count() if spread_over_gpus else 0
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = (listed.split(",") if listed else [str(gpu) for gpu in range(count)])[:count]
        self.slots = jobs or count or min(8, joblib.cpu_count())
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._files: dict[int, Path] = {}
        self._scratch = folder.resolve() / ".art-cl-workers"
        shutil.rmtree(self._scratch, ignore_errors=True)

    def submit(self, slot: int, work: Work, shared: object, *args: object) -> Future:
        if id(shared) not in self._files:
            self._files[id(shared)] = self._scratch / str(len(self._files))
            with writing(self._scratch):
                self._scratch.mkdir(mode=0o700, exist_ok=True)
                joblib.dump(shared, self._files[id(shared)])
        if slot not in self._pools:
            gpu = {"CUDA_VISIBLE_DEVICES": self._gpus[slot % len(self._gpus)]} if self._gpus else {}
            self._pools[slot] = ProcessPoolExecutor(
                1, initializer=_start_worker, initargs=(os.getpid(),), env=gpu | _ONE_THREAD
            )
        return self._pools[slot].submit(_run_on_file, work, self._files[id(shared)], *args)

    def recover(self, slot: int, error: BaseException) -> bool:
        if died := isinstance(error, BrokenProcessPool):
            self._pools.pop(slot).shutdown(kill_workers=True)
        return died

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command decides what Ctrl-C means
    process_executor._USE_PSUTIL = False  # or loky takes the mapped data for a leak, and starts the worker anew
    multiprocessing.set_start_method(None, force=True)  # under loky's own, no DataLoader can start its workers
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leave behind
    os.dup2(2, 1)  # standard output belongs to the command's result
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _run_on_file(work: Work, file: Path, *args: object) -> Any:
    return work(_mapped(file), *args)


@lru_cache(maxsize=1)
def _mapped(file: Path) -> object:
    return joblib.load(file, mmap_mode="c")


class RayWorkers:
    """Joins the cluster at RAY_ADDRESS, or starts one on loopback. Data and results travel through Ray alone.

    `devices` are those that the runs name. For `auto` each job gets a GPU if the cluster has any.
    """

    def __init__(self, jobs: int | None, devices: Collection[str]) -> None:
        address = os.environ.get("RAY_ADDRESS")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if not address:  # read on import; without it Ray swaps the loopback address for the LAN's
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        try:
            import ray
        except ImportError as error:
            raise InputError("--backend ray needs Ray: install art-cl with its ray extra.") from error
        self._ray = ray
        self._started = not ray.is_initialized()
        if self._started:
            _start_ray(ray, address)
        has_gpu, names_gpu = ray.cluster_resources().get("GPU", 0) > 0, any("cuda" in name for name in devices)
        if names_gpu and not has_gpu:
            self.close()
            raise InputError("The runs name a CUDA device, but the Ray cluster has no GPU.")
        needs_gpu = names_gpu or (has_gpu and "auto" in devices)
        self.slots = jobs or max(1, int(ray.cluster_resources().get("GPU" if needs_gpu else "CPU", 1)))
        self._call = ray.remote(
            num_cpus=1, num_gpus=int(needs_gpu), max_retries=0, runtime_env={"env_vars": _ONE_THREAD}
        )(_call)
        self._objects: dict[int, object] = {}

    def submit(self, slot: int, work: Work, shared: object, *args: object) -> Future:
        if id(shared) not in self._objects:
            self._objects[id(shared)] = self._ray.put(shared)
        return self._call.remote(work, self._objects[id(shared)], *args).future()

    def recover(self, slot: int, error: BaseException) -> bool:
        return not isinstance(error, self._ray.exceptions.RayTaskError)

    def close(self) -> None:
        if self._started:
            self._ray.shutdown()


def _start_ray(ray: Any, address: str | None) -> None:
    local = {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    if not address and ray.util.get_node_ip_address() not in ("127.0.0.1", "::1"):
        raise InputError("Ray was imported before, and would listen on the LAN; call ray.init yourself first.")
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **({} if address else local))
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at {address}.") from error


def _call(work: Work, *args: object) -> Any:
    return work(*args)
