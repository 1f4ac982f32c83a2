"""An update's folder as a model that answers, seals included."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from art_cl.data.benchmark import UPDATE
from art_cl.data.tasks import Dataset
from art_cl.defences.chain import Chain
from art_cl.defences.seal.exported import Standalone
from art_cl.devices import find_device
from art_cl.errors import InputError, RunError
from art_cl.files import write_bytes
from art_cl.models.pretrained import frozen_backbones
from art_cl.runs.audit.memory import Remembered
from art_cl.runs.audit_spec import UpdateSpec
from art_cl.runs.blueprint import Blueprint
from art_cl.runs.trained import ModelScale

_TRIED_ROWS = 500


@dataclass(frozen=True)
class Served:
    """It takes rows as your own model does, and gives one score for each of `classes`."""

    model: Chain
    scale: ModelScale
    like: Dataset

    @property
    def classes(self) -> tuple[str, ...]:
        return self.like.classes

    def predict(self, x: Any) -> np.ndarray:
        x = np.asarray(x)
        if x.shape[1:] != self.like.input_shape:
            raise InputError(f"The rows have shape {x.shape[1:]}, but the model takes {self.like.input_shape}.")
        return self.model.scores(((x.astype(float) - self.scale.low) / self.scale.span).astype(np.float32), 1)

    def export(self, path: str | Path) -> None:
        """One file for `torch.export.load(path).module()`, once it is seen to answer as `predict` does."""
        classifier = self.model.classifier
        if Path(path).exists():
            raise InputError(f"{path} exists; choose another name, or remove it.")
        if classifier.postprocessing_defences or any(step.apply_predict for step in classifier.preprocessing_defences):
            raise InputError("ART's defences act in this model's predictions, so it cannot run on torch alone.")
        if frozen_backbones(classifier.model):
            raise InputError("A frozen backbone from a hub is no part of the model's weights; serve it from Python.")
        seals = self.model.sealed.seals if self.model.sealed else None
        module = Standalone(classifier, seals, self.scale.low, self.scale.span)
        x = (self.scale.low + self.scale.span * self.like.tasks[0].x_test[:_TRIED_ROWS]).astype(np.float32)
        rows = torch.tensor(x, device=classifier.device)
        program = torch.export.export(module, (rows[:2].clone(),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
        differs = program.module()(rows).argmax(1).cpu().numpy() != self.predict(x).argmax(axis=1)
        if differs.mean() > 0.01:  # rows at a border or a tie may go either way
            raise RunError("Exported, the model would answer otherwise; serve it from Python.")
        content = io.BytesIO()
        torch.export.save(program, content)
        write_bytes(Path(path), content.getvalue())


def load_update(folder: str | Path, device: str = "cpu", **parts: Any) -> Served:
    """The model that stands after that update. On another machine, name your own `model` and other parts again."""
    spec = UpdateSpec.following(folder, new="", device=device, **parts)
    remembered = Remembered.read(Path(folder), find_device(device))
    blueprint = Blueprint.of(spec, UPDATE, remembered.like)
    return Served(remembered.restore(blueprint.build(spec.seed)), blueprint.scale, remembered.like)
