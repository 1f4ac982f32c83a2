"""Which model learns, how, and behind which defences, in every command that trains a continual learner."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from art_cl.components.names import BUILT_IN
from art_cl.components.syntax import split_component, split_sum, written
from art_cl.components.values import Listed, Number, Word
from art_cl.data.benchmark import SMALL, Preset
from art_cl.data.normalisation import USUAL, normalisation_of
from art_cl.data.scale import Scaling
from art_cl.runs.specs.base import Count, Device, NonNegative, Place, Positive, Range, Spec, Unused, setting
from art_cl.runs.specs.components import Choice, learner_components

_DEFAULT_LEARNERS = {"new": "si", "trained": "ewc"}  # SI cannot protect what it did not see trained


def one_of(kind: str) -> str:
    return ", ".join(BUILT_IN[kind])


def tidied(kind: str, given: Any) -> Any:
    """Text in its usual spelling, with its name checked. An object stays as it is."""
    if not isinstance(given, str):
        return given
    return "+".join(
        written(*split_component(kind, one)) for one in (split_sum(given) if kind == "learner" else [given])
    )


def _defences(given: Any) -> tuple[Any, ...]:
    listed = given if isinstance(given, list | tuple) else [given]
    return tuple(tidied("defence", one) for one in listed if one is not None and str(one).lower() != "none")


Epochs = Annotated[int, Field(ge=1, le=100_000), Number]
Names = Annotated[tuple[Annotated[str, BeforeValidator(str)], ...], Listed]
Defences = Annotated[Any, AfterValidator(_defences)]


class InputsSpec(Spec):
    section: ClassVar[str] = "A trained model's inputs and outputs"

    classes: Names = setting(
        (), "Class names in the order of the model's outputs.  [default: natural order]", "A,B,..."
    )
    model_range: Range = setting(
        (),
        "Input range that the model was trained on, such as 0,255.  [default: 0,1 for pixels; else the files' values]",
        "LOW,HIGH",
    )
    normalise: Annotated[Any, AfterValidator(lambda given: given and str(normalisation_of(given)))] = setting(
        None,
        f"Normalisation that the model was trained with: {', '.join(USUAL)}, or means and deviations such as "
        "0.5,0.5,0.5/0.2,0.2,0.2.  [default: the checkpoint's, or none]",
        "NAME|MEAN/STD",
    )


class RecipeSpec(Spec):
    section: ClassVar[str] = "Training"

    epochs: Epochs | None = setting(None, "Epochs for each task.")
    batch_size: Count | None = setting(None, "Samples in each training step.")
    optimizer: Annotated[Literal["adam", "sgd"], Word] = setting("adam", "adam or sgd.", "NAME")
    lr: Positive | None = setting(None, "Learning rate.  [default for sgd: 0.05 · (1 − momentum)]")
    momentum: Annotated[float, Field(ge=0, lt=1), Number] | None = setting(None, "Momentum of sgd.  [default: 0]")
    weight_decay: NonNegative = setting(0.0, "Weight decay; under adam, that of AdamW.")
    schedule: Annotated[Literal["constant", "cosine"], Word] = setting(
        "constant", "Learning rate schedule within each task: constant or cosine.", "NAME"
    )
    augment: bool = setting(False, "Shift the images of each training batch at random.")
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")
    precision: Annotated[Literal["auto", "float32", "bfloat16"], Word] = setting(
        "auto", "auto, float32 or bfloat16.", "NAME"
    )
    engine: Annotated[Literal["auto", "autograd", "fused", "graph"], Word] = setting(
        "auto", "How training steps are computed: auto, autograd, fused or graph.", "NAME"
    )


class TrainingSpec(RecipeSpec, InputsSpec):
    section: ClassVar[str] = "Model, learner and defences"
    certifies: ClassVar[bool] = False

    learner: Annotated[Any, AfterValidator(lambda given: tidied("learner", given))] = setting(
        None, f"{one_of('learner')}, or your own; join with +.  [default: si; ewc for a trained model]", "NAME"
    )
    strength: NonNegative | None = setting(None, "Strength λ of the learner's penalty.")
    memory: Count | None = setting(None, "Old samples that replay, agem and derpp keep.  [default: 100]")
    defence: Defences = setting((), "Repeatable, applied in order: a name from `art-cl list`, or your own.", "NAME")
    model: Annotated[Any, AfterValidator(lambda given: tidied("model", given))] = setting(
        None,
        "mlp, cnn, resnet18, slim-resnet18, linear, fixed, hf:NAME, timm:NAME or your own.  "
        "[default: mlp, or a --weights folder's own]",
        "NAME",
    )
    width: Count | None = setting(None, "Hidden units of mlp and cnn; channels of slim-resnet18.")
    weights: Place | None = setting(
        None, "Trained weights: a checkpoint or a save_pretrained folder. Add :KEY to choose among several.", "PATH"
    )
    scenario: Annotated[Literal["domain", "task", "class"], Word] = setting(
        "domain", "domain: one shared head; task: a head for each task; class: one head that grows.", "NAME"
    )

    def model_post_init(self, context: Any) -> None:
        if self.learner is None:
            self._resolve("learner", _DEFAULT_LEARNERS["trained" if self.is_trained else "new"])
        if self.model is None and self.weights and Path(self.weights).is_dir():
            from art_cl.models.weights import library_of  # which imports torch

            if hub := library_of(Path(self.weights)):
                self._resolve("model", f"{hub}:{Path(self.weights).resolve()}")
        if self.model is None:
            self._resolve("model", "fixed" if self._votes else "linear" if self.solves_its_head else self.preset.model)

    @property
    def _votes(self) -> bool:
        """Whether its answers are to have a radius, for which it needs fixed features."""
        return self.learner_is("votes")

    @property
    def preset(self) -> Preset:
        """The data set's defaults."""
        return SMALL

    @property
    def solves_its_head(self) -> bool:
        """Whether the learner is one of those in closed form."""
        return self.learner_is("solves")

    def learner_is(self, trait: str) -> bool:
        """Look up what the learner declares.

        :param trait: `solves` or `votes`.
        :return: whether it does.
        """
        if self.learner in _DEFAULT_LEARNERS.values():  # so that a mistyped flag need not wait for torch
            return False
        return any(getattr(one.maker, trait, False) for one in learner_components(self.learner))

    @property
    def is_trained(self) -> bool:
        """Whether the model comes knowing its first task."""
        return self.weights is not None

    @property
    def scaling(self) -> Scaling:
        """How its data must be brought to the range 0 to 1."""
        # A user's trained model has its own encoding, and under a certificate none may be fitted on later samples.
        is_built_in = isinstance(self.model, str) and split_component("model", self.model)[0] in BUILT_IN["model"]
        encodes = not self.certifies and (is_built_in or not self.is_trained)
        return Scaling(is_exact=self.is_trained, by_first_task=self.certifies, encodes=encodes)

    def _unused_training(self) -> Unused:
        unused = {**Choice(learner_components(self.learner)).unused(), **Choice.of("model", self.model).unused()}
        if self.optimizer == "adam":
            unused["momentum"] = "under adam"
        if not self.is_trained:
            unused |= dict.fromkeys(InputsSpec.model_fields, "without --weights")
        return unused
