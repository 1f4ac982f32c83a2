"""A sealed model in tensor operations alone, for `torch.export`. Every copy sees every sample, so nothing branches."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.certificates.seal.region import CONTRAST, FLOOR, SealRegion
from art_cl.defences.seal.seals import Seals
from art_cl.defences.seal.view import layer_inputs, pooled
from art_cl.estimators.input_scale import InputScale
from art_cl.estimators.member import Member
from art_cl.training.anatomy import copy_model, scores_of


class Standalone(nn.Module):
    """Takes samples in the model's own units, which `scale` gives from the 0 to 1 that seals saw."""

    low: Tensor
    span: Tensor
    view_low: Tensor
    view_scale: Tensor

    def __init__(
        self,
        member: Member,
        seals: Seals | None,
        scale: InputScale,
    ) -> None:
        super().__init__()
        every, view = (seals.all, seals.view) if seals else ([], None)
        self.nb_classes, self.weight = member.nb_classes, view and view.weight
        self.live = copy_model(member.model).eval().requires_grad_(False)
        self.copies = nn.ModuleList(copy_model(seal.copies[0].network.model) for seal in every)
        self.regions = nn.ModuleList(_Region(seal.region) for seal in every if seal.region)
        self.backbone = copy_model(view.backbone.network.model) if view and view.backbone else None
        low, span = (scale.low - scale.mean) / scale.deviation, scale.span / scale.deviation
        _keep(self, low=low, span=span, view_low=view.low if view else 0, view_scale=view.scale if view else 1)
        self.to(member.device)

    def forward(self, x: Tensor) -> Tensor:
        scores = scores_of(self.live(x.clone()), x.shape[0], self.nb_classes)
        z = self._seen(x) if len(self.copies) else None
        for model, region in zip(self.copies[::-1], self.regions[::-1], strict=True):  # the oldest has the last word
            own = scores_of(model(x.clone()), x.shape[0], self.nb_classes)
            scores = torch.where(region(z, own.argmax(1))[:, None], own, scores)
        return scores

    def _seen(self, x: Tensor) -> Tensor:
        if self.backbone is None:
            values = (x - self.low) / self.span
        else:
            with layer_inputs(self.backbone, [self.weight or 0]) as seen:
                self.backbone(x.clone())
            values = seen[0][1]
        z = nn.functional.pad((pooled(values) - self.view_low) * self.view_scale, (0, 1), value=1.0)
        return z / z.norm(dim=1, keepdim=True)


class _Region(nn.Module):
    mean: Tensor
    basis: Tensor
    shrinks: Tensor

    def __init__(self, region: SealRegion) -> None:
        super().__init__()
        self.most_score, self.most_overall = map(float, region.limits)
        self.classes = nn.ModuleDict(
            {str(label): _keep(nn.Module(), **vars(own)) for label, own in region.classes.items()}
        )
        _keep(self, **vars(region.overall))

    def forward(self, z: Tensor, answers: Tensor) -> Tensor:
        centred = z - self.mean
        coordinates, squares = centred @ self.basis.T, centred.square().sum(1)
        own = overall = squares - (coordinates[:, : self.shrinks.shape[0]] * self.shrinks).square().sum(1)
        clusters: Any
        for label, clusters in self.classes.items():
            offsets = coordinates[:, None] - clusters.centres
            forgiven = torch.einsum("nkc,krc->nkr", offsets, clusters.axes).square().sum(2)
            nearest = (offsets.square().sum(2) - forgiven).amin(1) + squares - coordinates.square().sum(1)
            own = torch.where(answers == int(label), nearest, own)
        own, overall = (one.clamp_min(0).sqrt() for one in (own, overall))
        score = (own + FLOOR).log() - CONTRAST * (overall + FLOOR).log()
        return (score <= self.most_score) & (overall <= self.most_overall)


def _keep(module: nn.Module, **arrays: np.ndarray | float) -> nn.Module:
    for name, array in arrays.items():
        module.register_buffer(name, torch.tensor(np.array(array, dtype=float, ndmin=1)))
    return module
