"""Models that people really have learn as their plain twins do."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from art_cl.attacks import AutoPoisoningAttack, RandomNoiseAttack
from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import EWC, SI, LwF
from helpers import LEARNERS, MODELS, SHAPE, flat_weights, learner_called, make_classifier, rows


class Dressed(nn.Module):
    def __init__(self, inner, dress):
        super().__init__()
        self.inner, self.dress = inner, dress

    def forward(self, x):
        return self.dress(self.inner(x))


FORMS = {
    "tuple": lambda model: Dressed(model, lambda scores: (scores[:, :3], scores)),
    "logits": lambda model: Dressed(model, lambda scores: SimpleNamespace(logits=scores)),
    "dict": lambda model: Dressed(model, lambda scores: {"logits": scores}),
    "torchscript": torch.jit.script,
}


def two_tasks(classifier):
    for seed in range(2):
        classifier.fit_task(*rows(seed=seed), batch_size=20, nb_epochs=2)
    return classifier


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms_of_output(form):
    def build(change):
        torch.manual_seed(0)
        return two_tasks(make_classifier(EWC() + LwF(), change(MODELS["mlp"]())))

    plain, dressed, (x, y) = build(lambda model: model), build(form), rows()
    np.testing.assert_allclose(dressed.predict(x), plain.predict(x), atol=1e-5)
    np.testing.assert_allclose(*(one.loss_gradient(x, np.eye(10)[y]) for one in (dressed, plain)), atol=1e-6)
    attack = AutoPoisoningAttack(dressed, x, y, victim_epochs=1)
    attack.poison(*rows(seed=2))
    assert len(attack.poison_indices) == 4


def test_an_ambiguous_output_is_refused():
    with pytest.raises(InputError, match="cannot be told from the rest"):
        two_tasks(make_classifier(model=Dressed(MODELS["mlp"](), lambda scores: (scores, scores))))


@pytest.mark.parametrize("name", LEARNERS)
def test_tokens(name):
    model, y = nn.Sequential(nn.EmbeddingBag(20, 8), nn.Linear(8, 2)), np.arange(40) % 2
    x = np.random.randint(10, size=(40, 5)) + 10 * y[:, None]
    classifier = make_classifier(learner_called(name), model, lr=0.1, input_shape=(5,), nb_classes=2, clip_values=None)
    for _ in range(2):
        classifier.fit_task(x, y, nb_epochs=20)
    assert np.mean(classifier.predict(x).argmax(1) == y) > 0.9
    with pytest.raises(InputError, match="reads x as tokens"):
        RandomNoiseAttack(classifier, eps=1).poison(x, y)


def test_a_squeezed_single_logit():
    def build(dress):
        torch.manual_seed(0)
        model, (x, y) = Dressed(nn.Sequential(nn.Flatten(), nn.Linear(64, 1)), dress), rows()
        classifier = make_classifier(EWC(), model, loss=nn.BCEWithLogitsLoss(), nb_classes=2)
        for labels in (y % 2, y // 5):
            classifier.fit_task(x, labels, batch_size=20, nb_epochs=2)
        return flat_weights(classifier)

    torch.testing.assert_close(build(torch.squeeze), build(lambda scores: scores))


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "none"])
def test_a_last_layer_that_grows_stays_under_the_learner(name):
    def build(learner):
        torch.manual_seed(0)
        model, (x, y) = nn.Sequential(nn.Flatten(), nn.Linear(64, 5)), rows()
        classifier = make_classifier(learner, model, nb_classes=5)
        classifier.fit_task(x[y < 5], y[y < 5], nb_epochs=5)
        old, model[1] = model[1], nn.Linear(64, 10)
        model[1].weight.data[:5], model[1].bias.data[:5] = old.weight, old.bias
        classifier.set_params(nb_classes=10, optimizer=torch.optim.Adam(model.parameters()))
        classifier.fit_task(x[y >= 5], y[y >= 5], nb_epochs=5)
        return flat_weights(classifier)

    assert not torch.equal(build(learner_called(name)), build(None))


def test_a_plateau_scheduler_gets_the_loss():
    classifier = make_classifier(SI(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(classifier.optimizer, patience=0, threshold=0.9)
    classifier.fit(*rows(), nb_epochs=3, scheduler=scheduler)
    assert scheduler.best == pytest.approx(np.log(10), abs=0.5)
    assert classifier.optimizer.param_groups[0]["lr"] == pytest.approx(1e-4)


def test_arts_positional_arguments():
    model = MODELS["mlp"]()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    classifier = ContinualPyTorchClassifier(
        model, nn.CrossEntropyLoss(), SHAPE, 10, optimizer, False, "O1", "dynamic", False, (0, 2)
    )
    assert (classifier.channels_first, classifier.clip_values.tolist()) == (False, [0, 2])
