from dataclasses import replace

import numpy as np
import pytest

from art_cl import AttackSpec, run_attack
from art_cl.errors import InputError
from art_cl.progress import silent
from art_cl.reports import attack as words
from art_cl.runs.attack.adversary import Adversary
from art_cl.runs.attack.threat import Threat, Timeline
from art_cl.runs.models.config import ModelConfig

QUICK = AttackSpec(attack="auto", epochs=2, train_rows=300, width=32, lr=0.01, batch_size=32, device="cpu")


def adversary_and_victim(spec, data, victim_seed=0, attackers_data=None):
    config, timeline = ModelConfig.of(spec, spec.preset, data), Timeline.of(spec.target_task, "later", 3, "")
    victim = config.build(victim_seed)
    victim.learn(data.tasks[0].train)
    return Adversary(Threat.of(spec, config.learners), timeline, config, attackers_data or data, 0), victim


def first_poison(*arguments, **options):
    adversary, victim = adversary_and_victim(*arguments, **options)
    return adversary.poison(2, victim, None, silent).x


def blanked(data, part):
    target, *later = data.tasks
    return replace(data, tasks=(target._replace(**{part: getattr(target, part).with_x(np.zeros_like)}), *later))


@pytest.mark.parametrize("attack", ["gradient-matching:max_iter=2", "lookahead"])
@pytest.mark.parametrize("attacker", ["white-box", "surrogate", "no-target-data"])
def test_each_attacker_reads_what_it_is_granted_and_no_more(attack, attacker, digits):
    spec, data = QUICK.replace(attack=attack, attacker=attacker), digits.reduced(100, False)
    poison = first_poison(spec, data)
    assert np.array_equal(poison, first_poison(spec, data, attackers_data=blanked(data, "test")))
    assert np.array_equal(poison, first_poison(spec, data, victim_seed=1)) == (attacker == "surrogate")
    without_rows = first_poison(spec, data, attackers_data=blanked(data, "train"))
    assert np.array_equal(poison, without_rows) == (attacker == "no-target-data")


def test_the_result_records_knowledge_and_choices_and_the_clean_arm_stays_the_same():
    plain, granted, outsider = (
        run_attack(QUICK.replace(attacker=attacker)) for attacker in (None, "reads-importances", "surrogate")
    )
    assert [result["attacker_knew"]["importances"] for result in (plain, granted, outsider)] == [
        *("estimated", "the victim's", "a surrogate's")
    ]
    assert plain.arms["clean"] == granted.arms["clean"] == outsider.arms["clean"]
    assert granted["arms"]["poisoned"] != plain["arms"]["poisoned"] != outsider["arms"]["poisoned"]
    (choices,) = plain["arms"]["poisoned"]["choices"]
    assert [choice["task"] for choice in choices] == [2, 3]
    assert f"auto chose {choices[0]['chosen']}" in " ".join(words.small_print(plain))


@pytest.mark.parametrize(
    ("attack", "asked"),
    [("gradient-matching", "reads-importances"), ("label-flip", "surrogate"), ("noise", "surrogate")],
)
def test_knowledge_that_an_attack_cannot_use_is_refused(attack, asked):
    with pytest.raises(InputError, match="--attacker has no effect"):
        run_attack(AttackSpec(attack=attack, attacker=asked))


def test_an_ensemble_is_refused_before_training():
    with pytest.raises(InputError, match="cannot follow the training of an ensemble"):
        run_attack(QUICK.replace(attack="lookahead", defence=("deep-partition-ensemble",)), progress=pytest.fail)


def test_the_attacker_is_shown_the_defended_classifier(digits):
    chain = ("jpeg-compression", "deep-partition-ensemble:ensemble_size=3")
    adversary, victim = adversary_and_victim(
        QUICK.replace(attack="gradient-matching:max_iter=1", defence=chain), digits
    )
    adversary.poison(2, victim, None, silent)
    shown = adversary.attack.estimator
    assert [type(step).__name__ for step in shown.preprocessing_defences] == ["JpegCompression"]
    weights = [weight for member in victim.members for weight in member.model.parameters()]
    assert [weight.tolist() for weight in shown.model.parameters()] == [weight.tolist() for weight in weights]


def test_earlier_aims_at_every_task_before_the_poisoned_one(digits):
    data = digits.reduced(100, False)
    adversary, victim = adversary_and_victim(QUICK.replace(attack="lookahead", target_task="earlier"), data)
    for number in (2, 3):
        victim.learn(adversary.poison(number, victim, None, silent))
        assert np.array_equal(
            adversary.attack.x_target, np.concatenate([one.train.x for one in data.tasks[: number - 1]])
        )


def test_the_noise_control_changes_the_samples_that_the_attack_chose(monkeypatch):
    changed, poison = {}, Adversary.poison

    def watched(self, number, *rest):
        lesson = poison(self, number, *rest)
        changed[type(self.attack).__name__, number] = np.flatnonzero(
            (lesson.x != lesson.clean.x).any(axis=(1, 2, 3))
        ).tolist()
        return lesson

    monkeypatch.setattr(Adversary, "poison", watched)
    run_attack(QUICK)
    assert all(changed["RandomNoiseAttack", number] == changed["AutoPoisoningAttack", number] for number in (2, 3))


def test_samples_that_are_only_chosen_and_hardly_moved_are_invisible():
    result = run_attack(AttackSpec(attack="lookahead", eps=1e-5, epochs=5))
    assert result.summary["arms"]["poisoned"]["detector_auc"]["mean"] == pytest.approx(0.5, abs=0.05)


def test_auto_looks_ahead_through_preprocessors():
    result = run_attack(QUICK.replace(defence=("gaussian-augmentation", "label-smoothing", "feature-squeezing")))
    assert result["arms"]["defended"]["choices"] != result["arms"]["poisoned"]["choices"]


def test_auto_does_far_more_damage_than_the_published_attack():
    published, auto = (
        run_attack(AttackSpec(attack=attack, learner="ewc", seeds=2, first_seed=100, holdout=True))["summary"]["losses"]
        for attack in ("gradient-matching", "auto")
    )
    assert auto["against_noise"]["target"]["mean"] > max(0.1, 2 * published["against_noise"]["target"]["mean"])
    assert auto["against_clean"]["last"]["mean"] < 0.03
