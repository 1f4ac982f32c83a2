"""The built-in models. Each is a function of one row's shape, channels first, and the number of classes."""

from art_cl.models.resnets import resnet18
from art_cl.models.small import cnn, mlp

__all__ = ["cnn", "mlp", "resnet18"]
