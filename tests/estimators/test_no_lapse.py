"""A learner acts, or raises an error that says what to do."""

import copy

import numpy as np
import pytest
import torch
from art.attacks.evasion import FastGradientMethod
from art.defences import trainer
from art.defences.preprocessor import FeatureSqueezing
from torch import nn

from art_cl.errors import InputError
from art_cl.learners import EWC, L2, SI, Replay
from helpers import LEARNERS, flat_weights, learner_called, make_classifier, rows

KEEPING = [name for name in LEARNERS if name != "none"]


def taught(learner, **options):
    classifier = make_classifier(learner, **options)
    classifier.fit_task(*rows(), batch_size=20, nb_epochs=3)
    return classifier


def test_si_refuses_a_model_that_it_did_not_see_train():
    classifier = make_classifier(SI())
    with pytest.raises(InputError, match="EWC or MAS"):
        classifier.end_task(*rows())
    assert classifier.tasks_seen == 0


TRAINERS = {
    "fbf": lambda model: trainer.AdversarialTrainerFBFPyTorch(model, eps=0.05),
    "trades": lambda model: trainer.AdversarialTrainerTRADESPyTorch(model, FastGradientMethod(model, eps=0.05), 1.0),
    "awp": lambda model: trainer.AdversarialTrainerAWPPyTorch(
        model, model.clone_for_refitting(), FastGradientMethod(model, eps=0.05), "PGD", 0.01, 1.0, 0
    ),
}


def after_wrong_labels(learner, trainer_name):
    classifier, (x, y) = make_classifier(learner), rows()
    classifier.fit_task(x, y, batch_size=20, nb_epochs=60)
    np.random.seed(0)
    TRAINERS[trainer_name](classifier).fit(x, np.eye(10)[(y + 1) % 10], batch_size=10, nb_epochs=8)
    return classifier.compute_loss(x, np.eye(10)[y], reduction="mean")


@pytest.mark.parametrize("trainer_name", TRAINERS)
@pytest.mark.parametrize("name", ["si:strength=1000", "l2:strength=100"])
def test_a_penalty_holds_under_trainers_that_step_the_optimiser(name, trainer_name):
    assert after_wrong_labels(learner_called(name), trainer_name) < 0.9 * after_wrong_labels(None, trainer_name)


@pytest.mark.parametrize("name", ["lwf:strength=30", "replay"])
def test_so_does_a_learner_that_reads_the_batch(name):
    for trainer_name in ("trades", "awp"):
        assert after_wrong_labels(learner_called(name), trainer_name) < 0.9 * after_wrong_labels(None, trainer_name)
    # FBF's own rates wreck any model under Adam, so there it can only be seen to act.
    assert (
        after_wrong_labels(learner_called(name), "fbf")
        != after_wrong_labels(None, "fbf")
        == after_wrong_labels(None, "fbf")
    )


def own_loop(classifier, x, y):
    for _ in range(3):
        classifier.optimizer.zero_grad()
        classifier.loss(classifier.model(torch.tensor(x)), torch.tensor(y)).backward()
        classifier.optimizer.step()


def test_a_users_own_loop_equals_fit():
    fitted, looped = (make_classifier(SI(50), optimizer=torch.optim.SGD, lr=0.1) for _ in range(2))
    for seed in range(3):
        fitted.fit_task(*rows(seed=seed), batch_size=40, nb_epochs=3)
        own_loop(looped, *rows(seed=seed))
        looped.end_task(*rows(seed=seed))
    torch.testing.assert_close(flat_weights(looped), flat_weights(fitted), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": Replay()}, "needs the samples of each step"),
        ({"learner": L2(), "scenario": "class"}, "each sample's head"),
    ],
)
def test_a_loop_that_the_learner_cannot_serve_is_refused(options, message):
    classifier = taught(**options)
    with pytest.raises(InputError, match=message):
        own_loop(classifier, *rows())


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda model: torch.compile(model, backend="eager")])
@pytest.mark.parametrize("name", KEEPING)
def test_wrapping_the_model_between_tasks_changes_nothing(name, wrap):
    plain, wrapped = (taught(learner_called(name)) for _ in range(2))
    wrapped.set_params(model=wrap(wrapped.model))
    for classifier in (plain, wrapped):
        classifier.fit_task(*rows(seed=1), batch_size=20, nb_epochs=3)
    torch.testing.assert_close(flat_weights(wrapped), flat_weights(plain), atol=1e-6, rtol=0)


def test_another_model_under_the_old_memory_is_refused():
    classifier, other = taught(EWC()), nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    classifier.set_params(model=other, optimizer=torch.optim.Adam(other.parameters()))
    with pytest.raises(InputError, match="no longer has"):
        classifier.fit(*rows())


@pytest.mark.parametrize("train", [lambda model: model, TRAINERS["trades"]], ids=["fit", "trades"])
def test_a_frozen_backbone_keeps_its_statistics(train):
    backbone = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten()).requires_grad_(False)
    model, (x, y) = nn.Sequential(backbone, nn.BatchNorm1d(72), nn.Linear(72, 10)), rows()
    before = copy.deepcopy(backbone.state_dict())
    train(make_classifier(EWC(), model)).fit(x, np.eye(10)[y], batch_size=20, nb_epochs=2)
    torch.testing.assert_close(backbone.state_dict(), before, rtol=0, atol=0)
    assert model[1].running_mean.any()


def test_a_rate_that_a_schedule_left_at_zero():
    classifier = make_classifier(lr=0.01)
    classifier.fit_task(
        *rows(), nb_epochs=4, scheduler=torch.optim.lr_scheduler.CosineAnnealingLR(classifier.optimizer, 4)
    )
    assert classifier.clone_for_refitting().optimizer.param_groups[0]["lr"] == 0.01
    with pytest.raises(InputError, match="left the learning rate at 0"):
        classifier.fit(*rows())


def test_class_weights_mean_the_same_once_labels_are_one_hot():
    def trained(**options):
        loss = nn.CrossEntropyLoss(weight=torch.arange(1.0, 11))
        classifier, (x, y) = make_classifier(optimizer=torch.optim.SGD, lr=0.1, loss=loss, **options), rows()
        classifier.fit(x.round(), y, nb_epochs=3)
        return flat_weights(classifier)

    torch.testing.assert_close(
        trained(preprocessing_defences=FeatureSqueezing((0, 1), 1, apply_fit=True)), trained(), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("learner", ["none", "prototypes"])
@pytest.mark.parametrize(("keyword", "message"), [("epochs", "write nb_epochs"), ("lr", "optimizer's rate")])
def test_a_keyword_that_would_be_ignored_is_refused(learner, keyword, message):
    classifier = make_classifier(learner_called(learner), nn.Sequential(nn.Flatten(), nn.Linear(64, 10)))
    with pytest.raises(InputError, match=message):
        classifier.fit_task(*rows(), **{keyword: 1})
