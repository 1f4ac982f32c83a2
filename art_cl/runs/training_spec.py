"""Which model learns, how, and behind which defences, in every command that trains a continual learner."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field as Bounds

from art_cl.components.names import BUILT_IN
from art_cl.components.syntax import split_part, split_sum, written
from art_cl.components.values import Number, Word
from art_cl.runs.settings import Count, Device, Idle, NonNegative, Positive, Spec, setting

Epochs = Annotated[int, Bounds(ge=1, le=100_000), Number]
Momentum = Annotated[float, Bounds(ge=0, lt=1), Number]


def one_of(kind: str) -> str:
    return ", ".join(BUILT_IN[kind])


def tidied(kind: str, part: Any) -> Any:
    """Text in its usual spelling, with its name checked. An object stays as it is."""
    return written(*split_part(kind, part)) if isinstance(part, str) else part


@dataclass(frozen=True, kw_only=True)
class TrainingSpec(Spec):
    learner: Any = setting("si", f"{one_of('learner')}, or your own. Join with +, as in ewc+replay.", "PART")
    strength: NonNegative | None = setting(None, "The penalty's λ.")
    memory: Count | None = setting(None, "Rows that replay, agem and derpp keep.  [default: 100]")
    defence: Any = setting((), f"Repeatable, applied in order: {one_of('defence')}, or your own.", "PART")
    model: Any = setting("mlp", f"{one_of('model')}, or your own.", "PART")
    width: Count | None = setting(None, "Hidden units of mlp and cnn.")
    scenario: Annotated[Literal["domain", "task", "class"], Word] = setting(
        "domain", "domain: one shared head; task: a head a task; class: one head that grows.", "NAME"
    )
    epochs: Epochs | None = setting(None, "Epochs a task.")
    batch_size: Count | None = setting(None, "Rows a training step.")
    optimizer: Annotated[Literal["adam", "sgd"], Word] = setting("adam", "adam or sgd.", "NAME")
    lr: Positive | None = setting(None, "The learning rate.  [default for sgd: 0.05 · (1 − momentum)]")
    momentum: Momentum | None = setting(None, "Momentum of sgd.  [default: 0]")
    weight_decay: NonNegative = setting(0.0, "Weight decay; under adam, that of AdamW.")
    schedule: Annotated[Literal["constant", "cosine"], Word] = setting(
        "constant", "The rate through each task: constant or cosine.", "NAME"
    )
    augment: bool = setting(False, "Shift the images of each training batch at random.")
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")
    precision: Annotated[Literal["auto", "float32", "bfloat16"], Word] = setting(
        "auto", "auto, float32 or bfloat16.", "NAME"
    )
    engine: Annotated[Literal["auto", "autograd", "fused"], Word] = setting("auto", "auto, autograd or fused.", "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.learner, str):
            self._set("learner", "+".join(tidied("learner", one) for one in split_sum(self.learner)))
        defences = self.defence if isinstance(self.defence, list | tuple) else [self.defence]
        defences = [one for one in defences if one is not None and str(one).lower() != "none"]
        self._set("defence", tuple(tidied("defence", one) for one in defences))
        self._set("model", tidied("model", self.model))

    def _idle_training(self) -> Idle:
        from art_cl.runs.parts import Choice, learner_parts, model_part

        learner, model = Choice(learner_parts(self.learner)), Choice([model_part(self.model)])
        return {**learner.idle(), **model.idle(), **({"momentum": "under adam"} if self.optimizer == "adam" else {})}
