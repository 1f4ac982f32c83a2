"""The engine for the common case: a ReLU MLP under Adam, with a quadratic penalty or replay.

It has a written-out backward pass into fixed buffers and one compiled update, and trains many runs as one stack.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from art_cl.torch_internals import copy_each_, has_hooks
from art_cl.training import perceptrons
from art_cl.training.anatomy import stepped_weights
from art_cl.training.batches import Batches
from art_cl.training.graphs import repeat
from art_cl.training.learner import Learner, Quadratic
from art_cl.training.network import Labelled, Network
from art_cl.training.perceptrons import Pass, stacked, working_type
from art_cl.training.stacking import in_stack

MIN_WEIGHTS = 100_000  # below this, one run does not repay compiling the kernel
_VALUES_AT_ONCE = {"cpu": 2**22, "cuda": 2**26}  # of samples that are laid out in the order of the steps


class _Held(NamedTuple):
    """All that is kept about one weight, in the order in which the kernels take it."""

    weight: Tensor
    mean: Tensor
    square: Tensor
    path: Tensor | None
    importance: Tensor | None
    anchor: Tensor | None


class _Job(NamedTuple):
    """One run's next steps. `x` and `y` have an axis for the steps, and `settings` one for the weights before it."""

    network: Network
    held: list[_Held]
    settings: np.ndarray
    x: Tensor
    y: Tensor
    batch_size: int


def pays(network: Network) -> bool:
    return sum(weight.numel() for weight in network.weights.values()) >= MIN_WEIGHTS


def obstacle(network: Network, learner: Learner, optimizer: Optimizer) -> str | None:
    """What this engine lacks to compute exactly what is asked for, if anything."""
    if lacking := perceptrons.obstacle(network):
        return lacking
    if not (network.device.type == "cpu" or (network.device.type == "cuda" and _has_triton(network.device))):
        return "a CPU, or a CUDA device with Triton and a C compiler"
    if not _is_plain_adam(optimizer, network):
        return "Adam without weight decay or hooks"
    return None if learner.is_quadratic else "a learner that is one quadratic penalty, replay, or both"


@torch.no_grad()
def train_epoch(network: Network, learner: Learner, optimizer: Optimizer, batches: Batches) -> tuple[Tensor, None]:
    learner.before_step(network)
    penalty, total = learner.quadratic(), torch.zeros((), device=network.device)
    held = [_held(name, weight, optimizer, penalty) for name, weight in network.weights.items()]
    for size, (x, y) in _laid_out(network, batches, penalty):
        settings = _next_settings(network, optimizer, penalty.strength, len(x))
        shapes = tuple(part is not None and part.shape for one in held for part in one)
        shape = shapes, x.shape, x.dtype, size, network.heads, network.device
        total += in_stack(_train, shape, _Job(network, held, settings, x, y, size))
    return total, None


def _laid_out(network: Network, batches: Batches, penalty: Quadratic) -> Iterator[tuple[int, Labelled]]:
    """Runs of equal batches: their size, and their samples and probabilities, any remembered ones included."""

    def with_remembered(x: Tensor, y: Tensor) -> Labelled:
        x_kept, y_kept = penalty.replay(len(x)) if penalty.replay else (x[:0], y[:0])
        return torch.cat([x, x_kept]), torch.cat([network.target(y), network.target(y_kept)])

    for order in batches.runs(_VALUES_AT_ONCE[network.device.type]):
        steps, size = order.shape
        if penalty.replay or batches.augment:  # step by step, so as to draw what the other engines draw
            x, y = map(torch.cat, zip(*(with_remembered(*batches.rows(one)) for one in order), strict=True))
        else:
            x, y = batches.rows(order.flatten())
            y = network.target(y)
        yield size, (x.flatten(1).to(working_type(network)).unflatten(0, (steps, -1)), y.unflatten(0, (steps, -1)))


@torch.no_grad()
def _train(jobs: Sequence[_Job]) -> Sequence[Tensor]:
    """Take the steps of all jobs at once. Returns the summed loss of each."""
    network, size = jobs[0].network, jobs[0].batch_size
    stacks = [_stack_of(members) for members in zip(*(job.held for job in jobs), strict=True)]
    x, y = stacked([job.x for job in jobs]), stacked([job.y for job in jobs])
    settings = torch.as_tensor(np.stack([job.settings for job in jobs], axis=2), device=network.device)
    working = [stack.weight.to(x.dtype) for stack in stacks]
    gradients = [torch.empty_like(weight) for weight in working]
    position, losses = torch.zeros(1, dtype=torch.int64, device=network.device), torch.zeros_like(y[:, 0])
    updates = [
        _updater(network.device)(*stack, gradient, rounded if network.bfloat16 else None, table, position)
        for stack, gradient, rounded, table in zip(stacks, gradients, working, settings, strict=True)
    ]

    def step() -> None:
        rows, labels = (part.index_select(1, position)[:, 0] for part in (x, y))
        passed = Pass(network, working, rows, labels, size)
        passed.weight_gradients(into=gradients)
        losses.addcmul_(passed.log_p, labels)
        for update in updates:
            update()
        position.add_(1)

    repeat(step, x.shape[1], network.device)
    if len(jobs) > 1:
        _hand_back(stacks, jobs)
    return (losses.sum((1, 2)) / -size).unbind()


def _stack_of(members: Sequence[_Held]) -> _Held:
    return _Held._make(None if parts[0] is None else stacked(parts) for parts in zip(*members, strict=True))


def _hand_back(stacks: list[_Held], jobs: Sequence[_Job]) -> None:
    pairs = [
        (own, part[member])
        for member, job in enumerate(jobs)
        for held, stack in zip(job.held, stacks, strict=True)
        for own, part in zip(held[:4], stack[:4], strict=True)
        if part is not None
    ]
    owns, parts = zip(*pairs, strict=True)
    copy_each_(owns, parts)


def _held(name: str, weight: Tensor, optimizer: Optimizer, penalty: Quadratic) -> _Held:
    state = optimizer.state[weight]
    if not state:
        group = optimizer.param_groups[0]
        step = torch.zeros((), device=weight.device if group["fused"] or group["capturable"] else "cpu")
        state.update(step=step, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
    remembered = penalty.path.get(name), penalty.importance.get(name), penalty.anchor.get(name)
    return _Held(weight, state["exp_avg"], state["exp_avg_sq"], *remembered)


def _next_settings(network: Network, optimizer: Optimizer, strength: float, steps: int) -> np.ndarray:
    """Count so many steps, and give the kernels' six settings for each weight and step."""
    counters = [optimizer.state[weight]["step"] for weight in network.weights.values()]
    numbers = np.add.outer(torch.stack(counters).tolist(), np.arange(1, steps + 1))
    for counter in counters:
        counter.add_(steps)
    group = optimizer.param_groups[0]
    beta1, beta2 = map(float, group["betas"])
    step_size, square_scale = float(group["lr"]) / (1 - beta1**numbers), (1 - beta2**numbers) ** -0.5
    settings = np.broadcast_arrays(strength, 1 - beta1, 1 - beta2, step_size, square_scale, group["eps"])
    return np.stack(settings, axis=2, dtype=np.float32)


def _updater(device: torch.device) -> Callable[..., Callable[[], object]]:
    """Either compiler takes a second to import."""
    if device.type == "cuda":
        from art_cl.training.engines import cuda_update

        return cuda_update.updater
    from art_cl.training.engines import cpu_update

    return cpu_update.updater


def _has_triton(device: torch.device) -> bool:
    is_installed = find_spec("triton") and (shutil.which("gcc") or shutil.which("clang"))
    return bool(is_installed) and torch.cuda.get_device_capability(device)[0] >= 8


def _is_plain_adam(optimizer: Optimizer, network: Network) -> bool:
    group, *others = optimizer.param_groups
    if type(optimizer) is not Adam or others or "step" in vars(optimizer):  # torch's schedulers wrap `step`
        return False
    is_plain = not (group["weight_decay"] or group["amsgrad"] or group["maximize"] or has_hooks(optimizer))
    return is_plain and stepped_weights(optimizer) == set(network.weights.values())
