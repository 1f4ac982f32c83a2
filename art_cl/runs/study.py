"""A grid of runs that shares work, survives interruption, and grows."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from art_cl.errors import InputError, RunError, check_count, check_name
from art_cl.progress import Progress, silent
from art_cl.runs import results
from art_cl.runs.backends import Backend, LocalBackend, RayBackend
from art_cl.runs.plans import Plan, plan_runs
from art_cl.runs.scheduler import missing, run_pieces
from art_cl.runs.store import Store
from art_cl.runs.study_file import Spec
from art_cl.runs.tidy import tidy_csv


def run_study(
    specs: Sequence[Spec],
    out: str | Path,
    *,
    jobs: int | None = None,
    backend: str = "local",
    data_dir: str | Path | None = None,
    progress: Progress = silent,
) -> results.Result:
    """Run what `out` lacks, then write its `result.json` and `results.csv`. Failed runs are listed in `failures`."""
    check_name("backend", backend, ("local", "ray"))
    if jobs is not None:
        check_count("--jobs", jobs, most=4096)
    folder, store = Path(out), Store(Path(out))
    plans = list({_identity(plan): plan for plan in plan_runs(specs, data_dir, progress)}.values())
    with results.locked(folder):
        _check_is_ours(folder)
        try:
            store.begin()
            # Seed by seed, so that an unfinished study is a smaller whole one.
            pieces = sorted((piece for plan in plans for piece in plan.pieces), key=lambda p: p.settings["seed"])
            failures = {}
            if new := missing(pieces, store):
                with closing(_open_backend(backend, jobs, folder, specs, plans)) as workers:
                    failures = run_pieces(new, store, workers, progress)
            result = _gather(plans, store, failures)
            results.write_text(folder / "results.csv", tidy_csv(result["runs"]))
            results.write_text(folder / results.RESULT, results.to_json(result, indent=None))
        except OSError as error:
            raise RunError(
                f"{folder} could not be written ({error.strerror}); the same command will resume."
            ) from error
    return result


def _identity(plan: Plan) -> tuple[object, ...]:
    """Two cells of a grid are one run if they differ only in a setting without effect."""
    return plan.spec.data_settings, *(piece.key for piece in plan.pieces)


def _check_is_ours(folder: Path) -> None:
    taken = [name for name in (results.RESULT, "results.csv") if (folder / name).exists()]
    if taken and not Store(folder).exists():
        raise InputError(f"{folder} holds a {taken[0]} that no study here wrote; choose another --out.")


def _open_backend(name: str, jobs: int | None, folder: Path, specs: Sequence[Spec], plans: list[Plan]) -> Backend:
    needs_gpu = any(plan.spec.device.startswith("cuda") for plan in plans)
    if name == "ray":
        return RayBackend(jobs, needs_gpu)
    return LocalBackend(jobs, folder / ".workers", needs_gpu and not any(":" in spec.device for spec in specs))


def _gather(plans: list[Plan], store: Store, failures: dict[str, str]) -> results.Result:
    runs, failed = [], []
    for plan in plans:
        if causes := [failures[piece.key] for piece in plan.pieces if piece.key in failures]:
            failed.append({"spec": asdict(plan.spec), "error": causes[0]})
        else:
            records = [store.record(piece.key) or {} for piece in plan.pieces]
            runs.append(plan.assemble(records) | {"exhibits": plan.exhibit.key})
    return {"format": results.FORMAT, "kind": "study", "runs": runs, "failures": failed}
