"""A grid of runs that shares work, survives interruption, and grows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from art_cl.errors import InputError, check_count, check_name
from art_cl.files import write_bytes
from art_cl.owned_files import OwnedFiles
from art_cl.progress import Progress, shown, silent
from art_cl.runs.attack import plan_attack
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.certify import load_domains, plan_certify, plan_sealing
from art_cl.runs.certify_spec import CertifySpec
from art_cl.runs.folders import as_csv, locked
from art_cl.runs.parallel.scheduler import planned_on, run_pieces
from art_cl.runs.parallel.workers import LocalWorkers, RayWorkers, Workers
from art_cl.runs.pieces import Plan, missing
from art_cl.runs.results import FORMAT, RESULT, RunResult, StudyResult, to_json
from art_cl.runs.seal_spec import SealSpec
from art_cl.runs.settings import MAX_JOBS, without_idle
from art_cl.runs.store import Store
from art_cl.studies.study_file import RunSpec

TABLE = "results.csv"
_PLANNERS: dict[type, Callable[..., Plan[RunResult]]] = {
    AttackSpec: plan_attack,
    CertifySpec: plan_certify,
    SealSpec: plan_sealing,
}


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
) -> StudyResult:
    """Run what `out` lacks, then write its `result.json` and `results.csv`. Failed runs are listed in `failures`.

    `skipped` is kept in the result: what the caller left out of the study, and why.
    """
    check_name("backend", backend, ("local", "ray"))
    if jobs is not None:
        check_count("--jobs", jobs, most=MAX_JOBS)
    folder, store = Path(out), Store(Path(out))
    with shown("Study", progress, verbose) as report, ExitStack() as open_workers:
        specs, cluster = without_idle(specs), None
        if backend == "ray":
            cluster = open_workers.enter_context(closing(RayWorkers(jobs, {spec.device for spec in specs})))
        plans = list(_plans(specs, data_dir, report, cluster))
        with locked(folder):
            files = _files_in(folder, store)
            store.begin()
            # Seed by seed, so that an unfinished study is a smaller whole one.
            pieces = sorted((piece for plan in plans for piece in plan.pieces), key=lambda one: one.settings["seed"])
            failures = {}
            if new := missing(pieces, store):
                with nullcontext(cluster) if cluster else closing(_workers(jobs, folder, specs, plans)) as workers:
                    failures = run_pieces(new, store, workers, report)
            result = _gathered(plans, store, failures)
            result["skipped"] = dict(skipped or {})
            files.write({TABLE: as_csv(list(result.rows()), least=("run", "accuracy")).encode()})
            write_bytes(folder / RESULT, to_json(result, indent=None).encode())
    return result


def _plans(
    specs: Sequence[RunSpec], data_dir: str | Path | None, progress: Progress, cluster: Workers | None
) -> Iterator[Plan[RunResult]]:
    """Loads each data set once. Cells of a grid that come to the same work are one run."""
    loaded: dict[tuple[Any, ...], Any] = {}
    seen = set()
    for spec in specs:
        key = spec.data_settings
        if key not in loaded:
            load = partial(load_domains, spec) if isinstance(spec, CertifySpec) else spec.load
            loaded[key] = load(data_dir, progress)
        planner = partial(_PLANNERS[type(spec)], spec)
        plan = planned_on(cluster, planner, loaded[key]) if cluster else planner(loaded[key])
        identity = (key, plan.spec.get("target_task"), *(piece.key for piece in plan.pieces))
        if identity not in seen:
            seen.add(identity)
            yield plan


def _files_in(folder: Path, store: Store) -> OwnedFiles:
    taken = [name for name in (RESULT, TABLE) if (folder / name).exists()]
    if taken and not store.exists():
        raise InputError(f"{folder} holds a {taken[0]} that no study here wrote; choose another --out.")
    files = OwnedFiles(folder)
    files.adopt(TABLE)  # art-cl 0.1 kept no ledger
    files.check_free([TABLE])
    return files


def _workers(jobs: int | None, folder: Path, specs: Sequence[RunSpec], plans: list[Plan[Any]]) -> Workers:
    needs_gpu = any(plan.spec["device"].startswith("cuda") for plan in plans)
    return LocalWorkers(jobs, folder, spread_over_gpus=needs_gpu and not any(":" in spec.device for spec in specs))


def _gathered(plans: list[Plan[RunResult]], store: Store, failures: dict[str, BaseException]) -> StudyResult:
    runs, failed = [], []
    for plan in plans:
        if causes := [failures[piece.key] for piece in plan.pieces if piece.key in failures]:
            failed.append({"spec": plan.spec, "error": " ".join(str(causes[0]).split()) or repr(causes[0])})
        else:
            runs.append(plan.result(store))
            runs[-1]["exhibits"] = [piece.key for piece in plan.exhibits]
    return StudyResult(format=FORMAT, kind="study", runs=runs, failures=failed)
