import numpy as np
import pytest
import torch
from art.defences.detector.poison import ActivationDefence, SpectralSignatureDefense
from sklearn.linear_model import Ridge

from art_cl.components import Part
from art_cl.defences import Site, Suspects
from art_cl.defences.filters import roni
from art_cl.defences.filters.detectors import detect
from art_cl.estimators.model import SingleNetwork
from helpers import SHAPE, blobs, make_classifier, rows


def test_roni_in_closed_form_is_refitting_row_by_row():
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
    flipped = np.arange(len(task.y_test)) < 100
    labels = np.where(flipped, (task.y_test + 3) % 10, task.y_test)
    kept = (
        Part.of("defence", name)
        .build(site=Site(SHAPE, 10, "cpu"))
        .keep(Suspects(task.x_test, labels, task.x_train[:300], task.y_train[:300], None))
    )
    assert kept[~flipped].mean() > 0.5
    assert kept[flipped].mean() < kept[~flipped].mean() - 0.25


def test_features_are_what_the_last_layer_reads():
    classifier, (x, _) = make_classifier(model="cnn"), rows(600)
    np.testing.assert_allclose(
        SingleNetwork(classifier, None).features(x), classifier.model[:-1](torch.tensor(x)).detach(), atol=1e-6
    )


@pytest.mark.parametrize("detector", [ActivationDefence, SpectralSignatureDefense])
@pytest.mark.parametrize("common", [[3], [3, 7]])
def test_detectors_bear_absent_and_rare_classes(detector, common):
    y = np.array([9, 9, *common * 30])
    kept = detect(detector, rows(len(y))[0].reshape(len(y), -1), y, least=11)
    assert kept[:2].all()
    assert 0 < kept[2:].mean() < 1
