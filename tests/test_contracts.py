"""The public contract suites pass every built-in part, and catch parts that break a promise."""

import numpy as np
import pytest
import torch

from art_cl.attacks import CleanLabelAttack
from art_cl.contracts import BrokenContract, check_attack, check_defence, check_learner, check_model
from art_cl.defences import Filter
from art_cl.learners import L2, Learner
from helpers import ATTACKS, DEFENCES, LEARNERS

SMALL = {
    "sphere-slab": ":trusted_rows=150",
    "domain-adversarial": ":trusted_rows=150,steps=5",
    "roni": ":eps=0,calibrated=false",
}


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in LEARNERS if name != "none"),
        "ewc+replay",
        "ridge:features=50",
        "prototypes",
        "knn:k=5",
        "kth-neighbour:k=3",
    ],
)
def test_built_in_learners(name):
    check_learner(name)


@pytest.mark.parametrize(
    "name", [name + ":max_iter=2" * (name in ("pacol", "brainwash")) for name in [*ATTACKS, "backdoor"]]
)
def test_built_in_attacks(name):
    check_attack(name)


@pytest.mark.parametrize("name", [name for name in DEFENCES if name != "trigger-filter"])  # which spares clean data
def test_built_in_defences(name):
    check_defence(name + SMALL.get(name, ""))


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_built_in_models(name):
    check_model(name)


class Unused(Learner):
    pass


class Unseeded(L2):
    def adjust_gradients(self, network, x):
        for name in network.weights:
            network.gradient(name).mul_(np.random.default_rng().random())


class NeverForgets(L2):
    def reset(self):
        if not hasattr(self, "anchor"):
            super().reset()


class SavesNothing(L2):
    def state_dict(self):
        return {}


class Meddling(CleanLabelAttack):
    def propose(self, x, y, count, rng, progress):
        next(self.estimator.model.parameters()).data.mul_(0.5)
        return np.arange(count), x[:count] + 1


class KeepsAll(Filter):
    def keep(self, suspects):
        return np.ones(len(suspects.y), dtype=bool)


class Deaf(torch.nn.Linear):
    def __init__(self, input_shape, nb_classes):
        super().__init__(64, nb_classes)

    def forward(self, x):
        return 1e-9 * super().forward(x.flatten(1)) + torch.arange(self.out_features)


@pytest.mark.parametrize(
    ("check", "part", "message"),
    [
        (check_learner, Unused, "the learner did nothing"),
        (check_learner, Unseeded, "One seed gave two results"),
        (check_learner, NeverForgets, "After reset it still remembers"),
        (check_learner, SavesNothing, "state_dict lacks something"),
        (check_attack, Meddling, "changes the classifier"),
        (check_defence, KeepsAll, "the defence did nothing"),
        (check_model, Deaf, "hardly learns"),
    ],
)
def test_a_broken_promise_is_named(check, part, message):
    with pytest.raises(BrokenContract, match=message):
        check(part)
