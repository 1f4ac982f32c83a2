"""One run. With a folder it resumes, since `result.json` is written last."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from art_cl.errors import InputError
from art_cl.execution.folders import EXHIBITS, locked, packed_arrays
from art_cl.execution.jobs import MemoryStore, Plan, ResultStore, missing
from art_cl.execution.queue import run_here
from art_cl.execution.scheduler import prepare, run_jobs
from art_cl.execution.store import FolderStore
from art_cl.execution.workers import LocalWorkers
from art_cl.files import remove_drafts, to_json, write_bytes
from art_cl.owned_files import OwnedFiles
from art_cl.progress import Progress
from art_cl.runs.results import RESULT, Result

UNFINISHED = ".art-cl-unfinished"
POISONS = "poisons"
DEFENCE = "defence.safetensors"
KEPT = "kept/"
"""An array named `kept/FILE/NAME` goes into `poisons/FILE.npz`."""


@dataclass(frozen=True)
class Destination:
    """`finish(folder, result)` may add files before the run counts as done."""

    folder: Path
    finish: Callable[[Path, Any], object] | None = None


def run_single(
    plan: Callable[[], Plan],
    out: Destination | None,
    progress: Progress,
    jobs: int = 1,
    spread_over_gpus: bool = False,
) -> Result:
    """`plan` is called once the folder is known to be free, since it loads the data."""

    def run(planned: Plan, store: ResultStore) -> None:
        if jobs == 1:
            return run_here(planned.jobs, store, progress)
        spread = spread_over_gpus and planned.spec["device"].startswith("cuda")
        with TemporaryDirectory() as scratch, closing(LocalWorkers(jobs, Path(scratch), spread)) as workers:
            prepare([planned], store, workers, progress)
            for error in run_jobs(missing(planned.jobs, store), store, workers, progress).values():
                raise error
        return None

    if out is None:
        memory, planned = MemoryStore(), plan()
        run(planned, memory)
        return planned.result(memory)
    with locked(out.folder):
        files = OwnedFiles(out.folder)
        _check_is_free(out.folder, files)
        planned, store = plan(), FolderStore(out.folder / UNFINISHED)
        store.begin()
        run(planned, store)
        result = planned.result(store)
        written = [
            path for name, content in _files_of(planned, store) for path in files.write({name: content}).values()
        ]
        files.remove_others(POISONS, written)
        if out.finish:
            out.finish(out.folder, result)
        write_bytes(out.folder / RESULT, to_json(result).encode())
        shutil.rmtree(out.folder / UNFINISHED)
        return result


def _check_is_free(folder: Path, files: OwnedFiles) -> None:
    if os.path.lexists(folder / RESULT):
        raise InputError(f"{folder} already holds another run's {RESULT}; choose another --out, or remove it.")
    remove_drafts(folder / POISONS)
    inside = [f"{POISONS}/{path.name}" for path in (folder / POISONS).glob("*")]
    files.check_free([EXHIBITS, DEFENCE, *(inside if (folder / POISONS).is_dir() else [POISONS])])


def _files_of(plan: Plan, store: ResultStore) -> Iterable[tuple[str, bytes]]:
    exhibits = {}
    for job in plan.jobs:
        outcome = store.get(job.key)
        grouped: dict[str, dict[str, Any]] = {}
        for name, array in outcome.arrays.items():
            if name.startswith(KEPT):
                file, _, key = name.removeprefix(KEPT).rpartition("/")
                grouped.setdefault(file, {})[key] = array
            elif job in plan.exhibits:
                exhibits[name] = array
        yield from ((f"{POISONS}/{file}.npz", packed_arrays(arrays)) for file, arrays in grouped.items())
        if outcome.state:
            yield DEFENCE, outcome.state
    yield EXHIBITS, packed_arrays(exhibits)
