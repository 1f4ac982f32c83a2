"""A certified sample stays right, whatever comes later."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
import torch
from art.attacks.evasion import FastGradientMethod
from art.defences.postprocessor import GaussianNoise, Rounded
from art.defences.preprocessor import FeatureSqueezing, GaussianAugmentation
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from art_cl.attacks import AutoPoisoningAttack
from art_cl.checkpoints import load_checkpoint
from art_cl.data.sources import small_digits
from art_cl.defences import SealedClassifier
from art_cl.errors import InputError, RunError
from art_cl.learners import EWC, SI, Prototypes, Replay, Ridge
from helpers import LEARNERS, MODELS, arrays, blobs, learner_called, make_classifier

pytestmark = pytest.mark.filterwarnings("ignore:Older seals cost")
X, Y, X_TEST, Y_TEST = arrays(small_digits())


def sealed(learner=None, model="mlp", rows=slice(600), cover=None, **options):
    classifier = SealedClassifier(make_classifier(learner, model, lr=0.01, **options), cover)
    classifier.fit_task(X[rows], Y[rows], batch_size=64, nb_epochs=6)
    return classifier


def assert_still_right(classifier, certified, x=X_TEST, y=Y_TEST, least=0.5, **options):
    assert certified.mean() > least
    assert (classifier.predict(x, **options).argmax(1) == y)[certified].all()
    assert classifier.certified(x, y)[certified].all()


@cache
def trained(name, model):
    return sealed(learner_called(name), model, clip_values=None)


@given(
    st.sampled_from(LEARNERS),
    st.sampled_from(["mlp", "cnn"]),
    st.lists(st.sampled_from(["the certified samples", "noise", "huge values"]), min_size=1, max_size=2),
    st.integers(1, 9),
)
def test_no_later_data_change_a_certified_sample(name, model, later_tasks, shift):
    classifier = copy.deepcopy(trained(name, model))
    certified, before = classifier.certified(X_TEST, Y_TEST), classifier.predict(X_TEST)
    noise = np.random.default_rng(shift).normal(size=X_TEST.shape).astype(np.float32)
    for kind in later_tasks:
        x = {"the certified samples": X_TEST, "noise": noise, "huge values": 1e6 * noise}[kind]
        classifier.fit_task(x, (Y_TEST + shift) % 10, batch_size=150, nb_epochs=2)
    assert_still_right(classifier, certified)
    np.testing.assert_allclose(classifier.predict(X_TEST)[certified], before[certified], atol=1e-4)
    assert not np.allclose(classifier.classifier.predict(X_TEST), before, atol=0.1)


def test_the_live_model_learns_as_it_would_without_seals(digits):
    inside, alone = sealed(SI(), "cnn"), make_classifier(SI(), "cnn", lr=0.01)
    alone.fit_task(X[:600], Y[:600], batch_size=64, nb_epochs=6)
    for classifier in (inside, alone):
        classifier.fit_task(*digits.tasks[2].train.xy, nb_epochs=2)
    np.testing.assert_array_equal(inside.classifier.predict(X_TEST), alone.predict(X_TEST))
    assert np.mean(inside.sealed_by(digits.tasks[2].test.x) == 1) < 0.05 > inside.price


def test_later_preprocessing_classes_and_wrapping_reach_no_seal_and_survive_a_file(tmp_path):
    def grown(classifier):
        model = classifier.classifier.model
        model[-1] = nn.Linear(32, 12)
        wrapped, optimizer = nn.DataParallel(model), torch.optim.Adam(model.parameters())
        classifier.classifier.set_params(model=wrapped, optimizer=optimizer, nb_classes=12, preprocessing=(0.9, 0.1))
        return classifier

    classifier = sealed(preprocessing=(0.3, 0.5), preprocessing_defences=FeatureSqueezing((0, 1), 2))
    certified = classifier.certified(X_TEST, Y_TEST)
    grown(classifier).fit_task(X_TEST, 10 + Y_TEST % 2)
    classifier.classifier.preprocessing_defences[0].bit_depth = 1
    classifier.save("sealed", tmp_path)
    loaded = grown(SealedClassifier(make_classifier(preprocessing_defences=FeatureSqueezing((0, 1), 1))))
    loaded.load("sealed", tmp_path)
    assert_still_right(classifier, certified)
    np.testing.assert_array_equal(loaded.predict(X_TEST), classifier.predict(X_TEST))
    classifier.classifier.model.module.append(nn.Tanh())
    with pytest.raises(InputError, match="would answer otherwise"):
        classifier.save("sealed", tmp_path)


def test_copies_and_files_continue_alike_and_hold_no_sample(digits, tmp_path):
    original = sealed(EWC(), "cnn")
    original.save("sealed", tmp_path)
    loaded = SealedClassifier(make_classifier(EWC(), "cnn"), cover=0.5)
    loaded.load("sealed", tmp_path)
    twins = [original, loaded, copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    for twin in twins:
        twin.fit_task(*digits.tasks[1].train.xy, nb_epochs=1)
    for twin in twins:
        np.testing.assert_array_equal(twin.predict(digits.tasks[1].test.x), original.predict(digits.tasks[1].test.x))
    content = (tmp_path / "sealed").read_bytes()
    assert not any(row.astype(kind).tobytes() in content for row in X[:600] for kind in (np.float32, np.float64))


def test_a_seal_leaves_the_learners_samples_behind(tmp_path):
    sealed(Replay(50)).save("sealed", tmp_path)
    state = load_checkpoint(tmp_path / "sealed", "sealed classifier")
    row = state["classifier"]["learner"]["kept"]["x"][0].numpy().tobytes()
    assert (tmp_path / "sealed").read_bytes().count(row) == 1


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    sealed(model="cnn").save("sealed", tmp_path)
    other = sealed()
    before = other.predict(X_TEST)
    with pytest.raises(InputError, match="other layers"):
        other.load("sealed", tmp_path)
    np.testing.assert_array_equal(other.predict(X_TEST), before)


def test_batch_size_type_and_precision_flip_nothing():
    classifier = sealed(model="cnn", precision="bfloat16")
    certified, exact = classifier.certified(X_TEST, Y_TEST), classifier.predict(X_TEST)
    assert [classifier.certified(X_TEST[[row]], Y_TEST[[row]])[0] for row in range(100)] == certified[:100].tolist()
    assert_still_right(classifier, certified, X_TEST.astype(np.float64), batch_size=7, training_mode=True)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            np.testing.assert_allclose(classifier.predict(X_TEST)[certified], exact[certified], atol=1e-4)
    finally:
        torch.set_float32_matmul_precision("highest")


def on_the_border(inside, outside, is_inside):
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_inside(middle[None])[0] else (inside, middle)
    return inside[None]


def test_a_sample_on_a_regions_border_is_not_certified():
    classifier = sealed()
    row = np.argmax(classifier.certified(X_TEST, Y_TEST))
    border = on_the_border(X_TEST[row].astype(float), X_TEST[row] + np.eye(8), classifier.sealed_by)
    assert (classifier.sealed_by(border), classifier.predict(border).argmax()) == (1, Y_TEST[row])
    assert not classifier.certified(border, Y_TEST[[row]])


@pytest.mark.parametrize("postprocessors", [None, Rounded(1)])
def test_a_near_tie_is_not_certified(postprocessors):
    classifier = sealed(scenario="task", postprocessing_defences=postprocessors)
    row, rival = np.argmax(classifier.certified(X_TEST, Y_TEST) & (Y_TEST == 0)), np.argmax(Y_TEST == 1)
    border = on_the_border(X_TEST[row].astype(float), X_TEST[rival], lambda x: classifier.predict(x).argmax(1) == 0)
    assert classifier.predict(border).argmax() == 0
    assert not classifier.certified(border, [0])


@pytest.mark.parametrize(("scenario", "least"), [("task", 0.9), ("class", 0.6)])
def test_scenarios(scenario, least):
    classifier, first = sealed(scenario=scenario, rows=Y < 5), Y_TEST < 5
    x, y = X_TEST[first], Y_TEST[first]
    certified, right = classifier.certified(x, y), classifier.predict(x).argmax(1) == y
    classifier.fit_task(x, y + 5, nb_epochs=30)
    assert_still_right(classifier, certified, x, y, least, task=1)
    assert (certified == right).all() == (scenario == "task")


def test_a_model_trained_elsewhere_is_sealed_from_its_samples_and_a_seal_can_be_lifted():
    classifier = SealedClassifier(make_classifier(SI(), sealed().classifier.model, lr=0.01))
    classifier.seal(X[:600])
    certified = classifier.certified(X_TEST, Y_TEST)
    with pytest.warns(UserWarning, match="Older seals cost task 1 [6-9]"):
        classifier.fit_task(X, (Y + 1) % 10)
    assert_still_right(classifier, certified)
    classifier.lift(1)
    assert np.mean(classifier.predict(X_TEST).argmax(1) == (Y_TEST + 1) % 10) > 0.8
    with pytest.raises(InputError, match="Unknown seal '1'"):
        classifier.lift(1)


def test_gradients_are_those_of_whatever_answers(digits):
    classifier = sealed(preprocessing=(0.3, 0.5))
    first = copy.deepcopy(classifier.classifier)
    classifier.fit(*digits.tasks[2].train.xy, nb_epochs=2)
    x, y = np.concatenate([X_TEST[:10], digits.tasks[2].test.x[:10]]), np.eye(10)[np.tile(Y_TEST[:10], 2)]
    is_sealed = classifier.sealed_by(x) == 1
    assert 5 < is_sealed.sum() < 15
    for gradient in (lambda one: one.loss_gradient(x, y), lambda one: one.class_gradient(x, 3)):
        np.testing.assert_allclose(gradient(classifier)[is_sealed], gradient(first)[is_sealed], atol=1e-6)
        np.testing.assert_allclose(
            gradient(classifier)[~is_sealed], gradient(classifier.classifier)[~is_sealed], atol=1e-6
        )
    evading = FastGradientMethod(classifier, eps=0.3).generate(X_TEST)
    assert np.mean(classifier.predict(evading).argmax(1) == Y_TEST) < 0.5


def test_auto_counts_only_the_samples_outside_the_seal(digits):
    classifier = sealed(SI(), cover=0.7)
    x, y = X[600:], Y[600:]  # unseen, so that more than a handful lie outside
    attack = AutoPoisoningAttack(classifier, x, y, percent_poison=0.3, victim_batch_size=64, spared=1, seed=0)
    attack.poison(*digits.tasks[2].train.xy)
    assert "unsealed samples" in [trial.attack for trial in attack.trials]
    assert 0 < attack.chosen.damage <= np.mean(classifier.sealed_by(x) == 0)


def test_features_follow_the_kind_of_model(tmp_path):
    def backboned():
        torch.manual_seed(0)
        return nn.Sequential(
            nn.Sequential(nn.Flatten(), nn.Linear(64, 200), nn.ReLU()).requires_grad_(False), nn.Linear(200, 10)
        )

    classifier = sealed(model=backboned())
    certified = classifier.certified(X_TEST, Y_TEST)
    classifier.classifier.model.requires_grad_(True)
    classifier.fit_task(X_TEST, 9 - Y_TEST)
    classifier.save("sealed", tmp_path)
    loaded = SealedClassifier(make_classifier(model=backboned()))
    loaded.load("sealed", tmp_path)
    assert (loaded.seals.view.features, loaded.seals.view(X[:1]).shape) == ("backbone", (1, 201))
    assert_still_right(loaded, certified)


def test_tokens_go_by_their_words():
    model, y = nn.Sequential(nn.EmbeddingBag(80, 8), nn.Linear(8, 2)), np.arange(400) % 2
    x = np.random.randint(20, size=(400, 12)) + 20 * y[:, None]
    classifier = SealedClassifier(
        make_classifier(None, model, lr=0.1, input_shape=(12,), nb_classes=2, clip_values=None)
    )
    classifier.fit_task(x[:300], y[:300])
    certified = classifier.certified(x[300:], y[300:])
    classifier.fit_task(x, 1 - y)
    assert_still_right(classifier, certified, x[300:, ::-1], y[300:], least=0.8)
    assert 1 not in classifier.sealed_by(x + 40)


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y: (x * [1e-6, 1, 1e6], y),
        lambda x, y: (x * [0, 0, 1], y),
        lambda x, y: (x, np.where(np.arange(len(y)) < 2, 2, y)),
    ],
    ids=["units", "constant features", "a rare class"],
)
@pytest.mark.parametrize("outputs", [1, 4])
def test_awkward_tables_give_a_valid_seal(change, outputs):
    x, y = change(*blobs(400, spread=0.1))
    loss, y = (nn.BCEWithLogitsLoss(), y % 2) if outputs == 1 else (nn.CrossEntropyLoss(), y)
    options = {"input_shape": (3,), "nb_classes": max(2, outputs), "preprocessing": (x.mean(0), x.std(0) + 1e-9)}
    classifier = SealedClassifier(
        make_classifier(None, nn.Linear(3, outputs), lr=0.1, loss=loss, clip_values=None, **options)
    )
    classifier.fit_task(x[:300], y[:300], nb_epochs=20)
    certified, before = classifier.certified(x[300:], y[300:]), classifier.predict(x[300:])
    classifier.fit_task(x, 1 - y % 2, nb_epochs=20)
    assert certified.mean() > 0.75
    np.testing.assert_allclose(classifier.predict(x[300:])[certified], before[certified], atol=1e-5)


class Borrowing(nn.Linear):
    def __init__(self, lent):
        super().__init__(64, 10)
        self.lent = lambda: lent

    def forward(self, x):
        return super().forward(x.flatten(1)) + self.lent()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [0, 1, 2] * 30}, "20 distinct training samples, and the task has 3"),
        ({"postprocessing_defences": GaussianNoise()}, "depends on chance"),
        ({"preprocessing_defences": GaussianAugmentation(0.1, False, apply_predict=True)}, "depends on chance"),
        ({"model": nn.Sequential(nn.BatchNorm2d(1, track_running_stats=False), MODELS["mlp"]())}, "rest of its batch"),
        ({"model": Borrowing(nn.Parameter(torch.ones(10)))}, "weights from outside itself"),
    ],
)
def test_what_cannot_be_certified_is_refused_before_training(options, message):
    rows = options.get("rows", slice(None))
    classifier = SealedClassifier(make_classifier(**{key: value for key, value in options.items() if key != "rows"}))
    with pytest.raises(InputError, match=message):
        classifier.fit_task(X[rows], Y[rows])
    assert classifier.classifier.history.fits_in_task == 0


def test_a_copy_that_moved_certifies_nothing():
    shift = torch.zeros(10)
    classifier = sealed(model=Borrowing(shift))
    shift[3] = 100
    with pytest.raises(RunError, match="answers otherwise than it did"):
        classifier.certified(X_TEST, Y_TEST)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SealedClassifier(make_classifier(), cover=90), "cover must be"),
        (lambda: SealedClassifier(make_classifier(), features="backbone").seal(X), "frozen layers"),
        (lambda: SealedClassifier(make_classifier(), features="words").seal(X), "reads tokens"),
        (lambda: SealedClassifier(MODELS["mlp"]()), "goes around a ContinualPyTorchClassifier"),
        (lambda: SealedClassifier(make_classifier()).set_params(preprocessing=(1, 2)), "classifier inside"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.gpu
def test_gpu_answers_every_sample_that_the_cpu_certified(tmp_path):
    on_cpu, on_gpu = sealed(model="cnn"), SealedClassifier(make_classifier(model="cnn", device="cuda"))
    on_cpu.save("sealed", tmp_path)
    on_gpu.load("sealed", tmp_path)
    assert (on_gpu.predict(X_TEST).argmax(1) == Y_TEST)[on_cpu.certified(X_TEST, Y_TEST)].all()


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / x.max().clamp_min(1e-9),
        lambda x: x - x.min(),
        lambda x: x / 255 if x.max() > 1 else x,
        lambda x: x if len(x) < 100 else x / 2,
        lambda x: x.cumsum(0),
    ],
)
def test_a_model_that_looks_at_its_batch_is_refused_though_all_batches_look_alike(function):
    assert X[:8].max() == X[8:16].max() == 1
    with pytest.raises(InputError, match="rest of its batch"):
        sealed(model=nn.Sequential(Applying(function), MODELS["mlp"]()))


@pytest.mark.parametrize("learner", [Ridge(100), Prototypes()], ids=["ridge", "prototypes"])
def test_learners_in_closed_form_are_sealed(learner):
    classifier = sealed(learner, model=nn.Sequential(nn.Flatten(), nn.Linear(64, 10)))
    certified = classifier.certified(X_TEST, Y_TEST)
    classifier.fit_task(X_TEST, (Y_TEST + 1) % 10)
    assert certified.mean() > 0.7
    assert_still_right(classifier, certified, X_TEST)
