import json
from pathlib import Path

import numpy as np
import pytest

from art_cl.certificates.linear import exact
from art_cl.data.loading import load_source
from art_cl.defences import CertifiedClassifier


def test_the_bare_command_keeps_the_classifier_that_it_certified(cli, tmp_path):
    status, out, _ = cli("certify", "--out", tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    assert (status, list(result["spaces"])) == (0, ["source", "target", "mapped"])
    for part in (
        "honest samples accepted",
        "certified accuracy",
        "Clean-only accuracy",
        "If the training samples are clean",
    ):
        assert part in out
    for space in result["spaces"].values():
        for entry in space["budgets"]:
            assert max(entry["attack_loss"], space["clean_loss"]) <= entry["upper_bound"]
            assert entry["certified_accuracy"] <= entry["attack_test_accuracy"]
    source, mapped = (result["spaces"][name]["budgets"][-1] for name in ("source", "mapped"))
    assert mapped["certified_accuracy"] > source["certified_accuracy"] + 0.8
    assert {path.name for path in tmp_path.glob("figures/*.png")} == {"regions.png", "budget.png"}

    classifier, (task,) = (
        CertifiedClassifier.load("defence.safetensors", tmp_path),
        load_source("digits-parity", Path()).tasks,
    )
    assert (
        np.mean(classifier.predict(task.test.x).argmax(1) == task.test.y) == result["spaces"]["mapped"]["test_accuracy"]
    )
    assert (classifier.capacity, classifier.pipeline.classes) == (mapped["outside_rows"], ("even", "odd"))


def test_no_map_means_no_split_and_both_solvers_agree(cli):
    fast, slow = (
        json.loads(cli("certify", "--source", "digits17", "--target", "none", "--solver", solver, "--json")[1])
        for solver in ("fast", "exact")
    )
    assert list(fast["spaces"]) == ["source"]
    assert fast["spaces"]["source"]["clean_rows"] == fast["data"]["train_rows"][0]
    for ours, true in zip(fast["spaces"]["source"]["budgets"], slow["spaces"]["source"]["budgets"], strict=True):
        assert true["upper_bound"] - 1e-7 <= ours["upper_bound"] <= 1.01 * true["upper_bound"]


def test_the_papers_protocol_is_exposed_by_its_control(cli, tmp_path):
    out = cli("certify", "--protocol", "paper", "--map-steps", 30, "--budget", 0.1, "--out", tmp_path)[1]
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["shuffled_label_control"]["test_accuracy"] == result["spaces"]["mapped"]["test_accuracy"] == 1
    assert {space["budgets"][0]["certified_accuracy"] for space in result["spaces"].values()} == {None}
    assert "labels shuffled" in out
    assert "certif" not in out.lower()
    assert not (tmp_path / "defence.safetensors").exists()


def test_a_vacuous_bound_is_called_vacuous(cli, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,label\n" + "".join(f"{i // 2 % 7},{i // 2 % 3},{i % 2}\n" for i in range(84)))
    status, out, _ = cli(
        "certify", "--source", tmp_path / "t.csv", "--map-steps", 5, "--budget", 0.3, "--out", tmp_path / "out"
    )
    assert status == 0
    assert "Every bound is vacuous" in out


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        ("x" * 20, "", "one class only"),
        ("x" * 20 + "yyy", "", "Class y has too few"),
        ("xyz" * 19, "--target digits17", "more classes (3) than the target (2)"),
        ("x " * 9, "", "line 3"),
        ("xy" * 19, "--label-column kind", "no label column"),
        ("xy" * 19, "--budget 0.1,3", "--budget"),
        ("xy" * 19, "--budget -0.1", "--budget"),
        ("xy" * 19, "--solver exact", "too large for the exact solver"),
        ("xy" * 19, "--protocol paper --target none", "needs a --target"),
        ("xy" * 19, "--target none --map-steps 5", "--map-steps has no effect without a map"),
        ("xy" * 19, "--channels first", "--channels has no effect"),
    ],
)
def test_bad_input(cli, tmp_path, monkeypatch, labels, arguments, message):
    monkeypatch.setattr(exact, "MAX_FEATURES", 10)
    (tmp_path / "t.csv").write_text("a,label\n" + "".join(f"{np.sin(i)},{label}\n" for i, label in enumerate(labels)))
    status, out, err = cli("certify", "--source", tmp_path / "t.csv", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
