"""What an audit or an update is asked to do."""

from typing import Annotated, Any, ClassVar

from art_cl.data.catalogue import SOURCES
from art_cl.errors import InputError
from art_cl.runs.specs.base import PathAsText, Seed, Unused, flag, setting
from art_cl.runs.specs.reading import ScaledReadingSpec
from art_cl.runs.specs.sequence import GIVEN_DATA
from art_cl.runs.specs.training import TrainingSpec
from art_cl.runs.specs.verdict import VerdictSpec


class BatchSpec(VerdictSpec, TrainingSpec, ScaledReadingSpec):
    section: ClassVar[str] = "Data"

    old: Annotated[Any, PathAsText] = setting(
        None, "The task that the model knows, with training and test samples.", "PATH"
    )
    new: Annotated[Any, PathAsText] = setting(None, "The batch to be learnt. It needs no test part.", "PATH")
    seed: Seed = setting(0, "Seed of the training.")

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.scenario != "domain":
            raise InputError("A batch is learnt under the model's one head, so --scenario has no effect; leave it out.")
        if self.solves_its_head and self.is_trained:
            raise InputError(
                "A learner in closed form replaces the model's head, so it cannot update your weights; "
                "update takes knn and kth-neighbour without --weights."
            )
        for name in self._required():
            if getattr(self, name) is None:
                raise InputError(f"{flag(name)} is required.")

    @property
    def is_trained(self) -> bool:
        return True

    def _required(self) -> list[str]:
        needs_weights = self.is_trained and not hasattr(self.model, "state_dict")
        return ["old", "new", *["weights"] * needs_weights]

    def unused(self) -> Unused:
        old, new = (
            self._unused_reading("data set", data, SOURCES) if isinstance(data, str) else self._unused_on_arrays()
            for data in (self.old, self.new)
        )
        return {**{name: reason for name, reason in old.items() if name in new}, **self._unused_training()}

    def _unused_on_arrays(self) -> Unused:
        return dict.fromkeys(self.reading.keys() - {"channels", "input_range"}, f"on {GIVEN_DATA}")
