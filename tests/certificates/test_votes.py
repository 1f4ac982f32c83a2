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

from art_cl import AttackSpec, SealSpec, UpdateSpec, load_update, run_attack, run_certify, run_update
from art_cl.attacks.backdoors.triggers import Patch
from art_cl.certificates.votes import UNSURE, median_radius, radii, radii_by_rank
from art_cl.data.loading import from_arrays, load_tasks
from art_cl.data.sampling import parts_of
from art_cl.data.scale import Scaling
from art_cl.data.sources import small_digits
from art_cl.data.split import Split
from art_cl.errors import InputError
from art_cl.estimators import ContinualClassifier
from art_cl.learners import KNN, KthNeighbour, RidgeEnsemble
from art_cl.learners.closed_form import solved_head
from art_cl.learners.ridge import lifted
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


@pytest.mark.parametrize("learner", ["ewc", "prototypes"])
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
    assert "Certified at 20 poisoned samples, by class" in (tmp_path / "report.html").read_text("utf-8")
    attacked = run_attack(AttackSpec(**settings, attack="backdoor", ratio=0.029))
    assert attacked.summary["arms"]["poisoned"]["success"]["mean"] <= 2 * result["curve"][2]["most_success"]


RIDGE_PARTS = {"learner": "ridge:features=100", "defence": "deep-partition-ensemble:ensemble_size=15"}


@pytest.mark.parametrize("voters", [{"learner": "knn:k=15"}, {"learner": "kth-neighbour:k=8"}, RIDGE_PARTS])
def test_auto_attacks_the_vote(voters):
    result = run_attack(AttackSpec(**voters, model="linear", ratio=0.3, eps=0.4, train_rows=500, poison_tasks="next"))
    loss = "despite_defence" if "defence" in voters else "against_noise"
    assert result.summary["losses"][loss]["target"]["mean"] > 0.02


@pytest.mark.parametrize("attack", ["label-flip", "backdoor"])
def test_an_attack_stands_beside_the_floor_for_its_size(attack, cli):
    flags = "--learner=knn:k=151", "--ratio=0.01", "--poison-tasks=next", f"--attack={attack}"
    arm = json.loads(cli("attack", *flags, "--json")[1])["summary"]["arms"]["poisoned"]
    assert arm["certified_against"] == 13
    assert 0.3 < arm["certified_target"]["mean"] < 1 - arm["success"]["mean"]
    assert "Under any 13 poisoned samples" in cli("attack", *flags)[1]


def kth_answers(k, samples):
    """All classes that may win."""
    scores = [[*sorted(-angle for angle, own in samples if own == label)[::-1], *[-9] * k][k - 1] for label in range(4)]
    return [label for label in range(4) if scores[label] == max(scores)]


@given(
    st.lists(st.tuples(st.integers(1, 5), st.sampled_from([0, 0, 0, 1, 2])), min_size=6, max_size=9), st.integers(1, 3)
)
def test_by_brute_force_the_kth_neighbours_radius_is_exact(samples, k):
    samples = sorted(samples, key=lambda one: one[1])
    angles, labels = np.array(samples).T
    memory = {"points": on_a_circle(0.3 * angles), "labels": torch.tensor(labels)}
    answer = KthNeighbour(k).scores(memory, on_a_circle(np.zeros(1)), 4).argmax(1).numpy()
    (radius,) = radii_by_rank(
        answer, KthNeighbour(k).ranked(memory, on_a_circle(np.zeros(1)), 4, 2 * k).numpy(), k, 1e-4
    )

    def holds(count):
        return all(
            kth_answers(k, [*(one for place, one in enumerate(samples) if place not in removed), *added]) == [answer[0]]
            for removals in range(count + 1)
            for removed in itertools.combinations(range(len(samples)), removals)
            for added in itertools.combinations_with_replacement(itertools.product((0, 6), range(4)), count - removals)
        )

    assert all(map(holds, range(radius + 1)))
    assert not holds(radius + 1)


def ridge_heads(*tasks, **options):
    classifier = make_classifier(RidgeEnsemble(40, 30), fixed(SHAPE, 11), nb_classes=11, **options)
    for x, y in tasks:
        classifier.fit_task(x, y)
    return classifier


def test_each_batched_member_is_the_ridge_head_of_its_own_samples():
    classifier = ridge_heads((X[:500], Y[:500]), (X[500:], Y[500:]))
    head, parts = solved_head(classifier.model), parts_of(X, 40)
    wide = lifted(head.unit(torch.tensor(classifier.continual.features(X))), head.projection).double().numpy()
    for member in range(40):
        own, labels = wide[parts == member], np.eye(11)[Y[parts == member]]
        expected = np.linalg.solve(own.T @ own + 0.3 * np.eye(30), own.T @ labels)
        assert np.allclose(head.solutions[member].T, expected, atol=1e-4)


@pytest.mark.parametrize("scenario", ["domain", "class"])
def test_poison_in_as_many_members_as_the_radius_changes_no_answer(scenario):
    tasks = [(X[own], Y[own]) for own in (Y < 5, Y >= 5)]
    clean = ridge_heads(*tasks, scenario=scenario)
    radius, answers = clean.certified_radius(X_TEST), clean.predict(X_TEST).argmax(1)
    for place in np.flatnonzero(radius > 2)[:4]:
        copies = np.float32(X_TEST[place] * np.random.default_rng(0).uniform(0.999, 1, (400, *SHAPE)))
        outcomes = []
        for count in (radius[place], 40):
            poison = copies[parts_of(copies, 40) < count]
            first = np.concatenate([tasks[0][0], poison]), np.append(tasks[0][1], [INVENTED] * len(poison))
            poisoned = ridge_heads(first, tasks[1], scenario=scenario)
            outcomes.append(poisoned.predict(X_TEST[place, None]).argmax() == answers[place])
        assert outcomes == [True, False]


@pytest.mark.parametrize("learner", ["knn:k=31", "kth-neighbour:k=12"])
@pytest.mark.parametrize("kind", ["images", "table"])
def test_a_vote_is_updated_served_and_exported(learner, kind, tmp_path, cli):
    x, y, x_test, y_test = (X, Y, X_TEST, Y_TEST) if kind == "images" else (*blobs(1500), None, None)
    if kind == "table":
        x = np.float32(100 + 30 * x)
        x, y, x_test, y_test = x[:1100], y[:1100], x[1100:], y[1100:]
    spec = UpdateSpec(
        learner=learner, old=(x[:500], y[:500], x_test, y_test), new=(x[500:800], y[500:800]), tolerance=8
    )
    assert run_update(spec, tmp_path / "v2").verdict == "accept"
    assert run_update(UpdateSpec.following(tmp_path / "v2", new=(x[800:], y[800:])), tmp_path / "v3").accepted
    served = load_update(tmp_path / "v3")
    answers, radius = served.predict(x_test).argmax(1), served.certified_radius(x_test)
    assert len(solved_head(served.model.first.model).points) == len(x)
    assert np.mean((answers == y_test) & (radius >= 3)) > 0.6
    assert cli("export", tmp_path / "v3", tmp_path / "model.pt2")[0] == cli("report", tmp_path / "v3")[0] == 0
    exported = torch.export.load(tmp_path / "model.pt2").module()(torch.tensor(x_test)).argmax(1).numpy()
    assert np.array_equal(exported[radius >= 0], answers[radius >= 0])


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
