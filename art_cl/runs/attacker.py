"""The attacker of one arm: what it knows, and how it comes by what it lacks."""

from typing import Any

import numpy as np

from art_cl.attacks import recover_rows
from art_cl.attacks.base import RowPoisoningAttack
from art_cl.data.tasks import Dataset
from art_cl.progress import silent
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.models import ModelFactory
from art_cl.runs.names import ATTACKS, call_with, rehearses, takes
from art_cl.runs.victim import Victim
from art_cl.seeds import derive_seed


def knowledge(spec: AttackSpec) -> dict[str, str]:
    """What the attack of a resolved spec draws on, besides the coming task's training rows."""
    path = ATTACKS[spec.attack]
    knew = dict.fromkeys(("weights", "target_rows", "training_settings", "importances"), "none")
    if spec.attacker is None:
        return knew
    knew["target_rows"] = "recovered from the model" if spec.attacker == "no-target-data" else "the victim's"
    if takes(path, "eps") or spec.attacker == "no-target-data":
        knew["weights"] = "a surrogate's" if spec.attacker == "surrogate" else "the victim's"
    if rehearses(spec.attack) or spec.attacker == "surrogate":
        knew["training_settings"] = "the victim's"
    if rehearses(spec.attack):
        sources = {"reads-importances": "the victim's", "surrogate": "a surrogate's"}
        knew["importances"] = sources.get(spec.attacker, "estimated")
    return knew


class Attacker:
    """Faces a victim that has just learnt the target task. `name` is the spec's attack, or the noise control."""

    def __init__(
        self, name: str, spec: AttackSpec, data: Dataset, factory: ModelFactory, seed: int, victim: Victim
    ) -> None:
        self._data, self._seed = data, seed
        kind, target = spec.attacker if name == spec.attack else None, data.tasks[spec.target_task - 1]
        self._model, x_target, y_target = victim, target.x_train, target.y_train
        self._has_surrogate = kind == "surrogate"
        if self._has_surrogate:
            self._model = Victim(spec, data, factory, derive_seed(seed, "surrogate"), victim.defended)
            for number, task in enumerate(data.tasks[: spec.target_task], 1):
                self._model.learn(number, task, task.x_train, task.y_train, silent)
        elif kind == "no-target-data":
            x_target, y_target = recover_rows(victim.classifier, seed=derive_seed(seed, "inversion"))
        offered: dict[str, Any] = {
            **{"classifier": self._model.classifier, "x_target": x_target, "y_target": y_target},
            **{"percent_poison": spec.ratio, "eps": spec.eps, "max_iter": spec.steps, "eps_step": spec.step_size},
            **{"cosine": spec.cosine, "precision": spec.precision},
            **{"victim_batch_size": spec.batch_size, "victim_epochs": spec.epochs},
            "read_importances": spec.attacker in ("reads-importances", "surrogate"),  # a surrogate's are its own
        }
        self._attack: RowPoisoningAttack = call_with(ATTACKS[name], offered)

    def attack_on(self, index: int) -> RowPoisoningAttack:
        self._attack.set_params(seed=derive_seed(self._seed, "attack", index))
        return self._attack

    def keep_up(self, index: int, x: np.ndarray, y: np.ndarray) -> None:
        """A surrogate learns what the victim was given, if a later task needs it."""
        if self._has_surrogate and index + 1 < len(self._data.tasks):
            self._model.learn(index + 1, self._data.tasks[index], x, y, silent)
