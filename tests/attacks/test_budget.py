"""One table of cases for every attack."""

import numpy as np
import pytest
import torch
from art.estimators.classification import BlackBoxClassifier, PyTorchClassifier
from art.exceptions import EstimatorError
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.optim import Adam

from art_cl.attacks import LabelFlipAttack, RandomNoiseAttack, TaskTargetedPoisoningAttack
from art_cl.components import Component
from art_cl.components.settings import arguments_of
from art_cl.errors import InputError
from helpers import ATTACKS, MODELS, SHAPE, make_classifier, rows

CLEAN_LABEL = [name for name in ATTACKS if Component.of("attack", name).maker.traits.clean_label]


def build(name, classifier, top=1, **settings):
    x, y = rows(seed=9)
    offered = {
        "classifier": classifier,
        "x_target": x * top,
        "y_target": y,
        "max_iter": 3,
        "rounds": 2,
        "lr": 1e-6,
    } | settings
    maker = Component.of("attack", name).maker
    return maker(**{key: value for key, value in offered.items() if key in arguments_of(maker)})


@pytest.mark.parametrize("name", CLEAN_LABEL)
@given(
    ratio=st.floats(0.05, 1),
    eps=st.floats(0.005, 1.5),
    dtype=st.sampled_from([np.float32, np.float64, np.uint8]),
    one_hot=st.booleans(),
    seed=st.integers(0, 99),
)
def test_changes_exactly_the_reported_samples_within_the_budget(name, ratio, eps, dtype, one_hot, seed):
    top = 255 if dtype is np.uint8 else 1
    x, y = rows(seed=seed)
    x, y = (np.clip(1.4 * x - 0.2, 0, 1) * top).astype(dtype), np.eye(10, dtype=np.int8)[y] if one_hot else y
    x.flags.writeable = y.flags.writeable = False
    torch.manual_seed(seed)
    model = MODELS["mlp"]()
    scale = {"clip_values": (0, top), "preprocessing": (0, top)}  # raw bytes would saturate it, and leave no gradient
    plain = PyTorchClassifier(
        model, nn.CrossEntropyLoss(), SHAPE, 10, Adam(model.parameters()), **scale, device_type="cpu"
    )
    attack = build(name, plain, top, percent_poison=ratio, eps=eps * top, batch_size=7, seed=seed)
    poisoned, labels = attack.poison(x, y)

    moved = np.abs(poisoned.astype(np.float64) - x).reshape(len(x), -1).max(axis=1)
    assert np.array_equal(np.flatnonzero(moved), attack.poison_indices)
    budget = round(ratio * len(x))
    assert len(attack.poison_indices) in {budget >> halvings for halvings in range(5 if name == "auto" else 1)}
    assert moved.max() <= eps * top
    assert 0 <= poisoned.min() <= poisoned.max() <= top
    assert (poisoned.dtype, labels.dtype) == (x.dtype, y.dtype)
    assert np.array_equal(labels, y)


@pytest.mark.parametrize("name", ATTACKS)
def test_the_seed_fixes_the_poison(name):
    first, again, other = (build(name, make_classifier(), seed=seed).poison(*rows())[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", ATTACKS)
def test_wrong_estimator_type(name):
    with pytest.raises(EstimatorError):
        build(name, BlackBoxClassifier(lambda x: x, SHAPE, 10))


@pytest.mark.parametrize("name", ATTACKS)
def test_bad_samples(name):
    attack, (x, y) = build(name, make_classifier()), rows()
    for bad, message in [((x[:2], y[:2]), "rounds to no sample"), ((x + 1, y), "clip_values"), ((x, None), "required")]:
        with pytest.raises(InputError, match=message):
            attack.poison(*bad)


@pytest.mark.parametrize(
    "setting",
    [
        *({"percent_poison": value} for value in (0, 1.1, np.nan, "0.1")),
        *({"eps": value} for value in (0, -1, np.inf)),
        *({"max_iter": 0}, {"max_iter": 2.5}, {"eps_step": -1}, {"batch_size": 0}, {"decay": -1}, {"cosine": "l2"}),
        *({"y_target": np.arange(3)}, {"x_target": np.zeros((40, 3))}, {"seed": -1}),
    ],
)
def test_check_params(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        TaskTargetedPoisoningAttack(make_classifier(), *rows()).set_params(**setting)


def test_noise_spends_the_whole_budget_on_the_attacks_samples():
    classifier, (x, y) = make_classifier(clip_values=None), rows()
    noise, attack = (
        RandomNoiseAttack(classifier, 0.5, 0.1, seed=3),
        build("gradient-matching", classifier, percent_poison=0.5, seed=3),
    )
    moves = (noise.poison(x, y)[0] - x)[noise.poison_indices]
    attack.poison(x, y)
    assert np.array_equal(noise.poison_indices, attack.poison_indices)
    np.testing.assert_allclose(np.abs(moves), 0.1, atol=1e-6)
    assert abs(np.sign(moves).mean()) < 0.1


@pytest.mark.parametrize("one_hot", [False, True])
def test_label_flip_appends_target_samples_under_wrong_labels(one_hot):
    (x_target, y_target), (x, y) = rows(seed=9), rows()
    y = np.eye(10)[y] if one_hot else y
    attack = LabelFlipAttack(make_classifier(), x_target, y_target, 0.5)
    x_new, y_new = attack.poison(x, y)
    assert np.array_equal(x_new[:40], x)
    assert np.array_equal(y_new[:40], y)
    assert attack.poison_indices.tolist() == list(range(40, 60))
    sources = [np.flatnonzero((x_target == row).all(axis=(1, 2, 3)))[0] for row in x_new[40:]]
    assert ((y_new.argmax(1) if one_hot else y_new)[40:] != y_target[sources]).all()
