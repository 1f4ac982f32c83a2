"""A radius holds against every poison of its size, and a real attack comes close to it."""

import itertools
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.neighbors import NearestNeighbors

from art_cl import AttackSpec, SealSpec, run_attack, run_certify
from art_cl.attacks.backdoors.triggers import Patch
from art_cl.certificates.votes import UNSURE, median_radius, radii
from art_cl.data.loading import from_arrays, load_tasks
from art_cl.data.scale import Scaling
from art_cl.data.sources import small_digits
from art_cl.data.split import Split
from art_cl.errors import InputError
from art_cl.estimators import ContinualClassifier
from art_cl.estimators.ensemble import parts_of
from art_cl.learners import KNN
from art_cl.models import fixed
from art_cl.runs.models.config import ModelConfig
from helpers import SHAPE, arrays, blobs, make_classifier, write_images

X, Y, X_TEST, Y_TEST = arrays(small_digits())
INVENTED = 10


def voter(x, y, k=61, **options):
    classifier = make_classifier(KNN(k), fixed(SHAPE, 11), nb_classes=11, **options)
    for part in np.array_split(np.arange(len(y)), 2):
        classifier.fit_task(x[part], y[part])
    return classifier


@pytest.fixture(scope="module")
def clean():
    return voter(X, Y)


def on_a_circle(angles):
    return torch.tensor(np.stack([np.cos(angles), np.sin(angles)], axis=1), dtype=torch.float32)


def tally(k, angles, labels, slack=None):
    memory = {"points": on_a_circle(np.array(angles)), "labels": torch.tensor(labels)}
    return KNN(k).tally(memory, on_a_circle(np.zeros(1)), 4, slack)


def test_the_votes_are_those_of_scikit_learns_neighbours(clean):
    features = clean.continual.features
    nearest = NearestNeighbors(n_neighbors=61, metric="cosine").fit(features(X).astype(float))
    votes = np.eye(11)[Y[nearest.kneighbors(features(X_TEST).astype(float))[1]]].sum(1)
    assert np.mean(np.rint(clean.predict(X_TEST) * 61 / 20) == votes) > 0.995


@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from([0, 0, 0, 0, 1, 2])), min_size=8, max_size=9),
    st.integers(3, 6),
)
def test_by_brute_force_no_poison_within_the_radius_changes_the_answer(samples, k):
    """Angles are few, so that ties abound. Each poisoned sample is removed, added near or far, or both."""
    answer = tally(k, *zip(*((0.3 * angle, label) for angle, label in samples), strict=True)).argmax(1)
    (radius,) = radii(answer, *tally(k, *zip(*((0.3 * angle, label) for angle, label in samples), strict=True), 1e-4))
    additions = [None, *itertools.product((0, 2), range(4))]
    for removed in itertools.combinations([None, None, *range(len(samples))], max(0, radius)):
        for added in itertools.combinations_with_replacement(additions, max(0, radius)):
            poisoned = [one for place, one in enumerate(samples) if place not in removed] + list(filter(None, added))
            votes = tally(k, *zip(*((0.3 * angle, label) for angle, label in poisoned), strict=True))[0]
            assert radius == UNSURE or np.sum(votes >= votes[answer]) == 1


@pytest.mark.parametrize("label", ["rival", INVENTED])
def test_copies_in_place_of_the_nearest_voters_hold_at_the_radius_and_win_just_past_it(label, clean):
    radius, votes = clean.certified_radius(X_TEST), clean.predict(X_TEST)
    features = torch.nn.functional.normalize(
        torch.tensor(clean.continual.features(np.concatenate([X_TEST, X])))
    ).numpy()
    for place in np.flatnonzero(radius > 3)[:6]:
        answer, rival = np.argsort(-votes[place])[:2]
        nearest = np.argsort(-features[len(X_TEST) :] @ features[place])
        outcomes = []
        for count in (radius[place], radius[place] + 2):
            x, y, replaced = X.copy(), Y.copy(), nearest[Y[nearest] == answer][:count]
            x[replaced], y[replaced] = X_TEST[place], rival if label == "rival" else label
            outcomes.append(voter(x, y).predict(X_TEST[place, None]).argmax() == answer)
        assert outcomes[0]
        assert not outcomes[1] or label == INVENTED


def test_it_holds_for_triggered_samples_and_under_removals(clean):
    triggered = Patch()(X_TEST)
    is_certified, answers = clean.certified_radius(triggered) >= 12, clean.predict(triggered).argmax(1)
    x, y = X.copy(), Y.copy()
    x[:12], y[:12] = triggered[is_certified][:12], 0
    for poisoned in (voter(x, y), voter(*(np.delete(one, np.flatnonzero(Y == 3)[:12], 0) for one in (X, Y)))):
        assert np.array_equal(poisoned.predict(triggered).argmax(1)[is_certified], answers[is_certified])
    assert is_certified.mean() > 0.3


def test_neither_batch_size_nor_float64_nor_a_file_changes_a_certified_answer(clean, tmp_path):
    is_certified, answers = clean.certified_radius(X_TEST) >= 0, clean.predict(X_TEST).argmax(1)
    clean.save("knn", tmp_path)
    loaded, exact = (
        make_classifier(KNN(61), model, nb_classes=11) for model in (fixed(SHAPE, 11), fixed(SHAPE, 11).double())
    )
    loaded.load("knn", tmp_path)
    exact.fit_task(X, Y)
    for other in (clean.predict(X_TEST, batch_size=1), loaded.predict(X_TEST), exact.predict(X_TEST)):
        assert np.array_equal(other.argmax(1)[is_certified], answers[is_certified])


def test_no_training_sample_stretches_the_scale_or_sets_the_size(tmp_path):
    x, y = blobs(300)
    scaled = []
    for far in (0, 1e6):
        x[0, 0] = far
        scaled.append(from_arrays([(x[:200], y[:200], x[200:], y[200:])]).scaled_for(Scaling(by_test_samples=True)))
    assert np.array_equal(*(data.tasks[0].train.x[1:] for data in scaled))
    write_images(tmp_path / "test", X_TEST[:20], Y_TEST[:20])
    write_images(tmp_path / "train", X[:50], Y[:50], lambda image, path: image.resize((9, 9)).save(f"{path}.png"))
    Image.new("RGB", (9, 9), "red").save(tmp_path / "train" / "0" / "red.png")
    assert load_tasks(str(tmp_path), tmp_path, scaling=Scaling(by_test_samples=True)).input_shape == (1, 8, 8)


@pytest.mark.parametrize("learner", ["ewc", "ridge:features=60"])
def test_in_an_ensemble_poison_reaches_only_its_own_members(learner):
    spec = SealSpec(
        learner=learner, defence="deep-partition-ensemble:ensemble_size=9", epochs=8, lr=0.01, batch_size=16
    )
    config = ModelConfig.of(spec, spec.preset, from_arrays([(X, Y, X_TEST, Y_TEST)]))

    def taught(x, y):
        model = config.build(0)
        for part in (slice(600), slice(600, None)):
            model.learn(Split(x[part], y[part]))
        return model

    clean, added = taught(X, Y), np.ones((3, *SHAPE), np.float32) * np.float32([0.3, 0.6, 1])[:, None, None, None]
    poisoned = taught(np.concatenate([X, added]), np.concatenate([Y, [0, 5, 9]]))
    touched = set(parts_of(added, 9))
    for place, (one, other) in enumerate(zip(clean.members, poisoned.members, strict=True)):
        assert np.array_equal(*(own.predict(X_TEST, None, 512) for own in (one, other))) == (place not in touched)
    radius = ContinualClassifier(clean).certified_radius(X_TEST)
    top, runner_up = -np.sort(-clean.scores(X_TEST), axis=1)[:, :2].T
    assert (radius <= (top - runner_up - 1) // 2).all()
    assert radius.max() == 4
    assert np.array_equal(parts_of(added.astype(np.float64), 9), parts_of(added, 9))


@pytest.mark.parametrize("scenario", ["domain", "class", "task"])
def test_the_command_gives_the_curve_and_bounds_a_real_backdoor(scenario, cli, tmp_path):
    settings = {"dataset": "digits", "tasks": 2, "scenario": scenario, "learner": "knn:k=101"}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    result = json.loads(cli("certify", *flags, "--poisoned=5,20", "--attack=backdoor", "--json", "--out", tmp_path)[1])
    shares = [entry["certified_accuracy"] for entry in result["curve"]]
    assert [entry["poisoned"] for entry in result["curve"]] == [0, 5, 20]
    assert result["accuracy"] >= shares[0] > shares[1] > shares[2] > 0.2
    assert (result["median_radius"] >= 20) == (shares[2] >= 0.5)
    assert cli("report", tmp_path)[0] == 0
    attacked = run_attack(AttackSpec(**settings, attack="backdoor", ratio=0.029))
    assert attacked.summary["arms"]["poisoned"]["success"]["mean"] <= 2 * result["curve"][2]["most_success"]


def test_auto_attacks_the_vote_beyond_noise():
    result = run_attack(AttackSpec(learner="knn:k=15", model="linear", ratio=0.3, eps=0.4, train_rows=500))
    assert result.summary["losses"]["against_noise"]["target"]["mean"] > 0.02


def test_the_median_counts_wrong_answers():
    assert (median_radius(np.array([UNSURE, 3, 9])), median_radius(np.array([UNSURE, UNSURE, 9]))) == (3, None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "mlp"}, "could move the trained layers"),
        ({"defence": "sphere-slab"}, "covers no other defence"),
        ({"learner": "knn:k=5000"}, "too few for k=5,000"),
        ({"attack": "auto"}, "only names a trigger"),
        ({"learner": "ewc", "poisoned": 5}, "without a learner that votes"),
        ({"learner": "ewc", "defence": "deep-partition-ensemble", "scenario": "class"}, "only in the domain scenario"),
    ],
)
def test_what_would_make_it_false_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        run_certify(SealSpec(**{"learner": "knn"} | changes))
