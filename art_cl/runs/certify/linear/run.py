"""A certify spec to its jobs, one a space, and their records to its result."""

from dataclasses import asdict
from functools import partial

from art_cl.certificates.linear.exact import check_exact_size
from art_cl.certificates.linear.matrices import count_nonzero
from art_cl.defences.domain_adversarial.defence import split_rows
from art_cl.defences.domain_adversarial.encoder import Encoder
from art_cl.defences.map_training import MapSettings
from art_cl.devices import find_device
from art_cl.execution.jobs import Job, Plan, Record
from art_cl.models.hubs import backbone_source
from art_cl.runs.certify.linear.domains import Domains
from art_cl.runs.certify.linear.spaces import COSTS, Method, measure
from art_cl.runs.certify.linear.spec import CertifySpec
from art_cl.runs.results import Result, heading
from art_cl.runs.specs.base import without_unused

NORM_CAPS = {"imdb": 16.0, "mnist17": 0.8, "mnist": 0.8, "svhn17": 0.8, "svhn": 0.8}
_COST_A_ROW = 25  # in training steps on one sample; only a study's estimate of the time left depends on it


def plan_linear(spec: CertifySpec, domains: Domains, keeps_files: bool = False) -> Plan:
    """Resolves the spec, and makes every check that needs no training."""
    source, target, target_name = domains
    (spec,) = without_unused([spec.replace(target=target_name)])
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
        backbone=(spec.model, backbone_source(spec.model).fingerprint) if spec.model else None,
    )
    _check_sizes(method, domains)
    map_steps = None if target is None else method.map_steps
    recorded = spec.values | {"device": method.device, "map_steps": map_steps, "test_rows": method.test_rows or None}
    names = ["source", *(["target", "mapped"] if target else []), *([] if is_sound else ["shuffled"])]
    data = [one and [one.fingerprint, one.classes, one.columns] for one in (source, target)]
    scale = _COST_A_ROW * len(source.tasks[0].train)
    jobs = [
        Job(asdict(method) | {"space": name, "data": data}, scale * COSTS[name], work, domains)
        for name in names
        for work in [partial(measure, method, name, keeps_files)]
    ]

    def assemble(records: list[Record]) -> Result:
        spaces = {name: record["space"] for name, record in zip(names, records, strict=True)}
        control = {} if is_sound else {"shuffled_label_control": spaces.pop("shuffled")}
        return Result.of(
            heading("certify", recorded, source.describe()),
            target_data=target and target.describe(),
            clean_only_accuracy=records[0]["clean_only_accuracy"],
            spaces=spaces,
            **control,
        )

    return Plan(recorded, jobs, jobs, assemble)


def _check_sizes(method: Method, domains: Domains) -> None:
    source, target, _ = domains
    (task,) = source.tasks
    _, head_rows = split_rows(task.train.x, task.train.y, method.map_share, method.seed, source.classes)
    if target is not None:
        split_rows(*target.tasks[0].train.xy, None, method.seed, target.classes)
    if method.solver == "exact" and not method.backbone:
        rows = Encoder.fit(task.train.x)(task.train.x)
        check_exact_size(rows.shape[1], count_nonzero(rows))
        if target is not None:
            width = target.input_shape[0]
            check_exact_size(width, max(count_nonzero(target.tasks[0].train.x), width * len(head_rows)))
