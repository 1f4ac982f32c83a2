"""The three scenarios and the training recipes, from the spec down."""

import numpy as np
import pytest
import torch

from art_cl import AttackSpec, run_attack
from art_cl.errors import InputError
from art_cl.training.recipe import Recipe, Schedule, random_shift
from helpers import LEARNERS, make_classifier, rows


def average(**settings):
    return run_attack(AttackSpec(attack="none", tasks=5, **settings)).summary["arms"]["clean"]["average"]["mean"]


def assert_the_known_pattern(**settings):
    plain, replay = (
        {scenario: average(scenario=scenario, learner=learner, **settings) for scenario in ("class", "task")}
        for learner in ("none", "replay")
    )
    assert 0.17 < plain["class"] < 0.25
    assert plain["task"] > 0.7
    assert replay["class"] > 0.6
    assert replay["task"] > 0.95


def test_the_known_pattern_on_digits():
    assert_the_known_pattern(dataset="digits", lr=0.01, batch_size=16, epochs=5)


def test_the_known_pattern_on_mnist(real_data, monkeypatch):
    monkeypatch.setenv("ART_CL_DATA", str(real_data))
    assert_the_known_pattern(dataset="mnist", train_rows=2000, epochs=3, lr=0.001, width=128)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_head_a_task_keeps_old_tasks_above_chance_under_every_learner(learner):
    assert average(scenario="task", learner=learner, epochs=5, batch_size=16) > 0.8


def halves(scenario):
    (x, y), classifier = rows(), make_classifier(scenario=scenario)
    classifier.fit_task(x[y < 5], y[y < 5], nb_epochs=1)
    return classifier, x, y


def test_a_head_grows_by_the_classes_that_come():
    classifier, x, y = halves("class")
    assert classifier.predict(x).argmax(1).max() < 5
    classifier.fit_task(x[y >= 5], y[y >= 5], nb_epochs=30)
    assert classifier.predict(x).argmax(1).max() >= 5


def test_each_task_answers_with_its_own_head_which_later_tasks_leave_alone():
    classifier, x, y = halves("task")
    classifier.set_params(optimizer=torch.optim.SGD(classifier.model.parameters(), 0.1))
    head = classifier.model[-1].weight[:5].clone()
    classifier.fit_task(x[y >= 5], y[y >= 5], nb_epochs=3)
    assert torch.equal(classifier.model[-1].weight[:5], head)
    assert classifier.predict(x, task=1).argmax(1).max() < 5 <= classifier.predict(x, task=2).argmax(1).min()
    with pytest.raises(InputError, match="say which"):
        classifier.predict(x)
    with pytest.raises(InputError, match="belongs to an earlier task's head"):
        classifier.fit(x, y)


@pytest.mark.parametrize(
    "setting",
    [{"optimizer": "adam"}, {"momentum": 0.5}, {"weight_decay": 0.1}, {"schedule": "cosine"}, {"augment": True}],
)
def test_each_part_of_a_recipe_acts(setting):
    plain = {"attack": "none", "optimizer": "sgd", "lr": 0.05, "epochs": 3, "train_rows": 300}
    assert run_attack(AttackSpec(**plain | setting)).arms != run_attack(AttackSpec(**plain)).arms


def test_the_cosine_schedule_is_torchs_and_starts_again_each_task():
    ours, theirs = (torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.3) for _ in range(2))
    recipe = Recipe(epochs=6, lr=0.3, batch_size=1, schedule="cosine")
    schedules = Schedule(recipe, ours), torch.optim.lr_scheduler.CosineAnnealingLR(theirs, 6)
    for _ in range(6):
        theirs.step()
        for schedule in schedules:
            schedule.step()
        assert ours.param_groups[0]["lr"] == pytest.approx(theirs.param_groups[0]["lr"])
    Schedule(recipe, ours)
    assert ours.param_groups[0]["lr"] == 0.3


def test_shifts_are_drawn_for_each_image_and_batch():
    images, seen = torch.zeros(200, 1, 8, 8), []
    images[:, 0, 4, 4] = 1
    places = {tuple(place) for place in random_shift(images).nonzero()[:, 2:].tolist()}
    assert places == {(row, column) for row in (3, 4, 5) for column in (3, 4, 5)}
    classifier = make_classifier(augment=lambda batch: seen.append(torch.rand(1).item()) or batch)
    classifier.fit(*rows(), batch_size=20, nb_epochs=2)
    assert len(np.unique(seen)) == 4


def test_each_seed_may_have_its_own_class_order_and_equal_seeds_give_no_interval():
    spec = AttackSpec(tasks=5, scenario="class", learner="prototypes", attack="none", seeds=3)
    natural, shuffled = (run_attack(spec.replace(class_order=order)) for order in ("natural", "shuffled"))
    assert natural.summary["arms"]["clean"]["average"]["ci95"] is None
    assert shuffled.summary["arms"]["clean"]["target"]["ci95"] > 0
    alone = run_attack(spec.replace(class_order="shuffled", seeds=1, first_seed=2))
    assert alone.arms["clean"]["accuracy"] == shuffled.arms["clean"]["accuracy"][2:]
    assert min(shuffled.arms["clean"]["accuracy"][1][-1]) > 0.7
    with pytest.raises(InputError, match="cut by class"):
        run_attack(AttackSpec(class_order="shuffled"))
