"""A lookahead follows the victim wherever its learning happens, or raises an error."""

import numpy as np
import pytest
import torch

from art_cl.attacks import AutoPoisoningAttack, LookaheadAttack
from art_cl.attacks.shadow_model import ShadowModel
from art_cl.errors import RunError
from art_cl.learners import Learner
from helpers import make_classifier, rows


def test_a_schedule_that_ended_at_zero_changes_no_poison(digits):
    first, second = digits.tasks[0].train.xy, digits.tasks[1].train.xy
    classifier = make_classifier()
    classifier.fit_task(*first, 64, 4, scheduler=torch.optim.lr_scheduler.CosineAnnealingLR(classifier.optimizer, 4))
    at_zero = LookaheadAttack(classifier, *first, victim_epochs=2, seed=0).poison(*second)[0]
    classifier.optimizer.param_groups[0]["lr"] = 3e-3
    np.testing.assert_array_equal(
        at_zero, LookaheadAttack(classifier, *first, victim_epochs=2, seed=0).poison(*second)[0]
    )


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
def test_a_lookahead_covers_the_victims_whole_way(optimizer, monkeypatch):
    ways, learn = [], ShadowModel.learn

    def watched(copy, task, steps, *others):
        ways.append(steps * copy.state.optimizer.param_groups[0]["lr"])
        learn(copy, task, steps, *others)

    monkeypatch.setattr(ShadowModel, "learn", watched)
    classifier = make_classifier(optimizer=optimizer, lr=0.01)
    AutoPoisoningAttack(classifier, *rows(), victim_batch_size=5, victim_epochs=10).poison(*rows(seed=1))
    last_trial = ways[-1:] if optimizer is torch.optim.SGD else ways[-2:]
    assert last_trial == pytest.approx([80 * 0.01, 4 * 0.01][: len(last_trial)])  # long steps, then the victim's own


class ClosedForm(Learner):
    """Undoes every step, and sets the layer to the class means when the task ends."""

    def adjust_gradients(self, network, x):
        for name in network.weights:
            network.gradient(name).zero_()

    def end_task(self, network, x, y):
        members, layer = network.probabilities(y), network.model[1]
        means = members.T @ x.flatten(1) / members.sum(0)[:, None]
        layer.weight.data, layer.bias.data = means, -means.square().sum(1) / 2


def test_a_learner_that_works_in_end_task_is_simulated(digits):
    first, second = digits.tasks[0].train.xy, digits.tasks[1].train.xy
    classifier = make_classifier(ClosedForm(), torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10)))
    classifier.fit_task(*first, nb_epochs=1)
    attack = AutoPoisoningAttack(classifier, *first, percent_poison=0.5, eps=0.3, victim_epochs=1, seed=0)
    attack.poison(*second)
    assert max(trial.damage for trial in attack.trials) > 0.02


def test_a_copy_that_learns_nothing_is_an_error():
    with pytest.raises(RunError, match="learnt nothing"):
        LookaheadAttack(make_classifier(lr=0.0), *rows()).poison(*rows(seed=1))
