"""What a certify run on a sequence of tasks is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from art_cl.components.values import Word
from art_cl.errors import InputError
from art_cl.runs.certify_spec import CertifySpec
from art_cl.runs.sequence_spec import SequenceSpec
from art_cl.runs.settings import Idle, Share, flag, setting


@dataclass(frozen=True, kw_only=True)
class SealSpec(SequenceSpec):
    """The seal goes around the model and any other defences."""

    reads_texts: ClassVar[bool] = True

    cover: Share | None = setting(None, "Share of a task's rows that its seal holds.  [default: 0.9; class: up to 0.7]")
    features: Annotated[Literal["auto", "inputs", "backbone"], Word] = setting(
        "auto", "What regions go by: auto, inputs, or a frozen backbone.", "NAME"
    )

    def idle(self) -> Idle:
        regions = ("cover", "features") if self.scenario == "task" else ()
        return {**super().idle(), **dict.fromkeys(regions, "in the task scenario, where a seal holds its whole task")}


def certify_kind(settings: Mapping[str, Any]) -> type[CertifySpec | SealSpec]:
    """`certify` has two certificates, and `dataset` asks for the seal's."""
    kind, other = (SealSpec, CertifySpec) if "dataset" in settings else (CertifySpec, SealSpec)
    foreign = {one.name for one in other.listed()} - {one.name for one in kind.listed()}
    for name in sorted(foreign & settings.keys()):
        if kind is SealSpec:
            instead = "use --first-seed" if name == "seed" else "it belongs to the linear certificate of --source"
            raise InputError(f"{flag(name)} has no effect with --dataset; {instead}.")
        raise InputError(f"{flag(name)} has no effect on the linear certificate; add --dataset to seal a learner.")
    return kind
