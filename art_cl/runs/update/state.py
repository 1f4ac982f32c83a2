"""All that an update's folder holds for the next one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from art_cl.checkpoints import load_checkpoint, pack
from art_cl.data.encoding import TableEncoder
from art_cl.data.tasks import Dataset, Task, Units
from art_cl.errors import InputError
from art_cl.estimators.input_scale import fixed_features
from art_cl.estimators.model import ContinualModel
from art_cl.runs.batch.holdout import HoldoutSet

STATE = "state.safetensors"
_KIND = "update"
_MOST_DIFFERING = 0.01  # another device may turn a few near ties


@dataclass
class UpdateState:
    """`answers` are the model's on the first set. `like` has the data's scale, classes and columns."""

    model: dict[str, Any]
    sets: list[HoldoutSet]
    answers: np.ndarray
    like: Dataset
    is_format_1: bool = False

    @classmethod
    def of(cls, model: ContinualModel, sets: list[HoldoutSet], data: Dataset) -> Self:
        return cls(model.state_dict(), sets, model.right(sets[0].samples), data)

    @classmethod
    def read(cls, folder: Path, device: torch.device) -> Self:
        state = load_checkpoint(folder / STATE, _KIND, device)
        # In format 1 the first set was the user's, and all others were suppliers'.
        sets = [
            HoldoutSet.from_state_dict({"vetoes": place == 0} | one) for place, one in enumerate(state["witnesses"])
        ]
        encoder = TableEncoder(state["encoder"]) if state.get("encoder") else None
        task = Task(sets[0].samples, sets[0].samples)
        like = Dataset((task,), units=Units(**state["units"]), encoder=encoder, **state["data"])
        return cls(state["model"], sets, state["answers"], like, "vetoes" not in state["witnesses"][0])

    def packed(self) -> bytes:
        data = {name: getattr(self.like, name) for name in ("classes", "scale", "columns")}
        state = {"model": self.model, "witnesses": [one.state_dict() for one in self.sets], "answers": self.answers}
        encoder = self.like.encoder.columns if self.like.encoder else None
        return pack(_KIND, state | {"data": data, "encoder": encoder, "units": asdict(self.like.units)})

    def restore(self, model: ContinualModel) -> tuple[ContinualModel, list[HoldoutSet]]:
        model.load_state_dict(self.model)
        first, *others = self.sets
        if np.mean(model.right(first.samples) != self.answers) > _MOST_DIFFERING:
            if not (self.is_format_1 and fixed_features(model.first.preprocessing.all).any()):
                raise InputError(
                    "With the stored weights the model answers otherwise than it did; its code has changed."
                )
            first = first.learnt_by(model)  # format 1 measured it on codes that rounding had changed
        return model, [first.without_copies() if self.is_format_1 else first, *others]
