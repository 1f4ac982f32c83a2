"""A component to a defence. ART's trainers and detectors are built around a classifier, and so afresh for each task."""

import inspect
from typing import Any

import numpy as np
from art.attacks.evasion import ProjectedGradientDescent
from art.defences.detector.poison import PoisonFilteringDefence
from art.defences.trainer.trainer import Trainer as ArtTrainer

from art_cl.components import Component
from art_cl.defences.kinds import Filter, InputSpec, Suspects, Trainer
from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.continual import classifier_of
from art_cl.progress import Tick
from art_cl.training.recipe import Recipe, Schedule


def build_defence(component: Component, input_spec: InputSpec) -> Any:
    component.check_complete()
    supplied = {
        "input_spec": input_spec,
        "clip_values": (0.0, 1.0),
        "channels_first": True,
        "nb_classes": input_spec.nb_classes,
        "num_classes": input_spec.nb_classes,
        "device_type": "gpu" if input_spec.device.startswith("cuda") else "cpu",
        "verbose": False,
    }
    if component.is_ready_made and isinstance(component.maker, ArtTrainer | PoisonFilteringDefence):
        raise InputError(f"This {component.name} is tied to another classifier; give its class, or a partial of that.")
    if inspect.isclass(component.maker) and issubclass(component.maker, ArtTrainer):
        return ArtTrainerAdapter(component, supplied)
    if inspect.isclass(component.maker) and issubclass(component.maker, PoisonFilteringDefence):
        return ArtFilterAdapter(component, supplied)
    return component.build(**supplied)


class ArtTrainerAdapter(Trainer):
    """One that wants an attack gets that of `madry-pgd`."""

    def __init__(self, component: Component, supplied: dict[str, Any]) -> None:
        self._component = component
        self._supplied = supplied

    def check(self, classifier: ContinualPyTorchClassifier, recipe: Recipe) -> None:
        super().check(classifier, recipe)
        if recipe.schedule != "constant":
            raise InputError("A trainer of ART's runs all epochs itself, so --schedule would have no effect.")
        self.around(classifier, recipe)

    def around(self, classifier: ContinualPyTorchClassifier, recipe: Recipe) -> ArtTrainer:
        attack = ProjectedGradientDescent(
            classifier, eps=0.1, eps_step=0.025, max_iter=7, batch_size=recipe.batch_size, verbose=False
        )
        return self._component.build(
            classifier=classifier,
            proxy_classifier=classifier.clone_for_refitting(),
            attack=attack,
            attacks=attack,
            batch_size=recipe.batch_size,
            nb_epochs=recipe.epochs,
            **self._supplied,
        )

    def train(
        self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, recipe: Recipe, tick: Tick
    ) -> None:
        Schedule(recipe, classifier.optimizer)  # the last task's trainer may have changed the rate
        self.around(classifier, recipe).fit(x, y, batch_size=recipe.batch_size, nb_epochs=recipe.epochs)
        tick(1.0)


class ArtFilterAdapter(Filter):
    trusted_rows = 300

    def __init__(self, component: Component, supplied: dict[str, Any]) -> None:
        self._component = component
        self._supplied = supplied

    def keep(self, suspects: Suspects) -> np.ndarray:
        one_hot = np.eye(self._supplied["nb_classes"], dtype=np.float32)
        detector = self._component.build(
            classifier=classifier_of(*suspects.trial().members),
            x_train=suspects.x,
            y_train=one_hot[suspects.y],
            x_val=suspects.x_trusted,
            y_val=one_hot[suspects.y_trusted],
            **self._supplied,
        )
        return np.asarray(detector.detect_poison()[1], dtype=bool)
