"""Encoder, map and filtered linear model: the whole of what is certified."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.certificates import FilteredLinearModel
from art_cl.certificates.linear.matrices import Matrix
from art_cl.certificates.linear.model import per_class
from art_cl.defences.domain_adversarial.encoder import Encoder
from art_cl.defences.domain_adversarial.generator import Generator
from art_cl.defences.domain_adversarial.named_inputs import aligned, class_indices
from art_cl.models.pretrained import FrozenBackbone


@dataclass(frozen=True, eq=False)
class Pipeline:
    """`classes` names the class indices, and `columns` the features of a table, where they have names."""

    encoder: Encoder
    generator: Generator | None
    model: FilteredLinearModel
    classes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    def features(self, x: Any) -> Matrix:
        """Raw samples or texts, as the filter and the heads see them."""
        rows = self.encoder(aligned(x, self.columns))
        return rows if self.generator is None else self.generator.map(rows)

    def labelled(self, x: Any, y: Any) -> tuple[Matrix, np.ndarray]:
        rows = self.features(x)
        return rows, class_indices(y, rows.shape[0], self.classes)

    def as_module(self) -> nn.Module:
        """The same scores as a differentiable function of numeric samples."""
        heads = torch.tensor(per_class(self.model.heads))
        head = nn.utils.skip_init(nn.Linear, heads.shape[1] - 1, len(heads), dtype=torch.float64)
        head.load_state_dict({"weight": heads[:, :-1], "bias": heads[:, -1]})
        source = self.encoder.source
        reads_images = len(self.encoder.shape) == 3
        first = [FrozenBackbone(source, self.encoder.follows_processor)] if source and reads_images else []
        return nn.Sequential(*first, _Scaling(self.encoder), self.generator or nn.Identity(), head).requires_grad_(
            False
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "encoder": dict(vars(self.encoder)),
            "generator": self.generator
            and {"settings": self.generator.settings, "weights": self.generator.state_dict()},
            "model": self.model.state_dict(),
            "classes": self.classes,
            "columns": self.columns,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        generator = None
        if saved := state["generator"]:
            with torch.device("meta"):
                generator = Generator(**saved["settings"])
            generator.load_state_dict(saved["weights"], assign=True)
            generator.requires_grad_(False).eval()
        model = FilteredLinearModel.from_state_dict(state["model"])
        return cls(Encoder(**state["encoder"]), generator, model, state["classes"], state.get("columns", ()))


class _Scaling(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.offset, self.scale = torch.tensor(encoder.offset), torch.tensor(encoder.scale)

    def forward(self, x: Tensor) -> Tensor:
        return (x.flatten(1) - self.offset) * self.scale
