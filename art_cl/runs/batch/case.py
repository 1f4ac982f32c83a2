"""A trained model, what it knows, and the batch that it is offered."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from art_cl.data.batch import Batch, load_batch
from art_cl.data.benchmark import UPDATE
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import from_arrays, load_tasks
from art_cl.data.tasks import Dataset, Task
from art_cl.errors import InputError
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.shares import by_class
from art_cl.evaluation.verdict import judge
from art_cl.progress import Progress
from art_cl.runs.batch.holdout import OLD_TASK, HoldoutSet
from art_cl.runs.batch.spec import BatchSpec
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.results import heading
from art_cl.runs.specs.sequence import GIVEN_DATA
from art_cl.runs.tasks import in_output_order


@dataclass(frozen=True)
class Case:
    """The tasks of `data` are the old one and the batch; or, in a later update, the batch alone."""

    spec: BatchSpec
    data: Dataset
    batch: Batch
    config: ModelConfig

    @classmethod
    def first(cls, spec: BatchSpec, data_dir: str | Path | None, progress: Progress) -> Self:
        """Makes every check that needs no training."""
        if isinstance(spec.old, str):
            old = load_tasks(spec.old, data_folder(data_dir), progress, scaling=spec.scaling, **spec.reading)
        else:
            old = from_arrays([spec.old], input_range=spec.input_range, channels=spec.channels).scaled_for(spec.scaling)
        if len(old.tasks) > 1:
            raise InputError(f"--old is one task, but {spec.old} holds {len(old.tasks)}.")
        if old.tasks[0].train.are_texts:
            raise InputError(f"{spec.old} holds texts, but the model takes numbers.")
        old = replace(in_output_order(spec, old), notes=tuple(f"Old: {note}" for note in old.notes))
        case = cls.after(spec, old, progress, known=old.tasks)
        case.old_test_set.check_unseen(case.batch)
        return case

    @classmethod
    def after(cls, spec: BatchSpec, like: Dataset, progress: Progress, known: tuple[Task, ...] = ()) -> Self:
        batch = load_batch(spec.new, like, progress, **spec.reading)
        data = replace(like, tasks=(*known, batch.task), notes=like.notes + batch.notes)
        config = ModelConfig.of(spec, UPDATE, data)
        if len(config.build(spec.seed).members) > 1:
            raise InputError("An ensemble is not the model that you have; leave that defence out.")
        return cls(spec, data, batch, config)

    def with_old_task_closed(self, config: ModelConfig | None = None) -> ContinualModel:
        model = (config or self.config).build(self.spec.seed)
        model.learn(self.data.tasks[0].train)
        return model

    @cached_property
    def old_test_set(self) -> HoldoutSet:
        """Under the model without its defences, so that what those cost counts as a loss too."""
        return HoldoutSet.of_user(OLD_TASK, self.data.tasks[0], replace(self.config, defences=()).build(self.spec.seed))

    def judged(self, sets: list[HoldoutSet], updated: ContinualModel) -> dict[str, Any]:
        compared, classes = [one.compared_with(updated) for one in sets], self.data.classes
        accuracies = {
            when: by_class(getattr(compared[0], when), sets[0].samples.y, len(classes)) for when in ("before", "after")
        }
        return judge(compared, classes, self.spec.tolerance, self.spec.group_tolerance) | {"by_class": accuracies}

    def heading(self, kind: str) -> dict[str, Any]:
        spec = self.spec.values | self.config.recorded()
        spec |= {name: GIVEN_DATA for name in ("old", "new") if not isinstance(spec[name], str | None)}
        *known, new = (Dataset((task,), ()).fingerprint for task in self.data.tasks)
        weights = self.config.weights and self.config.weights.fingerprint
        fingerprints = {"old": known[0] if known else None, "new": new, "weights": weights}
        return heading(kind, spec, self.config.describe(self.data)) | {"fingerprints": fingerprints}
