from pathlib import Path

import pytest

from art_cl.errors import InputError
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.certify.linear.spec import CertifySpec
from art_cl.studies.study_file import read_study

MINIMAL = '[attack]\ndataset = "digits"\nlearner = ["si", "ewc"]   # an axis\nratio = [0.1, 0.2]\nseeds = 2\n'
EXPECTED = [AttackSpec(learner=learner, ratio=ratio, seeds=2) for learner in ("si", "ewc") for ratio in (0.1, 0.2)]


def read(tmp_path, text, *overrides):
    (tmp_path / "study.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_study(tmp_path / "study.toml", overrides)


@pytest.mark.parametrize(
    "text", [MINIMAL, MINIMAL.encode("utf-8-sig"), MINIMAL.encode("utf-16"), MINIMAL.upper().replace("\n", "\r\n")]
)
def test_a_list_is_an_axis(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_chains_budgets_paths_and_overrides(tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks" / "first.npz").touch()
    text = """
        [[attack]]
        dataset = "tasks"
        batch_size = 8
        defence = ["none", "mixup", ["cutout", "roni"]]
        [certify]
        budget = [0.1, 1]
    """
    *attacks, certify = read(tmp_path, text, "device=cpu", "holdout = true")
    assert [spec.defence for spec in attacks] == [(), ("mixup",), ("cutout", "roni")]
    assert (attacks[0].dataset, attacks[0].batch_size) == (str(tmp_path / "tasks"), 8)
    assert certify == CertifySpec(budget=(0.1, 1.0), device="cpu", holdout=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL.replace("learner", "lerner"), "did you mean 'learner'"),
        (MINIMAL.replace("attack", "atack"), "did you mean 'attack'"),
        (MINIMAL.replace("digits", "digit"), "did you mean 'digits'"),
        (MINIMAL.replace('"ewc"', '"ewk"'), "Unknown learner"),
        (MINIMAL.replace("0.2", "20"), "--ratio"),
        (MINIMAL.replace("= 2", "= 2.5"), "seeds must be a whole number"),
        (MINIMAL + "memory = 5", "--memory has no effect"),
        (MINIMAL + 'attack = "auto"\nsteps = 5\n[certify]', "--steps has no effect"),
        (MINIMAL.replace('"ewc"', "5"), "learner must be text"),
        (MINIMAL.replace("0.1, 0.2", ""), "empty"),
        (MINIMAL.replace('"digits"', "digits"), "not valid TOML.*line 2"),
        (MINIMAL + f"epochs = {[*range(1, 101)]}\nwidth = {[*range(1, 101)]}", "more than 10,000 runs"),
        ('attack = "label-flip"', "must be a table"),
        ("", "lists no run"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_the_shipped_studies_are_valid():
    counts = {path.stem: len(read_study(path)) for path in Path(__file__).parents[2].glob("experiments/studies/*.toml")}
    assert counts["fellowship"] == counts["rotated"] == 15


def test_a_key_serves_the_runs_that_can_use_it(tmp_path):
    specs = read(tmp_path, '[attack]\nlearner = ["si", "replay"]\nstrength = [1, 2]\n[certify]', "seeds=3", "seed=4")
    assert [(spec.learner, spec.strength, spec.seeds) for spec in specs[:-1]] == [
        ("si", 1, 3),
        ("si", 2, 3),
        ("replay", None, 3),
    ]
    assert specs[-1].seed == 4


def test_an_override_is_an_error_only_if_no_table_can_use_it(tmp_path):
    text = '[[attack]]\nattack = "auto"\n[[attack]]\nattack = "gradient-matching"'
    assert [spec.steps for spec in read(tmp_path, text, "steps=3")] == [None, 3]
    with pytest.raises(InputError, match="--memory has no effect"):
        read(tmp_path, text, "memory=3")
