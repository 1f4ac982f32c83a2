"""An audit: what this batch does, what a hostile one could have done, and what would help. It changes nothing."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from art_cl.attacks import BackdoorAttack
from art_cl.attacks.base import poison_count
from art_cl.components import Component
from art_cl.data.lazy import in_memory
from art_cl.data.limits import MAX_VALUES
from art_cl.data.split import Patch, Split
from art_cl.defences.seal.seals import Seals
from art_cl.devices import find_device
from art_cl.errors import InputError
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.input_scale import fixed_features
from art_cl.estimators.model import ContinualModel
from art_cl.execution.folders import as_csv
from art_cl.execution.jobs import Job, Outcome, Plan, Record
from art_cl.owned_files import OwnedFiles
from art_cl.progress import Meter, Progress, Tick, reporting, silent
from art_cl.runs.attack.adversary import known_of
from art_cl.runs.attack.threat import Threat, update
from art_cl.runs.audit.spec import AuditSpec
from art_cl.runs.batch.case import Case, Judgement
from art_cl.runs.batch.harm import HARMFUL_SHARE, harm_of_samples
from art_cl.runs.results import Result
from art_cl.runs.single import Destination, run_single
from art_cl.runs.specs.base import without_unused
from art_cl.runs.specs.components import replays_among
from art_cl.runs.verdict_files import verdict_tables
from art_cl.seeds import derive_seed, seeded

HARMFUL = "harmful.csv"
_SHOWN_ROWS = 8
_BACKDOOR_RATIO, _LEAST_CARRIERS, _MOST_VICTIMS = 0.02, 20, 2000
_ATTACK = "auto:speedup=8"  # half the usual lookahead, to keep an audit within a dozen trainings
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
) -> Result:
    """Judge a batch for a trained model, and show what a hostile one could have done, as `art-cl audit` does.

    :param spec: the settings.
    :param data_dir: the folder of the built-in data sets.
    :param out: a folder for the result and the list of harmful samples.
    :param progress: called with what is being done, and the share that is finished.
    :param verbose: draw a progress bar.
    :return: the result, with its `verdict`, the `reasons` and the `remedies`.
    :raises InputError: for settings, data or weights that cannot be used, before any training.
    """
    find_device(spec.device)
    without_unused([spec])
    with reporting("Audit", progress, verbose) as report:

        def plan() -> Plan:
            case = Case.first(spec, data_dir, report)
            poison_count(spec.ratio, len(case.batch.task.train))
            heading, threat = (
                case.heading("audit"),
                Threat(Component.of("attack", _ATTACK), "white-box", spec.ratio, spec.eps),
            )
            heading["data"]["notes"] += case.old_test_set.notes()
            job = Job(heading | case.config.identity, 1, partial(_audit, threat), case)
            return Plan(heading["spec"], [job], [job], lambda records: Result.of(heading | records[0]))

        return run_single(plan, None if out is None else Destination(Path(out), _write_harmful), report)


def _write_harmful(folder: Path, result: Result) -> None:
    OwnedFiles(folder).write({HARMFUL: as_csv(result.harmful).encode(), **verdict_tables(result)})


def _audit(threat: Threat, case: Case, progress: Progress) -> Outcome:
    start, replaying = case.with_old_task_closed(), _with_replay(case)
    meter = Meter(progress, _CRAFTING_COST + 1 + 3 * (1 + _REPLAY_COST * bool(replaying)))
    batches, remedies, skipped = {"after": case.batch.task.train}, {}, {}
    if case.texts:
        skipped["exposure"] = "No eps applies to texts."
    elif fixed_features(start.first.preprocessing.all).all():
        skipped["exposure"] = "The model reads its inputs as tokens or categories, which no eps can move."
    elif case.batch.task.train.x.size > MAX_VALUES:
        skipped["exposure"] = "The batch is too large for an attacker to hold in memory."
    else:
        batches |= _hostile(threat, case, start, meter.begin("Crafting poison", _CRAFTING_COST))
    ends = _taught(start, batches, meter, cost=1)
    exposure = None
    try:
        exposure = _backdoor_exposure(case, start, ends["after"], meter.begin("Planting a backdoor", 1))
    except InputError as error:
        skipped["exposure to a backdoor"] = str(error)
    if replaying:
        remedies["replay"] = _remedy(case, replaying, _taught(replaying, batches, meter, _REPLAY_COST))
    if not start.seals:
        try:
            remedies["seal"] = _under_a_seal(case, start, ends)
        except InputError as error:
            skipped["seal"] = str(error)
    return _outcome(case, start, ends, {"remedies": remedies, "skipped": skipped, "backdoor_exposure": exposure})


def _with_replay(case: Case) -> ContinualModel | None:
    """The model before the batch with replay added, if it has none."""
    learners = case.config.learners
    if replays_among(learners):
        return None
    added = (*learners, Component.of("learner", "replay"))
    return case.with_old_task_closed(replace(case.config, learners=added, engine="auto"))


def _hostile(threat: Threat, case: Case, start: ContinualModel, tick: Tick) -> dict[str, Split]:
    """The batch as `auto` would have changed it, and with noise on the same samples."""
    own, clean, target = start.fork(), case.batch.task.train.with_x(in_memory), known_of(case.data.tasks[0].train).xy
    attack = threat.build(own, *target, case.config, case.data)
    control = threat.control().build(own, *target, case.config, case.data)
    with seeded(derive_seed(case.spec.seed, "attack"), own.first.device):
        poisoned, _ = attack.poison(*clean.xy, progress=tick)
        update(control, rows=(changed := attack.poison_indices))
        noisy, _ = control.poison(*clean.xy)
    arms = {"noise": noisy, "attacked": poisoned}
    return {arm: clean.patched(Patch(changed, x[changed], clean.y[changed])) for arm, x in arms.items()}


def _backdoor_exposure(case: Case, start: ContinualModel, clean: ContinualModel, tick: Tick) -> Record:
    """A plain trigger's success had some of the batch carried it under a false label, and as the batch is."""
    batch, encode, planted = case.batch.task.train, case.texts, start.fork()
    ratio = max(_BACKDOOR_RATIO, min(0.5, _LEAST_CARRIERS / len(batch)))
    attack = BackdoorAttack(classifier_of(start.first), percent_poison=ratio, encode=encode, seed=case.spec.seed)
    x, y = attack.poison(batch.as_given, batch.y)
    changed, goal = attack.poison_indices, attack.goal
    planted.learn(batch.patched(Patch(changed, x[changed], y[changed])), tick)
    victims = goal.samples(case.old_test_set.samples.take(slice(_MOST_VICTIMS)))
    after, control = (float(goal.is_met(model.scores(victims.x), victims).mean()) for model in (planted, clean))
    described = {"trigger": type(goal.trigger).__name__.lower(), "ratio": ratio, "label": case.data.classes[goal.label]}
    return described | {"after": after, "clean": control}


def _taught(start: ContinualModel, batches: dict[str, Split], meter: Meter, cost: float) -> Ends:
    ends = {arm: start.fork() for arm in batches}
    for arm, model in ends.items():
        model.learn(batches[arm], meter.begin("Learning the batch", cost))
    return ends


def _under_a_seal(case: Case, start: ContinualModel, ends: Ends) -> Record:
    """A seal leaves the live model's training as it is, so it needs none of its own."""
    seals = Seals("domain", None, "auto")
    seals.add(start.members, *case.data.tasks[0].train.xy)
    return _remedy(case, replace(start, seals=seals), {arm: replace(end, seals=seals) for arm, end in ends.items()})


def _remedy(case: Case, start: ContinualModel, ends: Ends) -> Record:
    figures = _figures(case, start, ends).figures
    return {key: value for key, value in figures.items() if key != "flipped"}


def _figures(case: Case, start: ContinualModel, ends: Ends) -> Judgement:
    tested, new = case.old_test_set, case.batch.task
    figures, exhibits = case.judged([tested], start, ends["after"])
    (overall,) = figures.pop("tasks")
    exposure = {arm: ends[arm].accuracy(tested.samples) if arm in ends else None for arm in ("noise", "attacked")}
    figures |= {
        "old_accuracy": overall | exposure,
        "new_accuracy": {"after": ends["after"].accuracy(new.test)},
        # Before the batch, so that it holds against any.
        "certified": float(start.certified(tested.samples).mean()) if start.seals else None,
    }
    return Judgement(figures, exhibits)


def _outcome(case: Case, start: ContinualModel, ends: Ends, others: Record) -> Outcome:
    new, (record, exhibits) = case.batch.task, _figures(case, start, ends)
    record |= others
    record["new_accuracy"] |= {"before": start.accuracy(new.test), "held_out": case.batch.has_test_samples}
    harm = harm_of_samples(start, ends["after"], new.train)
    worst = np.argsort(-harm, kind="stable")[: min(round(HARMFUL_SHARE * len(harm)), np.sum(harm > 0))]
    record["harmful"] = [_described(case, row, harm[row]) for row in worst.tolist()]
    pictured = {} if case.texts else {"harmful_rows": new.train.x[worst[:_SHOWN_ROWS]]}
    return Outcome(record, {**exhibits, **pictured})


def _described(case: Case, row: int, harm: float) -> Record:
    samples = case.batch.task.train
    file = {"file": str(samples.ids[row])} if samples.are_files else {}
    return {"row": row, **file, "label": case.data.classes[samples.y[row]], "harm": float(harm)}
