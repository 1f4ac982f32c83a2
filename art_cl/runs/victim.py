"""The learner under attack, with any defences, as a spec describes it."""

import copy
import io
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import partial
from typing import Any

import numpy as np
import torch
from art.defences.preprocessor.preprocessor import Preprocessor
from art.estimators.classification import PyTorchClassifier

from art_cl.data.tasks import Dataset, Task, stratified_order
from art_cl.defences.ensemble import as_one_classifier, partition_of, vote
from art_cl.defences.stages import Filter, Partition, Suspects, Trainer
from art_cl.errors import RunError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.preprocessing import preprocess
from art_cl.learners import Combined, Learner
from art_cl.progress import Meter, Tick
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.defence_settings import build_stages
from art_cl.runs.models import ModelFactory
from art_cl.runs.names import LEARNERS, call_with
from art_cl.seeds import derive_seed, seeded


def build_learner(spec: AttackSpec) -> Learner:
    parts = [call_with(LEARNERS[name], vars(spec)) for name in spec.learners]
    return parts[0] if len(parts) == 1 else Combined(*parts)


def build_classifier(
    spec: AttackSpec, data: Dataset, factory: ModelFactory, seed: int, preprocessors: Sequence[Preprocessor] = ()
) -> ContinualPyTorchClassifier:
    with seeded(derive_seed(seed, "weights")):
        model = factory.build(data.input_shape, len(data.classes))
    assert spec.lr is not None
    return ContinualPyTorchClassifier(
        model=model,
        loss=torch.nn.CrossEntropyLoss(),
        optimizer=torch.optim.Adam(model.parameters(), lr=spec.lr),
        input_shape=data.input_shape,
        nb_classes=len(data.classes),
        clip_values=(0, 1),
        preprocessing_defences=list(preprocessors),
        learner=build_learner(spec),
        seed=seed,
        device=spec.device,
        precision=spec.precision,
    )


class Victim:
    """One classifier, or with a partition several. Filters run first, then the classifier's own preprocessors."""

    def __init__(
        self, spec: AttackSpec, data: Dataset, factory: ModelFactory, seed: int, defended: bool = False
    ) -> None:
        assert spec.batch_size and spec.epochs
        self._seed, self._batch_size, self._epochs = seed, spec.batch_size, spec.epochs
        self.defended = defended
        self._stages = build_stages(spec, data) if defended else []
        self._trainer = next((stage for stage in self._stages if isinstance(stage, Trainer)), None)
        size = next((stage.size for stage in self._stages if isinstance(stage, Partition)), 1)
        seeds = [seed, *(derive_seed(seed, "member", member) for member in range(1, size))]
        self.members = [build_classifier(spec, data, factory, own, _preprocessors(self._stages)) for own in seeds]

    @property
    def classifier(self) -> PyTorchClassifier:
        """What the attacker differentiates through."""
        return self.members[0] if len(self.members) == 1 else as_one_classifier(self.members)

    def learn(self, number: int, task: Task, x: np.ndarray, y: np.ndarray, tick: Tick) -> np.ndarray | None:
        """Learn task `number` from the rows `x` and `y`, poisoned or not. Returns which rows any filters kept."""
        with seeded(derive_seed(self._seed, "defences", number), self.members[0].device):
            kept = self._screen(number, task, x, y)
            if kept is not None:
                x, y = x[kept], y[kept]
            if len(self.members) == 1:
                self._train(self.members[0], x, y, tick)
                return kept
            parts, meter = partition_of(x, len(self.members)), Meter(lambda _, share: tick(share), len(self.members))
            for part, member in enumerate(self.members):
                if np.sum(parts == part) > 1:
                    self._train(member, x[parts == part], y[parts == part], meter.begin("", 1))
        return kept

    def accuracy(self, x: np.ndarray, y: np.ndarray) -> float:
        scores = self.members[0].predict(x, batch_size=512) if len(self.members) == 1 else vote(self.members, x)
        return float(np.mean(scores.argmax(axis=1) == y))

    def state_dict(self) -> dict[str, Any]:
        return {"members": [member.state_dict() for member in self.members]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for member, saved in zip(self.members, state["members"], strict=True):
            member.load_state_dict(saved)

    def _train(self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, tick: Tick) -> None:
        if self._trainer is None:
            classifier.fit_task(x, y, self._batch_size, self._epochs, drop_last=True, progress=tick)
            return
        one_hot = np.eye(classifier.nb_classes, dtype=np.float32)[y]
        whole_batches = len(x) - len(x) % min(len(x), self._batch_size)
        for epoch in range(1, self._epochs + 1):
            rows = np.random.permutation(len(x))[:whole_batches]
            with redirect_stderr(io.StringIO()):  # ART's trainers draw progress bars that cannot be switched off
                self._trainer.epoch(classifier, x[rows], one_hot[rows], self._batch_size)
            tick(epoch / self._epochs)
        classifier.end_task(x, y)

    def _screen(self, number: int, task: Task, x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
        """Each filter sees the rows that earlier filters kept, as the preprocessors named before it leave them."""
        kept = None
        for position, stage in enumerate(self._stages):
            if isinstance(stage, Filter):
                kept = np.ones(len(y), dtype=bool) if kept is None else kept
                seen = partial(self._preprocessed, _preprocessors(self._stages[:position]))
                trusted = stratified_order(task.y_train, derive_seed(self._seed, "trusted", number))[
                    : stage.trusted_rows
                ]
                rows, labels = seen(x[kept], y[kept]), y[kept]
                clean = seen(task.x_train[trusted], task.y_train[trusted]), task.y_train[trusted]
                kept[kept] = stage.keep(Suspects(rows, labels, *clean, partial(self._trial, rows, labels)))
                if kept.sum() < 2:
                    raise RunError(f"The filters left no rows of task {number} to learn from; loosen them.")
        return kept

    def _preprocessed(self, steps: list[Preprocessor], x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not (steps and len(x)):
            return x
        one_hot = np.eye(self.members[0].nb_classes, dtype=np.float32)[y]
        return preprocess(steps, torch.tensor(x), torch.from_numpy(one_hot))[0][: len(x)].numpy()

    def _trial(self, x: np.ndarray, y: np.ndarray) -> ContinualPyTorchClassifier:
        trial = copy.deepcopy(self.members[0])
        trial.set_params(preprocessing_defences=None)
        trial.fit(x, y, self._batch_size, self._epochs, drop_last=True)
        return trial


def _preprocessors(stages: Sequence[object]) -> list[Preprocessor]:
    return [stage for stage in stages if isinstance(stage, Preprocessor)]
