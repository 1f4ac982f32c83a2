"""All that an update's folder holds for the next one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from art_cl.checkpoints import load_checkpoint, pack
from art_cl.data.tasks import Dataset, Task, Units
from art_cl.defences.chain import Chain
from art_cl.errors import InputError
from art_cl.runs.audit.case import right

STATE = "state.safetensors"
_KIND = "update"
_MOST_DIFFERING = 0.01  # another device may turn a few near ties


@dataclass
class Witness:
    """One task's rows that judge later batches, and which of them the model got right when it had learnt the task."""

    name: str
    x: np.ndarray
    y: np.ndarray
    right_when_learnt: np.ndarray
    is_held_out: bool
    looks: int = 0


@dataclass
class Remembered:
    """`answers` are the model's on the first witness. `like` has the data's scale, classes and columns."""

    model: dict[str, Any]
    witnesses: list[Witness]
    answers: np.ndarray
    like: Dataset

    @classmethod
    def of(cls, model: Chain, witnesses: list[Witness], data: Dataset) -> Self:
        return cls(model.state_dict(), witnesses, right(model, witnesses[0].x, witnesses[0].y), data)

    @classmethod
    def read(cls, folder: Path, device: torch.device) -> Self:
        state = load_checkpoint(folder / STATE, _KIND, device)
        witnesses = [Witness(**one) for one in state["witnesses"]]
        x, y = witnesses[0].x, witnesses[0].y
        like = Dataset((Task(x, y, x, y),), units=Units(**state["units"]), **state["data"])
        return cls(state["model"], witnesses, state["answers"], like)

    def packed(self) -> bytes:
        data = {name: getattr(self.like, name) for name in ("classes", "scale", "columns")}
        witnesses = [vars(one) for one in self.witnesses]
        state = {"model": self.model, "witnesses": witnesses, "answers": self.answers}
        return pack(_KIND, state | {"data": data, "units": asdict(self.like.units)})

    def restore(self, model: Chain) -> Chain:
        model.load_state_dict(self.model)
        if np.mean(right(model, self.witnesses[0].x, self.witnesses[0].y) != self.answers) > _MOST_DIFFERING:
            raise InputError("With the stored weights the model answers otherwise than it did; its code has changed.")
        return model
