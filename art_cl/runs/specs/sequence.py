"""Which sequence of tasks is learnt."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from art_cl.components.names import HUBS
from art_cl.components.values import Number, Word
from art_cl.data.benchmark import CIFAR, MNIST, SMALL, Preset
from art_cl.data.benchmarks import BENCHMARKS
from art_cl.data.catalogue import SOURCES
from art_cl.runs.specs.base import Count, Place, Seed, Seeds, Unused, named_among, setting
from art_cl.runs.specs.reading import ScaledReadingSpec
from art_cl.runs.specs.training import TrainingSpec

DATA_SETS = tuple(dict.fromkeys([*BENCHMARKS, *SOURCES]))
HOLDOUT = "Score on a held-out sixth of the training samples, to tune without the test samples."
GIVEN_DATA = "the given data"
DataSet = Annotated[Place, named_among(DATA_SETS)]


class SequenceSpec(TrainingSpec, ScaledReadingSpec):
    section: ClassVar[str] = "Tasks and seeds"

    dataset: DataSet = setting(
        "digits", f"{', '.join(BENCHMARKS)} or a folder of tasks; with --tasks, any single data set.", "NAME|PATH"
    )
    tasks: Annotated[int, Field(ge=2), Number] | None = setting(None, "Cut a single data set into so many, by class.")
    class_order: Annotated[Literal["natural", "shuffled"], Word] = setting(
        "natural", "Order in which classes are dealt into tasks: natural, or shuffled anew for each seed.", "NAME"
    )
    train_rows: Count | None = setting(None, "Keep only this many training samples of each task.")
    test_rows: Count | None = setting(None, "Score only this many test samples of each task.")
    holdout: bool = setting(False, HOLDOUT)
    seeds: Seeds = setting(1, "Number of seeds.")
    first_seed: Seed = setting(0, "The first seed.")

    @property
    def needs_a_sequence(self) -> bool:
        """Whether a single task would leave nothing to measure."""
        return True

    @property
    def seed_range(self) -> range:
        """The seeds to run."""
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
        cut = self.tasks, self.scenario, self.class_order, self.classes, self.weights
        sizes, encoder = (
            (self.train_rows, self.test_rows, self.holdout),
            str(self.model).startswith(HUBS) and str(self.model),
        )
        return self.dataset, *cut, *sizes, encoder, self.scaling, *self.reading.values()

    def unused(self) -> Unused:
        return {**self._unused_reading("data set", self.dataset, (*DATA_SETS, GIVEN_DATA)), **self._unused_training()}
