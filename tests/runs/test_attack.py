from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from art_cl.errors import InputError
from art_cl.runs import victim
from art_cl.runs.attack import run_attack
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.experiment import Experiment
from art_cl.runs.names import DEFENCES
from art_cl.runs.presets import resolve
from art_cl.runs.stealth import detector_auc
from art_cl.runs.summary import summarise

QUICK = AttackSpec(epochs=2, steps=2, train_rows=300, width=32, lr=0.01, batch_size=32, device="cpu")


def accuracies(spec=QUICK, **changes):
    return {arm: np.array(record["accuracy"]) for arm, record in run_attack(replace(spec, **changes))["arms"].items()}


def test_the_attack_beats_both_controls_on_digits():
    losses = run_attack(AttackSpec(ratio=0.2, seeds=8))["summary"]["losses"]
    assert losses["against_clean"]["target"]["mean"] >= 0.05
    assert losses["against_noise"]["target"]["mean"] >= 0.03
    assert abs(losses["against_clean"]["last"]["mean"]) <= 0.03


def test_arms_share_all_up_to_the_target_and_the_seed_fixes_the_rest():
    arms = accuracies(target_task=2, seeds=2, ratio=0.5, eps=0.5)
    assert arms["clean"].shape == (2, 3, 3)
    for arm in ("noise", "poisoned"):
        assert np.array_equal(arms[arm][:, :2], arms["clean"][:, :2])
        assert not np.array_equal(arms[arm][:, 2], arms["clean"][:, 2])
    assert not np.array_equal(*arms["clean"])
    assert np.array_equal(
        accuracies(target_task=2, first_seed=1, ratio=0.5, eps=0.5)["poisoned"][0], arms["poisoned"][1]
    )


def test_arms_share_the_batch_order():
    arms = accuracies(eps=1e-30, learner="derpp", model="cnn")
    assert np.array_equal(arms["poisoned"], arms["clean"])
    assert np.array_equal(arms["noise"], arms["clean"])


def test_shared_tasks_are_learnt_once_and_progress_runs_to_the_end(monkeypatch):
    learnt, shares, learn = [], [], victim.Victim.learn
    monkeypatch.setattr(
        victim.Victim, "learn", lambda self, number, *args: learnt.append(number) or learn(self, number, *args)
    )
    run_attack(QUICK, progress=lambda _, share: shares.append(share))
    assert learnt == [1, 2, 3, 2, 3, 2, 3]
    assert np.diff(shares).min() > -1e-12
    assert shares[-1] == pytest.approx(1)


@pytest.fixture(scope="module")
def undefended():
    return accuracies()


@pytest.mark.parametrize("name", DEFENCES)
def test_each_defence_adds_two_arms_and_changes_no_other(name, undefended, capfd):
    quick = {"domain-adversarial": ":steps=20", "madry-pgd": ":max_iter=1"}
    arms = accuracies(defence=(name + quick.get(name, ""),))
    assert list(arms) == [*undefended, "defended", "defended-clean"]
    assert all(np.array_equal(arms[arm], undefended[arm]) for arm in undefended)
    assert np.array_equal(arms["defended"][:, 0], arms["defended-clean"][:, 0])
    assert not np.array_equal(arms["defended-clean"], arms["clean"])
    assert not np.array_equal(arms["defended"], arms["defended-clean"])
    assert capfd.readouterr() == ("", "")


def test_defences_apply_in_order_and_repeatably():
    chain = ("feature-squeezing:bit_depth=1", "sphere-slab", "gaussian-augmentation", "activation")
    first, again, swapped = (
        accuracies(defence=order)["defended"] for order in (chain, chain, (chain[1], chain[0], *chain[2:]))
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, swapped)


def test_a_filter_is_scored_on_the_true_poison_rows():
    result = run_attack(replace(QUICK, attack="label-flip", defence=("sphere-slab",)))
    (counts,), sieve = result["arms"]["defended"]["filter"], result["summary"]["arms"]["defended"]["filter"]
    assert (counts["rows"], counts["poison"]) == (660, 60)
    assert sieve["recall"] == counts["caught"] / 60 > 0.9
    assert sieve["precision"] == counts["caught"] / counts["dropped"] > 2 * sieve["chance_precision"]
    assert sieve["chance_recall"] == counts["dropped"] / 660


def test_the_attacker_is_shown_the_defended_classifier(digits):
    chain = ("jpeg-compression", "deep-partition-ensemble:ensemble_size=3")
    experiment = Experiment.prepare(replace(QUICK, defence=chain), digits)
    defended = victim.Victim(experiment.spec, digits, experiment.factory, 0, defended=True)
    assert [type(step).__name__ for step in defended.classifier.preprocessing_defences] == ["JpegCompression"]
    assert set(defended.classifier.model.parameters()) == {
        w for one in defended.members for w in one.model.parameters()
    }


@pytest.mark.parametrize("model", ["cnn", "resnet18"])
def test_built_in_models_learn(model, digits):
    small = replace(
        digits,
        tasks=tuple(task._replace(x_test=task.x_test[:20], y_test=task.y_test[:20]) for task in digits.tasks[:2]),
    )
    result = run_attack(replace(QUICK, model=model, train_rows=20, epochs=1, steps=1), data=small)
    assert np.shape(result["arms"]["poisoned"]["accuracy"]) == (1, 2, 2)
    assert result["spec"]["dataset"] != "digits"


def test_presets_are_the_papers():
    spec = resolve(AttackSpec(dataset="fellowship", learner="ewc", steps=240))
    assert (spec.width, spec.epochs, spec.lr, spec.batch_size, spec.strength, spec.step_size) == (
        1000,
        10,
        1e-4,
        128,
        5000,
        0.01,
    )
    assert [resolve(AttackSpec(dataset="fellowship", learner=name)).steps for name in ("si", "ewc")] == [30, 240]
    assert resolve(AttackSpec(dataset="rotated", steps=240)).step_size == 0.2 / 240
    assert resolve(spec) == spec
    with pytest.raises(InputError, match="cannot be joined"):
        resolve(AttackSpec(learner="si+ewc"))


def test_the_summary_against_scipy():
    clean, poisoned = np.random.default_rng(0).random((2, 5, 3, 3))
    summary = summarise({"clean": {"accuracy": clean}, "poisoned": {"accuracy": poisoned}}, target_task=2)
    loss, (low, high) = (
        summary["losses"]["against_clean"],
        stats.ttest_rel(clean[:, 2, 1], poisoned[:, 2, 1]).confidence_interval(),
    )
    assert loss["target"] == pytest.approx({"mean": (low + high) / 2, "ci95": (high - low) / 2})
    assert loss["others"]["mean"] == pytest.approx((clean - poisoned)[:, 2, [0, 2]].mean())
    transfer = np.mean([clean[:, 2, task] - clean[:, task, task] for task in (0, 1)])
    assert summary["arms"]["clean"]["backward_transfer"]["mean"] == pytest.approx(transfer)


def test_the_detector_sees_a_shift_and_nothing_else():
    x, poison = np.random.default_rng(0).random((1000, 20)), np.arange(400)
    assert detector_auc(x, poison) == pytest.approx(0.5, abs=0.08)
    x[poison] += 0.2
    assert detector_auc(x, poison) > 0.95
    assert detector_auc(x, poison[:3]) is None
