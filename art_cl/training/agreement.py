"""A fast path is held against autograd the first time that this process uses it for some kind of work."""

from collections.abc import Callable, Hashable

from torch import Tensor

from art_cl.errors import RunError
from art_cl.training.network import Network
from art_cl.training.stacking import alone

# Wide, since Adam's first steps turn the rounding of a tiny gradient into a whole step. The tests are strict.
_MOST_APART = {False: 0.25, True: 0.5}
_checked: set[Hashable] = set()


def check_agrees(engine: str, work: Hashable, network: Network, outcome: Callable[[str], Tensor]) -> None:
    """`outcome(name)` does a little of the work with that engine, and changes nothing."""
    if engine == "autograd":
        return
    kind = engine, work, repr(network.model), network.bfloat16, network.device, network.heads.scenario
    if kind in _checked:
        return
    with alone():
        fast, plain = outcome(engine), outcome("autograd")
    if plain.isfinite().all() and not (fast - plain).norm() <= _MOST_APART[network.bfloat16] * plain.norm():
        raise RunError(f"The first steps of the {engine} engine differ from autograd's; use the engine autograd.")
    _checked.add(kind)
