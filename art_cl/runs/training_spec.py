"""Which model learns, how, and behind which defences, in every command that trains a continual learner."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator
from pydantic import Field as Bounds

from art_cl.components.names import BUILT_IN
from art_cl.components.syntax import split_part, split_sum, written
from art_cl.components.values import Listed, Number, Real, Word
from art_cl.data.benchmark import SMALL, Preset
from art_cl.data.normalisation import USUAL, normalisation_of
from art_cl.data.scale import Scaling
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.runs.settings import Count, Device, Idle, NonNegative, Place, Positive, Spec, setting

Epochs = Annotated[int, Bounds(ge=1, le=100_000), Number]
Name = Annotated[str, BeforeValidator(str)]
Momentum = Annotated[float, Bounds(ge=0, lt=1), Number]
_DEFAULT_LEARNERS = {"new": "si", "trained": "ewc"}  # SI cannot protect what it did not see trained


def one_of(kind: str) -> str:
    return ", ".join(BUILT_IN[kind])


def tidied(kind: str, part: Any) -> Any:
    """Text in its usual spelling, with its name checked. An object stays as it is."""
    return written(*split_part(kind, part)) if isinstance(part, str) else part


@dataclass(frozen=True, kw_only=True)
class TrainingSpec(Spec):
    certifies: ClassVar[bool] = False

    learner: Any = setting(
        None, f"{one_of('learner')}, or your own; join with +.  [default: si; ewc for a trained model]", "PART"
    )
    strength: NonNegative | None = setting(None, "The penalty's λ.")
    memory: Count | None = setting(None, "Rows that replay, agem and derpp keep.  [default: 100]")
    defence: Any = setting((), f"Repeatable, applied in order: {one_of('defence')}, or your own.", "PART")
    model: Any = setting(
        None, "mlp, cnn, resnet18, slim-resnet18, linear, hf:NAME, timm:NAME or your own.  [default: mlp]", "PART"
    )
    width: Count | None = setting(None, "Hidden units of mlp and cnn; channels of slim-resnet18.")
    weights: Place | None = setting(
        None,
        "Its trained weights: a checkpoint file or a save_pretrained folder. Add :KEY to choose among several.",
        "PATH",
    )
    classes: Annotated[tuple[Name, ...], Listed] = setting(
        (), "The classes in the order of those weights' outputs.  [default: natural order]", "A,B,..."
    )
    model_range: Annotated[tuple[Real, ...], Listed] = setting(
        (),
        "Input range that the model was trained on, such as 0,255.  [default: 0,1 for pixels; else the files' values]",
        "LOW,HIGH",
    )
    normalise: Any = setting(
        None,
        f"Normalisation that the model was trained with: {', '.join(USUAL)}, or means and deviations such as "
        "0.5,0.5,0.5/0.2,0.2,0.2.  [default: the checkpoint's, or none]",
        "NAME|MEAN/STD",
    )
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
    engine: Annotated[Literal["auto", "autograd", "fused", "graph"], Word] = setting(
        "auto", "auto, autograd, fused or graph.", "NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model_range and not (len(self.model_range) == 2 and self.model_range[0] < self.model_range[1]):
            raise InputError("--model-range must be two numbers, the lower one first.")
        if self.normalise is not None:
            self._set("normalise", str(normalisation_of(self.normalise)))
        if self.learner is None:
            self._set("learner", _DEFAULT_LEARNERS["trained" if self.is_trained else "new"])
        if isinstance(self.learner, str):
            self._set("learner", "+".join(tidied("learner", one) for one in split_sum(self.learner)))
        defences = self.defence if isinstance(self.defence, list | tuple) else [self.defence]
        defences = [one for one in defences if one is not None and str(one).lower() != "none"]
        self._set("defence", tuple(tidied("defence", one) for one in defences))
        if self.model is None:
            self._set("model", "linear" if self.solves_its_head else self.preset.model)
        self._set("model", tidied("model", self.model))

    @property
    def preset(self) -> Preset:
        return SMALL

    @property
    def solves_its_head(self) -> bool:
        """Whether the learner is one of those in closed form."""
        if self.learner in _DEFAULT_LEARNERS.values():  # so that a mistyped flag need not wait for torch
            return False
        from art_cl.runs.parts import learner_parts

        return any(getattr(part.maker, "solves", False) for part in learner_parts(self.learner))

    @property
    def scaling(self) -> Scaling:
        return Scaling(is_exact=self.is_trained, by_first_task=self.certifies)

    def in_class_order(self, data: Dataset) -> Dataset:
        """With the classes numbered as the trained model's outputs are."""
        from art_cl.data.batch import in_class_order
        from art_cl.data.labels import indices_of
        from art_cl.models.weights import stated_classes

        stated = stated_classes(self.weights) if self.weights and not self.classes else ()
        are_these = bool(stated) and (indices_of(np.array(data.classes), stated) >= 0).all()
        return in_class_order(data, stated if are_these else self.classes)

    @property
    def is_trained(self) -> bool:
        """Whether the model comes knowing its first task."""
        return self.weights is not None

    def _idle_training(self) -> Idle:
        from art_cl.runs.parts import Choice, learner_parts, model_part

        learner, model = Choice(learner_parts(self.learner)), Choice([model_part(self.model)])
        idle = {**learner.idle(), **model.idle()}
        if self.optimizer == "adam":
            idle["momentum"] = "under adam"
        if not self.is_trained:
            idle |= dict.fromkeys(("classes", "model_range", "normalise"), "without --weights")
        return idle
