"""What a certify run on one data set is asked to do."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field as Bounds

from art_cl.components.values import Listed, Number, Word
from art_cl.data.catalogue import SOURCES, check_known
from art_cl.errors import InputError
from art_cl.runs.reading_spec import ReadingSpec
from art_cl.runs.sequence_spec import HOLDOUT
from art_cl.runs.settings import Count, Device, Idle, Place, Positive, Seed, data_name, setting

MAX_BUDGETS = 100
TARGETS = (*SOURCES, "none")
Budget = Annotated[float, Bounds(ge=0, le=1), Number]


@dataclass(frozen=True)
class CertifySpec(ReadingSpec):
    source: Place = setting("digits-parity", f"One of {', '.join(SOURCES)}; or a table, .npz or folder.", "NAME|PATH")
    target: Place | None = setting(
        None,
        "The domain to map into, given like the source, or none.  [default: digits17; digits for up to ten classes]",
        "NAME|PATH",
    )
    budget: Annotated[tuple[Budget, ...], Listed] = setting(
        (0.01, 0.03, 0.3), "Outside rows, as shares of the clean rows.", "X,Y,..."
    )
    map_share: Annotated[float, Bounds(gt=0, le=0.99), Number] = setting(
        0.5, "Share of the clean rows that fits the map and the region."
    )
    protocol: Annotated[Literal["sound", "paper"], Word] = setting(
        "sound", "sound, or paper: the published map, which reads labels.", "NAME"
    )
    solver: Annotated[Literal["fast", "exact"], Word] = setting("fast", "fast, or exact: cvxpy's cone program.", "NAME")
    norm_cap: Positive | None = setting(None, "Bound on the head's squared norm, bias included, in every space.")
    percentile: Annotated[float, Bounds(gt=0, le=100), Number] = setting(70.0, "Percentile of each sphere and slab.")
    map_steps: Count | None = setting(None, "Training steps of the map.  [default: 600]")
    train_rows: Count | None = setting(None, "Keep only this many clean rows of the source.")
    test_rows: Count | None = setting(None, "Certify at most this many test rows.  [default: 2500; 500 if classes > 2]")
    holdout: bool = setting(False, HOLDOUT)
    seed: Seed = setting(0, "Fixes the split of the clean rows, the map and the sample of test rows.")
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")
    model: str | None = setting(None, "A frozen backbone before the map: hf:NAME or timm:NAME.", "PART")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("source", data_name(self.source, SOURCES))
        self._set("target", self.target and data_name(self.target, TARGETS))
        if not 1 <= len(self.budget) <= MAX_BUDGETS:
            raise InputError(f"--budget takes from 1 to {MAX_BUDGETS} shares.")
        if self.protocol == "paper" and self.target == "none":
            raise InputError("--protocol paper is a way of mapping, so it needs a --target.")

    @property
    def data_settings(self) -> tuple[Any, ...]:
        """Specs that agree in these run on the same arrays."""
        return self.source, self.target, self.train_rows, self.holdout, *self.reading.values()

    def idle(self) -> Idle:
        idle = dict(self._idle_reading("source", self.source, SOURCES))
        if self.target is not None:
            check_known("target", self.target, TARGETS)
        if self.target == "none":
            idle |= dict.fromkeys(("map_share", "map_steps"), "without a map")
        if self.protocol == "paper":
            idle |= dict.fromkeys(("map_share", "test_rows", "model"), "under the paper's protocol")
        return idle
