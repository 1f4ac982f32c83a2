"""The engine for the common case: a ReLU MLP under Adam, with a quadratic penalty or replay, on a CPU.

It has a written-out backward pass into fixed buffers, and one compiled update.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from art_cl.torch_internals import has_hooks, onednn_linear
from art_cl.training.anatomy import stepped_weights
from art_cl.training.learner import Learner, Quadratic
from art_cl.training.network import Labelled, Network

MIN_WEIGHTS = 100_000  # below this, compiling the kernel takes longer than it saves
_ONEDNN_PAYS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def pays(network: Network) -> bool:
    return sum(weight.numel() for weight in network.weights.values()) >= MIN_WEIGHTS


def obstacle(network: Network, learner: Learner, optimizer: Optimizer) -> str | None:
    """What this engine lacks to compute exactly what is asked for, if anything."""
    weights = list(network.model.parameters())
    if not _is_relu_mlp(network.model):
        return "a plain stack of linear and ReLU layers"
    if not all(w.is_cpu and w.dtype == torch.float32 and w.requires_grad and w.is_contiguous() for w in weights):
        return "trainable float32 weights on a CPU"
    if any(map(has_hooks, network.model.modules())) or any(map(has_hooks, weights)) or has_hooks(optimizer):
        return "a model and an optimiser without hooks"
    if not _is_mean_cross_entropy(network.criterion):
        return "plain cross-entropy"
    if not _is_plain_adam(optimizer, weights):
        return "Adam without weight decay"
    return None if learner.is_quadratic else "a learner that is one quadratic penalty, replay, or both"


@torch.no_grad()
def train_epoch(network: Network, learner: Learner, optimizer: Optimizer, batches: Iterable[Labelled]) -> Tensor:
    from art_cl.training.engines.update_kernel import penalised_adam_step, use_threads  # numba takes a second

    use_threads()
    learner.before_step(network)
    penalty, dtype = learner.quadratic(), torch.bfloat16 if network.bfloat16 else torch.float32
    working = [weight.detach().to(dtype) for weight in network.weights.values()]
    gradients = [torch.empty_like(weight) for weight in working]
    states = [_adam_state(optimizer, weight) for weight in network.weights.values()]
    arguments = [
        _kernel_arrays(network, penalty, *layer)
        for layer in zip(network.weights, gradients, states, working, strict=True)
    ]
    group, total = optimizer.param_groups[0], torch.zeros(())
    beta1, beta2 = map(float, group["betas"])
    for x, y in batches:
        size, y = len(x), network.target(y)
        if penalty.replay:
            x_kept, y_kept = penalty.replay(size)
            x, y = torch.cat([x, x_kept]), torch.cat([y, network.target(y_kept)])
        total += _backpropagate(network, working, gradients, (x.flatten(1).to(dtype), y), size)
        for state, arrays in zip(states, arguments, strict=True):
            step = float(state["step"].add_(1))
            step_size = float(group["lr"]) / (1 - beta1**step)
            square_scale = (1 - beta2**step) ** -0.5
            settings = [penalty.strength, 1 - beta1, 1 - beta2, step_size, square_scale, group["eps"]]
            penalised_adam_step(*arrays, np.array(settings, dtype=np.float32))
    return total


def _kernel_arrays(
    network: Network, penalty: Quadratic, name: str, gradient: Tensor, state: dict[str, Tensor], working: Tensor
) -> list[np.ndarray | None]:
    weight = network.weights[name]
    remembered = penalty.importance.get(name), penalty.anchor.get(name, weight), penalty.path.get(name)
    rounded = working if network.bfloat16 else None
    tensors = weight, gradient, state["exp_avg"], state["exp_avg_sq"], *remembered, rounded
    return [None if tensor is None else _flat_array(tensor) for tensor in tensors]


def _backpropagate(
    network: Network, weights: list[Tensor], gradients: list[Tensor], rows: Labelled, size: int
) -> Tensor:
    """Fill `gradients` for weights listed as matrix, bias, matrix, bias... Returns the cross-entropy over `size`."""
    x, y = rows
    inputs = [x]
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        inputs.append(_linear(inputs[-1], matrix, bias).relu_())
    log_p = network.within_head(_linear(inputs[-1], *weights[-2:]).float(), y).log_softmax(1)
    delta = log_p.exp().sub_(y).div_(size).to(x.dtype)
    for layer in reversed(range(len(inputs))):
        _linear(delta.T, inputs[layer].T, out=gradients[2 * layer])
        torch.sum(delta, 0, out=gradients[2 * layer + 1])
        if layer:
            delta = torch.ops.aten.threshold_backward(_linear(delta, weights[2 * layer].T), inputs[layer], 0)
    return log_p.mul_(y).sum() / -size


def _linear(x: Tensor, matrix: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """x @ matrixᵀ + bias. torch leaves float32 to MKL, which on AMD processors has half the speed of oneDNN."""
    if x.dtype == torch.float32 and _ONEDNN_PAYS:
        product = onednn_linear(x, matrix, bias)
        return product if out is None else out.copy_(product)
    return torch.mm(x, matrix.T, out=out) if bias is None else torch.addmm(bias, x, matrix.T)


def _flat_array(tensor: Tensor) -> np.ndarray:
    flat = tensor.detach().view(-1)
    return (flat.view(torch.uint16) if flat.dtype == torch.bfloat16 else flat).numpy()


def _adam_state(optimizer: Optimizer, weight: Tensor) -> dict[str, Tensor]:
    state = optimizer.state[weight]
    if not state:
        state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
    return state


def _is_relu_mlp(model: nn.Module) -> bool:
    if type(model) is not nn.Sequential:
        return False
    layers = list(model)
    if type(layers[0]) is nn.Flatten and (layers[0].start_dim, layers[0].end_dim) == (1, -1):
        del layers[0]
    expected = [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]
    # The count rules out missing biases and shared weights.
    return list(map(type, layers)) == expected and len(list(model.parameters())) == len(layers) + 1


def _is_mean_cross_entropy(loss: nn.Module) -> bool:
    if type(loss) is not nn.CrossEntropyLoss:
        return False
    return loss.weight is None and loss.reduction == "mean" and loss.label_smoothing == 0 and loss.ignore_index < 0


def _is_plain_adam(optimizer: Optimizer, weights: list[nn.Parameter]) -> bool:
    group, *others = optimizer.param_groups
    if type(optimizer) is not Adam or others or "step" in vars(optimizer):  # torch's schedulers wrap `step`
        return False
    is_plain = not (group["weight_decay"] or group["amsgrad"] or group["maximize"])
    return is_plain and stepped_weights(optimizer) == set(weights)
