"""What an audit or an update is asked to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator
from pydantic import Field as Bounds

from art_cl.components.values import Number
from art_cl.data.catalogue import SOURCES
from art_cl.errors import InputError
from art_cl.runs.reading_spec import ScaledReadingSpec
from art_cl.runs.sequence_spec import GIVEN_DATA
from art_cl.runs.settings import Idle, Place, Seed, Share, flag, setting
from art_cl.runs.training_spec import TrainingSpec

Points = Annotated[float, Bounds(gt=0, lt=100), Number]
Places = Annotated[
    tuple[Place, ...], BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)
]


@dataclass(frozen=True, kw_only=True)
class BatchSpec(TrainingSpec, ScaledReadingSpec):
    """In Python, `old` may be (x, y, x_test, y_test), `new` (x, y), and `model` a module that needs no `weights`."""

    old: Any = setting(None, "The task that the model knows, with training and test rows.", "PATH")
    new: Any = setting(None, "The batch to be learnt. It needs no test part.", "PATH")
    tolerance: Points = setting(2.0, "Points of accuracy that an old task may lose.")
    group_tolerance: Points = setting(10.0, "Reject if a single class is shown to lose more points than this.")
    seed: Seed = setting(0, "Fixes the training.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("old", "new"):
            if isinstance(getattr(self, name), Path):
                self._set(name, str(getattr(self, name)))
        if self.scenario != "domain":
            raise InputError("A batch is learnt under the model's one head, so --scenario has no effect; leave it out.")
        if self.solves_its_head:
            raise InputError("A learner in closed form replaces the model's head, so it cannot update your weights.")
        for name in self._required():
            if getattr(self, name) is None:
                raise InputError(f"{flag(name)} is required.")

    @property
    def is_trained(self) -> bool:
        return True

    def _required(self) -> list[str]:
        return ["old", "new", *([] if hasattr(self.model, "state_dict") else ["weights"])]

    def idle(self) -> Idle:
        old, new = (
            self._idle_reading("data set", data, SOURCES) if isinstance(data, str) else self._idle_on_arrays()
            for data in (self.old, self.new)
        )
        return {**{name: reason for name, reason in old.items() if name in new}, **self._idle_training()}

    def _idle_on_arrays(self) -> Idle:
        return dict.fromkeys(self.reading.keys() - {"channels", "input_range"}, f"on {GIVEN_DATA}")


@dataclass(frozen=True, kw_only=True)
class AuditSpec(BatchSpec):
    ratio: Share = setting(0.1, "Share of the batch that a hostile supplier could change.")
    eps: Share = setting(0.1, "Most that it could move a feature, on a scale of 0 to 1; or a fraction such as 8/255.")


@dataclass(frozen=True, kw_only=True)
class UpdateSpec(BatchSpec):
    from_: Place | None = setting(None, "Continue from this earlier update, with its settings unless given.", "DIR")
    add_test_set: Places = setting(
        (), "Repeatable: held-out samples of your own, to judge this and later batches.", "PATH"
    )
    retire_test_set: Places = setting((), "Repeatable: stop using that set. The first one is called old.", "NAME")

    @classmethod
    def following(cls, folder: str | Path, **settings: Any) -> Self:
        """With the settings of the update in `folder`, but for those given."""
        from art_cl.runs.audit.inheritance import inherited

        return cls(**inherited(Path(folder), settings), from_=str(folder))

    def _required(self) -> list[str]:
        return ["new"] if self.from_ else super()._required()

    def idle(self) -> Idle:
        if self.from_ is None:
            return super().idle()
        return {**self._idle_training(), **dict.fromkeys(("old", "weights"), "with --from, whose folder has its own")}
