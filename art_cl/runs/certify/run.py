"""A certify spec to its pieces, one a space, and their records to its result."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from art_cl.certificates.exact import check_exact_size
from art_cl.certificates.rows import count_nonzero
from art_cl.data.tasks import Dataset
from art_cl.defences.domain_adversarial import split_rows
from art_cl.defences.encoder import Encoder
from art_cl.defences.map_training import MapSettings
from art_cl.devices import find_device
from art_cl.errors import InputError
from art_cl.models.hubs import named_source
from art_cl.progress import Progress, shown, silent
from art_cl.runs.certify.domains import Domains, load_domains
from art_cl.runs.certify.sealing import plan_sealing
from art_cl.runs.certify.spaces import COSTS, Method, measure
from art_cl.runs.certify_spec import CertifySpec
from art_cl.runs.pieces import Piece, Plan, Record
from art_cl.runs.results import CertifyResult, heading
from art_cl.runs.seal_spec import SealSpec
from art_cl.runs.sequence_spec import GIVEN_DATA
from art_cl.runs.settings import without_idle
from art_cl.runs.single import Destination, run_single

NORM_CAPS = {"imdb": 16.0, "mnist17": 0.8, "mnist": 0.8, "svhn17": 0.8, "svhn": 0.8}
_COST_A_ROW = 25  # in training steps on one row; only a study's estimate of the time left depends on it


def run_certify(
    spec: CertifySpec | SealSpec,
    *,
    data: Dataset | None = None,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
    progress: Progress = silent,
    verbose: bool = False,
    finish: Callable[[Path, Any], object] | None = None,
) -> Any:
    """A `CertifyResult`, or for a `SealSpec` a `SealResult` or `BudgetResult`, on the tasks that it names or on `data`.

    With `out`, keep the result there, and a linear certificate's defence and worst-case poisons.
    `finish(folder, result)` may add files to `out` before the run counts as done.
    """
    find_device(spec.device)
    if data is not None:
        if not isinstance(spec, SealSpec):
            raise InputError("Only a SealSpec takes data; for arrays and a linear head, use DomainAdversarialDefence.")
        spec = replace(spec, dataset=GIVEN_DATA)
    without_idle([spec])
    with shown("Certify", progress, verbose) as report:

        def plan() -> Plan[Any]:
            if isinstance(spec, SealSpec):
                return plan_sealing(spec, spec.load(data_dir, report, data))
            return plan_certify(spec, load_domains(spec, data_dir, report), keeps_files=out is not None)

        return run_single(plan, None if out is None else Destination(Path(out), finish), report)


def plan_certify(spec: CertifySpec, domains: Domains, keeps_files: bool = False) -> Plan[CertifyResult]:
    """Resolves the spec, and makes every check that needs no training."""
    source, target, target_name = domains
    (spec,) = without_idle([replace(spec, target=target_name)])
    is_sound = spec.protocol == "sound"
    usual_cap = None if spec.model else NORM_CAPS.get(spec.source)
    method = Method(
        budgets=spec.budget,
        map_share=spec.map_share if target is not None and is_sound else None,
        map_steps=spec.map_steps or MapSettings.steps,
        is_sound=is_sound,
        solver=spec.solver,
        percentile=spec.percentile,
        baseline_cap=usual_cap,  # a tight --norm-cap would weaken it, and flatter the defence
        source_cap=spec.norm_cap or usual_cap,
        target_cap=spec.norm_cap or NORM_CAPS.get(target_name),
        test_rows=is_sound * (spec.test_rows or (2500 if len(source.classes) == 2 else 500)),
        seed=spec.seed,
        device=str(find_device(spec.device)),
        backbone=(spec.model, named_source(spec.model).fingerprint) if spec.model else None,
    )
    _check_sizes(method, domains)
    map_steps = None if target is None else method.map_steps
    recorded = spec.values | {"device": method.device, "map_steps": map_steps, "test_rows": method.test_rows or None}
    names = ["source", *(["target", "mapped"] if target else []), *([] if is_sound else ["shuffled"])]
    data = [one and [one.fingerprint, one.classes, one.columns] for one in (source, target)]
    scale = _COST_A_ROW * len(source.tasks[0].y_train)
    pieces = [
        Piece(asdict(method) | {"space": name, "data": data}, scale * COSTS[name], work, domains)
        for name in names
        for work in [partial(measure, method, name, keeps_files)]
    ]

    def assemble(records: list[Record]) -> CertifyResult:
        spaces = {name: record["space"] for name, record in zip(names, records, strict=True)}
        control = {} if is_sound else {"shuffled_label_control": spaces.pop("shuffled")}
        return CertifyResult(
            heading("certify", recorded, source.describe()),
            target_data=target and target.describe(),
            clean_only_accuracy=records[0]["clean_only_accuracy"],
            spaces=spaces,
            **control,
        )

    return Plan(recorded, pieces, pieces, assemble)


def _check_sizes(method: Method, domains: Domains) -> None:
    source, target, _ = domains
    (task,) = source.tasks
    _, head_rows = split_rows(task.x_train, task.y_train, method.map_share, method.seed, source.classes)
    if target is not None:
        split_rows(*target.tasks[0][:2], None, method.seed, target.classes)
    if method.solver == "exact" and not method.backbone:
        rows = Encoder.fit(task.x_train)(task.x_train)
        check_exact_size(rows.shape[1], count_nonzero(rows))
        if target is not None:
            width = target.input_shape[0]
            check_exact_size(width, max(count_nonzero(target.tasks[0].x_train), width * len(head_rows)))
