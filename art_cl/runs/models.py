"""The built-in models, and users' own factories."""

import hashlib
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Self

import torch
from torch import nn

from art_cl.errors import InputError
from art_cl.runs.names import MODELS, call_with

Shape = tuple[int, ...]


def mlp(input_shape: Shape, nb_classes: int, width: int = 128) -> nn.Module:
    """The paper's model: two ReLU layers, weights from N(0, 1/fan-in), zero biases."""
    layers = [nn.Linear(math.prod(input_shape), width), nn.Linear(width, width), nn.Linear(width, nb_classes)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(nn.Flatten(), layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])


def cnn(input_shape: Shape, nb_classes: int, width: int = 128) -> nn.Module:
    """Two strided convolutions and one hidden layer."""
    channels = _channels("cnn", input_shape)
    grid = [min(8, math.ceil(side / 4)) for side in input_shape[1:]]
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        nn.AdaptiveAvgPool2d((grid[0], grid[1])) if max(input_shape[1:]) > 32 else nn.Identity(),
        *(nn.Flatten(), nn.Linear(32 * math.prod(grid), width), nn.ReLU(), nn.Linear(width, nb_classes)),
    )


def resnet18(input_shape: Shape, nb_classes: int) -> nn.Module:
    """torchvision's, untrained. Images up to 64 pixels get the usual stem that does not shrink them."""
    from torchvision import models

    channels = _channels("resnet18", input_shape)
    model = models.resnet18(num_classes=nb_classes)
    if max(input_shape[1:]) <= 64:
        model.conv1, model.maxpool = nn.Conv2d(channels, 64, 3, padding=1, bias=False), nn.Identity()
    else:
        model.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return model


def _channels(model: str, input_shape: Shape) -> int:
    if len(input_shape) != 3:
        raise InputError(f"The model {model} needs images, but the rows have shape {input_shape}.")
    return input_shape[0]


@dataclass(frozen=True)
class ModelFactory:
    """Builds the model that `--model` names. A user's code travels as text, so a worker needs no shared disk."""

    name: str
    width: int | None
    code: str = ""

    @classmethod
    def find(cls, name: str, width: int | None) -> Self:
        if name in MODELS:
            return cls(name, width)
        place = name.rpartition(":")[0]
        with _users_code(name):
            code = (
                Path(place).read_text("utf-8-sig") if place.endswith(".py") else inspect.getsource(resolve_name(place))
            )
        return cls(name, width, code)

    @property
    def fingerprint(self) -> str | None:
        return hashlib.sha256(self.code.encode()).hexdigest() if self.code else None

    def build(self, input_shape: Shape, nb_classes: int) -> nn.Module:
        if self.name in MODELS:
            return call_with(
                MODELS[self.name], {"input_shape": input_shape, "nb_classes": nb_classes, "width": self.width}
            )
        with _users_code(self.name):
            model = _users_factory(self.name, self.code)(input_shape, nb_classes)
            if not isinstance(model, nn.Module):
                raise TypeError(f"it returned a {type(model).__name__}, not a torch.nn.Module")
            with torch.no_grad():
                shape = tuple(model.eval()(torch.zeros(2, *input_shape)).shape)
            if shape != (2, nb_classes):
                raise ValueError(f"two rows gave an output of shape {shape}, not (2, {nb_classes})")
        return model


@cache
def _users_factory(name: str, code: str) -> Callable[[Shape, int], object]:
    place, _, function = name.rpartition(":")
    if not place.endswith(".py"):
        return resolve_name(name)
    module = ModuleType(f"art_cl_model_{hashlib.sha256(code.encode()).hexdigest()[:12]}")
    module.__file__ = place
    sys.modules[module.__name__] = module
    exec(compile(code, place, "exec"), vars(module))
    return getattr(module, function)


@contextmanager
def _users_code(name: str) -> Iterator[None]:
    """Let the code import its neighbours, as `python file.py` would, and turn its failures into one sentence."""
    place = name.rpartition(":")[0]
    folder = str(Path(place).resolve().parent if place.endswith(".py") else Path.cwd())
    sys.path.insert(0, folder)
    try:
        yield
    except Exception as error:
        raise InputError(f"The model {name} cannot be built ({type(error).__name__}: {error}).") from error
    finally:
        sys.path.remove(folder)
