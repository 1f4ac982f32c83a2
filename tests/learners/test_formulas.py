"""Each learner's effect on the gradient against its written formula."""

import copy

import pytest
import torch
from torch.nn import functional

from art_cl.learners import AGEM, DERPP, EWC, L2, LwF, OnlineEWC, Replay
from art_cl.learners.ewc import fisher_diagonal
from helpers import make_network, tensors


def wander(network):
    for weight in network.weights.values():
        weight.data += 0.1 * torch.randn_like(weight)


def gradient_of(network, loss):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, [*network.weights.values()])])


def adjusted_gradient(network, learner, x):
    with torch.no_grad():
        learner.adjust_gradients(network, x)
    return torch.cat([weight.grad.flatten() for weight in network.weights.values()])


FORMULAS = {
    EWC: lambda w, fishers, anchors: sum((f * (w - a) ** 2).sum() for f, a in zip(fishers, anchors, strict=True)),
    OnlineEWC: lambda w, fishers, anchors: (sum(fishers) * (w - anchors[-1]) ** 2).sum(),
    L2: lambda w, fishers, anchors: ((w - anchors[-1]) ** 2).sum(),
}


@pytest.mark.parametrize("kind", FORMULAS)
def test_penalty_after_three_tasks(kind):
    network, learner, fishers, anchors = make_network(), kind(strength=7), [], []
    for seed in range(3):
        x, y = tensors(seed=seed)
        learner.end_task(network, x, y)
        fishers.append(fisher_diagonal(network, x))
        anchors.append(network.snapshot())
        wander(network)
    written = sum(
        FORMULAS[kind](w, [f[n] for f in fishers], [a[n] for a in anchors]) for n, w in network.weights.items()
    )
    torch.testing.assert_close(adjusted_gradient(network, learner, x), gradient_of(network, 7 / 2 * written))


def test_lwf_distils_from_the_last_tasks_model():
    network, learner, (x, y) = make_network("cnn"), LwF(strength=3, temperature=2), tensors()
    learner.end_task(network, x, y)
    old = (copy.deepcopy(network.model).eval()(x) / 2).softmax(1)
    wander(network)
    output = network(x)  # in training mode, which also moves the BatchNorm statistics
    written = 3 * 4 * (old * (old.log() - (output / 2).log_softmax(1))).sum(1).mean()
    torch.testing.assert_close(learner.extra_loss(network, x, output), written)


def test_replay_and_derpp_on_a_memory_of_one_sample():
    network, (x, y), replay, derpp = make_network(), tensors(1), Replay(1), DERPP(1, alpha=0.3, beta=2)
    (replay + derpp).end_task(network, x, y)
    logits = network(x).detach()
    wander(network)
    loss = functional.cross_entropy(network(x), y)
    torch.testing.assert_close(replay.extra_loss(network, x, None), loss)
    torch.testing.assert_close(
        derpp.extra_loss(network, x, None), 0.3 * (network(x) - logits).square().mean() + 2 * loss
    )


@pytest.mark.parametrize("conflicting", [False, True])
def test_agem_projects_only_a_conflicting_gradient(conflicting):
    network, learner, (x, y) = make_network(), AGEM(1), tensors(1)
    learner.end_task(network, x, y)
    memory = gradient_of(network, network.loss(network(x), y))
    new = gradient_of(network, network.loss(network(x), y + conflicting))
    assert (new @ memory < 0) == conflicting
    network.loss(network(x), y + conflicting).backward()
    expected = new - (new @ memory) / (memory @ memory) * memory if conflicting else new
    torch.testing.assert_close(adjusted_gradient(network, learner, x), expected)


def test_the_reservoir_is_uniform_over_all_samples_seen():
    network, learner = make_network(), Replay(400)
    for task, size in enumerate((1000, 3000)):
        learner.end_task(network, torch.full((size, 1), task), torch.zeros(size, dtype=torch.int64))
    assert len(learner.kept["x"]) == 400
    assert learner.kept["x"].float().mean() == pytest.approx(0.75, abs=0.07)
