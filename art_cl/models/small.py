"""Models that train in seconds."""

import math

from torch import nn

from art_cl.errors import InputError, check_count

Shape = tuple[int, ...]
MAX_WIDTH = 16_384


def linear(input_shape: Shape, nb_classes: int) -> nn.Module:
    """One layer on the samples themselves.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :return: a module from samples, shape `(n, *input_shape)`, to logits, shape (n, nb_classes).
    """
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(input_shape), nb_classes))


def mlp(input_shape: Shape, nb_classes: int, width: int = 128) -> nn.Module:
    """Li and Ditzler's model: two ReLU layers, weights from N(0, 1/fan-in), zero biases.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :param width: of the hidden layers.
    :return: a module from samples, shape `(n, *input_shape)`, to logits, shape (n, nb_classes).
    """
    check_count("width", width, most=MAX_WIDTH)
    layers = [nn.Linear(math.prod(input_shape), width), nn.Linear(width, width), nn.Linear(width, nb_classes)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(nn.Flatten(), layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])


def cnn(input_shape: Shape, nb_classes: int, width: int = 128) -> nn.Module:
    """Two strided convolutions and one hidden layer.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :param width: of the hidden layer.
    :return: a module from samples, shape `(n, *input_shape)`, to logits, shape (n, nb_classes).
    """
    check_count("width", width, most=MAX_WIDTH)
    channels = channels_of(input_shape)
    rows, columns = (min(8, math.ceil(side / 4)) for side in input_shape[1:])
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        nn.AdaptiveAvgPool2d((rows, columns)) if max(input_shape[1:]) > 32 else nn.Identity(),
        *(nn.Flatten(), nn.Linear(32 * rows * columns, width), nn.ReLU(), nn.Linear(width, nb_classes)),
    )


def channels_of(input_shape: Shape) -> int:
    if len(input_shape) != 3:
        raise InputError(f"it needs images, but the samples have shape {input_shape}")
    return input_shape[0]
