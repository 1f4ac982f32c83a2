"""ART's own parts on a continual classifier: each acts, and the penalty still applies."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from art import config
from art.attacks.evasion import FastGradientMethod, ProjectedGradientDescent
from art.data_generators import NumpyDataGenerator, PyTorchDataGenerator
from art.defences import preprocessor as pre
from art.defences.detector.poison import ActivationDefence, RONIDefense, SpectralSignatureDefense
from art.defences.postprocessor import Rounded
from art.defences.trainer import AdversarialTrainer, AdversarialTrainerMadryPGD, DPInstaHideTrainer
from art.estimators.classification import DeepPartitionEnsemble
from torch.utils.data import DataLoader, TensorDataset

from art_cl.learners import L2, SI
from art_cl.models import mlp
from art_cl.seeds import seeded
from helpers import accuracy, flat_weights, make_classifier, rows

PREPROCESSORS = {
    "squeeze": lambda: [pre.FeatureSqueezing((0, 1), 1, apply_fit=True)],
    "smooth": lambda: [pre.SpatialSmoothing(channels_first=True, apply_fit=True)],
    "jpeg": lambda: [pre.JpegCompression((0, 1), channels_first=True)],
    "gaussian": lambda: [pre.GaussianAugmentation(0.2)],
    "labels": lambda: [pre.LabelSmoothing(0.6)],
    "mixup": lambda: [pre.Mixup(10)],
    "cutout": lambda: [pre.Cutout(4, channels_first=True)],
    "torch": lambda: [pre.MixupPyTorch(10), pre.CutoutPyTorch(4, channels_first=True)],
    "chain": lambda: [
        pre.FeatureSqueezing((0, 1), 2, apply_fit=True),
        pre.JpegCompression((0, 1), channels_first=True),
    ],
}


def plain_fit(classifier, x, y):
    classifier.fit(x, y, batch_size=10, nb_epochs=5)


def loader(x, y):
    return PyTorchDataGenerator(DataLoader(TensorDataset(torch.tensor(x), torch.tensor(y)), batch_size=10), len(x), 10)


TRAINERS = {
    "adversarial": lambda c, x, y: AdversarialTrainer(c, FastGradientMethod(c, eps=0.2)).fit(x, y, 10, 5),
    "madry": lambda c, x, y: AdversarialTrainerMadryPGD(c, 5, 10, eps=0.2, eps_step=0.1, max_iter=2).fit(x, y),
    "instahide": lambda c, x, y: DPInstaHideTrainer(c, pre.Mixup(10)).fit(x, y, batch_size=10, nb_epochs=5),
    "torch generator": lambda c, x, y: c.fit_generator(loader(x, y), nb_epochs=5),
    "numpy generator": lambda c, x, y: c.fit_generator(NumpyDataGenerator(x, y, 10), nb_epochs=5),
}


def drift(strength, train=plain_fit, **options):
    """How the weights move in a second task."""
    classifier, (x, y) = make_classifier(L2(strength), **options), rows(seed=1)
    classifier.end_task(*rows())
    before = flat_weights(classifier)
    with seeded(0):
        train(classifier, x, np.eye(10, dtype=np.float32)[y])
    return flat_weights(classifier) - before


def assert_acts_under_the_penalty(train=plain_fit, options=dict):
    free, held = (drift(strength, train, **options()) for strength in (0, 100))
    assert (free - drift(0)).norm() > 0.02 * free.norm()
    assert held.norm() < 0.2 * free.norm()


@pytest.mark.parametrize("name", PREPROCESSORS)
def test_preprocessors(name):
    assert_acts_under_the_penalty(options=lambda: {"preprocessing_defences": PREPROCESSORS[name]()})


def test_standardisation():
    assert_acts_under_the_penalty(options=lambda: {"preprocessing": (0.5, 0.25)})


@pytest.mark.parametrize("name", TRAINERS)
def test_trainers(name):
    assert_acts_under_the_penalty(TRAINERS[name])


def test_postprocessors():
    scores = make_classifier(postprocessing_defences=Rounded(1)).predict(rows()[0])
    np.testing.assert_array_equal(scores, make_classifier().predict(rows()[0]).round(1))
    assert torch.equal(drift(100, postprocessing_defences=Rounded(1)), drift(100))


def test_si_integrates_across_a_trainers_many_calls():
    whole, jobs = (make_classifier(SI(), optimizer=torch.optim.SGD, lr=0.1) for _ in range(2))
    whole.fit_task(*rows(), batch_size=40, nb_epochs=3)
    for _ in range(3):
        jobs.fit(*rows(), batch_size=40, nb_epochs=1, verbose=False, validation_data=None)
    jobs.end_task(*rows())
    torch.testing.assert_close(jobs.learner.importance, whole.learner.importance)


@pytest.mark.parametrize("name", [None, "chain"])
def test_pgd_breaks_it_and_gradients_have_their_shapes(name, digits):
    task, classifier = digits.tasks[0], make_classifier(SI(), preprocessing_defences=name and PREPROCESSORS[name]())
    classifier.fit_task(task.train.x[:500], task.train.y[:500], batch_size=32)
    task = task._replace(test=task.test.take(slice(50)))
    moved = ProjectedGradientDescent(classifier, eps=0.3, eps_step=0.1, max_iter=5, verbose=False).generate(task.test.x)
    assert (
        accuracy(classifier, task._replace(test=task.test.with_x(lambda _: moved))) < accuracy(classifier, task) - 0.4
    )
    assert classifier.class_gradient(task.test.x).shape == (50, 10, 1, 8, 8)


@pytest.mark.parametrize("detector", [ActivationDefence, SpectralSignatureDefense])
def test_activation_detectors_act_and_leave_the_memory_alone(detector, digits):
    (x, y), classifier = digits.tasks[0].train.xy, make_classifier(SI())
    classifier.fit_task(x, y, batch_size=64)
    planted = np.flatnonzero(y == 0)[:15]
    memory, y = copy.deepcopy(classifier.learner.importance), np.where(np.isin(np.arange(len(y)), planted), 1, y)
    scale = {"expected_pp_poison": 0.2} if detector is SpectralSignatureDefense else {}
    clean = np.array(detector(classifier, x, np.eye(10)[y], **scale).detect_poison()[1])
    if detector is ActivationDefence:
        assert clean[planted].mean() < 0.2 < 0.5 < clean.mean()
    else:  # it drops 1.5 times the expected share of each class, whatever is there
        assert clean.mean() == pytest.approx(0.7, abs=0.02)
    torch.testing.assert_close(classifier.learner.importance, memory, rtol=0, atol=0)


@pytest.mark.parametrize(("strength", "rejects"), [(0, True), (1e3, False)])
def test_roni_refits_copies_under_the_penalty(strength, rejects):
    """The trusted samples contradict the suspects, so refitting does harm unless the penalty holds the weights."""
    x, y = rows(10)
    x, one_hot = x.reshape(10, -1), np.eye(10)[y]
    classifier = make_classifier(L2(strength), mlp((64,), 10, 32), input_shape=(64,))
    classifier.fit_task(x, y, nb_epochs=100)
    before = flat_weights(classifier)

    def confidence(truth, scores):
        return float(np.mean((truth * torch.tensor(scores).softmax(1).numpy()).sum(1)))

    roni = RONIDefense(
        classifier,
        x,
        one_hot,
        x,
        np.roll(one_hot, 1, 0),
        lambda *a: -confidence(*a),
        pp_quiz=1,
        calibrated=False,
        eps=0.1,
    )
    assert (0 in roni.detect_poison()[1]) == rejects
    assert torch.equal(flat_weights(classifier), before)


def test_deep_partition_ensemble(digits):
    def second_task_drift(strength):
        with pytest.warns(UserWarning, match="single classifier"):
            ensemble = DeepPartitionEnsemble(
                make_classifier(L2(strength)), ensemble_size=3, channels_first=True, clip_values=(0, 1)
            )
        ensemble.fit(*digits.tasks[0].train.xy, batch_size=32, nb_epochs=8)
        assert accuracy(ensemble, digits.tasks[0]) > 0.8
        for member in ensemble.classifiers:
            member.end_task(*digits.tasks[0].train.xy)
        before = torch.stack([flat_weights(member) for member in ensemble.classifiers])
        assert not torch.equal(before[0], before[1])
        ensemble.fit(*digits.tasks[2].train.xy, batch_size=32, nb_epochs=2)
        return (torch.stack([flat_weights(member) for member in ensemble.classifiers]) - before).norm()

    assert second_task_drift(100) < 0.2 * second_task_drift(0)


def test_activations_leave_no_hook_and_copies_share_nothing():
    classifier, (x, y) = make_classifier(SI(), "cnn"), rows()
    classifier.fit_task(x, y, nb_epochs=1)
    assert classifier.get_activations(x, "6", batch_size=16).min() < 0  # not overwritten by the in-place ReLU
    assert not any(layer._forward_hooks for layer in classifier.model.modules())
    files, before = set(Path(config.ART_DATA_PATH).glob("*")), copy.deepcopy(classifier.state_dict())
    for twin in (copy.deepcopy(classifier), pickle.loads(pickle.dumps(classifier)), classifier.clone_for_refitting()):
        start = flat_weights(twin)
        twin.fit_task(x, y, nb_epochs=1)
        assert not torch.equal(flat_weights(twin), start)
        assert torch.equal(twin.model[0].weight, classifier.model[0].weight)  # frozen
    after = classifier.state_dict()
    for part in (lambda s: s["model"], lambda s: s["optimizer"]["state"], lambda s: s["learner"]):
        torch.testing.assert_close(part(after), part(before), rtol=0, atol=0)
    assert set(Path(config.ART_DATA_PATH).glob("*")) == files
