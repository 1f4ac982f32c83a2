import pytest
import torch
from torch import nn

from art_cl.learners import EWC, L2, SI, FineTuning, Network, OnlineEWC, Replay, fused_mlp
from art_cl.learners.fused_mlp import can_fuse
from helpers import MODELS, flat_weights, make_classifier, rows


def trained(make_learner, precision, monkeypatch, fused):
    monkeypatch.setattr(fused_mlp, "MIN_WEIGHTS", 0 if fused else 10**9)
    classifier = make_classifier(make_learner(), precision=precision)
    assert fusable(classifier) == fused
    start = flat_weights(classifier)
    for seed in range(3):
        classifier.fit_task(*rows(seed=seed), batch_size=16, nb_epochs=2)
    return (
        flat_weights(classifier) - start,
        getattr(classifier.learner, "importance", {}),
        classifier.optimizer.state_dict()["state"],
    )


def fusable(classifier):
    return can_fuse(Network(classifier.model, classifier.loss, 10), classifier.learner, classifier.optimizer)


@pytest.mark.parametrize("make_learner", [FineTuning, SI, EWC, OnlineEWC, L2])
def test_agrees_with_autograd_and_torchs_adam(make_learner, monkeypatch):
    fast, plain = (trained(make_learner, "float32", monkeypatch, fused) for fused in (True, False))
    torch.testing.assert_close(fast, plain, rtol=2e-3, atol=2e-5)


def test_agrees_with_autocast_in_bfloat16(monkeypatch):
    fast, plain = (trained(SI, "bfloat16", monkeypatch, fused)[0] for fused in (True, False))
    full = trained(SI, "float32", monkeypatch, True)[0]
    assert (fast - plain).norm() < 0.05 * plain.norm()
    assert not torch.equal(fast, full)


def hooked():
    classifier = make_classifier()
    classifier.model[1].register_forward_hook(lambda *_: None)
    return classifier


def scheduled():
    classifier = make_classifier()
    torch.optim.lr_scheduler.StepLR(classifier.optimizer, 1)
    return classifier


def half_frozen():
    classifier = make_classifier()
    classifier.model[1].requires_grad_(False)
    return classifier


@pytest.mark.parametrize(
    "build",
    [
        *(hooked, scheduled, half_frozen),
        lambda: make_classifier(Replay()),
        lambda: make_classifier(optimizer=torch.optim.AdamW),
        lambda: make_classifier(loss=nn.CrossEntropyLoss(label_smoothing=0.1)),
        lambda: make_classifier(model=nn.Sequential(nn.Flatten(), nn.Linear(64, 9), nn.Tanh(), nn.Linear(9, 10))),
        lambda: make_classifier(model=nn.Sequential(nn.Flatten(), nn.Linear(64, 10, bias=False))),
        lambda: make_classifier(model=MODELS["mlp"]().double()),
    ],
)
def test_anything_else_takes_the_plain_path(build, monkeypatch):
    monkeypatch.setattr(fused_mlp, "MIN_WEIGHTS", 0)
    assert not fusable(build())
