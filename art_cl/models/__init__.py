"""The built-in models. Each is a function of one sample's shape, channels first, and the number of classes."""

from art_cl.models.fixed_features import fixed
from art_cl.models.pretrained import hf, timm
from art_cl.models.resnets import resnet18, slim_resnet18
from art_cl.models.small import cnn, linear, mlp

__all__ = ["cnn", "fixed", "hf", "linear", "mlp", "resnet18", "slim_resnet18", "timm"]
