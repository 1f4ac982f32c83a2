"""What an update is asked to do."""

from pathlib import Path
from typing import Any, ClassVar, Self

from art_cl.errors import InputError
from art_cl.runs.batch.spec import BatchSpec
from art_cl.runs.specs.base import Place, Places, Unused, setting
from art_cl.runs.update.resume_settings import resumed_settings


class UpdateSpec(BatchSpec):
    """The settings of `run_update`, which are the flags of `art-cl update` under the same names.

    :param settings: by keyword. `old` may be (x, y, x_test, y_test), `new` (x, y), and `model` a trained module.
    :raises InputError: for a value that is missing, of the wrong type or out of range.
    """

    section: ClassVar[str] = "Repair, and chains of updates"

    repair: bool = setting(False, "Keep the most of the batch's gain that is safe. With --from, it needs --old too.")
    from_: Place | None = setting(None, "Continue from this earlier update, with its settings unless given.", "DIR")
    add_test_set: Places = setting(
        (), "Repeatable: held-out samples of your own, to judge batches from now on.", "PATH"
    )
    retire_test_set: Places = setting((), "Repeatable: stop using that set. The first one is called old.", "NAME")

    @classmethod
    def following(cls, folder: str | Path, **settings: Any) -> Self:
        """Continue from an earlier update, as `--from` does.

        :param folder: that update's.
        :param settings: `new`, and any that are to change.
        :return: the spec, with that update's other settings.
        :raises InputError: if the folder names code of a user's that was never named on this machine.
        """
        return cls(**resumed_settings(Path(folder), settings), from_=str(folder))

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.repair and not self.is_trained:
            raise InputError("A vote has no weights for --repair to adjust; leave it out.")

    @property
    def is_trained(self) -> bool:
        """A learner that votes learns the old task itself, on fixed features."""
        return self.weights is not None or self.learner is None or not self.learner_is("votes")

    def unused(self) -> Unused:
        if self.from_ is None:
            return super().unused()
        return {
            **self._unused_training(),
            **dict.fromkeys(("weights", *["old"] * (not self.repair)), "with --from, whose folder has its own"),
        }

    def _required(self) -> list[str]:
        return ["new", *["old"] * self.repair] if self.from_ else super()._required()
