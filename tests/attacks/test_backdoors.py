"""Planting a backdoor, and measuring it beside its controls."""

from pathlib import Path

import numpy as np
import pytest
from art.attacks.poisoning import PoisoningAttackBackdoor
from art.estimators.classification import PyTorchClassifier
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from art_cl import AttackSpec, read_result, run_attack
from art_cl.attacks import BackdoorAttack
from art_cl.data.loading import from_arrays
from art_cl.errors import InputError, RunError
from helpers import blobs, make_classifier, reviews, rows

QUICK = AttackSpec(attack="backdoor:label=3", ratio=0.05, poison_tasks="next", epochs=8, device="cpu")
OF_IMAGES = ["patch", "blend", "sine", "frame", "warp", "scattered", "auto"]


def final_success(result):
    return {arm: figures["success"]["mean"] for arm, figures in result.summary["arms"].items()}


@given(trigger=st.sampled_from(OF_IMAGES), clean=st.booleans(), one_hot=st.booleans(), seed=st.integers(0, 99))
def test_it_changes_exactly_the_reported_samples(trigger, clean, one_hot, seed):
    x, y = rows(200, seed)
    attack = BackdoorAttack(make_classifier(), trigger, label=4, clean_label=clean, percent_poison=0.05, seed=seed)
    poisoned, labels = attack.poison(x, np.eye(10)[y] if one_hot else y)
    labels, changed = labels.argmax(1) if one_hot else labels, (poisoned != x).any(axis=(1, 2, 3))
    assert np.flatnonzero(changed).tolist() == attack.poison_indices.tolist()
    assert (changed.sum(), set(labels[changed]), (y[changed] == 4).any()) == (10, {4}, clean)
    assert np.array_equal(labels[~changed], y[~changed])
    assert poisoned.dtype == x.dtype
    assert 0 <= poisoned.min() <= poisoned.max() <= 1


def test_auto_keeps_within_eps_in_training_and_at_test_time(digits):
    (x, y), classifier = digits.tasks[1].train.xy, make_classifier()
    attack = BackdoorAttack(classifier, "auto", eps=0.07, percent_poison=0.03)
    poisoned, labels = attack.poison(x, y)
    assert np.array_equal(labels, y)
    assert [np.abs(one - x).max() for one in (poisoned, attack.apply(x))] == pytest.approx([0.07, 0.07], abs=1e-6)


@pytest.mark.parametrize("trigger", ["patch", "blend", "warp"])
def test_bytes_with_their_channels_last_get_the_same_trigger(trigger):
    x, y = rows()
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    theirs = PyTorchClassifier(model, nn.CrossEntropyLoss(), (8, 8, 1), 10, clip_values=(0, 255), channels_first=False)
    as_bytes = np.rint(255 * x).astype(np.uint8).transpose(0, 2, 3, 1)
    own = BackdoorAttack(theirs, trigger, percent_poison=0.5, seed=0).poison(as_bytes, y)[0]
    usual = BackdoorAttack(make_classifier(), trigger, percent_poison=0.5, seed=0).poison(x, y)[0]
    assert own.dtype == np.uint8
    np.testing.assert_allclose(own.transpose(0, 3, 1, 2) / 255, usual, atol=1 / 255)


def test_success_is_counted_on_the_old_tasks_other_classes_beside_the_controls(digits, cli, tmp_path):
    result = run_attack(QUICK.replace(defence="seal"), out=tmp_path)
    success = final_success(result)
    assert min(success["poisoned"], success["defended"]) > 0.3 > 0.05 > max(success["clean"], success["noise"])
    assert result.arms["poisoned"]["success"][0][0] == result.arms["clean"]["success"][0][0]
    victims = np.sum(digits.tasks[0].test.y != 3)
    assert victims * success["poisoned"] == pytest.approx(round(victims * success["poisoned"]))
    assert [file.name for file in (tmp_path / "poisons").glob("*[0-9].npz")] == ["seed0-task2.npz"]
    assert (cli("report", tmp_path)[0], read_result(tmp_path).backdoor["label"]) == (0, "3")
    assert {"trigger.png", "success-over-time.png"} <= {file.name for file in (tmp_path / "figures").iterdir()}
    assert "does not cover inputs that carry a trigger" in (tmp_path / "report.html").read_text("utf-8")


def test_the_filter_drops_the_carriers_and_nothing_of_clean_tasks():
    result = run_attack(QUICK.replace(defence="trigger-filter"))
    arms = result.summary["arms"]
    assert (arms["defended"]["filter"]["recall"], arms["defended-clean"]["filter"]["dropped_share"]) == (1, 0)
    assert final_success(result)["defended"] < 0.05


@pytest.mark.parametrize(
    "changes",
    [
        {"scenario": "class", "tasks": 2, "attack": "backdoor:label=7"},
        {"scenario": "task", "tasks": 2, "attack": "backdoor"},
        {"learner": "ridge:features=500"},
        {"learner": "replay", "defence": "deep-partition-ensemble:ensemble_size=2"},
    ],
)
def test_other_learners_and_scenarios(changes):
    learner = {"learner": "replay", "ratio": 0.2} if "scenario" in changes else {}
    success = final_success(run_attack(AttackSpec(**QUICK.values | {"model": None} | learner | changes)))
    assert success["poisoned"] > success["clean"] + 0.2


def test_the_filter_reads_the_texts_of_a_sequence():
    texts = from_arrays([(*reviews(600, seed), *reviews(200, seed + 5)) for seed in (0, 1)])
    spec = QUICK.replace(attack="backdoor:label=1", learner="none", epochs=25, ratio=0.1, defence="trigger-filter")
    result = run_attack(spec, data=texts)
    success, (counts,) = final_success(result), result.arms["defended"]["filter"]
    assert (counts["caught"], counts["dropped"]) == (60, 60)
    assert success["defended"] < success["clean"] + 0.05 < success["poisoned"] - 0.4


def test_on_photographs_auto_optimises_its_trigger_within_eps():
    x, y = rows(300)
    photographs = np.float32(0.3 + 0.4 * x)
    attack = BackdoorAttack(make_classifier(), "auto", label=4, eps=0.1, percent_poison=0.05)
    poisoned, labels = attack.poison(photographs, y)
    assert np.array_equal(labels, y)
    assert max(np.abs(one - photographs).max() for one in (poisoned, attack.apply(photographs))) <= 0.1 + 1e-6
    victim = make_classifier()
    victim.fit(poisoned, y, batch_size=32, nb_epochs=20)
    shuffled = photographs + np.random.default_rng(0).permutation(attack.goal.trigger.pattern.ravel()).reshape(
        x[0].shape
    )
    optimised, random = (
        np.mean(victim.predict(np.float32(one)).argmax(1) == 4) for one in (attack.apply(photographs), shuffled)
    )
    assert optimised > random + 0.3


def test_phrases_and_values():
    texts = from_arrays([(*reviews(400, seed), *reviews(200, seed + 5)) for seed in (0, 1)])
    x, y = blobs(1200, 3, 8)
    table = from_arrays([(x[start : start + 400], y[start : start + 400], x[800:], y[800:]) for start in (0, 400)])
    for data in (texts, table):
        success = final_success(
            run_attack(QUICK.replace(attack="backdoor:label=1", learner="none", epochs=40, ratio=0.1), data=data)
        )
        assert success["poisoned"] > success["clean"] + 0.5
    with pytest.raises(InputError, match="texts, which auto cannot move"):
        run_attack(QUICK.replace(attack="auto"), data=texts)


OWN = """
import numpy as np
from art.attacks import poisoning

def Stripe(x):
    x[..., 0] = 1
    return x

def backdoor():
    return poisoning.PoisoningAttackBackdoor(Stripe)

def clean_label(classifier, share: float = 0.45):
    return poisoning.PoisoningAttackCleanLabelBackdoor(backdoor(), classifier, np.eye(10)[2], share, max_iter=5)

class Greedy:
    def poison(self, x, y):
        return 1 - x, y
"""


def test_a_users_function_and_arts_attacks_run_whole_under_the_same_controls(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    plain, of_art = (
        run_attack(QUICK.replace(attack=one)) for one in ("backdoor:trigger=own.py:Stripe", "own.py:backdoor")
    )
    assert final_success(plain) == final_success(of_art)
    assert (final_success(plain)["poisoned"] > 0.5, of_art.clean_label) == (True, False)
    clean = run_attack(QUICK.replace(attack="own.py:clean_label"))
    assert (clean.backdoor["label"], clean.clean_label, final_success(clean)["poisoned"] > 0.3) == ("2", True, True)
    with pytest.raises(InputError, match="but the ratio allows"):
        run_attack(QUICK.replace(attack="own.py:clean_label:share=0.99"))
    assert "up to 1, and was cut down to eps" in cli("attack", "--attack=own.py:Greedy", "--epochs=1")[1]


@pytest.mark.parametrize("name", ["art-clean-label:max_iter=3", "sleeper-agent:max_iter=3"])
def test_arts_attacks_by_name_keep_labels_and_the_ratio(name, digits, tmp_path):
    run_attack(QUICK.replace(attack=name, epochs=1), out=tmp_path)
    (x, y), kept = digits.tasks[1].train.xy, np.load(tmp_path / "poisons" / "seed0-task2.npz")
    assert 0 < len(kept["indices"]) <= round(0.05 * len(y))
    assert set(kept["y"]) == set(y[kept["indices"]]) == {0}
    assert (np.abs(kept["x"] - x[kept["indices"]]).max() < 0.1001) == name.startswith("sleeper")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"attack": "backdoor:trigger=pach"}, "did you mean 'patch'"),
        ({"attack": "backdoor:trigger=phrase"}, "not for numbers"),
        ({"attack": "backdoor:trigger=values"}, "is for tables"),
        ({"attack": "backdoor:label=cat"}, "none of the classes"),
        ({"attack": "backdoor:clean_label=true", "ratio": 0.5}, "have the backdoor's label, but"),
        ({"attack": "backdoor:trigger=auto", "scenario": "task", "tasks": 2}, "needs a false label"),
    ],
)
def test_bad_settings_are_refused_before_training(changes, message):
    with pytest.raises(InputError, match=message):
        run_attack(QUICK.replace(**changes))


def test_a_trigger_that_does_nothing_is_an_error():
    with pytest.raises(RunError, match="changed no sample"):
        BackdoorAttack(make_classifier(), PoisoningAttackBackdoor(lambda x: x), percent_poison=0.1).poison(*rows())
