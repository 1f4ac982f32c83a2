"""The attacker of one arm at work: how it comes by what it knows, task after task."""

import numpy as np

from art_cl.attacks import recover_rows
from art_cl.attacks.base import SamplePoisoningAttack
from art_cl.data.lazy import HELD_VALUES, LazyArray, in_memory, joined
from art_cl.data.sampling import stratified_order
from art_cl.data.split import Patch, Split
from art_cl.data.tasks import Dataset, Task
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.model import ContinualModel
from art_cl.progress import Tick
from art_cl.runs.attack.threat import Threat, Timeline, update
from art_cl.runs.models.config import ModelConfig
from art_cl.seeds import derive_seed, seeded
from art_cl.training.stacking import Stopwatch


def known_of(target: Split) -> Split:
    """Of a target that is too large for memory, the attacker holds a random part."""
    if not isinstance(target.x, LazyArray):
        return target
    return target.take(stratified_order(target.y)[: HELD_VALUES // target.x[0].size]).with_x(in_memory)


class Adversary:
    """It works on a model of its own, a copy of the victim or a surrogate, so no attack can touch the victim."""

    def __init__(self, threat: Threat, timeline: Timeline, config: ModelConfig, data: Dataset, seed: int) -> None:
        self._threat, self._timeline, self._config = threat, timeline, config
        self._data, self._seed = data, seed
        self._has_surrogate = threat.attacker == "surrogate"
        surrogate = config.untrained, derive_seed(seed, "surrogate")
        own, own_seed = surrogate if self._has_surrogate else (config, seed)
        self._model = own.build(own_seed)
        self._unlearnt = [task.train for task in data.tasks[: timeline.first_poisoned - 1]]
        self._targets: tuple[int, ...] = ()
        self.crafting = Stopwatch()
        self.attack: SamplePoisoningAttack

    def poison(self, number: int, victim: ContinualModel, rows: np.ndarray | None, tick: Tick) -> Split:
        """Task `number` as the victim will get it. A control is told the `rows` to change."""
        task, seed = self._data.tasks[number - 1], derive_seed(self._seed, "attack", number - 1)
        self._catch_up(victim)
        self._aim(self._timeline.targets_before(number), task)
        update(self.attack, seed=seed, **({} if rows is None else {"rows": rows}))
        if not self._threat.traits.looks_ahead:  # a lookahead first goes over the last task, under its heads
            self._model.begin_task(np.unique(task.train.y))
        poisoned = task.train.patched(self._crafted(task.train, seed, tick))
        self._unlearnt = [poisoned] * self._has_surrogate
        return poisoned

    def _crafted(self, samples: Split, seed: int, tick: Tick) -> Patch:
        """Only the changed samples outlive this call."""
        offered = samples.as_given if self._threat.traits.edits_texts else samples.x
        offered = offered if self._threat.traits.streams else in_memory(offered)
        with seeded(seed, self._model.first.device), self.crafting:
            x, y = self.attack.poison(offered, samples.y, progress=tick)
        changed = self.attack.poison_indices
        return Patch(changed, np.asarray(x[changed]), y[changed])

    def _catch_up(self, victim: ContinualModel) -> None:
        if self._has_surrogate:
            for samples in self._unlearnt:
                self._model.learn(samples)
        else:
            self._model.load_state_dict(victim.state_dict())

    def _aim(self, targets: tuple[int, ...], coming: Task) -> None:
        if targets == self._targets:
            return
        x, y = self._target_rows(targets, coming)
        if self._targets:
            update(self.attack, x_target=x, y_target=y)
        else:
            self.attack = self._threat.build(self._model, x, y, self._config, self._data)
        self._targets = targets

    def _target_rows(self, targets: tuple[int, ...], coming: Task) -> tuple[np.ndarray, np.ndarray]:
        tasks = [self._data.tasks[number - 1] for number in targets]
        y = np.concatenate([task.train.y for task in tasks])
        if not self._threat.traits.reads_target_rows and self._threat.attack.is_built_in:
            return tasks[0].train.x[:1], y[:1]
        if self._threat.attacker == "no-target-data":
            seed = derive_seed(self._seed, "inversion")
            return recover_rows(
                classifier_of(*self._model.members), seed=seed, classes=np.unique(y).tolist(), coming=coming.train.xy
            )
        needs_a_copy = len(tasks) > 1 or not self._threat.attack.is_built_in  # a user's attack may write to it
        x = joined([task.train.x for task in tasks]) if needs_a_copy else tasks[0].train.x
        return known_of(Split(x, y)).xy
