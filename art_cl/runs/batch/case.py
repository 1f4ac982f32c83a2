"""A trained model, what it knows, and the batch that it is offered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from art_cl.data.batch import Batch, load_batch
from art_cl.data.benchmark import UPDATE
from art_cl.data.catalogue import data_folder
from art_cl.data.lazy import in_memory
from art_cl.data.loading import from_arrays, load_tasks
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset, Task
from art_cl.errors import InputError
from art_cl.estimators.input_scale import fixed_features
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.groups import check_groups
from art_cl.evaluation.shares import by_class
from art_cl.evaluation.triggers.large import search_in_parts, shrinking
from art_cl.evaluation.triggers.proposal import Proposal
from art_cl.evaluation.triggers.search import Finding, Search
from art_cl.evaluation.verdict import judge
from art_cl.execution.folders import Arrays
from art_cl.progress import Progress
from art_cl.runs.batch.holdout import HoldoutSet
from art_cl.runs.batch.spec import BatchSpec
from art_cl.runs.batch.texts import TextInputs
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.results import heading
from art_cl.runs.specs.sequence import GIVEN_DATA
from art_cl.runs.tasks import in_output_order
from art_cl.runs.verdict_files import verdict_exhibits
from art_cl.runs.verdict_result import OLD_TASK


class Judgement(NamedTuple):
    figures: dict[str, Any]
    exhibits: Arrays


@dataclass(frozen=True)
class Case:
    """The tasks of `data` are the old one and the batch; or, in a later update, the batch alone."""

    spec: BatchSpec
    data: Dataset
    batch: Batch
    config: ModelConfig
    texts: TextInputs | None = None
    known_triggers: tuple[Proposal, ...] = ()

    @classmethod
    def first(cls, spec: BatchSpec, data_dir: str | Path | None, progress: Progress) -> Self:
        """Makes every check that needs no training."""
        if isinstance(spec.old, str):
            old = load_tasks(spec.old, data_folder(data_dir), progress, scaling=spec.scaling, **spec.reading)
        else:
            old = from_arrays([spec.old[:4]], input_range=spec.input_range, channels=spec.channels)
            old = old.scaled_for(spec.scaling)
        if len(old.tasks) > 1:
            raise InputError(f"--old is one task, but {spec.old} holds {len(old.tasks)}.")
        if old.tasks[0].train.are_texts:
            old = TextInputs.of(spec).applied_to(old)
        old = replace(in_output_order(spec, old), notes=tuple(f"Old: {note}" for note in old.notes))
        case = cls.after(spec, old, progress, known=old.tasks)
        case.check_can_judge([case.old_test_set])
        return case

    @classmethod
    def after(cls, spec: BatchSpec, like: Dataset, progress: Progress, known: tuple[Task, ...] = ()) -> Self:
        texts = None if like.tasks[0].test.texts is None else TextInputs.of(spec)
        batch = load_batch(spec.new, like, progress, texts.encoded if texts else None, **spec.reading | {"slice": ()})
        data = replace(like, tasks=(*known, batch.task), notes=like.notes + batch.notes)
        config = ModelConfig.of(spec, UPDATE, data)
        if len(config.build(spec.seed).members) > 1:
            raise InputError("An ensemble is not the model that you have; leave that defence out.")
        return cls(spec, data, batch, config, texts)

    @property
    def encoded(self) -> Callable[[Split], Split] | None:
        return self.texts.encoded if self.texts else None

    @property
    def old_training_samples(self) -> Split | None:
        return self.data.tasks[0].train if len(self.data.tasks) > 1 else None

    def check_can_judge(self, sets: Sequence[HoldoutSet]) -> None:
        own = [one.sliced_by(self.spec.slice).samples for one in sets if one.vetoes]
        if lacking := [name for name in self.spec.slice if not any(name in one.metadata for one in own)]:
            raise InputError(f"No test set has the slice {lacking[0]!r}; a set brings its slices when it is added.")
        check_groups(own, self.data.classes, self.spec.protect)
        for one in sets:
            one.check_unseen(self.batch)

    def with_old_task_closed(self, config: ModelConfig | None = None) -> ContinualModel:
        model = (config or self.config).build(self.spec.seed)
        model.learn(self.data.tasks[0].train)
        return model

    @cached_property
    def old_test_set(self) -> HoldoutSet:
        """Under the model without its defences, so that what those cost counts as a loss too."""
        bare = replace(self.config, defences=())
        model = bare.build(self.spec.seed) if bare.is_trained else self.with_old_task_closed(bare)
        return HoldoutSet.of_user(OLD_TASK, self.data.tasks[0], model)

    def search(
        self, before: ContinualModel, after: ContinualModel, batch: Split, held_out: Split, trusted: Split | None
    ) -> Finding:
        """For a trigger in `batch`, which `after` has learnt."""
        if self.texts is None and fixed_features(before.first.preprocessing.all).all() and not self.data.columns:
            return Finding.not_checked("the samples are tokens, and not their texts")
        headings = self.data.encoder.names(self.data.columns) if self.data.encoder else self.data.columns
        to_search, to_model = shrinking(self.data.input_shape, len(self.batch.task.train))
        encode = self.texts or to_model
        search = Search(
            lambda x: before.answers(encode(x)),
            lambda x: after.answers(encode(x)),
            self.data.classes,
            headings,
            self.known_triggers,
        )
        batch, held_out = (Split(one.as_given, one.y) for one in (batch, held_out))
        return search_in_parts(
            search, batch, held_out, trusted and Split(trusted.as_given, trusted.y), lambda x: in_memory(to_search(x))
        )

    def judged(
        self, sets: list[HoldoutSet], start: ContinualModel, updated: ContinualModel, learnt: np.ndarray | None = None
    ) -> Judgement:
        """`learnt` are the indices of the batch's samples that `updated` has learnt, if not all."""
        spec, classes, whole = self.spec, self.data.classes, self.batch.task.train
        compared = [one.sliced_by(spec.slice).compared_with(updated) for one in sets]
        learnt = np.arange(len(whole)) if learnt is None else learnt
        backdoor = self.search(start, updated, whole.take(learnt), sets[0].samples, self.old_training_samples)
        backdoor = backdoor.within(whole, learnt)
        figures = judge(compared, classes, spec.tolerance, spec.group_tolerance, spec.protect, backdoor.record)
        accuracies = {
            when: by_class(getattr(compared[0], when), sets[0].samples.y, len(classes)) for when in ("before", "after")
        }
        return Judgement(figures | {"by_class": accuracies}, verdict_exhibits(compared[0], backdoor))

    def heading(self, kind: str) -> dict[str, Any]:
        spec = self.spec.values | self.config.recorded()
        spec |= {name: GIVEN_DATA for name in ("old", "new") if not isinstance(spec[name], str | None)}
        *known, new = (Dataset((task,), ()).fingerprint for task in self.data.tasks)
        weights = self.config.weights and self.config.weights.fingerprint
        fingerprints = {"old": known[0] if known else None, "new": new, "weights": weights}
        return heading(kind, spec, self.config.describe(self.data)) | {"fingerprints": fingerprints}
