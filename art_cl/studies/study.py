"""A grid of runs that shares work, survives interruption, and grows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from art_cl import kinds
from art_cl.errors import InputError, check_count, check_name
from art_cl.execution.folders import as_csv, locked
from art_cl.execution.jobs import Plan, missing
from art_cl.execution.scheduler import planned_on, prepare, run_jobs
from art_cl.execution.store import FolderStore
from art_cl.execution.workers import LocalWorkers, RayWorkers, Workers
from art_cl.files import to_json, write_bytes
from art_cl.owned_files import OwnedFiles
from art_cl.progress import Progress, reporting, silent
from art_cl.runs.results import RESULT, Result
from art_cl.runs.specs.base import MAX_JOBS, without_unused
from art_cl.studies.study_file import RunSpec

TABLE = "results.csv"


def run_study(
    specs: Sequence[RunSpec],
    out: str | Path,
    *,
    jobs: int | None = None,
    backend: str = "local",
    data_dir: str | Path | None = None,
    progress: Progress = silent,
    verbose: bool = False,
    skipped: Mapping[str, str] | None = None,
) -> Result:
    """Run what a folder lacks of many runs, as `art-cl study` does, and write its `result.json` and `results.csv`.

    :param specs: the runs, as `read_study` gives them.
    :param out: the folder, in which the study resumes and grows.
    :param jobs: runs at a time; by default one a GPU, or one a core up to 8.
    :param backend: `local` for processes on this machine, or `ray`.
    :param data_dir: the folder of the built-in data sets.
    :param progress: called with what is being done, and the share that is finished.
    :param verbose: draw a progress bar.
    :param skipped: what the caller left out of the study and why, to be kept in the result.
    :return: the result, with one result for each of its `runs`. Those that failed are listed in `failures`.
    :raises InputError: for settings or data that cannot be used, before any training.
    """
    check_name("backend", backend, ("local", "ray"))
    if jobs is not None:
        check_count("--jobs", jobs, most=MAX_JOBS)
    folder, store = Path(out), FolderStore(Path(out))
    with reporting("Study", progress, verbose) as report, ExitStack() as open_workers:
        specs, cluster = without_unused(specs), None
        if backend == "ray":
            cluster = open_workers.enter_context(closing(RayWorkers(jobs, {spec.device for spec in specs})))
        plans = list(_plans(specs, data_dir, report, cluster))
        with locked(folder):
            files = _files_in(folder, store)
            store.begin()
            # Seed by seed, so that an unfinished study is a smaller whole one.
            ordered = sorted((job for plan in plans for job in plan.jobs), key=lambda one: one.settings["seed"])
            failures = {}
            if new := missing(ordered, store):
                with nullcontext(cluster) if cluster else closing(_workers(jobs, folder, specs, plans)) as workers:
                    prepare(plans, store, workers, report)
                    failures = run_jobs(new, store, workers, report)
            result = _gathered(plans, store, failures)
            result["skipped"] = dict(skipped or {})
            files.write({TABLE: as_csv(list(result.rows()), least=("run", "accuracy")).encode()})
            write_bytes(folder / RESULT, to_json(result, indent=None).encode())
    return result


def _plans(
    specs: Sequence[RunSpec], data_dir: str | Path | None, progress: Progress, cluster: Workers | None
) -> Iterator[Plan]:
    """Loads each data set once. Cells of a grid that come to the same work are one run."""
    loaded: dict[tuple[Any, ...], Any] = {}
    seen = set()
    for spec in specs:
        key = spec.data_settings
        if key not in loaded:
            loaded[key] = kinds.find(spec.kind, "load")(spec, data_dir, progress)
        planner = partial(kinds.find(spec.kind, "plan"), spec)
        plan = planned_on(cluster, planner, loaded[key]) if cluster else planner(loaded[key])
        identity = (key, plan.spec.get("target_task"), *(job.key for job in plan.jobs))
        if identity not in seen:
            seen.add(identity)
            yield plan


def _files_in(folder: Path, store: FolderStore) -> OwnedFiles:
    taken = [name for name in (RESULT, TABLE) if (folder / name).exists()]
    if taken and not store.exists():
        raise InputError(f"{folder} holds a {taken[0]} that no study here wrote; choose another --out.")
    files = OwnedFiles(folder)
    files.adopt(TABLE)  # art-cl 0.1 kept no ledger
    files.check_free([TABLE])
    return files


def _workers(jobs: int | None, folder: Path, specs: Sequence[RunSpec], plans: list[Plan]) -> Workers:
    needs_gpu = any(plan.spec["device"].startswith("cuda") for plan in plans)
    return LocalWorkers(jobs, folder, spread_over_gpus=needs_gpu and not any(":" in spec.device for spec in specs))


def _gathered(plans: list[Plan], store: FolderStore, failures: dict[str, BaseException]) -> Result:
    runs, failed = [], []
    for plan in plans:
        if causes := [failures[job.key] for job in plan.jobs if job.key in failures]:
            failed.append({"spec": plan.spec, "error": " ".join(str(causes[0]).split()) or repr(causes[0])})
        else:
            runs.append(plan.result(store))
            runs[-1]["exhibits"] = [job.key for job in plan.exhibits]
    return Result.of({"kind": "study", "runs": runs, "failures": failed})
