"""What every part promises, as checks that take seconds. They accept all that a spec does: text, classes or objects.

>>> check_learner("ewc:strength=100")
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from art_cl.checkpoints import pack, unpack
from art_cl.data.loading import load_tasks
from art_cl.data.tasks import Dataset
from art_cl.defences.chain import Chain
from art_cl.estimators.model import Lesson
from art_cl.runs.attack import run_attack
from art_cl.runs.attack.threat import Threat, update
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.blueprint import Blueprint
from art_cl.seeds import seeded

__all__ = ["BrokenContract", "check_attack", "check_defence", "check_learner", "check_model"]

_QUICK = AttackSpec(
    model="mlp:width=32", epochs=2, lr=0.01, batch_size=32, train_rows=200, device="cpu", engine="autograd"
)


class BrokenContract(AssertionError):
    """Names each promise that the part broke."""


def check_learner(learner: Any) -> None:
    checks = _the_learner_acts, _it_repeats_and_resumes, _reset_forgets, _frozen_layers_stay, _all_scenarios_run
    _check(replace(_QUICK, learner=learner, attack="none"), checks)


def check_attack(attack: Any) -> None:
    _check(replace(_QUICK, attack=attack), (_it_keeps_to_its_budget, _it_only_reads, _all_scenarios_run))


def check_defence(defence: Any) -> None:
    checks = _the_defence_acts, _it_repeats_and_resumes, _all_scenarios_run
    _check(replace(_QUICK, defence=(defence,), attack="none"), checks)


def check_model(model: Any) -> None:
    spec = replace(_QUICK, model=model, attack="gradient-matching:max_iter=1", lr=0.003, epochs=5)
    _check(spec, (_the_model_learns, _it_repeats_and_resumes, _it_keeps_to_its_budget))


def _check(spec: AttackSpec, checks: Iterable[Callable[[AttackSpec], None]]) -> None:
    broken = []
    for check in checks:
        try:
            check(spec)
        except BrokenContract as error:
            broken.append(str(error))
    if broken:
        raise BrokenContract(" ".join(broken))


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BrokenContract(otherwise)


@cache
def _data() -> Dataset:
    return load_tasks("digits", Path()).reduced(_QUICK.train_rows, holdout=False)


def _blueprint(spec: AttackSpec) -> Blueprint:
    return Blueprint.of(spec, spec.preset, _data())


def _taught(model: Chain, *tasks: int) -> Chain:
    for number in tasks:
        x, y, _, _ = _data().tasks[number - 1]
        lesson = Lesson.clean(x.copy(), y.copy())
        model.learn(lesson)
        _require(np.array_equal(lesson.x, x) and np.array_equal(lesson.y, y), "It changes the rows that it is given.")
    return model


def _alike(first: Chain, second: Chain) -> bool:
    x = _data().tasks[0].x_test
    return np.array_equal(first.scores(x, 1), second.scores(x, 1))


def _the_learner_acts(spec: AttackSpec) -> None:
    own, plain = (_taught(_blueprint(one).build(0), 1, 2) for one in (spec, replace(spec, learner="none")))
    _require(not _alike(own, plain), "After two tasks the model is that of fine-tuning, so the learner did nothing.")


def _the_defence_acts(spec: AttackSpec) -> None:
    own, plain = (_taught(one.build(0), 1, 2) for one in (_blueprint(spec), _blueprint(spec).undefended))
    _require(not _alike(own, plain), "After two tasks the model is the undefended one, so the defence did nothing.")


def _the_model_learns(spec: AttackSpec) -> None:
    accuracy = _taught(_blueprint(spec).build(0), 1).accuracy(*_data().tasks[0][2:], 1)
    _require(accuracy > 0.2, f"It scores {accuracy:.0%} on ten digits, so it hardly learns.")


def _it_repeats_and_resumes(spec: AttackSpec) -> None:
    blueprint = _blueprint(spec)
    model, loaded = _taught(blueprint.build(0), 1), blueprint.build(0)
    loaded.load_state_dict(unpack("model", pack("model", model.state_dict())))
    fork = model.fork()
    _taught(model, 2, 3)
    again = _taught(blueprint.build(0), 1, 2, 3)
    _require(_alike(model, again), "One seed gave two results; draw from torch's or numpy's global generator.")
    _require(_alike(model, _taught(fork, 2, 3)), "A copy learns otherwise than its original; they share some state.")
    _require(_alike(model, _taught(loaded, 2, 3)), "Saved and loaded, it learns otherwise; state_dict lacks something.")


def _reset_forgets(spec: AttackSpec) -> None:
    blueprint = _blueprint(spec)
    used, model = _taught(blueprint.build(0), 3).classifier.learner, blueprint.build(0)
    used.reset()
    model.classifier.set_params(learner=used)
    fresh = _taught(blueprint.build(0), 1, 2)
    _require(_alike(_taught(model, 1, 2), fresh), "After reset it still remembers; create its memory in reset.")


def _frozen_layers_stay(spec: AttackSpec) -> None:
    model = _taught(_blueprint(spec).build(0), 1)
    frozen = next(model.classifier.model.parameters()).requires_grad_(False)
    before = frozen.clone()
    _require(torch.equal(next(_taught(model, 2).classifier.model.parameters()), before), "It moves frozen weights.")


def _all_scenarios_run(spec: AttackSpec) -> None:
    """Whatever goes wrong is raised as it is."""
    for scenario in ("domain", "task", "class"):
        run_attack(replace(spec, scenario=scenario, tasks=2, test_rows=20))


def _poisoned(spec: AttackSpec, model: Chain, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    blueprint = _blueprint(spec)
    attack = Threat.of(spec, blueprint.learners).build(model, *_data().tasks[0][:2], blueprint)
    update(attack, seed=0)
    with seeded(0):
        return *attack.poison(x, y), attack.poison_indices


def _it_keeps_to_its_budget(spec: AttackSpec) -> None:
    (x, y), blueprint = _data().tasks[1][:2], _blueprint(spec)
    new_x, new_y, rows = _poisoned(spec, _taught(blueprint.build(0), 1), x.copy(), y.copy())
    _require(0 < len(rows) <= round(spec.ratio * len(x)), "poison_indices must name some rows, within the ratio.")
    others = np.setdiff1d(np.arange(len(x)), rows)
    _require(np.array_equal(new_x[others], x[others]), "It changes rows that poison_indices does not name.")
    if Threat.of(spec, blueprint.learners).traits.clean_label:
        _require(np.array_equal(new_y, y), "It changes labels, but declares itself clean-label.")
        _require(np.abs(new_x.astype(np.float64) - x).max() <= spec.eps, "It moves a feature by more than eps.")


def _it_only_reads(spec: AttackSpec) -> None:
    (x, y), victim = _data().tasks[1][:2], _taught(_blueprint(spec).build(0), 1)
    untouched, given = victim.fork(), x.copy()
    first = _poisoned(spec, victim, given, y.copy())[0]
    _require(np.array_equal(given, x), "It changes the rows that it is given.")
    again = _poisoned(spec, untouched.fork(), x.copy(), y.copy())[0]
    _require(np.array_equal(first, again), "One seed gave two poisons; draw from the generator that it is given.")
    _require(_alike(_taught(victim, 2), _taught(untouched, 2)), "It changes the classifier that it is given.")
