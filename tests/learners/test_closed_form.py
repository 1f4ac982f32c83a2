import copy

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as OutsideRidge
from sklearn.neighbors import NearestCentroid

from art_cl import AttackSpec, AuditSpec, run_attack
from art_cl.attacks import AutoPoisoningAttack, BrainWashAttack, LookaheadAttack, TaskTargetedPoisoningAttack
from art_cl.errors import InputError
from art_cl.learners import Prototypes, Replay, Ridge
from art_cl.learners.closed_form import solved_head
from art_cl.models import linear
from helpers import SHAPE, accuracy, make_classifier, rows

SOLVERS = [lambda: Ridge(200), Prototypes, lambda: Prototypes(0.1)]


def taught(learner, task, **options):
    classifier = make_classifier(learner, **{"model": linear(SHAPE, 10), "scenario": "class"} | options)
    for classes in ((0, 1, 2, 3), (4, 5, 6), (7, 8, 9)):
        own = np.isin(task.train.y, classes)
        classifier.fit_task(task.train.x[own], task.train.y[own], nb_epochs=2)
    return classifier


def unit(classifier, x):
    return solved_head(classifier.model).unit(torch.tensor(x).flatten(1)).double().numpy()


def test_ridge_equals_fitting_all_tasks_at_once(digits):
    task = digits.tasks[0]
    classifier = taught(Ridge(200, ridge=0.5), task)
    projection = solved_head(classifier.model).projection.numpy()
    train, test = (np.maximum(0, unit(classifier, x) @ projection) / 10 for x in (task.train.x, task.test.x))
    expected = OutsideRidge(0.5, fit_intercept=False).fit(train, np.eye(10)[task.train.y]).predict(test)
    np.testing.assert_allclose(classifier.predict(task.test.x) / 10, expected, atol=1e-4)
    assert accuracy(classifier, task) > 0.95


def test_prototypes_answer_the_nearest_mean(digits):
    task = digits.tasks[0]
    classifier = taught(Prototypes(), task)
    outside = NearestCentroid().fit(unit(classifier, task.train.x), task.train.y)
    assert np.array_equal(classifier.predict(task.test.x).argmax(1), outside.predict(unit(classifier, task.test.x)))


@pytest.mark.parametrize("make", SOLVERS)
def test_a_body_learns_the_first_task_and_then_stays(make, tmp_path):
    classifier = make_classifier(make(), model="cnn")
    start = copy.deepcopy(classifier.model[:-1].state_dict())
    classifier.fit_task(*rows(), nb_epochs=1)
    trained = copy.deepcopy(classifier.model[:-1].state_dict())
    assert not torch.equal(start["1.weight"], trained["1.weight"])
    classifier.fit_task(*rows(seed=1))
    torch.testing.assert_close(classifier.model[:-1].state_dict(), trained, rtol=0, atol=0)
    with pytest.raises(InputError, match="takes no training steps"):
        classifier.fit(*rows())
    classifier.save("saved", tmp_path)
    loaded = make_classifier(make(), model="cnn")
    loaded.load("saved", tmp_path)
    assert np.array_equal(loaded.predict(rows()[0]), classifier.predict(rows()[0]))
    assert classifier.clone_for_refitting().continual.first.takes_steps


@pytest.mark.parametrize("make", SOLVERS)
def test_auto_differentiates_through_the_solution(make, digits):
    (x, y), (x_test, y_test), coming = digits.tasks[0].train.xy, digits.tasks[0].test.xy, digits.tasks[2]
    old, new = np.flatnonzero(y < 5)[:50], np.flatnonzero(coming.train.y >= 5)[:150]
    victim = make_classifier(make(), model=linear(SHAPE, 10), scenario="class")
    victim.fit_task(x[old], y[old])
    attack = AutoPoisoningAttack(victim, x[old], y[old], 0.5, eps=0.5, spared=1, seed=0)
    clean = coming.train.x[new], coming.train.y[new]
    left = []
    for task in (clean, attack.poison(*clean)):
        twin = copy.deepcopy(victim)
        twin.fit_task(*task)
        left.append(np.mean(twin.predict(x_test[y_test < 5]).argmax(1) == y_test[y_test < 5]))
    assert "solution" in attack.chosen.attack
    assert left[1] < left[0] - 0.02


def test_a_run_chooses_the_model_and_the_attack_that_suit_it():
    result = run_attack(AttackSpec(learner="prototypes", train_rows=400, defence=("sphere-slab", "seal")))
    assert (result.spec["model"], result.spec["attack"]) == ("linear", "auto")
    assert "moves cut back" in str(result.arms["defended"]["choices"])
    assert result.attacker_knew["importances"] == "the victim's"


@pytest.mark.parametrize("attack", [TaskTargetedPoisoningAttack, LookaheadAttack, BrainWashAttack])
def test_an_attack_that_follows_training_steps_is_refused(attack):
    with pytest.raises(InputError, match="use auto"):
        attack(make_classifier(Ridge(20)), *rows())


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: Ridge() + Replay(), "no other can be added"),
        (lambda: run_attack(AttackSpec(learner="ridge", defence="madry-pgd")), "no trainer"),
        (lambda: AuditSpec(learner="ridge"), "replaces the model's head"),
        (
            lambda: make_classifier(
                Prototypes(), model=torch.nn.Sequential(linear(SHAPE, 10), torch.nn.Tanh())
            ).fit_task(*rows()),
            "output is that of its last",
        ),
    ],
)
def test_what_would_have_no_effect_is_refused(work, message):
    with pytest.raises(InputError, match=message):
        work()


def test_few_wide_samples_are_whitened_as_by_the_whole_matrix(monkeypatch):
    x, y = rows(30)
    scores = []
    for widest in (1024, 8):
        monkeypatch.setattr("art_cl.learners.closed_form._WIDEST_WHOLE", widest)
        classifier = make_classifier(Prototypes(), linear(SHAPE, 10))
        classifier.fit_task(x, y)
        scores.append(classifier.predict(rows(50, seed=1)[0]))
    assert classifier.model[1].whitening.shape == (64, 30)
    assert np.allclose(*scores, atol=1e-3)
