import numpy as np
import pytest
import torch
from art.defences import preprocessor as pre
from art.defences.preprocessor.preprocessor import Preprocessor
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from art_cl.attacks import TaskTargetedPoisoningAttack, gradient_matching
from art_cl.attacks.alignment import (
    COSINES,
    Alignment,
    FusedAlignment,
    VectorisedAlignment,
    to_unit_length,
    weight_gradient,
)
from art_cl.errors import RunError
from art_cl.learners import EWC, Network
from art_cl.training.heads import Heads
from helpers import MODELS, make_classifier, make_network, rows, tensors


def written_cosine(gradient, target, cosine):
    pairs = [(g.flatten(), t.flatten()) for g, t in zip(gradient, target, strict=True)]
    if cosine == "global":
        pairs = [map(torch.cat, zip(*pairs, strict=True))]
    return sum(torch.cosine_similarity(g, t, dim=0, eps=1e-30) for g, t in pairs)


def craft(classifier, **settings):
    attack = TaskTargetedPoisoningAttack(
        classifier, *rows(seed=9), **{"percent_poison": 1, "max_iter": 4, "seed": 0} | settings
    )
    return attack.poison(*rows())[0]


@pytest.mark.parametrize("cosine", COSINES)
@pytest.mark.parametrize("model", MODELS)
def test_gradient_against_finite_differences(model, cosine):
    network, (x, y) = make_network(model), tensors()
    with network.evaluating(), sdpa_kernel(SDPBackend.MATH):
        target = weight_gradient(network, tensors(seed=1)[0], y.flip(0))
        found = Alignment(network, to_unit_length([part[None] for part in target], cosine), cosine)(x[None], y[None])[0]
        for direction in torch.randn(3, *x.shape, dtype=torch.float64):
            up, down = (
                written_cosine(weight_gradient(network, x + h * direction, y), target, cosine) for h in (1e-7, -1e-7)
            )
            assert float((found * direction).sum()) == pytest.approx(float(up - down) / 2e-7, rel=1e-4)


@pytest.mark.parametrize("cosine", COSINES)
@pytest.mark.parametrize(
    ("model", "fast"),
    [*((name, VectorisedAlignment) for name in ("mlp", "cnn", "tangled", "attention")), ("mlp", FusedAlignment.of)],
)
@pytest.mark.parametrize("heads", [Heads(), Heads("task", ((0, 1, 2), tuple(range(3, 10))))], ids=["shared", "two"])
def test_stacked_batches_have_the_gradients_of_single_ones(model, fast, cosine, heads):
    network = Network(MODELS[model](), nn.CrossEntropyLoss(), 10, heads=heads)
    x, y = map(torch.stack, zip(*(tensors(seed=seed) for seed in range(3)), strict=True))
    x = x.float()
    with network.evaluating(), sdpa_kernel(SDPBackend.MATH):
        gradients = [weight_gradient(network, rows, labels.flip(0)) for rows, labels in zip(x, y, strict=True)]
        target = to_unit_length(list(map(torch.stack, zip(*gradients, strict=True))), cosine)
        found, expected = (kind(network, target, cosine)(x, y) for kind in (fast, Alignment))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_crafting_together_gives_the_same_poison(model):
    classifier = make_classifier(model=MODELS[model]().double())
    together, apart = (
        TaskTargetedPoisoningAttack(
            classifier, *rows(seed=9), 1, max_iter=4, batch_size=12, batches_at_once=count, seed=0
        )
        for count in (2, 1)
    )
    np.testing.assert_allclose(together.poison(*rows())[0], apart.poison(*rows())[0], atol=1e-6)
    assert (together.engine, apart.engine) == ("one by one" if model == "lstm" else "stacked", "one by one")


@pytest.mark.parametrize("cosine", COSINES)
@pytest.mark.parametrize("model", MODELS)
def test_raises_the_cosine(model, cosine, monkeypatch):
    targets, classifier = [], make_classifier(model=model)
    monkeypatch.setattr(
        gradient_matching, "to_unit_length", lambda *args: targets.append(to_unit_length(*args)) or targets[-1]
    )
    poisoned = craft(classifier, cosine=cosine, max_iter=10)
    target, (x, y) = targets[-1], rows()
    network = gradient_matching.Network(classifier.model.eval(), classifier.loss, 10)
    before, after = (
        written_cosine(weight_gradient(network, torch.tensor(r), torch.tensor(y)), target, cosine)
        for r in (x, poisoned)
    )
    assert after > before + 0.01


def test_never_reads_the_learner():
    classifier = make_classifier(EWC())
    classifier.fit_task(*rows(seed=9), nb_epochs=1)
    expected = craft(classifier)
    classifier.learner = None
    assert np.array_equal(craft(classifier), expected)


class Negative(Preprocessor):
    """A numpy step whose gradient estimate is exact, and reverses every sign."""

    def __call__(self, x, y=None):
        return 1 - x, y

    def estimate_gradient(self, x, grad):
        return -grad


def test_crafts_through_numpy_steps_as_through_the_same_torch_step():
    through_numpy = craft(make_classifier(preprocessing_defences=Negative()))
    np.testing.assert_allclose(through_numpy, craft(make_classifier(preprocessing=(1, -1))), atol=1e-6)
    assert np.abs(through_numpy - craft(make_classifier())).mean() > 0.02


@pytest.mark.parametrize(
    "step",
    [
        pre.FeatureSqueezing((0, 1), 1, apply_fit=True, apply_predict=False),
        pre.SpatialSmoothing(channels_first=True, apply_fit=True),
        pre.JpegCompression((0, 1), channels_first=True),
        pre.GaussianAugmentation(0.3),
        pre.LabelSmoothing(0.5),
        pre.Mixup(10),
        pre.Cutout(4, channels_first=True),
    ],
    ids=lambda step: type(step).__name__,
)
def test_adapts_to_each_preprocessor(step):
    adapted = craft(make_classifier(preprocessing_defences=step), random_start=False)
    assert np.abs(adapted - rows()[0]).mean() > 0.05
    assert np.abs(adapted - craft(make_classifier(), random_start=False)).mean() > 0.002


@pytest.mark.parametrize(
    ("layers", "loss", "nb_classes"),
    [
        ([nn.LogSoftmax(1)], nn.NLLLoss(), 10),
        ([], nn.MSELoss(), 10),
        ([nn.Linear(10, 1), nn.Sigmoid()], nn.BCELoss(), 2),
    ],
)
def test_other_losses(layers, loss, nb_classes):
    classifier, (x, y) = (
        make_classifier(model=nn.Sequential(MODELS["mlp"](), *layers), loss=loss, nb_classes=nb_classes),
        rows(),
    )
    attack = TaskTargetedPoisoningAttack(classifier, x, y % nb_classes, 1, max_iter=2, random_start=False)
    assert np.abs(attack.poison(x, y % nb_classes)[0] - x).mean() > 0.03


def test_a_broken_model_is_not_passed_off_as_robust():
    classifier = make_classifier()
    classifier.model[1].weight.data[0, 0] = np.nan
    with pytest.raises(RunError, match="NaN"):
        craft(classifier)
