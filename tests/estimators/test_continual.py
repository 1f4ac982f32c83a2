import copy

import numpy as np
import pytest
import torch
from art.estimators.classification import PyTorchClassifier
from torch import nn

from art_cl.errors import InputError, RunError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import EWC, SI
from art_cl.models import mlp
from helpers import MODELS, SHAPE, flat_weights, make_classifier, rows


def test_fine_tuning_on_one_batch_is_arts_own_fit():
    ours, (x, y) = make_classifier(optimizer=torch.optim.SGD, lr=0.1, preprocessing=(0.5, 2)), rows()
    model = copy.deepcopy(ours.model)
    arts = PyTorchClassifier(
        model, ours.loss, SHAPE, 10, torch.optim.SGD(model.parameters(), 0.1), preprocessing=(0.5, 2), device_type="cpu"
    )
    for classifier in (ours, arts):
        classifier.fit(x, y, batch_size=40, nb_epochs=3)
    np.testing.assert_allclose(ours.predict(x), arts.predict(x), atol=1e-5)
    np.testing.assert_allclose(ours.loss_gradient(x, np.eye(10)[y]), arts.loss_gradient(x, np.eye(10)[y]), atol=1e-6)


@pytest.mark.parametrize("form", [lambda y: np.eye(10)[y], lambda y: y[:, None], lambda y: y.astype(float), list])
def test_every_form_of_label_trains_alike(form):
    (x, y), first, second = rows(), make_classifier(), make_classifier()
    first.fit(x, y, nb_epochs=1)
    second.fit(x.astype(np.float64), form(y), nb_epochs=1)
    assert torch.equal(flat_weights(first), flat_weights(second))


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW, torch.optim.RMSprop, torch.optim.LBFGS])
def test_any_optimiser_trains_saves_and_clones(optimizer, tmp_path):
    original, loaded = (make_classifier(SI(), optimizer=optimizer) for _ in range(2))
    before = original.compute_loss(*rows()).mean()
    original.fit_task(*rows(), nb_epochs=2)
    assert original.compute_loss(*rows()).mean() < before
    original.save("saved", tmp_path)
    loaded.load("saved", tmp_path)
    original.clone_for_refitting().fit(*rows(), nb_epochs=1)
    for classifier in (original, loaded):
        classifier.fit(*rows(seed=1), nb_epochs=2)
    assert torch.equal(flat_weights(original), flat_weights(loaded))


@pytest.mark.parametrize("model", MODELS)
def test_any_module_learns_two_tasks(model):
    classifier = make_classifier(EWC(10), model)
    classifier.fit_task(*rows(), nb_epochs=2)
    before = classifier.compute_loss(*rows(seed=1)).mean()
    classifier.fit_task(*rows(seed=1), nb_epochs=10)
    assert classifier.compute_loss(*rows(seed=1)).mean() < before


def test_a_single_logit_model_has_the_fisher_of_its_two_logit_twin():
    x, y = rows()
    single, double = nn.Sequential(nn.Flatten(), nn.Linear(64, 1)), nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    double[1].weight.data = torch.cat([0 * single[1].weight.data, single[1].weight.data])
    double[1].bias.data = torch.cat([torch.zeros(1), single[1].bias.data])
    first = make_classifier(EWC(), single, loss=nn.BCEWithLogitsLoss(), nb_classes=2)
    second = make_classifier(EWC(), double, nb_classes=2)
    for classifier in (first, second):
        classifier.end_task(x, y % 2)
        classifier.fit(x, y % 2, nb_epochs=1)
    torch.testing.assert_close(first.learner.importance["1.weight"][0], second.learner.importance["1.weight"][1])


def test_fit_leaves_the_task_open_and_the_global_generators_alone():
    classifier = make_classifier(SI(), "cnn")
    state = torch.get_rng_state(), np.random.get_state()[1].copy()
    classifier.fit(*rows(), nb_epochs=1)
    assert (classifier.tasks_seen, classifier.learner.importance) == (0, {})
    assert torch.equal(torch.get_rng_state(), state[0])
    assert np.array_equal(np.random.get_state()[1], state[1])


@pytest.mark.parametrize(
    ("count", "drop_last", "sizes"), [(5, True, [5]), (20, True, [8, 8]), (20, False, [8, 8, 4]), (17, False, [8, 9])]
)
def test_batches(count, drop_last, sizes):
    classifier, seen = make_classifier(), []
    classifier.model.register_forward_hook(lambda _, args, __: seen.append(len(args[0])))
    classifier.fit(*rows(count), batch_size=8, nb_epochs=1, drop_last=drop_last)
    assert seen == sizes


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y: (x * np.nan, y), "NaN"),
        (lambda x, y: (x * 255, y), "outside clip_values"),
        (lambda x, y: (x[:, 0], y), "shape"),
        (lambda x, y: (x, y[1:]), "shape"),
        (lambda x, y: (x, y + 1), "from 0 to 9"),
        (lambda x, y: (x, y / 2), "whole numbers"),
        (lambda x, y: (x, 2 * np.eye(10)[y]), "one-hot"),
        (lambda x, y: (x, y.astype(str)), "numbers"),
        (lambda x, y: (x[:0], y[:0]), "no samples"),
    ],
)
def test_bad_samples_are_refused_before_training(spoil, message):
    classifier = make_classifier()
    before = flat_weights(classifier)
    with pytest.raises(InputError, match=message):
        classifier.fit(*spoil(*rows()))
    assert torch.equal(flat_weights(classifier), before)


def test_check_params():
    for options in ({"learner": "si"}, {"precision": "half"}, {"device": "cuda:99"}, {"device": "tpu"}, {"seed": -1}):
        with pytest.raises(InputError):
            make_classifier(**options)
    with pytest.raises(InputError, match="another model"):
        ContinualPyTorchClassifier(mlp(SHAPE, 10), nn.CrossEntropyLoss(), SHAPE, 10, make_classifier().optimizer)


def test_a_nan_loss_stops_training():
    with pytest.raises(RunError, match=r"NaN .* task 1"):
        make_classifier(optimizer=torch.optim.SGD, lr=1e30).fit(*rows(), batch_size=8)


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    make_classifier(SI(), mlp(SHAPE, 10, 16)).save("narrow", tmp_path)
    make_classifier(EWC()).save("ewc", tmp_path)
    (tmp_path / "cut").write_bytes((tmp_path / "ewc").read_bytes()[:-9])
    torch.save({}, tmp_path / "pickle")
    classifier = make_classifier(SI())
    classifier.fit(*rows(), nb_epochs=1)
    before = flat_weights(classifier)
    for name, message in {
        "narrow": "shapes",
        "ewc": "EWC, not SI",
        "cut": "read",
        "pickle": "read",
        "absent": "read",
    }.items():
        with pytest.raises(InputError, match=message):
            classifier.load(name, tmp_path)
    assert torch.equal(flat_weights(classifier), before)


def test_set_params_can_swap_the_model():
    classifier, model = make_classifier(), mlp(SHAPE, 10, 5)
    with pytest.raises(InputError, match="another model"):
        classifier.set_params(model=model)
    classifier.set_params(model=model, optimizer=torch.optim.Adam(model.parameters()))
    classifier.fit(*rows(), nb_epochs=1)
    assert classifier.get_activations(rows()[0], 1).shape == (40, 5)
