"""Which sequence of tasks is learnt."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field as Bounds

from art_cl.components.values import Number
from art_cl.data.benchmark import MNIST, SMALL, Preset
from art_cl.data.benchmarks import BENCHMARKS
from art_cl.data.catalogue import SOURCES, data_folder
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.progress import Progress
from art_cl.runs.reading_spec import ScaledReadingSpec
from art_cl.runs.settings import Count, Idle, Place, Seed, data_name, setting
from art_cl.runs.training_spec import TrainingSpec

DATA_SETS = tuple(dict.fromkeys([*BENCHMARKS, *SOURCES]))
HOLDOUT = "Score on a held-out sixth of the training rows, to tune without the test rows."
GIVEN_DATA = "the given data"


@dataclass(frozen=True)
class SequenceSpec(TrainingSpec, ScaledReadingSpec):
    reads_texts: ClassVar[bool] = False

    dataset: Place = setting(
        "digits", f"{', '.join(BENCHMARKS)} or a folder of tasks; with --tasks, any single data set.", "NAME|PATH"
    )
    tasks: Annotated[int, Bounds(ge=2), Number] | None = setting(None, "Cut a single data set into so many, by class.")
    train_rows: Count | None = setting(None, "Keep only this many training rows a task.")
    test_rows: Count | None = setting(None, "Score only this many test rows a task.")
    holdout: bool = setting(False, HOLDOUT)
    seeds: Annotated[int, Bounds(ge=1, le=10_000), Number] = setting(1, "Number of seeds.")
    first_seed: Seed = setting(0, "The first of them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("dataset", data_name(self.dataset, DATA_SETS))

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @property
    def preset(self) -> Preset:
        if self.dataset in BENCHMARKS:
            return BENCHMARKS[self.dataset].preset
        return MNIST if SOURCES.get(self.dataset) else SMALL

    @property
    def data_settings(self) -> tuple[Any, ...]:
        """Specs that agree in these run on the same arrays."""
        rows = self.train_rows, self.test_rows, self.holdout
        return self.dataset, self.tasks, self.scenario, self.reads_texts, self.classes, *rows, *self.reading.values()

    def idle(self) -> Idle:
        return {**self._idle_reading("data set", self.dataset, (*DATA_SETS, GIVEN_DATA)), **self._idle_training()}

    def load(self, data_dir: str | Path | None, progress: Progress, data: Dataset | None = None) -> Dataset:
        """The tasks that it names, or `data` arranged as it asks."""
        from art_cl.data.batch import in_class_order
        from art_cl.data.loading import arranged, load_tasks

        if data is None:
            options: Any = self.reading | {"tasks": self.tasks, "scenario": self.scenario, "texts": self.reads_texts}
            data = load_tasks(self.dataset, data_folder(data_dir), progress, **options)
        else:
            data = arranged(data, self.dataset, self.tasks, self.scenario)
        if len(data.tasks) == 1:
            raise InputError(f"{self.dataset} is a single task; cut it into a sequence with --tasks N.")
        return in_class_order(data, self.classes).reduced(self.train_rows, self.holdout, self.test_rows)
