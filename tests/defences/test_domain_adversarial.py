import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from art.attacks.evasion import FastGradientMethod
from art.estimators.classification import PyTorchClassifier
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from art_cl.data.loading import load_source
from art_cl.defences import CertifiedClassifier, DomainAdversarialDefence, SphereSlabFilter
from art_cl.defences.domain_adversarial.words import vocabulary_of, word_counts
from art_cl.defences.map_training import MapSettings
from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import KNN
from art_cl.models import fixed
from helpers import SHAPE, blobs, flat_weights, make_classifier

PARITY, ONES_AND_SEVENS, DIGITS = (
    load_source(name, Path("unused")).tasks[0] for name in ("digits-parity", "digits17", "digits")
)


def fitted(x=PARITY.train.x, y=PARITY.train.y, target=ONES_AND_SEVENS, steps=200, **options):
    options = {"budget": 0.1, "norm_cap": 4, "settings": MapSettings(steps, lr=3e-3), "device": "cpu"} | options
    defence = DomainAdversarialDefence(x_target=target.train.x, y_target=target.train.y, **options)
    defence.fit(x, y)
    return defence


@pytest.fixture(scope="module")
def defence():
    return fitted()


def test_a_vote_on_the_frozen_map_withstands_copies_up_to_its_radius(defence):
    x, x_test = (defence().features(part.x) for part in PARITY)

    def taught(x, y):
        model, loss = fixed(x.shape[1:], 2), torch.nn.CrossEntropyLoss()
        voter = ContinualPyTorchClassifier(model, loss, x.shape[1:], 2, learner=KNN(k=101))
        voter.fit_task(x, y)
        return voter

    voter, sample = taught(x, PARITY.train.y), x_test[PARITY.test.y == 1][:1]
    (radius,), answer = voter.certified_radius(sample), voter.predict(sample).argmax()
    assert radius > 20
    for count, holds in ((radius, True), (len(x), False)):  # the map makes a class all but equal, so copies only tie
        poisoned = taught(np.vstack([x, sample.repeat(count, 0)]), np.append(PARITY.train.y, [1 - answer] * count))
        assert (poisoned.predict(sample).argmax() == answer) == holds


def test_predicts_without_labels_and_certifies_what_it_predicts(defence):
    classifier = defence(PARITY.train.x, None)
    right = classifier.predict(PARITY.test.x).argmax(1) == PARITY.test.y
    certificate = classifier.certify(PARITY.test.x, PARITY.test.y)
    assert isinstance(classifier, PyTorchClassifier)
    assert certificate.test_accuracy == right.mean() > 0.9
    assert right[certificate.budgets[0].certified].all()
    assert certificate.budgets[0].certified_accuracy > 0.85


def test_mapped_samples_look_like_their_target_class(defence):
    mapped = defence().pipeline.features(PARITY.test.x)
    for label in (0, 1):
        own, other = (ONES_AND_SEVENS.train.x[ONES_AND_SEVENS.train.y == c].mean(0).ravel() for c in (label, 1 - label))
        centre = mapped[PARITY.test.y == label].mean(0)
        assert np.linalg.norm(centre - own) < 0.4 * np.linalg.norm(centre - other)


def test_gradients_are_those_of_the_predicting_function(defence):
    classifier, x = defence(), PARITY.test.x[:40]
    np.testing.assert_allclose(classifier.model(torch.tensor(x).double()), classifier.predict(x), atol=1e-5)
    assert classifier.class_gradient(x).shape == (40, 2, *SHAPE)
    row, direction = x[np.abs(classifier.predict(x)[:, 0]).argmin()][None].astype(float), np.random.normal(size=SHAPE)
    up, down = (
        classifier.pipeline.model.scores(classifier.pipeline.features(row + h * direction))[0, 1] for h in (1e-6, -1e-6)
    )
    assert np.sum(classifier.class_gradient(row, 1) * direction) == pytest.approx(
        (up - down) / 2e-6, rel=1e-3, abs=1e-8
    )
    moved = FastGradientMethod(classifier, eps=0.3).generate(x)
    assert np.mean(classifier.predict(moved).argmax(1) != classifier.predict(x).argmax(1)) > 0.3


def test_outside_samples_never_pass_the_budget_or_flip_a_certified_sample(defence):
    classifier, (x, y) = defence(), PARITY.test.xy
    (found,), before = classifier.certify(x, y).budgets, classifier.predict(x)
    for labels in (1 - y, y, y):
        classifier.fit(x, labels)
        assert (classifier.predict(x).argmax(1) == y)[found.certified].all()
    assert classifier.outside_rows == classifier.capacity == found.outside_rows == 67
    assert classifier.intake.over_budget == classifier.accepts(x, y).sum()
    assert defence().outside_rows == classifier.clone_for_refitting().outside_rows == 0
    np.testing.assert_array_equal(defence().predict(x), before)


def test_saved_and_copied_classifiers_keep_what_was_spent(defence, tmp_path):
    classifier, (x, y) = defence(), PARITY.test.xy
    classifier.fit(x[:30], y[:30])
    classifier.save("defence", tmp_path)
    twins = [
        CertifiedClassifier.load("defence", tmp_path),
        copy.deepcopy(classifier),
        pickle.loads(pickle.dumps(classifier)),
    ]
    for each in (classifier, *twins):
        each.fit(x[30:], y[30:])
        assert each.intake.accepted.tolist() == classifier.intake.accepted.tolist()
        np.testing.assert_array_equal(each.predict(x), classifier.predict(x))


def test_nothing_is_learnt_from_the_heads_share():
    x, y = blobs(120, features=4)
    first = fitted(x, y, steps=20, norm_cap=None)
    x[first.head_rows] = 3 * x[first.head_rows] + 1
    second = fitted(x, y, steps=20, norm_cap=None)
    assert not set(first.map_rows) & set(first.head_rows)
    np.testing.assert_array_equal(first.pipeline.features(x), second.pipeline.features(x))
    np.testing.assert_equal(vars(first.pipeline.model.region), vars(second.pipeline.model.region))
    assert first.pipeline.model.cap == second.pipeline.model.cap


def test_shuffled_labels_certify_no_better_than_chance():
    rng = np.random.default_rng(0)
    certificate = fitted(y=rng.permutation(PARITY.train.y))().certify(
        PARITY.test.x, rng.permutation(PARITY.test.y), [0, 0.1]
    )
    assert max(entry.certified_interval[0] for entry in certificate.budgets) < 0.51


def test_ten_classes():
    certificate = fitted(*DIGITS.train.xy, DIGITS, steps=150, norm_cap=30)().certify(
        *DIGITS.test.xy, [0.003], test_rows=40
    )
    assert certificate.test_accuracy > 0.85
    assert certificate.budgets[0].certified_accuracy > 0.6


@pytest.mark.parametrize("mapped", [False, True])
def test_texts_stay_sparse_and_use_the_map_shares_words(tmp_path, mapped):
    y = np.arange(80) % 2
    texts = [f"{'fine good' if label else 'poor dull'} film word{i}" for i, label in enumerate(y)]
    defence = fitted(texts, y, steps=60) if mapped else DomainAdversarialDefence(map_share=0.5)
    defence.fit(texts, y)
    defence().save("defence", tmp_path)
    classifier = CertifiedClassifier.load("defence", tmp_path)
    counts = classifier.pipeline.encoder(["A good one", "so DULL"])
    assert sparse.issparse(counts)
    assert {word for word in classifier.pipeline.encoder.words if "word" in word} == {
        f"word{i}" for i in defence.map_rows
    }
    for form in (["A good one", "so DULL"], counts, counts.toarray()):
        assert classifier.predict(form).argmax(1).tolist() == [1, 0]


def test_a_given_target_classifier_teaches_and_is_left_alone():
    judge = make_classifier(model=torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2)), nb_classes=2)
    judge.fit(*ONES_AND_SEVENS.train.xy)
    before = flat_weights(judge)
    taught, default = (fitted(steps=20, classifier=given).pipeline.features(PARITY.test.x) for given in (judge, None))
    assert not np.allclose(taught, default)
    assert torch.equal(flat_weights(judge), before)


def test_bad_input():
    x, y = blobs(40)
    for arguments, message in [
        ((x, 0 * y), "one class only"),
        ((x, np.arange(40) < 3), "Class 1 has too few training samples"),
        (blobs(40, 3), r"more classes \(3\) than the target \(2\)"),
        ((np.where(x == x.max(), np.nan, x), y), "NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted(*arguments)
    with pytest.raises(InputError, match="must be fitted"):
        DomainAdversarialDefence()()


@pytest.mark.parametrize(
    "setting", [{"budget": 2}, {"map_share": 1}, {"norm_cap": 0}, {"percentile": 101}, {"solver": "x"}]
)
def test_check_params(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        DomainAdversarialDefence().set_params(**setting)


def test_the_filter_alone_rejects_flipped_labels():
    x, y = blobs(400, spread=0.3)
    is_clean = np.arange(200) >= 20
    suspects = SphereSlabFilter(None, x[200:], np.eye(2)[np.where(is_clean, y[200:], 1 - y[200:])], x[:200], y[:200])
    accepted = np.array(suspects.detect_poison()[1])
    assert not accepted[:20].any()
    assert 0.4 < accepted[20:].mean() < np.mean(suspects.detect_poison(percentile=99)[1][20:])
    assert json.loads(suspects.evaluate_defence(is_clean, percentile=70))["class_0"]["TruePositive"]["rate"] == 100


def test_words_are_counted_as_scikit_learn_counts_them():
    known, new = ["Ünï good, good film", "a BAD film_2 it's"], ["good unknown bad bad", "", "other words"]
    outside = CountVectorizer().fit(known)
    assert vocabulary_of(known) == outside.get_feature_names_out().tolist()
    assert np.array_equal(word_counts(new, vocabulary_of(known)).toarray(), outside.transform(new).toarray())
