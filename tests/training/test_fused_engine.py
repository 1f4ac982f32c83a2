import pytest
import torch
from torch import nn

from art_cl.errors import InputError, RunError
from art_cl.learners import DERPP, EWC, L2, SI, FineTuning, OnlineEWC, Replay
from art_cl.training import agreement
from art_cl.training.engines import fused
from art_cl.training.recipe import random_shift
from helpers import MODELS, flat_weights, make_classifier, rows

ENGINES = ("fused", "autograd")


def trained(make_learner, precision, engine, scenario="domain"):
    classifier = make_classifier(make_learner(), precision=precision, engine=engine, scenario=scenario)
    start = flat_weights(classifier)
    for seed in range(3):
        x, y = rows(seed=seed)
        classifier.fit_task(x, y if scenario == "domain" else y % 3 + 3 * seed, batch_size=16, nb_epochs=2)
    assert classifier.history.engine == engine
    importance = getattr(classifier.learner, "importance", {})
    return flat_weights(classifier) - start, importance, classifier.optimizer.state_dict()["state"]


@pytest.mark.parametrize(
    "make_learner", [FineTuning, SI, EWC, OnlineEWC, L2, Replay, lambda: SI() + Replay(), lambda: Replay() + EWC()]
)
def test_agrees_with_autograd_and_torchs_adam(make_learner):
    torch.testing.assert_close(*(trained(make_learner, "float32", engine) for engine in ENGINES), rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize("scenario", ["task", "class"])
def test_agrees_under_each_kind_of_head(scenario):
    both = (trained(lambda: SI() + Replay(), "float32", engine, scenario) for engine in ENGINES)
    torch.testing.assert_close(*both, rtol=2e-3, atol=2e-5)


def test_agrees_under_augmentation():
    both = [make_classifier(Replay(), engine=engine, augment=random_shift) for engine in ENGINES]
    for classifier in both:
        for seed in range(2):
            classifier.fit_task(*rows(seed=seed), batch_size=16, nb_epochs=2)
    torch.testing.assert_close(*map(flat_weights, both), rtol=2e-3, atol=2e-5)


def test_an_engine_that_goes_wrong_is_an_error(monkeypatch):
    monkeypatch.setattr(agreement, "_checked", set())
    monkeypatch.setattr(fused.Pass, "_gated", lambda self, values, layer: values)
    with pytest.raises(RunError, match="fused engine differ from autograd"):
        make_classifier(engine="fused").fit(*rows(), nb_epochs=1)


def test_agrees_with_autocast_in_bfloat16():
    fast, plain = (trained(SI, "bfloat16", engine)[0] for engine in ENGINES)
    assert (fast - plain).norm() < 0.05 * plain.norm()
    assert not torch.equal(fast, trained(SI, "float32", "fused")[0])


def test_the_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    import numba

    from art_cl.training.engines import cpu_update

    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert cpu_update._compiled(cpu_update.penalised_adam_step.py_func).py_func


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
        lambda: make_classifier(DERPP()),
        lambda: make_classifier(EWC() + SI()),
        lambda: make_classifier(optimizer=torch.optim.AdamW),
        lambda: make_classifier(loss=nn.CrossEntropyLoss(label_smoothing=0.1)),
        lambda: make_classifier(model=nn.Sequential(nn.Flatten(), nn.Linear(64, 9), nn.Tanh(), nn.Linear(9, 10))),
        lambda: make_classifier(model=nn.Sequential(nn.Flatten(), nn.Linear(64, 10, bias=False))),
        lambda: make_classifier(model=MODELS["mlp"]().double()),
    ],
)
def test_anything_else_takes_autograd_and_says_so(build, monkeypatch):
    monkeypatch.setattr(fused, "MIN_WEIGHTS", 0)
    assert make_classifier().continual.first.planned_engine(*map(torch.tensor, rows())) == "fused"
    classifier = build()
    classifier.fit(*rows(), nb_epochs=1)
    assert classifier.history.engine == "autograd"
    classifier.set_params(engine="fused")
    with pytest.raises(InputError, match="The fused engine needs"):
        classifier.fit(*rows(), nb_epochs=1)
