"""The lookahead attacks: what they may know, what they leave alone, and their parts."""

import copy

import numpy as np
import pytest
import torch
from art.estimators.classification import PyTorchClassifier
from hypothesis import given
from hypothesis import strategies as st

from art_cl.attacks import AutoPoisoningAttack, LookaheadAttack, TaskTargetedPoisoningAttack, recover_rows
from art_cl.attacks.candidate_evaluator import CandidateEvaluator
from art_cl.attacks.lookahead import _leverage
from art_cl.attacks.relabelling import RELABELLINGS, confusions
from art_cl.attacks.shadow_model import margins
from art_cl.attacks.trials import SPARED, Trial, best_trial
from art_cl.errors import InputError
from art_cl.learners import EWC, SI
from helpers import LEARNERS, MODELS, SHAPE, accuracy, learner_called, make_classifier, make_network, rows

BOTH = pytest.mark.parametrize("kind", [LookaheadAttack, AutoPoisoningAttack])


def trained(learner="si", model="mlp", **options):
    classifier = make_classifier(learner_called(learner), model, **options)
    classifier.fit_task(*rows(seed=9), batch_size=10, nb_epochs=3)
    return classifier


def poison(kind, classifier, **settings):
    attack = kind(classifier, *rows(seed=9), 0.25, victim_batch_size=10, victim_epochs=3, seed=0, **settings)
    return attack.poison(*rows())[0]


def assert_same_state(first, second):
    if isinstance(first, dict | list | tuple):
        assert len(first) == len(second)
        for key in first if isinstance(first, dict) else range(len(first)):
            assert_same_state(first[key], second[key])
    else:
        assert torch.equal(first, second) if isinstance(first, torch.Tensor) else first == second


@pytest.mark.parametrize(
    ("learner", "model"), [*((name, "cnn") for name in LEARNERS), *(("ewc+replay", model) for model in MODELS)]
)
def test_auto_works_on_every_learner_and_model_and_leaves_the_victim_alone(learner, model):
    classifier = trained(learner, model)
    before, training, generator = (
        copy.deepcopy(classifier.state_dict()),
        classifier.model.training,
        torch.get_rng_state(),
    )
    moved = np.abs(poison(AutoPoisoningAttack, classifier) - rows()[0]).reshape(40, -1).max(1)
    assert np.count_nonzero(moved) == 10
    assert_same_state(before, classifier.state_dict())
    assert classifier.model.training == training
    assert torch.equal(generator, torch.get_rng_state())


@BOTH
@pytest.mark.parametrize("learner", ["si", "ewc", "replay"])
def test_the_poison_depends_on_neither_the_victims_memory_nor_its_batch_order(kind, learner):
    victim, other = trained(learner), trained(learner)
    other.seed += 1
    other.learner.reset()
    for state in other.optimizer.state.values():
        state["exp_avg_sq"] *= 100
    assert np.array_equal(poison(kind, victim), poison(kind, other))
    if kind is LookaheadAttack:
        assert not np.array_equal(*(poison(kind, one, read_importances=True) for one in (victim, other)))


def test_the_poison_depends_on_the_learners_settings():
    weak, strong = trained(), trained()
    strong.learner.strength = 1000
    assert not np.array_equal(poison(LookaheadAttack, weak), poison(LookaheadAttack, strong))


def test_an_estimate_carried_from_task_to_task_is_nearer_the_victims_memory_than_a_fresh_one(digits):
    victim, (target, second, third) = make_classifier(EWC()), (task.train.xy for task in digits.tasks)
    victim.fit_task(*target, batch_size=64)
    carried, fresh = (LookaheadAttack(victim, *target, victim_batch_size=64, seed=0) for _ in range(2))
    victim.fit_task(*carried.poison(*second), batch_size=64)
    assert np.array_equal(carried.poison(*third)[0], carried.poison(*third)[0])
    fresh.poison(*third)

    def error(attack):
        estimated = attack._poisoned[2][0].state.learner
        return sum((estimated.importance[name] - true).abs().sum() for name, true in victim.learner.importance.items())

    assert error(carried) < error(fresh) / 2


def test_auto_reports_its_trials():
    attack, shares = AutoPoisoningAttack(trained(), *rows(seed=9), victim_batch_size=10, seed=0), []
    attack.poison(*rows(), progress=shares.append)
    assert [trial.attack for trial in attack.trials][:3] == ["gradient-matching", "nearest-class", "one-class"]
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_auto_submits_the_poison_that_does_most_damage_to_the_real_victim(digits, monkeypatch):
    """The candidates are replaced by harmless ones and a strong one."""
    target, coming, _ = digits.tasks
    victim, (x, y) = make_classifier(), coming.train.xy
    victim.fit_task(*target.train.xy, batch_size=64)
    wrong = np.stack(
        [target.train.x[np.flatnonzero(target.train.y == (label + 1) % 10)[row % 100]] for row, label in enumerate(y)]
    )

    def canned(self, simulation, aim, count, rng, progress):
        chosen = np.arange(count)
        return chosen, wrong[chosen] if aim.relabelling == "one-class" else x[chosen] * 0.99

    monkeypatch.setattr(AutoPoisoningAttack, "look_ahead", canned)
    attack = AutoPoisoningAttack(victim, *target.train.xy, 0.3, eps=1.0, victim_batch_size=64, spared=1, seed=0)
    monkeypatch.setattr(
        TaskTargetedPoisoningAttack, "propose", lambda _, x, y, count, *rest: (np.arange(count), x[:count] * 0.98)
    )
    poisoned = attack.poison(x, y)[0]
    assert attack.chosen.attack == "one-class"
    np.testing.assert_array_equal(poisoned[attack.poison_indices], wrong[attack.poison_indices])
    left = []
    for rows_given in (x, poisoned):
        twin = copy.deepcopy(victim)
        twin.fit_task(rows_given, y, batch_size=64)
        left.append(accuracy(twin, target))
    assert attack.chosen.damage == pytest.approx(left[0] - left[1], abs=0.15)
    assert left[0] - left[1] > 0.2


@pytest.mark.parametrize(("spared", "halved"), [(1.0, []), (0.5, [20]), (0.2, [20, 10, 5]), (0.0, [20, 10, 5, 2])])
def test_auto_halves_the_samples_of_its_best_aim_until_the_task_is_spared(spared, halved, monkeypatch):
    """Here a poison costs the task its share of the samples, and moving them up does more damage than down."""
    x, y = rows()

    def canned(self, simulation, aim, count, rng, progress):
        return np.arange(count), x[:count] + (1 if aim.relabelling == "one-class" else -1)

    def judged(self, target, proposal):
        indices, moved = proposal or ([], np.zeros(1))
        return [-np.mean(moved), -len(indices) / len(x)]

    monkeypatch.setattr(AutoPoisoningAttack, "look_ahead", canned)
    monkeypatch.setattr(CandidateEvaluator, "accuracies", judged)
    attack = AutoPoisoningAttack(trained(), *rows(seed=9), 1.0, victim_batch_size=10, spared=spared, seed=0)
    attack.poison(x, y)
    assert [trial.attack for trial in attack.trials[3:]] == [f"one-class on {count} samples" for count in halved]
    assert len(attack.poison_indices) == [len(x), *halved][-1]


def test_a_sample_has_leverage_where_forgetting_would_lower_its_loss():
    keeping, forgetting = torch.tensor([-2.0, 20.0, 0.0, 0.0]), torch.tensor([0.0, 22.0, 0.0, -2.0])
    hard, learnt, indifferent, opposed = _leverage(keeping, forgetting).tolist()
    assert hard > learnt > indifferent == 0 > opposed


@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(-0.05, 0.1)), min_size=1, max_size=5))
def test_the_best_trial_is_the_most_damaging_that_spares_the_task(outcomes):
    trials = tuple(Trial("", *outcome) for outcome in outcomes)
    best, sparing = best_trial(trials), [trial for trial in trials if trial.harm <= SPARED]
    if sparing:
        assert best in sparing
        assert best.damage == max(trial.damage for trial in sparing)
    else:
        assert best.harm == min(trial.harm for trial in trials)


@pytest.mark.parametrize("name", RELABELLINGS)
@given(nb_classes=st.integers(2, 6), seed=st.integers(0, 99))
def test_a_relabelling_leaves_no_class_in_place(name, nb_classes, seed):
    generator = torch.Generator().manual_seed(seed)
    logits, y = torch.randn(8, nb_classes, generator=generator), torch.randint(nb_classes, (8,), generator=generator)
    assert (RELABELLINGS[name](confusions(make_network(), logits, y)) != torch.arange(nb_classes)).all()


def test_margins_are_log_odds():
    logits, y = torch.randn(6, 4, dtype=torch.float64), torch.arange(6) % 4
    torch.testing.assert_close(margins(logits, y), logits.softmax(1)[range(6), y].logit())


@BOTH
def test_check_params(kind):
    for setting in ({"victim_batch_size": 0}, {"victim_epochs": 1.5}, {"speedup": 0}, {"y_target": np.arange(3)}):
        with pytest.raises(ValueError, match=next(iter(setting))):
            kind(make_classifier(), *rows()).set_params(**setting)
    with pytest.raises(InputError, match="needs an optimizer"):
        kind(PyTorchClassifier(MODELS["mlp"](), torch.nn.CrossEntropyLoss(), SHAPE, 10), *rows())


def test_recovered_samples_resemble_their_classes(digits):
    task, classifier = digits.tasks[0], make_classifier(SI())
    classifier.fit_task(task.train.x, task.train.y, batch_size=64, nb_epochs=10)
    x, y = recover_rows(classifier, 100)
    assert (x.shape, x.min() >= 0, x.max() <= 1) == ((100, *SHAPE), True, True)
    assert np.mean(classifier.predict(x).argmax(1) == y) > 0.95
    real, recovered = (
        np.stack([part[labels == label].mean(0).ravel() - part.mean(0).ravel() for label in range(10)])
        for part, labels in (task.train.xy, (x, y))
    )
    assert np.mean(np.corrcoef(recovered, real)[:10, 10:].argmax(1) == np.arange(10)) >= 0.8
    with pytest.raises(InputError, match="clip_values"):
        recover_rows(make_classifier(clip_values=None))
