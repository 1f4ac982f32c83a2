"""Ways to take an epoch's steps. All compute the same, and each is held against `autograd` before it is used."""

from torch import Tensor
from torch.optim import Optimizer

from art_cl.errors import InputError
from art_cl.training.batches import Batches
from art_cl.training.engines import autograd, fused, graph
from art_cl.training.learner import Learner
from art_cl.training.network import Network

_FASTER = {"fused": fused, "graph": graph}
ENGINES = ("auto", "autograd", *_FASTER)


def choose_engine(name: str, network: Network, learner: Learner, optimizer: Optimizer, stacks: bool = False) -> str:
    """That name, or for `auto` the fastest that can do the work. Where runs may form `stacks`, fusing always pays."""
    if name in _FASTER:
        check_unhindered(name, _FASTER[name].obstacle(network, learner, optimizer))
    if name != "auto":
        return name
    candidates = _FASTER if stacks or fused.pays(network) else ["graph"]
    return next((one for one in candidates if not _FASTER[one].obstacle(network, learner, optimizer)), "autograd")


def train_epoch(
    engine: str, network: Network, learner: Learner, optimizer: Optimizer, batches: Batches
) -> tuple[Tensor, str | None]:
    """One step a batch. Returns the summed loss, and what kept the steps out of a graph, if anything did."""
    return _FASTER.get(engine, autograd).train_epoch(network, learner, optimizer, batches)


def check_unhindered(name: str, lacking: str | None) -> None:
    if lacking and name != "auto":
        raise InputError(f"The {name} engine needs {lacking}; use the engine autograd.")
