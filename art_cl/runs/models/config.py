"""All that is needed to build the model that learns, any number of times."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import joblib
import numpy as np
import torch

from art_cl.components import Component
from art_cl.components.names import HUBS
from art_cl.data.benchmark import Preset
from art_cl.data.normalisation import normalisation_of
from art_cl.data.readers import some
from art_cl.data.tasks import DataFacts, Dataset
from art_cl.defences.art_adapters import build_defence
from art_cl.defences.chain import defended_model
from art_cl.defences.kinds import InputSpec, Trainer
from art_cl.devices import find_device, has_fast_bfloat16, stack_size
from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.preprocessing import to_tensors
from art_cl.execution.jobs import Stack
from art_cl.learners import Combined, Learner
from art_cl.models import mlp
from art_cl.models.hubs import Source, hub_source
from art_cl.models.pretrained import is_backbone_under_a_head
from art_cl.models.weights import Weights
from art_cl.runs.models.building import build_model
from art_cl.runs.models.inputs import ModelInputs
from art_cl.runs.models.sanity import Scores, check_knows_its_task, usual_inputs
from art_cl.runs.specs.components import Choice, learner_components
from art_cl.runs.specs.training import TrainingSpec
from art_cl.seeds import derive_seed, seeded
from art_cl.training.anatomy import embeds
from art_cl.training.engines import check_unhindered
from art_cl.training.recipe import Recipe, random_shift

MIN_BFLOAT16_WIDTH = 256
_LEAST_STACKED = 3
_SGD_RATE = 0.05


@dataclass(frozen=True)
class ModelConfig:
    model: Component
    learners: tuple[Component, ...]
    defences: tuple[Component, ...]
    recipe: Recipe
    input_spec: InputSpec
    precision: str
    engine: str
    asked_engine: str
    is_trained: bool = False  # the first task is then closed, and not trained
    weights: Weights | None = None
    inputs: ModelInputs = field(default_factory=ModelInputs)
    is_bounded: bool = True  # whether all samples lie from 0 to 1

    @classmethod
    def of(cls, spec: TrainingSpec, preset: Preset, data: Dataset) -> Self:
        """With every open setting decided, and every check made that needs no training."""
        if spec.augment and len(data.input_shape) != 3:
            raise InputError(f"--augment shifts images, but the samples have shape {data.input_shape}.")
        device = find_device(spec.device)
        (model,) = Choice.of("model", spec.model).filled(spec, preset.parts).components
        config = cls(
            model=model,
            learners=tuple(Choice(learner_components(spec.learner)).filled(spec, preset.parts).components),
            defences=tuple(Component.of("defence", one) for one in spec.defence),
            recipe=_recipe(spec, preset),
            input_spec=InputSpec(data.input_shape, len(data.classes), str(device), spec.scenario),
            precision=_precision(spec, model, data, device),
            engine=spec.engine,
            asked_engine=spec.engine,
            is_trained=spec.is_trained,
            is_bounded=data.units.is_bounded or not (spec.is_trained or spec.certifies),
        )._meeting(data, spec)
        if data.encoder:
            config = replace(config, inputs=replace(config.inputs, fixed=data.encoder.fixed))
        trial = config.build(seed=0)
        if spec.is_trained and len(data.tasks) > 1:  # a later update has the batch alone
            trial.first.learner.check_task_can_end()
            are_stated = spec.normalise is not None or bool(spec.model_range)
            others = () if are_stated else config._alternatives(data)
            check_knows_its_task(config._classifier(seed=0).predict, data, config.inputs, others)
        for task in data.tasks:
            trial.check_can_learn(task.train)
        return config.planned(data)

    def planned(self, data: Dataset, **changes: Any) -> Self:
        """With these changes, and the fastest engine that can train the model then."""
        config = replace(self, engine=self.asked_engine, **changes)
        member = config.build(seed=0).first
        if data.is_lazy:
            check_unhindered(self.asked_engine.replace("autograd", "auto"), "data that fit in memory")
            return replace(config, engine="autograd")
        x, y = to_tensors(member.network(), *data.tasks[0].train.take(slice(4)).xy)
        return replace(config, engine=member.planned_engine(x, y, stacks=config._can_be_stacked()))

    def _meeting(self, data: Dataset, spec: TrainingSpec) -> Self:
        """With the user's weights, and with the inputs that the model is to get."""
        component, weights = self.model, None if spec.weights is None else Weights.read(spec.weights)
        is_from_a_hub = component.is_built_in and component.name in HUBS
        if is_from_a_hub and weights and not is_backbone_under_a_head(weights.tensors):
            component = component.with_defaults({"whole": True})
        if is_from_a_hub and component.values["whole"] and not spec.is_trained:
            raise InputError(f"{component} has no weights of its own, so it needs --weights.")
        if component.is_built_in and not spec.is_trained:
            return self
        model = replace(self, model=component).bare_model()
        if weights:
            weights = weights.fitted_to(model)
            weights.load_into(model)
        if not spec.is_trained:
            return replace(self, inputs=ModelInputs.of_untrained(model, data))
        inputs = ModelInputs.of_trained(model, data, spec.model_range)
        normalises_inside = is_from_a_hub and component.values["resize"]
        if spec.normalise is not None:
            if normalises_inside and spec.normalise != "none":
                raise InputError(
                    f"{component} normalises its inputs itself; for --normalise, add the setting resize=false."
                )
            inputs = inputs.normalised(normalisation_of(spec.normalise), data.input_shape)
        elif weights and not normalises_inside and (stated := weights.normalisation) and stated.fits(data.input_shape):
            inputs = inputs.normalised(stated, data.input_shape)
        return replace(self, model=component, weights=weights, inputs=inputs)

    def _alternatives(self, data: Dataset) -> Iterator[tuple[str, Scores]]:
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
                classifier.predict(data.tasks[0].train.x[:2])
            except (AssertionError, IndexError, RuntimeError, ValueError):  # the model refuses such inputs
                continue
            yield flag + flags, classifier.predict

    @property
    def backbone(self) -> Source | None:
        return hub_source(str(self.model)) if self.model.is_built_in else None

    def _can_be_stacked(self, *others: Component) -> bool:
        """Users' code, and ART's trainers, may hold global state."""
        are_built_in = all(component.is_built_in for component in (self.model, *self.learners, *self.defences, *others))
        return are_built_in and not any(
            isinstance(build_defence(component, self.input_spec), Trainer) for component in self.defences
        )

    def stack(self, data: Dataset, *others: Component) -> Stack:
        """How many runs of this kind, with these other components, go together."""
        if self.engine != "fused" or not self._can_be_stacked(*others):
            return Stack()
        with torch.device("meta"):
            model = self.model.build(self.input_spec.input_shape, self.input_spec.nb_classes)
        weights, values = sum(map(torch.numel, model.parameters())), max(task.train.x.size for task in data.tasks)
        kind = [data.fingerprint, self.model.identity, self.recipe.batch_size, self.precision, self.input_spec.scenario]
        size = stack_size(device := torch.device(self.input_spec.device), weights, values)
        return Stack(repr(kind), size, _LEAST_STACKED if device.type == "cpu" else size)

    @property
    def untrained(self) -> Self:
        return replace(self, is_trained=False, weights=None)

    def describe(self, data: Dataset) -> DataFacts:
        """With how a trained model meets the data."""
        facts = data.describe()
        if self.is_trained:
            outputs = some(data.classes, most=20)
            facts["notes"].insert(0, f"The model gets its inputs {self.inputs}, and its outputs stand for {outputs}.")
        if source := self.backbone:
            facts["notes"].append(source.description())
        return facts

    def build(self, seed: int) -> ContinualModel:
        with seeded(derive_seed(seed, "defences")):
            defences = [build_defence(component, self.input_spec) for component in self.defences]
        return replace(defended_model(defences, self._classifier, self.recipe, seed), knows_first_task=self.is_trained)

    @property
    def identity(self) -> dict[str, Any]:
        """Equal for configs whose models learn alike."""
        return {
            **({"trained": self.weights and self.weights.fingerprint} if self.is_trained else {}),
            "inputs": joblib.hash([vars(self.inputs), self.is_bounded]),
            "model": self.model.identity,
            **({"backbone": source.fingerprint} if (source := self.backbone) else {}),
            "learners": [component.identity for component in self.learners],
            "defences": [component.identity for component in self.defences],
            **asdict(self.recipe),
            **{"scenario": self.input_spec.scenario, "device": self.input_spec.device.partition(":")[0]},
            **{"precision": self.precision, "engine": self.engine},
        }

    def recorded(self) -> dict[str, Any]:
        """The settings of a spec that would give this config again, whatever the presets."""
        return {
            **Choice(self.learners).recorded(),
            **Choice([self.model]).recorded(),
            "defence": [
                str(self._in_full(component) if component.is_built_in else component) for component in self.defences
            ],
            **({"normalise": str(self.inputs.normalisation)} if self.is_trained else {}),
            **asdict(self.recipe),
            "momentum": self.recipe.momentum if self.recipe.optimizer == "sgd" else None,
            **{"device": self.input_spec.device, "precision": self.precision, "engine": self.engine},
        }

    def _in_full(self, defence: Component) -> Component:
        """With every setting, also those that the defence chooses once it knows its inputs."""
        built = build_defence(defence, self.input_spec)
        chosen = {name: getattr(built, name) for name, value in defence.values.items() if value is None}
        return defence.with_defaults(defence.values).with_settings(chosen)

    def bare_model(self) -> torch.nn.Module:
        """As its factory gives it."""
        with seeded(0):
            return build_model(self.model, self.input_spec.input_shape, self.input_spec.nb_classes)

    def _classifier(self, seed: int, **defences: Any) -> ContinualPyTorchClassifier:
        with seeded(derive_seed(seed, "weights")):
            model = build_model(self.model, self.input_spec.input_shape, self.input_spec.nb_classes)
            learners = [_learner(component) for component in self.learners]
        if self.weights:
            self.weights.load_into(model)
        scale = self.inputs.step(self.input_spec.input_shape)
        return ContinualPyTorchClassifier(
            model=model,
            loss=torch.nn.CrossEntropyLoss(),
            optimizer=self.recipe.optimizer_for(model),
            input_shape=self.input_spec.input_shape,
            nb_classes=self.input_spec.nb_classes,
            clip_values=(0, 1) if self.is_bounded else None,
            preprocessing=(0.0, 1.0) if scale.is_identity else scale,
            learner=learners[0] if len(learners) == 1 else Combined(*learners),
            scenario=self.input_spec.scenario,
            augment=random_shift if self.recipe.augment else None,
            seed=seed,
            device=self.input_spec.device,
            precision=self.precision,
            engine=self.engine,
            **defences,
        )


def _learner(component: Component) -> Learner:
    learner = component.build()
    if not isinstance(learner, Learner):
        raise InputError(f"The learner {component.name} must be a subclass of art_cl.learners.Learner.")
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


def _precision(spec: TrainingSpec, model: Component, data: Dataset, device: torch.device) -> str:
    """Agreement with float32 has been measured for the wide MLP and for frozen backbones.

    Narrow products gain nothing.
    """
    if spec.precision != "auto" or spec.is_trained:
        return spec.precision.replace("auto", "float32")
    is_wide_mlp = model.maker is mlp and model.values["width"] >= MIN_BFLOAT16_WIDTH
    is_frozen = model.is_built_in and model.name in HUBS and model.values["frozen"] and not data.encode_texts
    may_round = is_wide_mlp or (is_frozen and not (spec.certifies or spec.defence or spec.learner_is("votes")))
    return "bfloat16" if may_round and has_fast_bfloat16(device) else "float32"
