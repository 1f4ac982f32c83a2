"""Each importance against a slow loop over samples or steps."""

import pytest
import torch

from art_cl.learners import MAS, SI, OnlineEWC
from art_cl.learners.ewc import fisher_diagonal
from art_cl.training.batches import Batches
from art_cl.training.engines.autograd import train_epoch
from helpers import MODELS, make_network, tensors


def row_by_row(network, x, score, size):
    network.model.eval()
    weights = list(network.weights.values())
    each = [torch.autograd.grad(score(network.model(row[None])), weights, materialize_grads=True) for row in x]
    return {name: torch.stack([size(row[i]) for row in each]).mean(0) for i, name in enumerate(network.weights)}


def log_likelihood(logits):
    return -torch.nn.functional.cross_entropy(logits, logits.argmax(1))


@pytest.mark.parametrize("model", MODELS)
def test_fisher_is_the_mean_of_squared_sample_gradients(model):
    network, (x, _) = make_network(model), tensors()
    torch.testing.assert_close(
        fisher_diagonal(network, x), row_by_row(network, x, log_likelihood, torch.square), rtol=1e-7, atol=1e-14
    )


def test_fisher_sums_over_blocks_of_samples():
    network, (x, _) = make_network(), tensors(230)
    torch.testing.assert_close(fisher_diagonal(network, x), row_by_row(network, x, log_likelihood, torch.square))


@pytest.mark.parametrize("model", MODELS)
def test_mas_is_the_mean_size_of_sample_gradients(model):
    network, learner, (x, y) = make_network(model), MAS(), tensors()
    learner.end_task(network, x, y)
    torch.testing.assert_close(learner.importance, row_by_row(network, x, lambda z: z.square().sum(), torch.abs))


def test_online_ewc_decays_the_old_fisher():
    network, learner = make_network(), OnlineEWC(gamma=0.25)
    tasks = [tensors(seed=seed) for seed in (0, 1)]
    for x, y in tasks:
        learner.end_task(network, x, y)
    old, new = (fisher_diagonal(network, x) for x, _ in tasks)
    torch.testing.assert_close(learner.importance, {name: 0.25 * old[name] + new[name] for name in old})


def test_si_follows_the_written_path_integral_with_the_penalty_in_the_gradient():
    network, learner, strength, lr = make_network(), SI(strength=3), 3, 0.1
    slow = {name: weight.clone().requires_grad_() for name, weight in network.snapshot().items()}
    omega = {name: torch.zeros_like(weight) for name, weight in slow.items()}
    optimizer, batches = torch.optim.SGD(network.model.parameters(), lr), list(torch.arange(12).split(4))
    for seed in range(3):
        x, y = tensors(seed=seed)
        learner.adapt(network)
        train_epoch(network, learner, optimizer, Batches(x, y, [torch.arange(len(x))[batch] for batch in batches]))
        learner.end_task(network, x, y)

        start, path = {name: weight.detach().clone() for name, weight in slow.items()}, dict.fromkeys(slow, 0)
        for batch in batches:
            penalty = strength * sum((omega[name] * (slow[name] - start[name]) ** 2).sum() for name in slow)
            gradients = torch.autograd.grad(network.loss(network(x[batch], slow), y[batch]) + penalty, [*slow.values()])
            for name, gradient in zip(slow, gradients, strict=True):
                slow[name].data -= lr * gradient
                path[name] += lr * gradient**2
        omega = {name: omega[name] + path[name] / ((slow[name].detach() - start[name]) ** 2 + 0.01) for name in slow}
    torch.testing.assert_close(learner.importance, {name: 2 * value for name, value in omega.items()})
    torch.testing.assert_close(network.weights, slow)
