"""What every kind of continual model promises, in every scenario, directly and through ART's adapter."""

import copy
import itertools
from functools import cache

import numpy as np
import pytest
from art.attacks.evasion import FastGradientMethod

from art_cl import AttackSpec
from art_cl.attacks import RandomNoiseAttack
from art_cl.checkpoints import pack, unpack
from art_cl.estimators import ContinualClassifier
from art_cl.progress import silent
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.tasks import load_sequence

LEARNERS = {"plain": {"learner": "ewc+replay", "model": "mlp:width=32"}, "ridge": {"learner": "ridge:features=100"}}
LEARNERS["prototypes"] = {"learner": "prototypes"}
LEARNERS["knn"] = {"learner": "knn:k=7"}
ENSEMBLE = "deep-partition-ensemble:ensemble_size=3"
DEFENCES = {"": (), "ensemble": (ENSEMBLE,), "sealed": ("seal",), "sealed ensemble": (ENSEMBLE, "seal")}
DEFENCES["filtered and sealed"] = "feature-squeezing:bit_depth=4", "sphere-slab", "seal"
KINDS = list(itertools.product(LEARNERS, DEFENCES, ("domain", "task", "class")))
STEPS = {"batch_size": 32, "nb_epochs": 6, "drop_last": True}


@cache
def set_up(learner, defences, scenario):
    training = {"epochs": 6, "batch_size": 32, "lr": 0.01, "engine": "autograd", "device": "cpu"}
    cut = {"tasks": 2, "scenario": scenario, "train_rows": 300, "test_rows": 100}
    spec = AttackSpec(**LEARNERS[learner], defence=DEFENCES[defences], **training, **cut)
    data = load_sequence(spec, None, silent)
    config = ModelConfig.of(spec, spec.preset, data)
    model = config.build(seed=0)
    model.learn(data.tasks[0].train)
    return config, model, *data.tasks


@pytest.fixture(params=KINDS, ids=[" ".join(kind) for kind in KINDS])
def kind(request):
    """A configuration, its model after the first task, and both tasks."""
    config, model, first, second = set_up(*request.param)
    return config, model.fork(), first, second


def test_it_learns_and_keeps_to_its_heads_and_to_what_it_certified(kind):
    _, model, first, second = kind
    given, certified = second.train.x.copy(), model.certified(first.test)
    assert model.accuracy(first.test) > 0.8
    assert certified.any() == bool(model.seals)
    assert model.settled(*first.test.xy)[certified].all()
    assert np.isin(model.scores(second.test.x).argmax(1), first.train.y).all()
    before = model.unsealed.accuracy(second.test)
    model.learn(second.train)
    assert (model.tasks_seen, np.array_equal(given, second.train.x)) == (2, True)
    assert model.unsealed.accuracy(second.test, 2) > before + 0.2
    assert model.right(first.test)[certified].all()
    assert len(model.features(first.test.x)) == len(first.test)


def test_a_fork_and_a_stored_state_go_on_as_the_original_does(kind):
    config, model, first, second = kind
    fork, loaded, before = model.fork(), config.build(seed=0), model.scores(first.test.x)
    loaded.load_state_dict(unpack("model", pack("model", model.state_dict())))
    for other in (fork, loaded):
        other.learn(second.train)
    assert np.array_equal(model.scores(first.test.x), before)
    model.learn(second.train)
    for other, (task, test) in itertools.product((fork, loaded), enumerate((first.test, second.test), 1)):
        assert np.array_equal(other.scores(test.x, task), model.scores(test.x, task))


def test_the_adapter_trains_and_answers_as_the_model_does(kind, tmp_path):
    config, model, first, second = kind
    classifier, loaded = (ContinualClassifier(config.build(seed=0)) for _ in range(2))
    classifier.fit_task(*first.train.xy, **STEPS)
    classifier.save("saved", tmp_path)
    loaded.load("saved", tmp_path)
    assert np.array_equal(loaded.certified(*first.test.xy), model.certified(first.test))
    model.learn(second.train)
    for one in (copy.deepcopy(classifier), loaded):
        one.fit_task(*second.train.xy, **STEPS)
        np.testing.assert_allclose(one.predict(first.test.x, task=1), model.scores(first.test.x), atol=1e-4)
    assert (classifier.tasks_seen, classifier.clone_for_refitting().tasks_seen) == (1, 0)
    assert not classifier.clone_for_refitting().certified(*first.test.xy).any()


def test_arts_attacks_work_through_the_adapter(kind):
    _, model, first, second = kind
    classifier, (x, y) = ContinualClassifier(model), first.test.xy
    moved = FastGradientMethod(classifier, eps=0.4).generate(x, y)
    assert np.mean(classifier.predict(moved).argmax(1) == y) < model.accuracy(first.test) - 0.2
    assert len(classifier.get_activations(x, -1)) == len(x)
    assert (RandomNoiseAttack(classifier).poison(*second.train.xy)[0] != second.train.x).any()
