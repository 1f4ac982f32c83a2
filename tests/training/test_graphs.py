"""CUDA graphs repeat what the plain steps do, and are not used where they would not."""

import random

import numpy as np
import pytest
import torch
from torch import nn

from art_cl import AttackSpec, run_attack
from art_cl.attacks import TaskTargetedPoisoningAttack
from art_cl.errors import InputError
from art_cl.learners import SI
from art_cl.training import graphs
from art_cl.training.recipe import random_shift
from art_cl.training.stacking import run_stacked
from helpers import LEARNERS, MODELS, flat_weights, learner_called, make_classifier, rows


class Counting(nn.Identity):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * min(1, self.calls / 50)


class Skipping(nn.Identity):
    def forward(self, x):
        return x * (random.random() < 0.9)


class Branching(nn.Identity):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(("layer", "changes"), [(Counting, True), (Skipping, True), (nn.ReLU, False)])
def test_state_on_the_host_is_seen(layer, changes):
    layer = layer()
    before = graphs.host_state([layer])
    layer(torch.ones(2))
    assert (graphs.host_state([layer]) != before) == changes


def test_a_learner_with_hooks_of_its_own_must_declare_itself():
    class Own(SI):
        def after_step(self, network):
            pass

    class Declared(Own):
        capturable = True

    assert [one.can_be_captured for one in (Own(), Own() + SI(), Declared(), Declared() + SI())] == [0, 0, 1, 1]
    with pytest.raises(InputError, match="needs a CUDA device"):
        make_classifier(engine="graph").fit(*rows())


def moved(engine, name="si", scenario="domain", **options):
    classifier = make_classifier(learner_called(name), device="cuda", engine=engine, scenario=scenario, **options)
    start = flat_weights(classifier)
    for seed in range(2):
        x, y = rows(70, seed)
        classifier.fit_task(x, y if scenario == "domain" else y % 3 + 3 * seed, batch_size=8, nb_epochs=2)
    assert classifier.history.engine == engine
    return flat_weights(classifier) - start


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("engine", "options"),
    [
        *(("graph", {"name": name, "model": "cnn", "scenario": "task"}) for name in LEARNERS),
        *(("graph", {"model": model}) for model in MODELS if model != "lstm"),
        ("graph", {"model": "cnn", "optimizer": torch.optim.SGD, "augment": random_shift, "precision": "bfloat16"}),
        *(("fused", {"name": name, "scenario": "class"}) for name in ("si", "ewc+replay", "none")),
        ("fused", {"precision": "bfloat16"}),
    ],
)
def test_gpu_engines_agree_with_autograd(engine, options):
    fast, plain = moved(engine, **options), moved("autograd", **options)
    assert (fast - plain).norm() < (0.1 if "precision" in options else 0.01) * plain.norm()


@pytest.mark.gpu
def test_gpu_stacks_agree_with_single_runs():
    works = [lambda lr=lr: moved("fused", lr=lr) for lr in (1e-3, 2e-3, 3e-3)]
    torch.testing.assert_close(run_stacked(works), [work() for work in works], rtol=1e-2, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("layer", [Counting, Skipping, Branching])
def test_gpu_models_that_cannot_be_captured_take_autograd_and_say_so(layer):
    classifier = make_classifier(model=nn.Sequential(layer(), MODELS["mlp"]()), device="cuda")
    classifier.fit(*rows(), 4, 1)
    assert classifier.history.engine == "autograd"
    classifier.set_params(engine="graph")
    with pytest.raises(InputError, match="The graph engine needs a step that"):
        classifier.fit(*rows(), 4, 1)


@pytest.mark.gpu
@pytest.mark.parametrize("model", MODELS)
def test_gpu_crafting_in_a_graph_gives_the_same_poison(model, monkeypatch):
    classifier = make_classifier(model=model, device="cuda")
    attack = TaskTargetedPoisoningAttack(classifier, *rows(), 1, max_iter=8, batch_size=20, seed=0)
    captured, _ = attack.poison(*rows(seed=1))
    assert attack.in_graph or model == "lstm"
    monkeypatch.setattr(graphs, "LEAST_STEPS", 100)
    assert np.isclose(captured, attack.poison(*rows(seed=1))[0], atol=1e-5).mean() > 0.97


@pytest.mark.gpu
@pytest.mark.parametrize(("model", "engine"), [("mlp", "fused"), ("cnn", "graph")])
def test_gpu_runs_record_their_engine(model, engine):
    result = run_attack(AttackSpec(device="cuda", model=model, attack="auto", epochs=3, seeds=2, defence="seal"))
    assert result["engine"] == engine
    assert result.summary["arms"]["defended"]["target"]["mean"] > 0.6
