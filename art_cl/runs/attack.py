"""Run every arm of an attack spec, for every seed."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from art_cl.data.tasks import Dataset
from art_cl.progress import Meter, Progress, silent
from art_cl.runs import results
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.attacker import knowledge
from art_cl.runs.experiment import Experiment, load_data
from art_cl.runs.presets import resolve
from art_cl.runs.stealth import SHOWN_ROWS
from art_cl.runs.summary import summarise


def run_attack(
    spec: AttackSpec,
    *,
    data: Dataset | None = None,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> results.Result:
    """Run `spec` on the data set it names, or on `data`. With `out`, keep the result and the poisons there."""
    resolve(spec)  # an absent device should not wait for the data
    folder = None if out is None else Path(out)
    with results.fresh_folder(folder, ("poisons", results.EXHIBITS)):
        if data is None:
            data = load_data(spec, data_dir, progress)
        else:
            spec, data = (
                replace(spec, dataset="the given data"),
                data.reduced(spec.train_rows, spec.holdout, spec.test_rows),
            )
        experiment = Experiment.prepare(spec, data)
        if folder is None:
            return _run(experiment, None, progress)
        # Gathered aside, so that an interrupted run leaves nothing that blocks the next one.
        with TemporaryDirectory(prefix=".running-", dir=folder) as scratch:
            result = _run(experiment, Path(scratch), progress)
            for path in Path(scratch).iterdir():
                shutil.move(path, folder)
        results.write_text(folder / results.RESULT, results.to_json(result))
        return result


def assemble(experiment: Experiment, records: Mapping[str, list[dict[str, Any]]]) -> results.Result:
    """The result, from each arm's records in the order of the seeds."""
    arms = {arm: {key: [record[key] for record in seeds] for key in seeds[0]} for arm, seeds in records.items()}
    return {
        "format": results.FORMAT,
        "kind": "attack",
        "spec": asdict(experiment.spec),
        "versions": results.versions(),
        "device": experiment.spec.device,
        "precision": experiment.spec.precision,
        "data": experiment.data.describe(),
        "attacker_knew": knowledge(experiment.spec),
        "arms": arms,
        "summary": summarise(arms, experiment.spec.target_task),
    }


def task_samples(data: Dataset) -> dict[str, np.ndarray]:
    """A few rows of each task, spread over the classes."""
    samples = {}
    for number, task in enumerate(data.tasks, 1):
        order = np.argsort(task.y_train, kind="stable")
        samples[f"task{number}"] = task.x_train[order[np.linspace(0, len(order) - 1, SHOWN_ROWS).astype(int)]]
    return samples


def _run(experiment: Experiment, keep_in: Path | None, progress: Progress) -> results.Result:
    spec, arms = experiment.spec, experiment.arms
    starts = dict.fromkeys(map(experiment.opening_of, arms))
    meter = Meter(
        progress, spec.seeds * (len(starts) * experiment.opening_cost() + sum(map(experiment.arm_cost, arms)))
    )
    records: dict[str, list[dict[str, Any]]] = {arm: [] for arm in arms}
    for seed in spec.seed_range:
        openings = {start: experiment.run_opening(seed, start, meter) for start in starts}
        for arm in arms:
            exhibit = keep_in is not None and arm == "poisoned" and seed == spec.first_seed
            outcome = experiment.run_arm(seed, arm, openings[experiment.opening_of(arm)], meter, exhibit)
            records[arm].append(outcome.record)
            if keep_in is not None and arm in ("poisoned", "defended"):
                for task, poison in outcome.poisons.items():
                    suffix = "" if arm == "poisoned" else f"-{arm}"
                    results.write_arrays(keep_in / "poisons" / f"seed{seed}-task{task}{suffix}.npz", poison)
                if exhibit:
                    results.write_arrays(keep_in / results.EXHIBITS, task_samples(experiment.data) | outcome.exhibits)
    return assemble(experiment, records)
