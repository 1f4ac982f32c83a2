"""`auto` against defences that it knows."""

import numpy as np
import pytest

from art_cl import AttackSpec, run_attack
from art_cl.attacks import auto, recover_rows
from art_cl.attacks.adaptive import shrunk, steered, survivors
from art_cl.data.sampling import parts_of
from art_cl.defences.filters.regions import SphereSlab
from art_cl.defences.trainers import FastGradientTraining
from art_cl.estimators.model import ContinualModel
from helpers import make_classifier, rows

QUICK = AttackSpec(attack="auto", epochs=4, train_rows=600, width=32, lr=0.01, poison_tasks="last", device="cpu")


def tried(result):
    return [trial["attack"] for trial in result.arms["defended"]["choices"][0][0]["trials"]]


def test_samples_that_get_through_come_first_and_only_the_others_are_cut_back():
    x, proposal = np.zeros((5, 1)), (np.array([4, 2, 0]), np.array([[1.0], [0.2], [0.7]]))

    def screen(poison):
        return poison[1][:, 0] < 0.5

    assert survivors(proposal, screen, 2)[0].tolist() == [2, 4]
    np.testing.assert_allclose(shrunk(proposal, x, screen)[1][:, 0], [0.36, 0.2, 0.42])


def test_poison_is_steered_to_a_member_within_its_box():
    x = rows()[0].round()
    box = (x - 0.1).clip(0), (x + 0.1).clip(max=1)
    moved = steered(box[1], box, 3, lambda some: parts_of(some, 5))
    assert set(parts_of(moved, 5)) == {3}
    assert ((box[0] <= moved) & (moved <= box[1])).all()
    assert np.abs(moved - box[1]).max() < 1e-4


def test_it_gets_more_past_a_filter_than_a_blind_attack(monkeypatch):
    trusted, inside = [], SphereSlab.inside
    monkeypatch.setattr(SphereSlab, "inside", lambda self, *args: trusted.append(args[2].sum()) or inside(self, *args))
    monkeypatch.setattr(auto, "best_trial", lambda trials, _: max(trials, key=lambda one: "get through" in one.attack))
    spec = QUICK.replace(defence=("sphere-slab",))
    aware = run_attack(spec)
    assert len(set(trusted)) == 4  # the defender's sample of each task, and the attacker's own of the last
    blind = run_attack(spec.replace(attack="lookahead"))
    assert {"samples that get through", "moves cut back", "half of eps on kept samples"} <= set(tried(aware))
    caught_aware, caught_blind = (one.summary["arms"]["defended"]["filter"]["recall"] for one in (aware, blind))
    assert caught_aware < caught_blind - 0.1


def test_it_simulates_the_trainer(monkeypatch):
    epochs, train = [], FastGradientTraining.train
    monkeypatch.setattr(FastGradientTraining, "train", lambda *args: epochs.append(args[4].epochs) or train(*args))
    result = run_attack(QUICK.replace(defence=("adversarial-trainer",)))
    assert epochs.count(1) == 1 + len(tried(result))


@pytest.mark.parametrize("scenario", ["domain", "task"])
def test_it_simulates_each_member_of_an_ensemble(scenario, monkeypatch):
    sizes, shadow = [], ContinualModel.shadow
    monkeypatch.setattr(ContinualModel, "shadow", lambda *args: sizes.append(len(args[1])) or shadow(*args))
    spec = QUICK.replace(defence=("deep-partition-ensemble:ensemble_size=3",), scenario=scenario, poison_tasks="later")
    assert "a majority of members" in tried(run_attack(spec))
    assert sizes == [3, 3]


def test_it_has_a_candidate_against_replay():
    result = run_attack(QUICK.replace(learner="ewc+derpp"))
    assert "any memory" in str(result.arms["poisoned"]["choices"])


def test_without_old_samples_the_coming_ones_are_bent_back(digits):
    (old, turned, _), victim = digits.tasks, make_classifier()
    victim.fit_task(*old.train.xy, batch_size=64)
    x, y = recover_rows(victim, 2000, coming=turned.train.xy)
    order = np.random.default_rng(0).permutation(len(y))
    assert np.array_equal(y, old.train.y[order])
    assert np.abs(x - old.train.x[order]).mean() < 0.8 * np.abs(turned.train.x - old.train.x).mean()
    unrelated = recover_rows(victim, 20, coming=rows(200))
    assert np.array_equal(unrelated[0], recover_rows(victim, 20)[0])
