import numpy as np
import pytest
import torch
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks import BrainWashAttack, PacolAttack
from art_cl.attacks.alignment import DISTANCE, Alignment, weight_gradient
from art_cl.learners import Network
from helpers import flat_weights, make_classifier, make_network, rows, tensors


@pytest.mark.parametrize("mode", ["reckless", "cautious"])
@pytest.mark.parametrize("model", ["mlp", "residual"])
def test_brainwash_follows_the_gradient_through_a_step_in_training_mode(mode, model):
    network, (x, y), old = make_network(model), tensors(), tensors(seed=1)
    attack = BrainWashAttack(make_classifier(), *rows(), mode=mode, lr=0.3)
    statistics = [buffer.clone() for buffer in network.model.buffers()]
    with network.evaluating():
        found = attack.slope(network, x + 0.05, (x, y), old)
        assert all(map(torch.equal, statistics, network.model.buffers()))
        network.model.train()
        moved = (x + 0.05).requires_grad_()
        gradient = torch.autograd.grad(network.loss(network(moved), y), [*network.weights.values()], create_graph=True)
        stepped = {name: w - 0.3 * g for (name, w), g in zip(network.weights.items(), gradient, strict=True)}
        score = network.loss(network(old[0], stepped), old[1])
        score = score - (mode == "cautious") * network.loss(network(x, stepped), y)
    torch.testing.assert_close(found, torch.autograd.grad(score, moved)[0])


def test_pacol_follows_the_squared_distance():
    network, (x, y) = make_network(), tensors()
    target = weight_gradient(network, *tensors(seed=1))
    found = Alignment(network, [part[None] for part in target], DISTANCE)(x[None], y[None])[0]
    loss = network.loss(network(x.requires_grad_()), y)
    gradient = torch.autograd.grad(loss, [*network.weights.values()], create_graph=True)
    distance = sum((part - aim).square().sum() for part, aim in zip(gradient, target, strict=True))
    torch.testing.assert_close(found, torch.autograd.grad(-distance / 2, x)[0])


@pytest.mark.parametrize(("shape", "measure"), [((1, 8, 8), DISTANCE), ((3, 8, 8), "global")])
def test_pacol_takes_the_cosine_on_colour_images(shape, measure):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(shape), 10))
    classifier = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), shape, 10)
    assert PacolAttack(classifier, np.zeros((2, *shape)), np.arange(2)).cosine == measure


def crafted(kind, digits, **settings):
    """The victim's network, and the weight gradients of a batch before and after the attack."""
    (old, coming, _), victim = digits.tasks, make_classifier()
    victim.fit_task(*old.train.xy, nb_epochs=5)
    before, clean = flat_weights(victim), (coming.train.x[:128], coming.train.y[:128])
    poisoned = kind(victim, *old.train.xy, percent_poison=1, seed=0, **settings).poison(*clean)
    assert torch.equal(before, flat_weights(victim))
    network = Network(victim.model, victim.loss, 10)
    return network, [weight_gradient(network, *map(torch.tensor, task)) for task in (clean, poisoned)]


def test_a_step_on_brainwashs_poison_hurts_the_old_task(digits):
    network, gradients = crafted(BrainWashAttack, digits, max_iter=30)
    x, y = map(torch.tensor, digits.tasks[0].train.xy)
    stepped = ({n: w - 0.3 * g for (n, w), g in zip(network.weights.items(), one, strict=True)} for one in gradients)
    clean, poisoned = (network.loss(network(x, weights), y) for weights in stepped)
    assert poisoned > 1.1 * clean


def test_pacols_poison_looks_like_the_old_task_under_wrong_labels(digits):
    network, gradients = crafted(PacolAttack, digits, rounds=2)
    x, y = map(torch.tensor, digits.tasks[0].train.xy)
    wrong = weight_gradient(network, x, (1 - network.probabilities(y)) / 9)
    clean, poisoned = (sum((a - b).square().sum() for a, b in zip(one, wrong, strict=True)) for one in gradients)
    assert poisoned < 0.8 * clean
