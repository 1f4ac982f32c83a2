"""What every part promises, as checks that take seconds. They accept all that a spec does: text, classes or objects.

>>> check_learner("ewc:strength=100")
"""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from art_cl.checkpoints import pack, unpack
from art_cl.data.loading import load_tasks
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset
from art_cl.estimators.model import ContinualModel
from art_cl.runs.attack.run import run_attack
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.attack.threat import Threat, update
from art_cl.runs.models.config import ModelConfig
from art_cl.seeds import seeded

__all__ = ["BrokenContract", "check_attack", "check_defence", "check_learner", "check_model"]

_QUICK = AttackSpec(
    model="mlp:width=32", epochs=2, lr=0.01, batch_size=32, train_rows=200, device="cpu", engine="autograd"
)


class BrokenContract(AssertionError):
    """Names each promise that the part broke."""


def check_learner(learner: Any) -> None:
    """Check that your own learner keeps the promises that runs rely on.

    :param learner: an object, a class, or its name as on the command line.
    :raises BrokenContract: naming each promise that it breaks.
    """
    checks = _the_learner_acts, _it_repeats_and_resumes, _reset_forgets, _frozen_layers_stay, _all_scenarios_run
    _check(_QUICK.replace(learner=learner, attack="none"), checks)


def check_attack(attack: Any) -> None:
    """Check that your own attack keeps the promises that runs rely on.

    :param attack: an object, a class, or its name as on the command line.
    :raises BrokenContract: naming each promise that it breaks.
    """
    _check(_QUICK.replace(attack=attack), (_it_keeps_to_its_budget, _it_only_reads, _all_scenarios_run))


def check_defence(defence: Any) -> None:
    """Check that your own defence keeps the promises that runs rely on.

    :param defence: an object, a class, or its name as on the command line.
    :raises BrokenContract: naming each promise that it breaks.
    """
    checks = _the_defence_acts, _it_repeats_and_resumes, _all_scenarios_run
    _check(_QUICK.replace(defence=(defence,), attack="none"), checks)


def check_model(model: Any) -> None:
    """Check that your own model keeps the promises that runs rely on.

    :param model: an object, a class, or its name as on the command line.
    :raises BrokenContract: naming each promise that it breaks.
    """
    spec = _QUICK.replace(model=model, attack="gradient-matching:max_iter=1", lr=0.003, epochs=5)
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


def _config(spec: AttackSpec) -> ModelConfig:
    return ModelConfig.of(spec, spec.preset, _data())


def _taught(model: ContinualModel, *tasks: int) -> ContinualModel:
    for number in tasks:
        x, y = _data().tasks[number - 1].train.xy
        samples = Split(x.copy(), y.copy())
        model.learn(samples)
        _require(
            np.array_equal(samples.x, x) and np.array_equal(samples.y, y), "It changes the samples that it is given."
        )
    return model


def _alike(first: ContinualModel, second: ContinualModel) -> bool:
    x = _data().tasks[0].test.x
    return np.array_equal(first.scores(x, 1), second.scores(x, 1))


def _the_learner_acts(spec: AttackSpec) -> None:
    own, plain = (_taught(_config(one).build(0), 1, 2) for one in (spec, spec.replace(learner="none")))
    _require(not _alike(own, plain), "After two tasks the model is that of fine-tuning, so the learner did nothing.")


def _the_defence_acts(spec: AttackSpec) -> None:
    own, plain = (_taught(one.build(0), 1, 2) for one in (_config(spec), _config(spec.replace(defence=()))))
    _require(not _alike(own, plain), "After two tasks the model is the undefended one, so the defence did nothing.")


def _the_model_learns(spec: AttackSpec) -> None:
    accuracy = _taught(_config(spec).build(0), 1).accuracy(_data().tasks[0].test)
    _require(accuracy > 0.2, f"It scores {accuracy:.0%} on ten digits, so it hardly learns.")


def _it_repeats_and_resumes(spec: AttackSpec) -> None:
    config = _config(spec)
    model, loaded = _taught(config.build(0), 1), config.build(0)
    loaded.load_state_dict(unpack("model", pack("model", model.state_dict())))
    fork = model.fork()
    _taught(model, 2, 3)
    again = _taught(config.build(0), 1, 2, 3)
    _require(_alike(model, again), "One seed gave two results; draw from torch's or numpy's global generator.")
    _require(_alike(model, _taught(fork, 2, 3)), "A copy learns otherwise than its original; they share some state.")
    _require(_alike(model, _taught(loaded, 2, 3)), "Saved and loaded, it learns otherwise; state_dict lacks something.")


def _reset_forgets(spec: AttackSpec) -> None:
    config = _config(spec)
    used, model = _taught(config.build(0), 3).first.learner, config.build(0)
    used.reset()
    model.first.learner = used
    fresh = _taught(config.build(0), 1, 2)
    _require(_alike(_taught(model, 1, 2), fresh), "After reset it still remembers; create its memory in reset.")


def _frozen_layers_stay(spec: AttackSpec) -> None:
    model = _taught(_config(spec).build(0), 1)
    frozen = next(model.first.model.parameters()).requires_grad_(False)
    before = frozen.clone()
    _require(torch.equal(next(_taught(model, 2).first.model.parameters()), before), "It moves frozen weights.")


def _all_scenarios_run(spec: AttackSpec) -> None:
    """Whatever goes wrong is raised as it is."""
    for scenario in ("domain", "task", "class"):
        run_attack(spec.replace(scenario=scenario, tasks=2, test_rows=20))


def _poisoned(spec: AttackSpec, model: ContinualModel, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    config = _config(spec)
    attack = Threat.of(spec, config.learners).build(model, *_data().tasks[0].train.xy, config, _data())
    update(attack, seed=0)
    with seeded(0):
        return *attack.poison(x, y), attack.poison_indices


def _it_keeps_to_its_budget(spec: AttackSpec) -> None:
    (x, y), config = _data().tasks[1].train.xy, _config(spec)
    new_x, new_y, rows = _poisoned(spec, _taught(config.build(0), 1), x.copy(), y.copy())
    _require(0 < len(rows) <= round(spec.ratio * len(x)), "poison_indices must name some samples, within the ratio.")
    others = np.setdiff1d(np.arange(len(x)), rows)
    _require(np.array_equal(new_x[others], x[others]), "It changes samples that poison_indices does not name.")
    if Threat.of(spec, config.learners).traits.clean_label:
        _require(np.array_equal(new_y, y), "It changes labels, but declares itself clean-label.")
        _require(np.abs(new_x.astype(np.float64) - x).max() <= spec.eps, "It moves a feature by more than eps.")


def _it_only_reads(spec: AttackSpec) -> None:
    (x, y), victim = _data().tasks[1].train.xy, _taught(_config(spec).build(0), 1)
    untouched, given = victim.fork(), x.copy()
    first = _poisoned(spec, victim, given, y.copy())[0]
    _require(np.array_equal(given, x), "It changes the samples that it is given.")
    again = _poisoned(spec, untouched.fork(), x.copy(), y.copy())[0]
    _require(np.array_equal(first, again), "One seed gave two poisons; draw from the generator that it is given.")
    _require(_alike(_taught(victim, 2), _taught(untouched, 2)), "It changes the classifier that it is given.")
