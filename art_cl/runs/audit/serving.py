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
from art_cl.estimators.input_scale import InputScale
from art_cl.files import write_bytes
from art_cl.models.pretrained import frozen_backbones
from art_cl.runs.audit.memory import Remembered
from art_cl.runs.audit_spec import UpdateSpec
from art_cl.runs.blueprint import Blueprint

_TRIED_ROWS = 500


@dataclass(frozen=True)
class Served:
    """It takes rows as your own model does, and gives one score for each of `classes`."""

    model: Chain
    scale: InputScale
    like: Dataset

    @property
    def classes(self) -> tuple[str, ...]:
        return self.like.classes

    def predict(self, x: Any) -> np.ndarray:
        x = np.asarray(x)
        if x.shape[1:] != self.like.input_shape:
            raise InputError(f"The rows have shape {x.shape[1:]}, but the model takes {self.like.input_shape}.")
        return self.model.scores(self.scale.inverse(x.astype(float)), 1)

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
        tried, _ = self.scale.forward(torch.tensor(self.like.tasks[0].x_test[:_TRIED_ROWS], device=classifier.device))
        example = torch.zeros_like(tried[:1]).repeat_interleave(2, dim=0)  # the file keeps it, so it is no test sample
        module, any_batch = Standalone(classifier, seals, self.scale), {0: torch.export.Dim.DYNAMIC}
        program = torch.export.export(module, (example,), dynamic_shapes=(any_batch,))
        differs = program.module()(tried).argmax(1).cpu().numpy() != self.predict(tried.cpu().numpy()).argmax(axis=1)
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
    model, _ = remembered.restore(blueprint.build(spec.seed))
    return Served(model, blueprint.inputs.step(remembered.like.input_shape), remembered.like)
