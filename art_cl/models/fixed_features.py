"""Features that nothing is fitted for, and that need no download."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from art_cl.models.small import Shape, linear

_SIDE, _DIRECTIONS, _CELLS = 28, 12, 7
_SPREAD, _WINDOW = 0.22, 0.09  # as shares of the side: of the ink after straightening, and of a cell
_WIDENING = 0.7  # how far narrow glyphs are stretched towards a common width


def fixed(input_shape: Shape, nb_classes: int) -> nn.Module:
    """One layer on features that no training sample can move: gradient histograms of images, or else the samples.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :return: a module from samples, shape (n, *input_shape), to logits, shape (n, nb_classes).
    """
    if len(input_shape) != 3:
        return linear(input_shape, nb_classes)
    return nn.Sequential(GradientHistograms(), nn.Linear(_DIRECTIONS * _CELLS**2, nb_classes))


class GradientHistograms(nn.Module):
    """Of each image in grey, centred, sized and straightened by its own moments. It suits glyphs on a dark ground."""

    def forward(self, x: Tensor) -> Tensor:
        grey = functional.pad(_straightened(x.mean(1, keepdim=True))[:, 0], (1, 1, 1, 1))
        down, right = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
        angles = torch.arange(_DIRECTIONS).to(x)[:, None, None] * (2 * math.pi / _DIRECTIONS)
        length = (down**2 + right**2 + 1e-8).sqrt()[:, None]
        cosine = (down[:, None] / length * angles.sin() + right[:, None] / length * angles.cos()).relu()
        strength = length * cosine.square().square().square()
        places, cells = ((torch.arange(count).to(x) + 0.5) / count for count in (_SIDE, _CELLS))
        window = torch.exp(-0.5 * ((places[:, None] - cells) / _WINDOW) ** 2)
        return ((window.T @ (strength @ window)).flatten(1) + 1e-3).sqrt()


def _straightened(grey: Tensor) -> Tensor:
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
    grid = functional.affine_grid(transform, [len(grey), 1, _SIDE, _SIDE], align_corners=False)
    return functional.grid_sample(grey, grid, align_corners=False)
