"""Which sequence of tasks is learnt."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field as Bounds

from art_cl.components.values import Number, Word, coerced
from art_cl.data.benchmark import CIFAR, MNIST, SMALL, Preset
from art_cl.data.benchmarks import BENCHMARKS
from art_cl.data.catalogue import SOURCES, data_folder
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.progress import Progress
from art_cl.runs.parts import hub_source
from art_cl.runs.reading_spec import ScaledReadingSpec
from art_cl.runs.settings import Count, Idle, Place, Seed, data_name, setting
from art_cl.runs.training_spec import TrainingSpec

DATA_SETS = tuple(dict.fromkeys([*BENCHMARKS, *SOURCES]))
HOLDOUT = "Score on a held-out sixth of the training rows, to tune without the test rows."
GIVEN_DATA = "the given data"
_ARRANGING = ("dataset", "scenario", "train_rows", "holdout", "test_rows")


@dataclass(frozen=True)
class SequenceSpec(TrainingSpec, ScaledReadingSpec):
    reads_texts: ClassVar[bool] = False

    dataset: Place = setting(
        "digits", f"{', '.join(BENCHMARKS)} or a folder of tasks; with --tasks, any single data set.", "NAME|PATH"
    )
    tasks: Annotated[int, Bounds(ge=2), Number] | None = setting(None, "Cut a single data set into so many, by class.")
    class_order: Annotated[Literal["natural", "shuffled"], Word] = setting(
        "natural", "How a data set's classes are dealt into tasks: natural, or shuffled anew for each seed.", "NAME"
    )
    train_rows: Count | None = setting(None, "Keep only this many training rows a task.")
    test_rows: Count | None = setting(None, "Score only this many test rows a task.")
    holdout: bool = setting(False, HOLDOUT)
    seeds: Annotated[int, Bounds(ge=1, le=10_000), Number] = setting(1, "Number of seeds.")
    first_seed: Seed = setting(0, "The first of them.")

    def __post_init__(self) -> None:
        self._set("dataset", data_name(coerced(Place, self.dataset, "--dataset"), DATA_SETS))  # its preset comes first
        super().__post_init__()

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @property
    def preset(self) -> Preset:
        if self.dataset in BENCHMARKS:
            return BENCHMARKS[self.dataset].preset
        if self.dataset in ("cifar10", "cifar100"):
            return CIFAR
        return MNIST if SOURCES.get(self.dataset) else SMALL

    @property
    def data_settings(self) -> tuple[Any, ...]:
        """Specs that agree in these run on the same arrays."""
        rows = self.train_rows, self.test_rows, self.holdout
        texts = self.reads_texts and str(hub_source(self.model))
        cut = self.tasks, self.scenario, self.class_order, self.classes, self.weights
        return self.dataset, *cut, texts, self.scaling, *rows, *self.reading.values()

    def idle(self) -> Idle:
        return {**self._idle_reading("data set", self.dataset, (*DATA_SETS, GIVEN_DATA)), **self._idle_training()}

    def load(self, data_dir: str | Path | None, progress: Progress, data: Dataset | None = None) -> Dataset:
        """The tasks that it names, or `data` arranged as it asks."""
        from art_cl.data.loading import GivenData, load_uncut

        tasks = self.tasks
        if data is None:
            texts = partial(self._texts_as_rows, progress) if self.reads_texts else None
            folder = data_folder(data_dir)
            data, tasks = load_uncut(self.dataset, folder, progress, tasks, texts, self.scaling, **self.reading)
        elif isinstance(data, GivenData):
            data = data.scaled_for(self.scaling)
        arranged = self._arranged(data, tasks)
        if self.class_order == "natural":
            return arranged
        if tasks is None or self.is_trained:
            raise InputError("--class-order shuffled needs a data set that is cut by class, and an untrained model.")
        note = "Each seed has its own order of classes; the sizes and classes listed are those of the natural order."
        plain = SequenceSpec(**{name: getattr(self, name) for name in _ARRANGING})  # which can be sent to a worker
        return replace(arranged, shuffled=partial(plain._arranged, data, tasks), notes=(*arranged.notes, note))

    def _arranged(self, data: Dataset, tasks: int | None, seed: int | None = None) -> Dataset:
        from art_cl.data.loading import arranged
        from art_cl.data.scenarios import with_classes_shuffled

        data = arranged(data if seed is None else with_classes_shuffled(data, seed), self.dataset, tasks, self.scenario)
        if len(data.tasks) == 1:
            raise InputError(f"{self.dataset} is a single task; cut it into a sequence with --tasks N.")
        return self.in_class_order(data).reduced(self.train_rows, self.holdout, self.test_rows)

    def _texts_as_rows(self, progress: Progress, data: Dataset, name: str) -> Dataset:
        from art_cl.data.texts import as_word_bins
        from art_cl.devices import find_device
        from art_cl.models.pretrained import TEXT_SCALE
        from art_cl.models.text_encoders import embedded

        if (source := hub_source(self.model)) is None:
            return as_word_bins(data, name)
        device, tick = find_device(self.device), partial(progress, "Reading the texts")
        tasks = (task.with_rows(lambda texts: (1 + embedded(source, texts, device, tick)) / 2) for task in data.tasks)
        return replace(data, tasks=tuple(tasks), scale=TEXT_SCALE)
