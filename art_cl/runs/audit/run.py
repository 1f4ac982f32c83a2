"""An audit: what this batch does, what a hostile one could have done, and what would help. It changes nothing."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from art_cl.attacks.base import poison_count
from art_cl.components import Part
from art_cl.defences.chain import Chain
from art_cl.defences.seal import SealedModel
from art_cl.defences.seal.seals import Seals
from art_cl.devices import find_device
from art_cl.errors import InputError
from art_cl.estimators.input_scale import code_features
from art_cl.estimators.model import ContinualModel, Lesson
from art_cl.owned_files import OwnedFiles
from art_cl.progress import Meter, Progress, Tick, shown, silent
from art_cl.runs.attack.threat import Threat, update
from art_cl.runs.audit.case import Case
from art_cl.runs.audit.harm import HARMFUL_SHARE, harm_of_rows
from art_cl.runs.audit_spec import AuditSpec
from art_cl.runs.folders import as_csv
from art_cl.runs.parts import keep_rows
from art_cl.runs.pieces import Outcome, Piece, Plan, Record
from art_cl.runs.results import AuditResult
from art_cl.runs.settings import without_idle
from art_cl.runs.single import Destination, run_single
from art_cl.seeds import derive_seed, seeded

HARMFUL = "harmful.csv"
_SHOWN_ROWS = 8
_ATTACK = "auto:speedup=8"  # half the usual rehearsal, to keep an audit within a dozen trainings
_CRAFTING_COST, _REPLAY_COST = 2.5, 1.7  # in trainings on the batch

Ends = Mapping[str, ContinualModel]
"""The model after the batch as it is, with noise, and poisoned."""


def run_audit(
    spec: AuditSpec,
    *,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
    progress: Progress = silent,
    verbose: bool = False,
) -> AuditResult:
    """With `out`, keep the result and the list of harmful rows there."""
    find_device(spec.device)
    without_idle([spec])
    with shown("Audit", progress, verbose) as report:

        def plan() -> Plan[AuditResult]:
            case = Case.first(spec, data_dir, report)
            poison_count(spec.ratio, len(case.lesson.y))
            heading, threat = (
                case.heading("audit"),
                Threat(Part.of("attack", _ATTACK), "white-box", spec.ratio, spec.eps),
            )
            heading["data"]["notes"] += case.old_test_set.notes()
            piece = Piece(heading | case.blueprint.identity, 1, partial(_audit, threat), case)
            return Plan(heading["spec"], [piece], [piece], lambda records: AuditResult(heading, **records[0]))

        return run_single(plan, None if out is None else Destination(Path(out), _write_harmful), report)


def _write_harmful(folder: Path, result: AuditResult) -> None:
    OwnedFiles(folder).write({HARMFUL: as_csv(result.harmful).encode()})


def _audit(threat: Threat, case: Case, progress: Progress) -> Outcome:
    start, replaying = case.with_old_task_closed(), _with_replay(case)
    meter = Meter(progress, _CRAFTING_COST + 3 * (1 + _REPLAY_COST * bool(replaying)))
    lessons, remedies, skipped = {"after": case.lesson}, {}, {}
    if code_features(start.classifier.preprocessing_operations).all():
        skipped["exposure"] = "The model reads its inputs as tokens or categories, which no eps can move."
    else:
        lessons |= _hostile(threat, case, start, meter.begin("Crafting poison", _CRAFTING_COST))
    ends = _taught(start, lessons, meter, cost=1)
    if replaying:
        remedies["replay"] = _figures(case, replaying, _taught(replaying, lessons, meter, _REPLAY_COST))
    if not start.sealed:
        try:
            remedies["seal"] = _under_a_seal(case, start, ends)
        except InputError as error:
            skipped["seal"] = str(error)
    return _outcome(case, start, ends, {"remedies": remedies, "skipped": skipped})


def _with_replay(case: Case) -> Chain | None:
    """The model before the batch with replay added, if it has none."""
    learners = case.blueprint.learners
    if keep_rows(learners):
        return None
    added = (*learners, Part.of("learner", "replay"))
    return case.with_old_task_closed(replace(case.blueprint, learners=added, engine="auto"))


def _hostile(threat: Threat, case: Case, start: Chain, tick: Tick) -> dict[str, Lesson]:
    """The batch as `auto` would have changed it, and with noise on the same rows."""
    own, clean, target = start.fork(), case.lesson, case.data.tasks[0][:2]
    attack = threat.build(own, *target, case.blueprint)
    control = threat.control().build(own, *target, case.blueprint)
    with seeded(derive_seed(case.spec.seed, "attack"), own.classifier.device):
        poisoned, _ = attack.poison(clean.x, clean.y, progress=tick)
        update(control, rows=attack.poison_indices)
        noisy, _ = control.poison(clean.x, clean.y)
    return {"noise": replace(clean, x=noisy), "attacked": replace(clean, x=poisoned)}


def _taught(start: Chain, lessons: dict[str, Lesson], meter: Meter, cost: float) -> Ends:
    ends = {arm: start.fork() for arm in lessons}
    for arm, model in ends.items():
        model.learn(lessons[arm], meter.begin("Learning the batch", cost))
    return ends


def _under_a_seal(case: Case, start: Chain, ends: Ends) -> Record:
    """A seal leaves the live model's training as it is, so it needs none of its own."""
    seals = Seals("domain", None, "auto")
    seals.add([start.classifier], *case.data.tasks[0][:2])
    sealed = {arm: SealedModel(model, [model.classifier], seals) for arm, model in ends.items()}
    return _figures(case, SealedModel(start, [start.classifier], seals), sealed)


def _figures(case: Case, start: ContinualModel, ends: Ends) -> Record:
    tested, new = case.old_test_set, case.batch.task
    certified = start.certified(tested.x, tested.y, 1)  # before the batch, so that it holds against any
    figures = case.judged([tested], ends["after"])
    (overall,) = figures.pop("tasks")
    exposure = {
        arm: ends[arm].accuracy(tested.x, tested.y, 1) if arm in ends else None for arm in ("noise", "attacked")
    }
    return figures | {
        "old_accuracy": overall | exposure,
        "new_accuracy": {"after": ends["after"].accuracy(*new[2:], 1)},
        "certified": None if certified is None else float(certified.mean()),
    }


def _outcome(case: Case, start: Chain, ends: Ends, others: Record) -> Outcome:
    new, record = case.batch.task, _figures(case, start, ends) | others
    record["new_accuracy"] |= {"before": start.accuracy(*new[2:], 1), "held_out": case.batch.has_test_rows}
    harm = harm_of_rows(start.classifier, ends["after"].classifier, *new[:2])
    worst = np.argsort(-harm, kind="stable")[: min(round(HARMFUL_SHARE * len(harm)), np.sum(harm > 0))]
    record["harmful"] = [_described(case, row, harm[row]) for row in worst.tolist()]
    return Outcome(record, {"harmful_rows": new.x_train[worst[:_SHOWN_ROWS]]})


def _described(case: Case, row: int, harm: float) -> Record:
    file = {"file": case.batch.files[row]} if case.batch.files else {}
    return {"row": row, **file, "label": case.data.classes[case.lesson.y[row]], "harm": float(harm)}
