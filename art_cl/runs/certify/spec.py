"""What a certify run on a sequence of tasks is asked to do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from art_cl.components import Component
from art_cl.components.values import Listed, Number, Word
from art_cl.data.scale import Scaling
from art_cl.errors import InputError
from art_cl.runs.certify.linear.spec import CertifySpec
from art_cl.runs.specs.base import Count, Seed, Share, Unused, flag, setting
from art_cl.runs.specs.sequence import DataSet, SequenceSpec


class SealSpec(SequenceSpec):
    """The settings of `run_certify` for a sequence of tasks, which are the flags of `art-cl certify --dataset`.

    The seal goes around the model and any other defences. With `budget`, prototypes are certified instead, and
    `knn` or an ensemble of partitions gets a radius for each test sample.

    :param settings: by keyword. `learner`, `defence` and `model` take text as on the command line, or objects.
    :raises InputError: for a value of the wrong type or out of range.
    """

    section: ClassVar[str] = "Certify a continual learner"
    certifies: ClassVar[bool] = True

    dataset: DataSet = setting(
        "digits", "The tasks to seal, as for attack.  [default: none, but --source]", "NAME|PATH"
    )
    test_rows: Count | None = setting(
        None, "Score only so many test samples.  [default: all; with --source up to 2500]"
    )
    seed: Seed | None = setting(None, "Fixes the run. With --dataset, the same as --first-seed.  [default: 0]")
    cover: Share | None = setting(
        None, "Share of a task's samples that its seal holds.  [default: 0.9; class: up to 0.7]"
    )
    budget: Annotated[tuple[Annotated[float, Field(ge=0, le=0.5), Number], ...], Listed] = setting(
        (),
        "With --learner prototypes, the share of each later class that may change, in place of seals. "
        "With --source, outside samples as shares of the clean samples.  [default there: 0.01,0.03,0.3]",
        "X,Y,...",
    )
    poisoned: Annotated[tuple[Seed, ...], Listed] = setting(
        (), "For a vote, the numbers of poisoned samples to certify against.", "N,M,..."
    )
    attack: str | None = setting(
        None, "For a vote, a backdoor whose success is to be bounded, such as backdoor:trigger=patch,label=3.", "NAME"
    )
    features: Annotated[Literal["auto", "inputs", "backbone"], Word] = setting(
        "auto", "What the seal's regions are fitted on: auto, inputs, or a frozen backbone.", "NAME"
    )

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.seed is not None:
            if self.first_seed:
                raise InputError("--seed and --first-seed are one setting here; give one.")
            self._resolve("first_seed", self.seed)
            self._resolve("seed", None)

    @property
    def kind(self) -> str:
        """That of its result."""
        if self.budget:
            return "budget"
        return "votes" if (self.learner_is("votes") or self._has_partitions) and self.cover is None else "seal"

    @property
    def _has_partitions(self) -> bool:
        return any(getattr(Component.of("defence", one).maker, "votes", False) for one in self.defence)

    @property
    def _votes(self) -> bool:
        return super()._votes or (self.solves_its_head and self._has_partitions and self.cover is None)

    @property
    def scaling(self) -> Scaling:
        return replace(super().scaling, by_test_samples=self.kind == "votes")

    @property
    def needs_a_sequence(self) -> bool:
        return self.kind != "votes"

    def unused(self) -> Unused:
        if self.kind == "votes":
            return {**super().unused(), **dict.fromkeys(["features"], "on a vote, which is sealed only with --cover")}
        return {
            **self._unused_without_a_vote(),
            **dict.fromkeys(("poisoned", "attack"), "without a learner that votes"),
        }

    def _unused_without_a_vote(self) -> Unused:
        if self.budget:
            return {**super().unused(), **dict.fromkeys(("cover", "features"), "with --budget, which seals nothing")}
        regions = ("cover", "features") if self.scenario == "task" else ()
        return {**super().unused(), **dict.fromkeys(regions, "in the task scenario, where a seal holds its whole task")}


def certify_kind(settings: Mapping[str, Any]) -> type[CertifySpec | SealSpec]:
    """`certify` has two certificates, and `dataset` asks for the seal's."""
    kind, other = (SealSpec, CertifySpec) if "dataset" in settings else (CertifySpec, SealSpec)
    foreign = other.listed().keys() - kind.listed().keys()
    for name in sorted(foreign & settings.keys()):
        if kind is SealSpec:
            raise InputError(f"{flag(name)} has no effect with --dataset; it belongs to the linear certificate.")
        raise InputError(f"{flag(name)} has no effect on the linear certificate; add --dataset to seal a learner.")
    return kind
