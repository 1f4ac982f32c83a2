"""What a certify run on a sequence of tasks is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field as Bounds

from art_cl.components.values import Listed, Number, Word
from art_cl.errors import InputError
from art_cl.runs.certify_spec import CertifySpec
from art_cl.runs.sequence_spec import SequenceSpec
from art_cl.runs.settings import Count, Idle, Place, Seed, Share, flag, setting


@dataclass(frozen=True, kw_only=True)
class SealSpec(SequenceSpec):
    """The seal goes around the model and any other defences. With `budget`, prototypes are certified instead."""

    reads_texts: ClassVar[bool] = True
    certifies: ClassVar[bool] = True

    dataset: Place = setting("digits", "The tasks to seal, as for attack.  [default: none, but --source]", "NAME|PATH")
    test_rows: Count | None = setting(None, "Score only so many test rows.  [default: all; with --source up to 2500]")
    seed: Seed | None = setting(None, "Fixes the run. With --dataset, the same as --first-seed.  [default: 0]")
    cover: Share | None = setting(None, "Share of a task's rows that its seal holds.  [default: 0.9; class: up to 0.7]")
    budget: Annotated[tuple[Annotated[float, Bounds(ge=0, le=0.5), Number], ...], Listed] = setting(
        (),
        "With --learner prototypes, the share of each later class that may change, in place of seals. "
        "With --source, outside rows as shares of the clean rows.  [default there: 0.01,0.03,0.3]",
        "X,Y,...",
    )
    features: Annotated[Literal["auto", "inputs", "backbone"], Word] = setting(
        "auto", "What regions go by: auto, inputs, or a frozen backbone.", "NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed is not None:
            if self.first_seed:
                raise InputError("--seed and --first-seed are one setting here; give one.")
            self._set("first_seed", self.seed)
            self._set("seed", None)

    def idle(self) -> Idle:
        if self.budget:
            return {**super().idle(), **dict.fromkeys(("cover", "features"), "with --budget, which seals nothing")}
        regions = ("cover", "features") if self.scenario == "task" else ()
        return {**super().idle(), **dict.fromkeys(regions, "in the task scenario, where a seal holds its whole task")}


def certify_kind(settings: Mapping[str, Any]) -> type[CertifySpec | SealSpec]:
    """`certify` has two certificates, and `dataset` asks for the seal's."""
    kind, other = (SealSpec, CertifySpec) if "dataset" in settings else (CertifySpec, SealSpec)
    foreign = {one.name for one in other.listed()} - {one.name for one in kind.listed()}
    for name in sorted(foreign & settings.keys()):
        if kind is SealSpec:
            raise InputError(f"{flag(name)} has no effect with --dataset; it belongs to the linear certificate.")
        raise InputError(f"{flag(name)} has no effect on the linear certificate; add --dataset to seal a learner.")
    return kind
