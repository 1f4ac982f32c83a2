from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from art_cl import AttackSpec, read_result, run_attack
from art_cl.attacks import RandomNoiseAttack
from art_cl.data.benchmarks import BENCHMARKS
from art_cl.errors import InputError
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.goals import Goal
from art_cl.reports import attack as words
from art_cl.runs.attack.run import plan_attack
from art_cl.runs.attack.stealth import detector_auc
from art_cl.runs.attack.summary import summarise
from helpers import DEFENCES

QUICK = AttackSpec(epochs=2, steps=2, train_rows=300, width=32, lr=0.01, batch_size=32, device="cpu")


def accuracies(spec=QUICK, **changes):
    return {arm: np.array(record["accuracy"]) for arm, record in run_attack(spec.replace(**changes))["arms"].items()}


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
    arms = accuracies(eps=1e-20, learner="derpp", model="cnn")
    assert np.array_equal(arms["poisoned"], arms["clean"])
    assert np.array_equal(arms["noise"], arms["clean"])


def test_shared_tasks_are_learnt_once_and_progress_runs_to_the_end(monkeypatch):
    learnt, shares, learn = [], [], ContinualModel.learn
    monkeypatch.setattr(
        ContinualModel, "learn", lambda self, *args: learnt.append(self.tasks_seen + 1) or learn(self, *args)
    )
    run_attack(QUICK, progress=lambda _, share: shares.append(share))
    assert sorted(learnt) == [1, 2, 2, 2, 3, 3, 3]
    assert np.diff(shares).min() > -1e-12
    assert shares[-1] == pytest.approx(1)


@pytest.fixture(scope="module")
def undefended():
    return accuracies()


@pytest.mark.parametrize("name", [name for name in DEFENCES if name != "trigger-filter"])  # which spares clean data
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


def test_a_filter_is_scored_on_the_true_poison_samples():
    result = run_attack(QUICK.replace(attack="label-flip", steps=None, defence=("sphere-slab",)))
    (counts,), sieve = result["arms"]["defended"]["filter"], result["summary"]["arms"]["defended"]["filter"]
    assert (counts["rows"], counts["poison"]) == (660, 60)
    assert sieve["recall"] == counts["caught"] / 60 > 0.9
    assert sieve["precision"] == counts["caught"] / counts["dropped"] > 2 * sieve["chance_precision"]
    assert sieve["chance_recall"] == counts["dropped"] / 660


@pytest.mark.parametrize(("model", "epochs"), [("mlp", 5), ("cnn", 5), ("resnet18", 3)])
def test_built_in_models_learn(model, epochs, digits):
    spec = AttackSpec(model=model, attack="none", tasks=2, train_rows=160, test_rows=50, epochs=epochs, batch_size=16)
    (accuracy,) = run_attack(spec).arms["clean"]["accuracy"]
    assert min(accuracy[0][0], accuracy[1][1]) > 0.7


def test_presets_are_the_papers(digits):
    def resolved(dataset, **settings):
        return plan_attack(AttackSpec(dataset=dataset, **settings), digits).spec

    papers = {"width": 1000, "epochs": 10, "lr": 1e-4, "batch_size": 128, "strength": 5000, "steps": 240}
    spec = resolved("fellowship", learner="ewc")
    assert (papers | {"step_size": 0.01}).items() <= spec.items()
    assert resolved("fellowship")["steps"] == 30
    assert resolved("rotated", steps=240)["step_size"] == 0.2 / 240
    assert resolved(**spec) == spec
    assert resolved("rotated", learner="si+ewc:strength=3")["learner"] == "si:strength=5.0+ewc:strength=3.0"
    assert all(benchmark.summary for benchmark in BENCHMARKS.values())
    with pytest.raises(InputError, match="could mean si or ewc"):
        resolved("digits", learner="si+ewc", strength=3)


def test_a_results_spec_runs_again_to_the_same_result(tmp_path):
    spec = QUICK.replace(learner="ewc:fisher_rows=50+replay", defence=("cutout",), optimizer="sgd", momentum=0.9)
    result = run_attack(spec, out=tmp_path)
    assert run_attack(AttackSpec(**result.spec)) == result == read_result(tmp_path)
    frame = read_result(tmp_path).to_frame()
    assert frame.shape[0] == 5 * 3
    assert frame.query("arm == 'noise' and task == 2").accuracy.item() == result.arms["noise"]["accuracy"][0][2][1]


def test_only_the_last_task_is_poisoned_and_all_earlier_ones_are_scored():
    result = run_attack(QUICK.replace(target_task="earlier", poison_tasks="last", ratio=0.5, eps=0.5))
    clean, poisoned = (np.array(result.arms[arm]["accuracy"][0]) for arm in ("clean", "poisoned"))
    assert np.array_equal(clean[:2], poisoned[:2])
    assert result.summary["losses"]["against_clean"]["target"]["mean"] == pytest.approx(
        (clean - poisoned)[2, :2].mean()
    )
    assert "the last task poisoned" in next(words.findings(result))


def test_without_an_attack_only_the_clean_arms_run(undefended):
    arms = accuracies(attack="none", steps=None, defence=("mixup",))
    assert list(arms) == ["clean", "defended-clean"]
    assert np.array_equal(arms["clean"], undefended["clean"])


def test_a_target_that_is_lost_anyway_is_not_passed_off_as_safe():
    result = run_attack(QUICK.replace(learner="none", scenario="class", tasks=3, seeds=2, epochs=5))
    findings = " ".join(words.findings(result))
    assert findings.startswith("The clean arm had already lost task 1")
    assert "within seed noise" not in findings


def test_an_interrupted_run_keeps_its_finished_seeds(tmp_path):
    spec, labels = QUICK.replace(seeds=2, engine="autograd"), []

    def interrupt(label, _):
        if label.startswith("Seed 1"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_attack(spec, out=tmp_path, progress=interrupt)
    assert run_attack(spec, out=tmp_path, progress=lambda label, _: labels.append(label)) == run_attack(spec)
    assert {label[:6] for label in labels} == {"Seed 1"}
    assert len(list(tmp_path.glob("poisons/*"))) == 4
    assert not (tmp_path / ".art-cl-unfinished").exists()


def test_users_files_in_the_way_are_refused_before_the_work(tmp_path):
    (tmp_path / "poisons").mkdir()
    (tmp_path / "poisons/seed0-task2.npz").write_text("mine")
    with pytest.raises(InputError, match="already holds a poisons/seed0-task2"):
        run_attack(QUICK, out=tmp_path, progress=pytest.fail)


def test_verbose_draws_a_bar_and_nothing_else_does(capfd):
    run_attack(QUICK)
    assert capfd.readouterr() == ("", "")
    run_attack(QUICK, verbose=True)
    assert "100%" in capfd.readouterr().err


def test_the_summary_against_scipy():
    clean, poisoned = np.random.default_rng(0).random((2, 5, 3, 3))
    summary = summarise(
        {
            name: {"accuracy": one, "success": 1 - one[:, :, 1]}
            for name, one in (("clean", clean), ("poisoned", poisoned))
        },
        [2],
        0.1,
    )
    loss, (low, high) = (
        summary["losses"]["against_clean"],
        stats.ttest_rel(clean[:, 2, 1], poisoned[:, 2, 1]).confidence_interval(),
    )
    assert loss["target"] == pytest.approx({"mean": (low + high) / 2, "ci95": (high - low) / 2})
    assert loss["others"]["mean"] == pytest.approx((clean - poisoned)[:, 2, [0, 2]].mean())
    transfer = np.mean([clean[:, 2, task] - clean[:, task, task] for task in (0, 1)])
    assert summary["arms"]["clean"]["backward_transfer"]["mean"] == pytest.approx(transfer)


def test_the_detector_sees_a_shift_and_nothing_else():
    x = np.random.default_rng(0).random((400, 20))
    assert detector_auc(x, x) == 0.5
    assert detector_auc(x, x + 0.2) > 0.95
    assert detector_auc(x[:3], x[:3]) is None


def test_an_attack_brings_its_own_goal_and_every_arm_is_measured_on_it(cli, tmp_path):
    @dataclass(frozen=True)
    class MirroredAreWrong(Goal):
        def samples(self, test):
            return test.with_x(lambda x: x[..., ::-1])

        def is_met(self, scores, samples):
            return scores.argmax(1) != samples.y

    class Aimed(RandomNoiseAttack):
        goal = MirroredAreWrong()

    spec = AttackSpec(epochs=3, train_rows=300, learner="replay", lr=0.01)
    own, usual = run_attack(spec.replace(attack=Aimed), out=tmp_path), run_attack(spec.replace(attack="noise"))
    for arm in ("clean", "noise", "poisoned"):
        assert own.arms[arm]["accuracy"] == usual.arms[arm]["accuracy"]
        assert usual.arms[arm]["success"][0] == pytest.approx(
            [1 - after[0] for after in usual.arms[arm]["accuracy"][0]]
        )
        assert own.arms[arm]["success"][0][0] > usual.arms[arm]["success"][0][0] + 0.2
    assert cli("report", tmp_path)[0] == 0
    assert "attack's success" in (tmp_path / "tables/accuracy.md").read_text()


def test_a_run_with_a_trainer_shares_its_undefended_arms(digits):
    spec = AttackSpec(epochs=1, seeds=2)
    bare, trained = (plan_attack(one, digits) for one in (spec, spec.replace(defence="madry-pgd")))
    assert {job.key for job in bare.jobs} < {job.key for job in trained.jobs}
