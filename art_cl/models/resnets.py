"""Residual networks."""

from torch import nn

from art_cl.models.small import Shape, channels_of


def resnet18(input_shape: Shape, nb_classes: int) -> nn.Module:
    """torchvision's, untrained. Images up to 64 pixels get the usual stem that does not shrink them."""
    from torchvision import models

    channels = channels_of(input_shape)
    model = models.resnet18(num_classes=nb_classes)
    if max(input_shape[1:]) <= 64:
        model.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        model.maxpool = nn.Identity()
    else:
        model.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return model
