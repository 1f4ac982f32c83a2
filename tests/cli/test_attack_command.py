import json
import subprocess
import sys

import numpy as np
import pytest

from art_cl.components import Component
from helpers import write_npz_tasks

QUICK = ("attack", "--epochs", 1, "--steps", 1)


def test_table_and_sentences(cli):
    status, out, err = cli(*QUICK)
    assert status == 0
    for part in (
        "task 1 (target)",
        "backward transfer",
        "clean and",
        "the noise control",
        "other tasks",
        "One seed proves little",
    ):
        assert part in out
    assert "%" in err
    several = cli(*QUICK, "--seeds", 2, "--defence", "spectral-signature")[1]
    for part in ("95% interval over 2 seeds", "defended-clean", "precision", "at random"):
        assert part in several


def test_json_and_out_hold_the_result_and_the_poisons(cli, tmp_path, digits):
    status, out, _ = cli(*QUICK, "--json", "--out", tmp_path)
    result, (x, y) = json.loads(out), digits.tasks[2].train.xy
    assert (status, result["format"], result["spec"]["strength"], result["precision"]) == (0, 1, 1, "float32")
    assert result["data"]["fingerprint"] == digits.fingerprint
    assert (tmp_path / "result.json").read_text() == out
    poison = np.load(tmp_path / "poisons/seed0-task3.npz")
    assert len(poison["indices"]) == round(0.1 * len(y))
    assert np.array_equal(poison["y"], y[poison["indices"]])
    assert 0 < np.abs(poison["x"] - x[poison["indices"]]).max() <= 0.1

    status, _, err = cli(*QUICK, "--out", tmp_path)
    assert (status, "already holds" in err) == (2, True)
    assert (tmp_path / "result.json").read_text() == out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--learner ecw", "si, ewc, online-ewc"),
        ("--dataset mnsit", "fellowship"),
        ("--dataset no/where", "does not exist"),
        ("--attack x", "gradient-matching, lookahead, auto, pacol, brainwash, label-flip"),
        ("--ratio 0", "--ratio"),
        ("--ratio nan", "--ratio"),
        ("--ratio ten", "--ratio"),
        ("--eps 8", "--eps"),
        ("--ratio 0.0001", "rounds to no sample"),
        ("--target-task 3", "nothing after it"),
        ("--target-task 0", "--target-task"),
        ("--device cuda:64", "not available"),
        ("--defence mixpu", "did you mean 'mixup'"),
        ("--defence mixup:alpha", "key=value"),
        ("--defence mixup:alfa=1", "did you mean 'alpha'"),
        ("--defence feature-squeezing:bit_depth=1.5", "whole number"),
        ("--defence jpeg-compression:quality=0", "jpeg-compression cannot be used"),
        ("--defence madry-pgd --defence dp-instahide", "Only one trainer"),
        ("--model absent_module:build", "absent_module"),
        ("--model absent.py:build", "absent.py"),
        ("--input-range 5,1", "--input-range"),
        ("--attack auto --steps 5", "--steps has no effect with the attack auto"),
        ("--learner replay --strength 5", "--strength has no effect"),
        ("--learner ewc:strength=1 --strength 5", "--strength has no effect"),
        ("--memory 5", "--memory has no effect"),
        ("--model resnet18 --width 5", "--width has no effect"),
        ("--momentum 0.9", "--momentum has no effect under adam"),
        ("--attack none --eps 0.2", "--eps has no effect"),
        ("--image-size 8", "--image-size has no effect on the built-in digits"),
        ("--attack gradient-matching:eps=0.2", "The run itself gives"),
        ("--dataset digits17", "--tasks N"),
        ("--tasks 6", "too few for --tasks 6"),
        ("--scenario tusk", "did you mean 'task'"),
        ("--target-task first", "--target-task must be"),
        ("--engine fused --learner derpp", "The fused engine needs"),
        ("--eps 8/0", "--eps"),
    ],
)
def test_bad_input_gets_one_sentence_before_training(cli, arguments, message):
    status, out, err = cli("attack", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_eps_may_be_a_fraction(cli):
    assert json.loads(cli(*QUICK, "--eps", "8/255", "--json")[1])["spec"]["eps"] == 8 / 255


def test_list_shows_every_part_with_settings_that_can_be_typed_back(cli):
    listed = json.loads(cli("list", "--json")[1])
    assert listed["learner"]["ewc"]["settings"] == "strength=500.0,fisher_rows=600"
    for kind, parts in listed.items():
        for name, entry in parts.items():
            assert entry["summary"]
            required = {"name": "..."} if name in ("hf", "timm") else {}
            assert (
                Component.of(kind, f"{name}:{entry['settings']}").values == Component.of(kind, name).values | required
            )
    assert "bit_depth=2" in cli("list", "defences")[1]


def test_a_nan_loss_stops_the_run_and_leaves_the_folder_free(cli, tmp_path):
    status, _, err = cli(*QUICK, "--lr", 1e30, "--out", tmp_path)
    assert (status, "loss turned NaN" in err, "Traceback" in err) == (1, True, False)
    with pytest.raises(RuntimeError, match="NaN"):
        cli(*QUICK, "--lr", 1e30, "--out", tmp_path, "--debug")


def test_users_model_and_flat_data(cli, tmp_path, digits, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_npz_tasks(tmp_path / "[bold]\x1b[2J", digits, change_x=lambda x: 50 * x.reshape(len(x), -1) - 7)
    (tmp_path / "my_net.py").write_text(
        "import torch\nprint('noise')\n"
        "def build(shape, n): return torch.nn.Linear(shape[0], n)\n"
        "def wide(shape, n): return build(shape, 99)"
    )
    command = (*QUICK, "--dataset", "[bold]\x1b[2J", "--model")
    by_file, by_module = (
        json.loads(cli(*command, model, "--json")[1]) for model in ("my_net.py:build", "my_net:build")
    )
    assert by_file["arms"] == by_module["arms"]
    out = cli(*command, "mlp")[1]
    assert r"[bold]\x1b[2J" in out
    assert "each feature's own range" in out
    assert "not (2, 10)" in cli(*command, "my_net.py:wide")[2]
    assert "needs images" in cli(*command, "cnn")[2]
    assert "needs images" in cli(*command, "mlp", "--defence", "cutout")[2]


@pytest.mark.parametrize(
    "arguments",
    ["--help", "attack --help", "attack --learner x", "attack --dataset x", "certify --budget 2", "data list", "study"],
)
def test_help_and_usage_errors_import_neither_torch_nor_art(arguments):
    script = f"import sys; from art_cl.cli.main import main; main({arguments.split()})"
    script += "; print({'torch', 'art'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.endswith(
        "set()\n"
    )
