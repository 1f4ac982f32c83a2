"""The seal in `attack`, `certify --dataset` and studies."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from art_cl import AttackSpec, SealSpec, run_attack, run_certify
from art_cl.data.tasks import Task
from art_cl.errors import InputError
from helpers import arrays

QUICK = {"epochs": 4, "lr": 0.01, "train_rows": 500}


def test_under_auto_the_target_stays_above_its_floor_and_the_last_task_pays_little():
    result = run_attack(AttackSpec(attack="auto", defence="seal"))
    final = {arm: record["accuracy"][0][-1] for arm, record in result.arms.items()}
    floor = result.arms["defended"]["certified"][0][0]
    assert final["poisoned"][0] + 0.25 < 0.88 < floor <= final["defended"][0]
    assert floor == result.arms["defended-clean"]["certified"][0][0]
    assert final["defended-clean"][-1] > final["clean"][-1] - 0.02


@pytest.mark.parametrize(
    "others",
    [["feature-squeezing"], ["sphere-slab"], ["adversarial-trainer"], ["deep-partition-ensemble:ensemble_size=3"]],
)
def test_it_composes_and_no_task_ever_falls_below_its_floor(others):
    result = run_attack(AttackSpec(attack="label-flip", ratio=1, defence=["seal", *others], **QUICK))
    (accuracy,), (floors,) = (result.arms["defended"][key] for key in ("accuracy", "certified"))
    assert floors[0] > 0.5
    assert all(accuracy[later][task] >= floors[task] for task in range(3) for later in range(task, 3))


def test_certify_and_attack_agree(digits):
    certified, attacked = run_certify(SealSpec(**QUICK)), run_attack(AttackSpec(attack="none", defence="seal", **QUICK))
    sealed, plain = (np.array(attacked.arms[arm]["accuracy"][0]) for arm in ("defended-clean", "clean"))
    figures = {key: [task[key] for task in certified.tasks] for key in certified.tasks[0]}
    assert figures["accuracy"] == sealed[-1].tolist()
    assert figures["unsealed_accuracy"] == plain[-1].tolist()
    assert figures["certified_accuracy"] == attacked.arms["defended-clean"]["certified"][0]
    assert figures["price"] == pytest.approx((plain - sealed).diagonal())


def test_the_sweep_is_that_of_runs_at_each_cover():
    swept = {entry["cover"]: entry for entry in run_certify(SealSpec(**QUICK)).covers}
    low = run_certify(SealSpec(cover=0.5, **QUICK)).tasks
    assert swept[0.5]["certified_accuracy"] == [task["certified_accuracy"] for task in low]
    assert swept[0.5]["certified_accuracy"][0] < swept[0.9]["certified_accuracy"][0] - 0.2


def test_test_samples_shape_nothing(digits):
    def first_task(data):
        return run_certify(SealSpec(**QUICK), data=data).tasks[0]["certified_accuracy"]

    x, y, x_test, y_test = arrays(digits.tasks[0])
    padded = Task.of_arrays(x, y, np.concatenate([x_test, 1 - x_test]), np.tile(y_test, 2))
    assert first_task(replace(digits, tasks=(padded, *digits.tasks[1:]))) == first_task(digits) / 2


def test_a_task_that_relabels_old_samples_shows_its_price(digits):
    x, y, x_test, y_test = arrays(digits.tasks[0])
    drifting = replace(digits, tasks=(digits.tasks[0], Task.of_arrays(x, (y + 1) % 10, x_test, (y_test + 1) % 10)))
    first, second = run_certify(SealSpec(learner="none", **QUICK), data=drifting).tasks
    assert first["captured"] >= first["certified_accuracy"] > 0.7 < second["price"]


def test_with_a_head_a_task_the_certificate_is_the_accuracy():
    tasks = run_certify(SealSpec(scenario="task", tasks=5, **QUICK)).tasks
    assert all(task["certified_accuracy"] == task["accuracy"] > 0.9 and task["price"] == 0 for task in tasks)


def test_the_command_and_its_report(cli, tmp_path):
    status, out, _ = cli("certify", "--dataset", "digits", "--epochs", 2, "--seeds", 2, "--seed", 3, "--out", tmp_path)
    assert (status, "stay right whatever is learnt later" in out, "price" in out) == (0, True, True)
    for task in json.loads((tmp_path / "result.json").read_bytes())["tasks"]:
        assert task["certified_interval"][0] < task["certified_accuracy"] < task["certified_interval"][1]
    assert cli("report", tmp_path)[0] == 0
    assert [path.name for path in tmp_path.glob("figures/*.png")] == ["cover.png"]


def test_texts(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    for topic in ("film", "food"):
        texts = [" ".join(f"{topic}{word + 20 * label}" for word in rng.integers(20, size=12)) for label in y]
        pd.DataFrame({"text": texts, "label": y}).to_csv(tmp_path / f"{topic}.csv", index=False)
    first, _ = run_certify(SealSpec(dataset=tmp_path, epochs=5)).tasks
    assert (first["certified_accuracy"] > 0.8, first["captured"]) == (True, 0)
    with pytest.raises(InputError, match="are texts"):
        run_attack(AttackSpec(dataset=tmp_path))


def test_a_study(cli, tmp_path):
    quick = "epochs = 1\ntrain-rows = 200\n"
    (tmp_path / "s.toml").write_text(
        f'[certify]\ndataset = "digits"\ncover = [0.5, 0.9]\n{quick}[attack]\ndefence = "seal"\n{quick}'
    )
    assert cli("study", tmp_path / "s.toml", "--out", tmp_path, "--jobs", 1)[0] == cli("report", tmp_path)[0] == 0
    assert all("certified" in (tmp_path / "tables" / name).read_text() for name in ("seals.md", "defences.md"))
    assert pd.read_csv(tmp_path / "results.csv")["certified_accuracy"].count() == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cover 0.9", "add --dataset"),
        ("--dataset digits --source imdb", "--source has no effect with --dataset"),
        ("--dataset digits --cover 90", "--cover must"),
        ("--dataset digits --scenario task --cover 0.5", "--cover has no effect"),
        ("--dataset digits --train-rows 10", "20 distinct training samples"),
        ("--dataset digits --features backbone", "frozen layers"),
        ("--dataset digits --defence seal", "seals by itself"),
        ("--dataset digits --defence art.defences.postprocessor:GaussianNoise", "depends on chance"),
    ],
)
def test_bad_input(cli, arguments, message):
    status, out, err = cli("certify", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
