"""An update's folder as a model that answers, seals included."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.data.benchmark import UPDATE
from art_cl.data.split import objects
from art_cl.data.tasks import Dataset
from art_cl.defences.seal.exported import Standalone
from art_cl.devices import find_device
from art_cl.errors import InputError, RunError
from art_cl.estimators.input_scale import InputScale
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.voting import certified_radius
from art_cl.files import write_bytes
from art_cl.models.pretrained import frozen_backbones
from art_cl.runs.batch.texts import TextInputs
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.models.inputs import ModelInputs
from art_cl.runs.update.spec import UpdateSpec
from art_cl.runs.update.state import UpdateState

_TRIED_ROWS = 500


@dataclass(frozen=True)
class Served:
    """It takes samples as your own model does, and gives one score for each of `classes`.

    A vote takes pixels from 0 to 1, and other numbers as they stand in the files.
    """

    model: ContinualModel
    scale: InputScale
    like: Dataset
    texts: TextInputs | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.like.classes

    def predict(self, x: Any) -> np.ndarray:
        """:return: scores for numbers, for a DataFrame with the columns of the old table, or for a list of texts."""
        return self.model.scores(self._samples(x), 1)

    def certified_radius(self, x: Any) -> np.ndarray:
        """:return: for a vote, how many samples of the batches may be poisoned without changing each answer."""
        return certified_radius(self.model, self._samples(x), None)[1]

    def _samples(self, x: Any) -> np.ndarray:
        if self.texts:
            return self.texts(objects(x))
        if self.like.columns and hasattr(x, "columns"):
            from art_cl.data.readers.tables import features_of_frame

            x = features_of_frame(x, self.like.columns, self.like.encoder)
        x = np.asarray(x)
        if x.shape[1:] != self.like.input_shape:
            raise InputError(f"The samples have shape {x.shape[1:]}, but the model takes {self.like.input_shape}.")
        return self.scale.inverse(x.astype(float))

    def export(self, path: str | Path) -> None:
        """One file for `torch.export.load(path).module()`, once it is seen to answer as `predict` does."""
        member, steps = self.model.first, self.model.first.preprocessing
        if Path(path).exists():
            raise InputError(f"{path} exists; choose another name, or remove it.")
        if steps.postprocessors or any(step.apply_predict for step in steps.defences):
            raise InputError("ART's defences act in this model's predictions, so it cannot run on torch alone.")
        if self.texts:
            raise InputError("A model of texts needs its tokenizer; serve the update's model folder, or from Python.")
        if frozen_backbones(member.model):
            raise InputError("A frozen backbone from a hub is no part of the model's weights; serve it from Python.")
        seals: Any = self.model.seals
        tried, _ = self.scale.forward(torch.tensor(self.like.tasks[0].test.x[:_TRIED_ROWS], device=member.device))
        example = torch.zeros_like(tried[:1]).repeat_interleave(2, dim=0)  # the file keeps it, so it is no test sample
        module: nn.Module = Standalone(member, seals, self.scale)
        if member.learner.votes:  # its network takes the scale of 0 to 1
            module = _OnUnitScale(self.scale, Standalone(member, seals, InputScale())).to(member.device)
        any_batch = {0: torch.export.Dim.DYNAMIC}
        program = torch.export.export(module, (example,), dynamic_shapes=(any_batch,))
        differs = program.module()(tried).argmax(1).cpu().numpy() != self.predict(tried.cpu().numpy()).argmax(axis=1)
        if differs.mean() > 0.01:  # samples at a border or a tie may go either way
            raise RunError("Exported, the model would answer otherwise; serve it from Python.")
        content = io.BytesIO()
        torch.export.save(program, content)
        write_bytes(Path(path), content.getvalue())


class _OnUnitScale(nn.Module):
    low: Tensor
    span: Tensor

    def __init__(self, scale: InputScale, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("low", torch.tensor(scale.low))
        self.register_buffer("span", torch.tensor(scale.span))

    def forward(self, x: Tensor) -> Tensor:
        return self.model(((x - self.low) / self.span).float())


def load_update(folder: str | Path, device: str = "cpu", **parts: Any) -> Served:
    """Load the model that stands after an update, seals included.

    :param folder: what `art-cl update --out` wrote.
    :param device: where it computes.
    :param parts: on another machine, your own `model` and other components again.
    :return: the model, with `predict`, `classes` and `export`.
    :raises InputError: if the folder is no update, or is damaged.
    """
    spec = UpdateSpec.following(folder, new="", device=device, **parts)
    remembered = UpdateState.read(Path(folder), find_device(device))
    config = ModelConfig.of(spec, UPDATE, remembered.like)
    model, _ = remembered.restore(config.build(spec.seed))
    texts = None if remembered.like.tasks[0].test.texts is None else TextInputs.of(spec)
    like = remembered.like
    inputs = config.inputs if spec.is_trained or like.units.are_pixels else ModelInputs.as_they_stand(like)
    return Served(model, inputs.step(like.input_shape), like, texts)
