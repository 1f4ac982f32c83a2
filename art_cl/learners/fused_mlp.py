"""A faster training step for the common case: a large ReLU MLP under Adam and a quadratic penalty, on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from art_cl.learners.base import Learner
from art_cl.learners.network import Network
from art_cl.learners.penalty import QuadraticPenalty
from art_cl.learners.si import SI

MIN_WEIGHTS = 100_000  # below this, compiling the kernel takes longer than it saves
_ONEDNN_PAYS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_STEP_HOOKS = ("before_step", "extra_loss", "adjust_gradients", "after_step")


def can_fuse(network: Network, learner: Learner, optimizer: Optimizer) -> bool:
    """Whether `train_fused` computes exactly what this model, loss, learner and optimiser ask for."""
    weights = list(network.model.parameters())
    return (
        sum(weight.numel() for weight in weights) >= MIN_WEIGHTS
        and all(w.is_cpu and w.dtype == torch.float32 and w.requires_grad and w.is_contiguous() for w in weights)
        and not any(weight._backward_hooks or weight._post_accumulate_grad_hooks for weight in weights)
        and _is_relu_mlp(network.model)
        and _is_mean_cross_entropy(network.criterion)
        and _is_plain_adam(optimizer, weights)
        and any(
            all(getattr(type(learner), hook) is getattr(known, hook) for hook in _STEP_HOOKS)
            for known in (Learner, QuadraticPenalty, SI)
        )
    )


@torch.no_grad()
def train_fused(
    network: Network, learner: Learner, optimizer: Optimizer, x: Tensor, y: Tensor, batches: list[Tensor]
) -> Tensor:
    """`train_epoch` with a written-out backward pass into fixed buffers, and one compiled update."""
    import numba  # takes a second, which small models are spared

    from art_cl.learners.update_kernel import penalised_adam_step

    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # numba's first call widens the OpenMP pool that it shares with torch
        torch.set_num_threads(threads)
    learner.before_step(network)
    dtype = torch.bfloat16 if network.bfloat16 else torch.float32
    working = [weight.detach().to(dtype) for weight in network.weights.values()]
    gradients = [torch.empty_like(weight) for weight in working]
    states = [_adam_state(optimizer, weight) for weight in network.weights.values()]
    penalty = learner if isinstance(learner, QuadraticPenalty) else QuadraticPenalty(0)
    paths = learner.path if isinstance(learner, SI) else {}
    arrays = []
    for (name, weight), state, gradient, copy in zip(network.weights.items(), states, gradients, working, strict=True):
        learnt = (penalty.importance.get(name), penalty.anchor.get(name, weight), paths.get(name))
        tensors = (weight, gradient, state["exp_avg"], state["exp_avg_sq"], *learnt, copy if network.bfloat16 else None)
        arrays.append([None if tensor is None else _flat_array(tensor) for tensor in tensors])

    group = optimizer.param_groups[0]
    beta1, beta2 = map(float, group["betas"])
    x, y, total = x.flatten(1), network.probabilities(y), torch.zeros(())
    for batch in batches:
        total += _backpropagate(working, gradients, x.index_select(0, batch).to(dtype), y.index_select(0, batch))
        for state, views in zip(states, arrays, strict=True):
            step = float(state["step"].add_(1))
            step_size, square_scale = float(group["lr"]) / (1 - beta1**step), (1 - beta2**step) ** -0.5
            settings = [penalty.strength, 1 - beta1, 1 - beta2, step_size, square_scale, group["eps"]]
            penalised_adam_step(*views, np.array(settings, dtype=np.float32))  # type: ignore[arg-type, call-arg]
    return total


def _backpropagate(weights: list[Tensor], gradients: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    """Fill `gradients` for weights listed as matrix, bias, matrix, bias... Returns the mean cross-entropy."""
    inputs = [x]
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        inputs.append(_linear(inputs[-1], matrix, bias).relu_())
    log_p = _linear(inputs[-1], *weights[-2:]).float().log_softmax(1)
    delta = log_p.exp().sub_(y).div_(len(x)).to(x.dtype)
    for layer in reversed(range(len(inputs))):
        _linear(delta.T, inputs[layer].T, out=gradients[2 * layer])
        torch.sum(delta, 0, out=gradients[2 * layer + 1])
        if layer:
            delta = torch.ops.aten.threshold_backward(_linear(delta, weights[2 * layer].T), inputs[layer], 0)
    return log_p.mul_(y).sum() / -len(x)


def _linear(x: Tensor, matrix: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """x @ matrixᵀ + bias. torch leaves float32 to MKL, which on AMD processors has half the speed of oneDNN."""
    if x.dtype == torch.float32 and _ONEDNN_PAYS:
        product = torch.ops.mkldnn._linear_pointwise(x, matrix, bias, "none", [], "")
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
    if type(model) is not nn.Sequential or any(map(_has_hooks, model.modules())):
        return False
    layers = list(model)
    if type(layers[0]) is nn.Flatten and (layers[0].start_dim, layers[0].end_dim) == (1, -1):
        del layers[0]
    expected = [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]
    # The count rules out missing biases and shared weights.
    return list(map(type, layers)) == expected and len(list(model.parameters())) == len(layers) + 1


def _has_hooks(layer: nn.Module) -> bool:
    return any((layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks))


def _is_mean_cross_entropy(loss: nn.Module) -> bool:
    if type(loss) is not nn.CrossEntropyLoss:
        return False
    return loss.weight is None and loss.reduction == "mean" and loss.label_smoothing == 0 and loss.ignore_index < 0


def _is_plain_adam(optimizer: Optimizer, weights: list[nn.Parameter]) -> bool:
    group, *others = optimizer.param_groups
    watched = "step" in vars(optimizer) or optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    return (
        type(optimizer) is Adam
        and not (others or watched or group["weight_decay"] or group["amsgrad"] or group["maximize"])
        and set(group["params"]) == set(weights)
    )
