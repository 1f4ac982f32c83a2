"""What a certify run on one data set is asked to do."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from art_cl.components.values import Listed, Number, Word
from art_cl.data.catalogue import SOURCES, check_known
from art_cl.errors import InputError
from art_cl.runs.specs.base import Count, Device, Place, Positive, Seed, Unused, named_among, setting
from art_cl.runs.specs.reading import ReadingSpec
from art_cl.runs.specs.sequence import HOLDOUT

MAX_BUDGETS = 100
TARGETS = (*SOURCES, "none")
Budget = Annotated[float, Field(ge=0, le=1), Number]


class CertifySpec(ReadingSpec):
    """The settings of `run_certify` for the linear certificate, which are the flags of `art-cl certify --source`.

    :param settings: by keyword.
    :raises InputError: for a value of the wrong type or out of range.
    """

    section: ClassVar[str] = "Certify a linear head"
    kind: ClassVar[str] = "certify"

    source: Annotated[Place, named_among(SOURCES)] = setting(
        "digits-parity", f"One of {', '.join(SOURCES)}; or a table, .npz or folder.", "NAME|PATH"
    )
    target: Annotated[Place, named_among(TARGETS)] | None = setting(
        None,
        "The domain to map into, given like the source, or none.  [default: digits17; digits for up to ten classes]",
        "NAME|PATH",
    )
    budget: Annotated[tuple[Budget, ...], Listed] = setting(
        (0.01, 0.03, 0.3), "Outside samples, as shares of the clean samples.", "X,Y,..."
    )
    map_share: Annotated[float, Field(gt=0, le=0.99), Number] = setting(
        0.5, "Share of the clean samples that fits the map and the region."
    )
    protocol: Annotated[Literal["sound", "paper"], Word] = setting(
        "sound", "sound, or paper: the published map, which reads labels.", "NAME"
    )
    solver: Annotated[Literal["fast", "exact"], Word] = setting("fast", "fast, or exact: cvxpy's cone program.", "NAME")
    norm_cap: Positive | None = setting(None, "Bound on the head's squared norm, bias included, in every space.")
    percentile: Annotated[float, Field(gt=0, le=100), Number] = setting(70.0, "Percentile of each sphere and slab.")
    map_steps: Count | None = setting(None, "Training steps of the map.  [default: 600]")
    train_rows: Count | None = setting(None, "Keep only this many clean samples of the source.")
    test_rows: Count | None = setting(
        None, "Certify at most this many test samples.  [default: 2500; 500 if classes > 2]"
    )
    holdout: bool = setting(False, HOLDOUT)
    seed: Seed = setting(0, "Fixes the split of the clean samples, the map and the choice of test samples.")
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")
    model: str | None = setting(None, "A frozen backbone before the map: hf:NAME or timm:NAME.", "NAME")

    def model_post_init(self, context: Any) -> None:
        if not 1 <= len(self.budget) <= MAX_BUDGETS:
            raise InputError(f"--budget takes from 1 to {MAX_BUDGETS} shares.")
        if self.protocol == "paper" and self.target == "none":
            raise InputError("--protocol paper is a way of mapping, so it needs a --target.")

    @property
    def data_settings(self) -> tuple[Any, ...]:
        """Specs that agree in these run on the same arrays."""
        return self.source, self.target, self.train_rows, self.holdout, *self.reading.values()

    def unused(self) -> Unused:
        unused = dict(self._unused_reading("source", self.source, SOURCES))
        if self.target is not None:
            check_known("target", self.target, TARGETS)
        if self.target == "none":
            unused |= dict.fromkeys(("map_share", "map_steps"), "without a map")
        if self.protocol == "paper":
            unused |= dict.fromkeys(("map_share", "test_rows", "model"), "under the paper's protocol")
        return unused
