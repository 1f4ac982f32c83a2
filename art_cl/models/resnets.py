"""Residual networks."""

from torch import nn

from art_cl.errors import check_count
from art_cl.models.small import Shape, channels_of


def resnet18(input_shape: Shape, nb_classes: int) -> nn.Module:
    """torchvision's, untrained. Images up to 64 pixels get the usual stem that does not shrink them.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :return: a module from samples, shape `(n, *input_shape)`, to logits, shape (n, nb_classes).
    """
    from torchvision import models

    channels = channels_of(input_shape)
    model = models.resnet18(num_classes=nb_classes)
    if max(input_shape[1:]) <= 64:
        model.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        model.maxpool = nn.Identity()
    else:
        model.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return model


def slim_resnet18(input_shape: Shape, nb_classes: int, width: int = 20) -> nn.Module:
    """The narrow ResNet-18 of the continual-learning papers (Lopez-Paz and Ranzato, 2017); BrainWash's has width 32.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :param width: channels of the first stage.
    :return: a module from samples, shape `(n, *input_shape)`, to logits, shape (n, nb_classes).
    """
    from torchvision.models.resnet import BasicBlock

    def convolution(inputs: int, outputs: int, side: int, stride: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs))

    check_count("width", width, most=256)
    layers = [convolution(channels_of(input_shape), width, 3, 1), nn.ReLU()]
    layers += [BasicBlock(width, width), BasicBlock(width, width)]
    for size in (width, 2 * width, 4 * width):
        layers += [BasicBlock(size, 2 * size, 2, convolution(size, 2 * size, 1, 2)), BasicBlock(2 * size, 2 * size)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, nb_classes))
