"""Ways to take an epoch's steps. All compute the same; the tests hold each against `autograd`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from torch import Tensor
from torch.optim import Optimizer

from art_cl.errors import InputError
from art_cl.training.engines import autograd, fused
from art_cl.training.learner import Learner
from art_cl.training.network import Labelled, Network


class Engine(NamedTuple):
    """`train_epoch` takes one step a batch, without waiting for the device, and returns the summed loss."""

    name: str
    train_epoch: Callable[[Network, Learner, Optimizer, Iterable[Labelled]], Tensor]


ENGINES = ("auto", "autograd", "fused")


def choose_engine(name: str, network: Network, learner: Learner, optimizer: Optimizer) -> Engine:
    """The engine of that name, or for `auto` the fastest that can do the work."""
    if name == "autograd" or (name == "auto" and not fused.pays(network)):
        return Engine("autograd", autograd.train_epoch)
    obstacle = fused.obstacle(network, learner, optimizer)
    if obstacle is None:
        return Engine("fused", fused.train_epoch)
    if name == "fused":
        raise InputError(f"The fused engine needs {obstacle}; use the engine auto or autograd.")
    return Engine("autograd", autograd.train_epoch)
