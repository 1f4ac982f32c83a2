"""All that is needed to build the model that learns, any number of times."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import joblib
import numpy as np
import torch

from art_cl.components import Part
from art_cl.components.names import HUBS
from art_cl.data.benchmark import Preset
from art_cl.data.normalisation import normalisation_of
from art_cl.data.readers import some
from art_cl.data.scale import Scaling
from art_cl.data.tasks import DataFacts, Dataset
from art_cl.defences.borrowed import build_defence
from art_cl.defences.chain import Chain
from art_cl.defences.kinds import Site, Trainer
from art_cl.devices import find_device, has_fast_bfloat16, stack_size
from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.preprocessing import to_tensors
from art_cl.learners import Combined, Learner
from art_cl.models.pretrained import is_backbone_under_a_head
from art_cl.models.weights import Weights
from art_cl.runs.model_inputs import ModelInputs
from art_cl.runs.models import build_model
from art_cl.runs.parts import Choice, hub_source, learner_parts, model_part
from art_cl.runs.pieces import Stack
from art_cl.runs.trained import Alternative, check_knows_its_task, usual_inputs
from art_cl.runs.training_spec import TrainingSpec
from art_cl.seeds import derive_seed, seeded
from art_cl.training.anatomy import embeds
from art_cl.training.recipe import Recipe, random_shift

MIN_BFLOAT16_WIDTH = 256
_SGD_RATE = 0.05


@dataclass(frozen=True)
class Blueprint:
    model: Part
    learners: tuple[Part, ...]
    defences: tuple[Part, ...]
    recipe: Recipe
    site: Site
    precision: str
    engine: str
    is_trained: bool = False  # the first task is then closed, and not trained
    weights: Weights | None = None
    inputs: ModelInputs = field(default_factory=ModelInputs)
    is_bounded: bool = True  # whether all samples lie from 0 to 1

    @classmethod
    def of(cls, spec: TrainingSpec, preset: Preset, data: Dataset) -> Self:
        """With every open setting decided, and every check made that needs no training."""
        if spec.augment and len(data.input_shape) != 3:
            raise InputError(f"--augment shifts images, but the rows have shape {data.input_shape}.")
        device = find_device(spec.device)
        (model,) = Choice([model_part(spec.model)]).filled(spec, preset.parts).parts
        blueprint = cls(
            model=model,
            learners=tuple(Choice(learner_parts(spec.learner)).filled(spec, preset.parts).parts),
            defences=tuple(Part.of("defence", one) for one in spec.defence),
            recipe=_recipe(spec, preset),
            site=Site(data.input_shape, len(data.classes), str(device), spec.scenario),
            precision=_precision(spec, model, device),
            engine=spec.engine,
            is_trained=spec.is_trained,
            is_bounded=data.units.is_bounded or spec.scaling == Scaling(),
        )._meeting(data, spec)
        trial = blueprint.build(seed=0)
        if spec.is_trained and len(data.tasks) > 1:  # a later update has the batch alone
            trial.members[0].classifier.learner.check_task_can_end()
            are_stated = spec.normalise is not None or bool(spec.model_range)
            others = () if are_stated else blueprint._alternatives(data)
            check_knows_its_task(blueprint._classifier(seed=0).predict, data, blueprint.inputs, others)
        if trial.sealed:
            for task in data.tasks:
                trial.sealed.check_can_learn(task.x_train, task.y_train)
        trainee, (x, y, _, _) = trial.members[0].classifier.trainee(), data.tasks[0]
        rows = to_tensors(trainee.network(), x[:4], y[:4])
        return replace(blueprint, engine=trainee.planned_engine(*rows, stacks=blueprint._can_be_stacked()))

    def _meeting(self, data: Dataset, spec: TrainingSpec) -> Self:
        """With the user's weights, and with the inputs that the model is to get."""
        part, weights = self.model, None if spec.weights is None else Weights.read(spec.weights)
        is_from_a_hub = part.is_built_in and part.name in HUBS
        if is_from_a_hub and weights and not is_backbone_under_a_head(weights.tensors):
            part = part.with_defaults({"whole": True})
        if is_from_a_hub and part.values["whole"] and not spec.is_trained:
            raise InputError(f"{part} has no weights of its own, so it needs --weights.")
        if part.is_built_in and not spec.is_trained:
            return self
        model = replace(self, model=part).bare_model()
        if weights:
            weights = weights.fitted_to(model)
            weights.load_into(model)
        if not spec.is_trained:
            return replace(self, inputs=ModelInputs.of_untrained(model, data))
        inputs = ModelInputs.of_trained(model, data, spec.model_range)
        normalises_inside = is_from_a_hub and part.values["resize"]
        if spec.normalise is not None:
            if normalises_inside and spec.normalise != "none":
                raise InputError(f"{part} normalises its inputs itself; for --normalise, add the setting resize=false.")
            inputs = inputs.normalised(normalisation_of(spec.normalise), data.input_shape)
        elif weights and not normalises_inside and (stated := weights.normalisation) and stated.fits(data.input_shape):
            inputs = inputs.normalised(stated, data.input_shape)
        return replace(self, model=part, weights=weights, inputs=inputs)

    def _alternatives(self, data: Dataset) -> Iterator[Alternative]:
        """Other usual ways to give a trained model these samples."""
        other, flag = self, ""
        if self.model.is_built_in and self.model.name in HUBS and self.model.values["resize"]:
            if not self.model.values["whole"]:
                return
            other = replace(self, model=self.model.with_settings({"resize": False}))
            flag = f"--model {other.model} "
        if np.any(self.inputs.codes) and embeds(self.bare_model()):  # other values would be no codes
            return
        classifier = other._classifier(seed=0)
        for flags, inputs in usual_inputs(data):
            classifier.set_params(preprocessing=inputs.step(data.input_shape))
            try:
                classifier.predict(data.tasks[0].x_train[:2])
            except (AssertionError, IndexError, RuntimeError, ValueError):  # the model refuses such inputs
                continue
            yield Alternative(flag + flags, classifier.predict)

    def _can_be_stacked(self, *others: Part) -> bool:
        """Users' code, and ART's trainers, may hold global state."""
        are_built_in = all(part.is_built_in for part in (self.model, *self.learners, *self.defences, *others))
        return are_built_in and not any(isinstance(build_defence(part, self.site), Trainer) for part in self.defences)

    def stack(self, data: Dataset, *others: Part) -> Stack:
        """How many runs of this kind, with these other parts, go together."""
        if self.engine != "fused" or not self._can_be_stacked(*others):
            return Stack()
        with torch.device("meta"):
            model = self.model.build(self.site.input_shape, self.site.nb_classes)
        weights, values = sum(map(torch.numel, model.parameters())), max(task.x_train.size for task in data.tasks)
        kind = [data.fingerprint, self.model.identity, self.recipe.batch_size, self.precision, self.site.scenario]
        return Stack(repr(kind), stack_size(torch.device(self.site.device), weights, values))

    @property
    def undefended(self) -> Self:
        return replace(self, defences=())

    @property
    def untrained(self) -> Self:
        return replace(self, is_trained=False, weights=None)

    def describe(self, data: Dataset) -> DataFacts:
        """With how a trained model meets the data."""
        facts = data.describe()
        if self.is_trained:
            outputs = some(data.classes, most=20)
            facts["notes"].insert(0, f"The model gets its inputs {self.inputs}, and its outputs stand for {outputs}.")
        if source := hub_source(str(self.model)):
            facts["notes"].append(source.description())
        return facts

    def build(self, seed: int) -> Chain:
        with seeded(derive_seed(seed, "defences")):
            defences = [build_defence(part, self.site) for part in self.defences]
        return Chain(defences, self._classifier, self.recipe, seed, self.is_trained)

    @property
    def identity(self) -> dict[str, Any]:
        """Equal for blueprints whose models learn alike."""
        return {
            **({"trained": self.weights and self.weights.fingerprint} if self.is_trained else {}),
            "inputs": joblib.hash([vars(self.inputs), self.is_bounded]),
            "model": self.model.identity,
            **({"backbone": source.fingerprint} if (source := hub_source(str(self.model))) else {}),
            "learners": [part.identity for part in self.learners],
            "defences": [part.identity for part in self.defences],
            **asdict(self.recipe),
            **{"scenario": self.site.scenario, "device": self.site.device.partition(":")[0]},
            **{"precision": self.precision, "engine": self.engine},
        }

    def recorded(self) -> dict[str, Any]:
        """The settings of a spec that would give this blueprint again, whatever the presets."""
        return {
            **Choice(self.learners).recorded(),
            **Choice([self.model]).recorded(),
            "defence": [str(self._in_full(part) if part.is_built_in else part) for part in self.defences],
            **({"normalise": str(self.inputs.normalisation)} if self.is_trained else {}),
            **asdict(self.recipe),
            "momentum": self.recipe.momentum if self.recipe.optimizer == "sgd" else None,
            **{"device": self.site.device, "precision": self.precision, "engine": self.engine},
        }

    def _in_full(self, defence: Part) -> Part:
        """With every setting, also those that the defence chooses once it knows its site."""
        built = build_defence(defence, self.site)
        chosen = {name: getattr(built, name) for name, value in defence.values.items() if value is None}
        return defence.with_defaults(defence.values).with_settings(chosen)

    def bare_model(self) -> torch.nn.Module:
        """As its factory gives it."""
        with seeded(0):
            return build_model(self.model, self.site.input_shape, self.site.nb_classes)

    def _classifier(self, seed: int) -> ContinualPyTorchClassifier:
        with seeded(derive_seed(seed, "weights")):
            model = build_model(self.model, self.site.input_shape, self.site.nb_classes)
            learners = [_learner(part) for part in self.learners]
        if self.weights:
            self.weights.load_into(model)
        scale = self.inputs.step(self.site.input_shape)
        return ContinualPyTorchClassifier(
            model=model,
            loss=torch.nn.CrossEntropyLoss(),
            optimizer=self.recipe.optimizer_for(model),
            input_shape=self.site.input_shape,
            nb_classes=self.site.nb_classes,
            clip_values=(0, 1) if self.is_bounded else None,
            preprocessing=(0.0, 1.0) if scale.is_identity else scale,
            learner=learners[0] if len(learners) == 1 else Combined(*learners),
            scenario=self.site.scenario,
            augment=random_shift if self.recipe.augment else None,
            seed=seed,
            device=self.site.device,
            precision=self.precision,
            engine=self.engine,
        )


def _learner(part: Part) -> Learner:
    learner = part.build()
    if not isinstance(learner, Learner):
        raise InputError(f"The learner {part.name} must be a subclass of art_cl.learners.Learner.")
    learner.reset()  # a ready object may have learnt something already
    return learner


def _recipe(spec: TrainingSpec, preset: Preset) -> Recipe:
    momentum = spec.momentum or 0.0
    usual_rate = preset.lr if spec.optimizer == "adam" else round(_SGD_RATE * (1 - momentum), 10)
    return Recipe(
        epochs=spec.epochs or preset.epochs,
        lr=spec.lr or usual_rate,
        batch_size=spec.batch_size or preset.batch_size,
        optimizer=spec.optimizer,
        momentum=momentum,
        weight_decay=spec.weight_decay,
        schedule=spec.schedule,
        augment=spec.augment,
    )


def _precision(spec: TrainingSpec, model: Part, device: torch.device) -> str:
    """Agreement with float32 has been measured for the built-in MLP only, and narrow products gain nothing."""
    if spec.precision != "auto" or spec.is_trained:
        return spec.precision.replace("auto", "float32")
    is_wide_mlp = model.is_built_in and model.name == "mlp" and model.values["width"] >= MIN_BFLOAT16_WIDTH
    return "bfloat16" if is_wide_mlp and has_fast_bfloat16(device) else "float32"
