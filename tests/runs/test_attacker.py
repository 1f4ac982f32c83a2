from dataclasses import replace

import numpy as np
import pytest

from art_cl.errors import InputError
from art_cl.reports import attack as words
from art_cl.runs.attack import run_attack
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.attacker import Attacker
from art_cl.runs.experiment import Experiment
from art_cl.runs.presets import resolve
from art_cl.runs.victim import Victim

QUICK = AttackSpec(attack="auto", epochs=2, train_rows=300, width=32, lr=0.01, batch_size=32, device="cpu")


def first_poison(spec, data, victim_seed=0, attackers_data=None):
    experiment = Experiment.prepare(spec, data)
    victim, (target, coming, _) = Victim(experiment.spec, data, experiment.factory, victim_seed), data.tasks
    victim.learn(1, target, target.x_train, target.y_train, lambda _: None)
    attacker = Attacker(spec.attack, experiment.spec, attackers_data or data, experiment.factory, 0, victim)
    return attacker.attack_on(1).poison(coming.x_train, coming.y_train)[0]


def blanked(data, part):
    return replace(data, tasks=tuple(task._replace(**{part: 0 * getattr(task, part)}) for task in data.tasks))


@pytest.mark.parametrize("attack", ["gradient-matching", "rehearsal"])
@pytest.mark.parametrize("attacker", ["white-box", "surrogate", "no-target-data"])
def test_each_attacker_reads_what_it_is_granted_and_no_more(attack, attacker, digits):
    spec, data = replace(QUICK, attack=attack, attacker=attacker, steps=2), digits.reduced(100, False)
    poison = first_poison(spec, data)
    assert np.array_equal(poison, first_poison(spec, data, attackers_data=blanked(data, "x_test")))
    assert np.array_equal(poison, first_poison(spec, data, victim_seed=1)) == (attacker == "surrogate")
    without_rows = first_poison(spec, data, attackers_data=blanked(data, "x_train"))
    assert np.array_equal(poison, without_rows) == (attacker == "no-target-data")


def test_the_result_records_knowledge_and_choices_and_the_controls_stay_the_same():
    plain, granted, outsider = (
        run_attack(replace(QUICK, attacker=attacker)) for attacker in (None, "reads-importances", "surrogate")
    )
    assert [result["attacker_knew"]["importances"] for result in (plain, granted, outsider)] == [
        *("estimated", "the victim's", "a surrogate's")
    ]
    assert all(plain["arms"][arm] == granted["arms"][arm] == outsider["arms"][arm] for arm in ("clean", "noise"))
    assert granted["arms"]["poisoned"] != plain["arms"]["poisoned"] != outsider["arms"]["poisoned"]
    (choices,) = plain["arms"]["poisoned"]["choices"]
    assert [choice["task"] for choice in choices] == [2, 3]
    assert f"auto chose {choices[0]['chosen']}" in " ".join(words.notes(plain))


@pytest.mark.parametrize(
    ("attack", "asked", "effective"),
    [
        ("gradient-matching", "reads-importances", "white-box"),
        ("label-flip", "surrogate", "white-box"),
        ("label-flip", "no-target-data", "no-target-data"),
        ("noise", "surrogate", None),
    ],
)
def test_a_result_never_claims_knowledge_that_had_no_effect(attack, asked, effective):
    assert resolve(AttackSpec(attack=attack, attacker=asked)).attacker == effective


def test_an_ensemble_is_refused_before_training(digits):
    with pytest.raises(InputError, match="cannot rehearse an ensemble"):
        Experiment.prepare(replace(QUICK, defence=("deep-partition-ensemble",)), digits)


def test_auto_rehearses_through_preprocessors():
    result = run_attack(replace(QUICK, defence=("gaussian-augmentation", "label-smoothing", "feature-squeezing")))
    assert result["arms"]["defended"]["choices"] != result["arms"]["poisoned"]["choices"]


def test_auto_does_far_more_damage_than_the_published_attack():
    published, auto = (
        run_attack(AttackSpec(attack=attack, learner="ewc", seeds=2, first_seed=100, holdout=True))["summary"]["losses"]
        for attack in ("gradient-matching", "auto")
    )
    assert auto["against_noise"]["target"]["mean"] > max(0.1, 2 * published["against_noise"]["target"]["mean"])
    assert auto["against_clean"]["last"]["mean"] < 0.03
