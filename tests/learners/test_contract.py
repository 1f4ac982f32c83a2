"""What every learner promises."""

import copy
import pickle

import pytest
import torch

from art_cl.attacks import TaskTargetedPoisoningAttack
from helpers import LEARNERS, accuracy, flat_weights, learner_called, make_classifier, rows

NAMES = [*LEARNERS, "si+replay"]
KEEPING = [name for name in NAMES if name != "none"]


def build(name, model="cnn"):
    return make_classifier(learner_called(name), model)


def learn(classifier, seed):
    classifier.fit_task(*rows(seed=seed), batch_size=16, nb_epochs=2)
    return classifier


@pytest.fixture(scope="module")
def task_one_after(digits):
    def measure(name):
        classifier = build(name, "mlp")
        for task in (digits.tasks[0], digits.tasks[2]):
            classifier.fit_task(task.train.x, task.train.y, batch_size=64, nb_epochs=12)
        return accuracy(classifier, digits.tasks[0])

    return measure


@pytest.mark.parametrize("name", KEEPING)
def test_keeps_the_first_task_better_than_fine_tuning(name, task_one_after):
    assert task_one_after(name) > task_one_after("none") + 0.03


@pytest.mark.parametrize("name", KEEPING)
def test_acts_from_the_second_task_on(name):
    classifier, plain = learn(build(name), 0), learn(build("none"), 0)
    assert torch.equal(flat_weights(classifier), flat_weights(plain))
    assert not torch.equal(flat_weights(learn(classifier, 1)), flat_weights(learn(plain, 1)))


@pytest.mark.parametrize("name", NAMES)
def test_saved_copied_and_pickled_midway_all_continue_exactly(name, tmp_path):
    original = learn(build(name), 0)
    original.fit(*rows(seed=1), batch_size=16, nb_epochs=1)
    original.save("half", tmp_path)
    loaded = build(name)
    loaded.load("half", tmp_path)
    twins = [loaded, copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    expected = flat_weights(learn(learn(original, 1), 2))
    for twin in twins:
        assert torch.equal(flat_weights(learn(learn(twin, 1), 2)), expected)
        assert twin.tasks_seen == 3


@pytest.mark.parametrize("name", NAMES)
def test_ending_a_task_and_crafting_leave_the_model_as_it_was(name):
    classifier = learn(build(name), 0)
    classifier.fit(*rows(seed=1), nb_epochs=1)
    classifier.model[5].eval()

    def state():
        gradients = [weight.grad for weight in classifier.model.parameters()]
        return copy.deepcopy(
            [flat_weights(classifier), gradients, [layer.training for layer in classifier.model.modules()]]
        )

    before = state()
    classifier.end_task(*rows(seed=1))
    TaskTargetedPoisoningAttack(classifier, *rows(), max_iter=2).poison(*rows(seed=2))
    torch.testing.assert_close(state(), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", NAMES)
def test_frozen_layers_stay_even_when_frozen_between_tasks(name):
    classifier = learn(build(name), 0)
    frozen = [classifier.model[0].weight, classifier.model[6].requires_grad_(False).weight]
    before = copy.deepcopy(frozen)
    learn(classifier, 1)
    torch.testing.assert_close(frozen, before, rtol=0, atol=0)
    classifier.model[6].requires_grad_(True)
    learn(classifier, 2)
    assert not torch.equal(frozen[1], before[1])


@pytest.mark.parametrize("name", NAMES)
def test_a_clone_remembers_nothing(name):
    clone = learn(build(name), 0).clone_for_refitting()
    assert clone.tasks_seen == 0
    assert clone.learner.state_dict() == build(name).learner.state_dict()
