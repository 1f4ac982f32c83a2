import numpy as np
import pytest
import torch
from art.defences.detector.poison import ActivationDefence, SpectralSignatureDefense
from sklearn.linear_model import Ridge

from art_cl.components import Component
from art_cl.defences import InputSpec, Suspects
from art_cl.defences.filters import roni
from art_cl.defences.filters.detectors import detect
from helpers import SHAPE, blobs, make_classifier, rows


def test_roni_in_closed_form_is_refitting_sample_by_sample():
    x, y = blobs(50, 3, features=30, spread=3)
    y = np.eye(3)[y]

    def quiz_error(chosen):
        return (
            ((Ridge(2, fit_intercept=False).fit(x[chosen], y[chosen]).predict(x[20:40]) - y[20:40]) ** 2).sum(1).mean()
        )

    slow = [quiz_error([*range(20), row]) - quiz_error([*range(20)]) for row in range(40, 50)]
    np.testing.assert_allclose(
        roni.harm_of_each(x[40:], y[40:], (x[:20], y[:20]), (x[20:40], y[20:40]), 2), slow, atol=1e-9
    )


@pytest.mark.parametrize("name", ["roni", "sphere-slab", "domain-adversarial"])
def test_filters_drop_flipped_labels_far_more_than_honest_ones(name, digits):
    task = digits.tasks[0]
    flipped = np.arange(len(task.test)) < 100
    labels = np.where(flipped, (task.test.y + 3) % 10, task.test.y)
    kept = (
        Component.of("defence", name)
        .build(input_spec=InputSpec(SHAPE, 10, "cpu"))
        .keep(Suspects(task.test.x, labels, task.train.x[:300], task.train.y[:300], None))
    )
    assert kept[~flipped].mean() > 0.5
    assert kept[flipped].mean() < kept[~flipped].mean() - 0.25


def test_features_are_what_the_last_layer_reads():
    classifier, (x, _) = make_classifier(model="cnn"), rows(600)
    np.testing.assert_allclose(
        classifier.continual.features(x), classifier.model[:-1](torch.tensor(x)).detach(), atol=1e-6
    )


@pytest.mark.parametrize("detector", [ActivationDefence, SpectralSignatureDefense])
@pytest.mark.parametrize("common", [[3], [3, 7]])
def test_detectors_bear_absent_and_rare_classes(detector, common):
    y = np.array([9, 9, *common * 30])
    kept = detect(detector, rows(len(y))[0].reshape(len(y), -1), y, least=11)
    assert kept[:2].all()
    assert 0 < kept[2:].mean() < 1
