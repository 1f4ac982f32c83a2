"""Users' parts and ART's run with the product's controls."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from art.defences.preprocessor import FeatureSqueezing

from art_cl import AttackSpec, run_attack
from art_cl.errors import InputError, RunError
from art_cl.learners import EWC, Replay
from art_cl.models import mlp
from helpers import SHAPE

QUICK = {"epochs": 2, "lr": 0.01, "train_rows": 200, "test_rows": 200}


def arms(**settings):
    return run_attack(AttackSpec(**QUICK | settings)).arms


def test_objects_run_as_their_names_do():
    squeezing = FeatureSqueezing((0.0, 1.0), 2, apply_fit=True)
    objects = arms(learner=EWC(50) + Replay(20), defence=[squeezing], model=partial(mlp, width=16), steps=2)
    named = arms(learner="ewc:strength=50+replay:memory=20", defence="feature-squeezing", model="mlp:width=16", steps=2)
    assert objects == named


@pytest.mark.parametrize(
    "attack",
    [
        "art.attacks.evasion:FastGradientMethod",
        "art.attacks.evasion:ProjectedGradientDescent:max_iter=2,eps_step=0.05",
        "art.attacks.poisoning:GradientMatchingAttack:max_trials=1,max_epochs=2",
    ],
)
def test_arts_attacks_keep_to_the_budget(attack, digits, tmp_path):
    run_attack(AttackSpec(attack=attack, epochs=1, ratio=0.02, eps=0.05), out=tmp_path)
    with np.load(tmp_path / "poisons" / "seed0-task2.npz") as poison:
        moves = np.abs(poison["x"] - digits.tasks[1].train.x[poison["indices"]].astype(float))
    assert 0 < len(moves) <= 27
    assert 0.005 < moves.max() <= 0.05


@pytest.mark.parametrize(
    "defence",
    [
        "art.defences.preprocessor:FeatureSqueezing:bit_depth=1",
        "art.defences.postprocessor:GaussianNoise:scale=3",
        "art.defences.trainer:AdversarialTrainerFBFPyTorch:eps=0.1",
        "art.defences.trainer:AdversarialTrainerTRADESPyTorch:beta=1",
        "art.defences.detector.poison:SpectralSignatureDefense",
    ],
)
def test_arts_defences_act(defence):
    result = arms(defence=defence, attack="none")
    assert result["defended-clean"]["accuracy"] != result["clean"]["accuracy"]


class Flipping:
    def poison(self, x, y):
        return x, np.roll(y, 1, axis=1)


class Unused:
    def poison(self, x, y):
        return x, y


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"attack": Flipping}, InputError, "not clean-label"),
        ({"attack": Unused}, RunError, "changed no sample"),
        ({"attack": "fractions:Fraction"}, InputError, "is no attack"),
        ({"defence": "fractions:Fraction"}, InputError, "cannot take part"),
        ({"learner": "fractions:Fraction"}, InputError, "must be a subclass"),
    ],
)
def test_a_part_that_would_do_nothing_is_an_error(settings, error, message):
    with pytest.raises(error, match=message):
        arms(**settings)


def test_a_factory_that_shares_its_module_leaks_nothing_between_seeds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shared.py").write_text(f"from art_cl.models import mlp\nONE = mlp({SHAPE}, 10)\nbuild = lambda shape, n: ONE")
    settings = {"model": "shared.py:build", "attack": "none"}
    second_of_two = arms(seeds=2, **settings)["clean"]["accuracy"][1]
    assert second_of_two == arms(first_seed=1, **settings)["clean"]["accuracy"][0]
