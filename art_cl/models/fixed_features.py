"""Features that nothing is fitted for, and that need no download."""

import math
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from art_cl.models.small import Shape, linear

_SIDE, _DIRECTIONS, _CELLS = 28, 12, 7
_SPREAD, _WINDOW = 0.22, 0.09  # as shares of the side: of the ink after straightening, and of a cell
_SCRIBBLES, _BENDS = 2000, 6
_SHRINKAGE = 5  # of the whitening towards a sphere, in mean variances
_WIDEST_TABLE = 256  # wider samples are words or pixels, which are mostly 0
_WIDENING = 0.7  # how far narrow glyphs are stretched towards a common width


def fixed(input_shape: Shape, nb_classes: int) -> nn.Module:
    """One layer on features that no training sample can move: gradient histograms of images, or else the samples.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :return: a module from samples, shape `(n, *input_shape)`, to logits, shape (n, nb_classes).
    """
    if len(input_shape) == 1 and input_shape[0] <= _WIDEST_TABLE:
        return nn.Sequential(_AboutTheMiddle(), nn.Linear(input_shape[0] + 1, nb_classes))
    if len(input_shape) != 3:
        return linear(input_shape, nb_classes)
    return nn.Sequential(GradientHistograms(), _Whitening(), nn.Linear(_DIRECTIONS * _CELLS**2, nb_classes))


class GradientHistograms(nn.Module):
    """Of each image in grey, centred, sized and straightened by its own moments. It suits glyphs on a dark ground."""

    def forward(self, x: Tensor) -> Tensor:
        grey = functional.pad(straightened(x.mean(1, keepdim=True))[:, 0], (1, 1, 1, 1))
        down, right = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
        angles = torch.arange(_DIRECTIONS).to(x)[:, None, None] * (2 * math.pi / _DIRECTIONS)
        length = (down**2 + right**2 + 1e-8).sqrt()[:, None]
        cosine = (down[:, None] / length * angles.sin() + right[:, None] / length * angles.cos()).relu()
        strength = length * cosine.square().square().square()
        places, cells = ((torch.arange(count).to(x) + 0.5) / count for count in (_SIDE, _CELLS))
        window = torch.exp(-0.5 * ((places[:, None] - cells) / _WINDOW) ** 2)
        return ((window.T @ (strength @ window)).flatten(1) + 1e-3).sqrt()


class _AboutTheMiddle(nn.Module):
    """A table's rows from −1 to 1, beside a constant, so that a cosine tells near from far and not only directions."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.pad(2 * x - 1, (0, 1), value=1.0)


class _Whitening(nn.Module):
    """By the histograms of made-up pen strokes, which share with real glyphs the directions that tell none apart."""

    centre: Tensor
    matrix: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, value in zip(("centre", "matrix"), _of_scribbles(), strict=True):
            self.register_buffer(name, value.clone())

    def forward(self, x: Tensor) -> Tensor:
        return (functional.normalize(x) - self.centre) @ self.matrix


@cache
def _of_scribbles() -> tuple[Tensor, Tensor]:
    """The mean and a whitening matrix, of smooth curves through random points."""
    with torch.device("cpu"), torch.autocast("cpu", enabled=False):
        points = torch.rand(_SCRIBBLES, 2, 1, _BENDS, generator=torch.Generator().manual_seed(0)) - 0.5
        curves = functional.interpolate(points, (1, 40), mode="bicubic", align_corners=True)[:, :, 0]
        places = _SIDE * (0.5 + curves * torch.tensor([[0.7], [0.5]]))
        down, right = torch.exp(-((places[..., None] - torch.arange(_SIDE)) ** 2)).unbind(1)
        images = (down.mT @ right).clamp_max(1)[:, None]
        unit = functional.normalize(torch.cat(list(map(GradientHistograms(), images.split(100)))))
        spread, axes = torch.linalg.eigh(unit.T.cov().double())
        return unit.mean(0), ((axes * (spread + _SHRINKAGE * spread.mean()).rsqrt()) @ axes.T).float()


def straightened(grey: Tensor) -> Tensor:
    down, right = ((2 * torch.arange(side).to(grey) + 1) / side - 1 for side in grey.shape[2:])
    ink = grey[:, 0].clamp_min(0) + 1e-6
    ink = ink / ink.sum((1, 2), keepdim=True)
    top, left = ink.sum(2) @ down, ink.sum(1) @ right
    below, beside = (down - top[:, None])[:, :, None], (right - left[:, None])[:, None, :]
    height = (ink * below**2).sum((1, 2)) + 1e-4
    slant, zoom = (ink * below * beside).sum((1, 2)) / height, height.sqrt() / (2 * _SPREAD)
    width = ((ink * (beside - slant[:, None, None] * below) ** 2).sum((1, 2)) + 1e-4).sqrt() / (2 * _SPREAD)
    across = zoom ** (1 - _WIDENING) * width**_WIDENING
    transform = torch.stack([across, slant * zoom, left, torch.zeros_like(top), zoom, top], dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(transform, [grey.shape[0], 1, _SIDE, _SIDE], align_corners=False)
    return functional.grid_sample(grey, grid, align_corners=False)
