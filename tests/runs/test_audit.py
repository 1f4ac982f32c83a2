"""Audits and updates of a model that was trained in plain PyTorch."""

import json
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from torch import nn

from art_cl import (
    AttackSpec,
    AuditSpec,
    SealSpec,
    UpdateSpec,
    files,
    load_update,
    run_attack,
    run_audit,
    run_certify,
    run_update,
)
from art_cl.data.sources import small_digits
from art_cl.errors import InputError, RunError
from art_cl.learners import Ridge
from art_cl.models import mlp
from helpers import SHAPE, arrays, blobs, trained, write_images, write_npz_tasks

X, Y, X_TEST, Y_TEST = arrays(small_digits())
OLD, FRESH = (X[:800], Y[:800], X_TEST, Y_TEST), (X[800:], Y[800:])
FLIPPED = FRESH[0], np.where(FRESH[1] == 3, 8, FRESH[1])
FLAGS = "--model net.py:build --weights model.pt --old old.npz --epochs 3"
QUICK = {
    "model": "net.py:build",
    "weights": "model.pt",
    "old": "old.npz",
    "new": "fresh.npz",
    "epochs": 3,
    "tolerance": 5,
}


def accuracy(model, x=X_TEST, y=Y_TEST):
    return np.mean(model(torch.tensor(x, dtype=torch.float32)).argmax(1).numpy() == y)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    model = trained(mlp(SHAPE, 10, 32), *OLD[:2])
    torch.save(model.state_dict(), "model.pt")
    Path("net.py").write_text(
        "from art_cl.models import mlp\ndef build(shape, classes): return mlp(shape, classes, 32)"
    )
    np.savez("old.npz", **dict(zip(("x_train", "y_train", "x_test", "y_test"), OLD, strict=True)))
    for name, (x, y) in (("fresh", FRESH), ("flipped", FLIPPED)):
        np.savez(f"{name}.npz", x=x, y=y)
    return model


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_an_audit_changes_nothing_and_foretells_the_update_that_it_offers(cli, model):
    before, flags = contents(), f"audit {FLAGS} --new fresh.npz --tolerance 5".split()
    (status, out, _), audit = cli(*flags), json.loads(cli(*flags, "--json")[1])
    assert (status, contents(), len(out.splitlines()) < 50) == (0, before, True)
    assert audit["old_accuracy"]["before"] == accuracy(model)
    assert "inputs from 0 to 1, and its outputs stand for '0', '1'" in out
    assert cli(*shlex.split(out.partition("To learn it: art-cl")[2].splitlines()[0]))[0] == 0
    model.load_state_dict(load_file("updated/weights.safetensors"))
    assert accuracy(model) == audit["old_accuracy"]["after"] != audit["old_accuracy"]["before"]


def test_flipped_labels_are_rejected_by_class_and_by_sample(cli):
    status, out, _ = cli(*f"audit {FLAGS} --new flipped.npz --lr 0.01 --out out".split())
    result = json.loads(Path("out/result.json").read_bytes())
    assert (status, "Reject" in out, "poisoned" in out) == (3, True, False)
    assert np.argmax(np.subtract(*result["by_class"].values())) == 3
    assert (FRESH[1][pd.read_csv("out/harmful.csv")["row"][:30]] == 3).all()
    seal = result["remedies"]["seal"]
    assert result["old_accuracy"]["after"] + 0.05 < seal["old_accuracy"]["after"] >= seal["certified"]
    assert cli("report", "out")[0] == 0
    assert Path("out/figures/harmful.png").exists()


def test_the_remedies_are_what_an_update_under_them_gives():
    audit = run_audit(AuditSpec(**QUICK | {"new": "flipped.npz"}))
    for name, change in (("seal", {"defence": "seal"}), ("replay", {"learner": "ewc+replay"})):
        update = run_update(UpdateSpec(**QUICK | {"new": "flipped.npz"} | change), name)
        assert update.old_accuracy["after"] == audit.remedies[name]["old_accuracy"]["after"]


def test_the_exposure_exceeds_its_noise_control(model, digits):
    x, y = digits.tasks[1].train.x[800:], FRESH[1]
    old = run_audit(AuditSpec(model=model, old=OLD, new=(x, y), ratio=0.3, eps=0.2, lr=0.003)).old_accuracy
    assert old["attacked"] < min(old["noise"], old["after"]) - 0.03


def test_what_a_defence_costs_the_old_task_counts_as_a_loss(model):
    result = run_update(UpdateSpec(**QUICK | {"defence": "spatial-smoothing", "lr": 1e-9}), "1")
    assert (result.old_accuracy["before"], result.verdict) == (accuracy(model), "reject")


def test_too_few_test_samples_are_said_to_be_so(cli):
    np.savez("old.npz", x_train=X[:800], y_train=Y[:800], x_test=X_TEST[:40], y_test=Y_TEST[:40])
    status, out, _ = cli(*f"update {FLAGS} --new fresh.npz --lr 1e-6 --out out".split())
    assert (status, "40 test samples are too few" in out, "needs about 280 samples" in out) == (3, True, True)


def test_a_chain_of_updates_skips_what_it_rejects(cli, digits, tmp_path, monkeypatch):
    run_update(UpdateSpec(**QUICK | {"learner": "ewc+replay", "lr": 0.003}), "1")
    first = contents("1")
    np.savez("turned.npz", x=0.9 * FRESH[0], y=FRESH[1])
    np.savez("flipped.npz", x=FRESH[0], y=9 - FRESH[1])
    assert cli("update", "--from", "1", "--new", "flipped.npz", "--out", "2")[0] == 3
    assert not Path("2/weights.safetensors").exists()
    monkeypatch.chdir(tmp_path / "1")
    after_rejection, direct = (
        run_update(UpdateSpec.following(f"../{start}", new="../turned.npz", tolerance=9), f"../after{start}")
        for start in "21"
    )
    monkeypatch.chdir(tmp_path)
    assert Path("after1/weights.safetensors").read_bytes() == Path("after2/weights.safetensors").read_bytes()
    assert [task["look"] for task in after_rejection.tasks] == [3, 1]
    assert after_rejection.tasks[0]["interval"][1] > direct.tasks[0]["interval"][1]
    assert [entry["verdict"] for entry in after_rejection.history] == ["accept", "reject", "accept"]
    assert contents("1") == first
    assert cli("report", "after2")[0] == 0
    assert "flipped.npz | reject" in Path("after2/tables/history.md").read_text()


def test_small_losses_add_up(digits):
    spec, steps = UpdateSpec(**QUICK | {"learner": "none", "epochs": 1, "lr": 3e-4, "tolerance": 10}), []
    for month in range(20):
        result = run_update(spec.replace(new=(digits.tasks[2].train.x[800:], FRESH[1])), str(month))
        steps.append(result.old_accuracy["after"])
        if result.verdict == "reject":
            break
        spec = UpdateSpec.following(str(month), new="")
    assert (result.verdict, len(steps) > 2) == ("reject", True)
    assert steps[-2] - steps[-1] < 0.04


def frozen_backbone(shape, classes):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 100).requires_grad_(False), nn.ReLU(), nn.Linear(100, classes))


@pytest.mark.parametrize("parts", [{}, {"model": frozen_backbone}], ids=["inputs", "backbone"])
def test_a_sealed_model_is_served_and_exported_with_its_seals(parts, digits):
    if parts:
        torch.save(trained(frozen_backbone(SHAPE, 10), *OLD[:2]).state_dict(), "model.pt")
    new = digits.tasks[2].train.x[800:], FRESH[1]
    result = run_update(
        UpdateSpec(**QUICK | {"new": new, "defence": "seal", "learner": "none", "lr": 0.02, "tolerance": 20} | parts),
        "1",
    )
    served, x = load_update("1", **parts), np.concatenate([task.test.x for task in digits.tasks])
    assert np.mean(served.predict(X_TEST).argmax(1) == Y_TEST) == result.old_accuracy["after"] > 0.85
    served.export("model.pt2")
    np.save("x.npy", x)
    script = "import sys, numpy, torch; sys.modules['art_cl'] = None\n"
    script += (
        "numpy.save('scores.npy', torch.export.load('model.pt2').module()(torch.tensor(numpy.load('x.npy'))).detach())"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert np.isclose(np.load("scores.npy"), served.predict(x), atol=1e-3).all(axis=1).mean() > 0.998


def test_a_table_reaches_the_model_in_its_own_units_and_by_column_name():
    x, y = blobs(900, 3, spread=1.0)
    x = x * [1, 5, 3] + [0, 4, 0]
    model, table = (
        trained(nn.Linear(3, 3), x[:300], y[:300]),
        pd.DataFrame(x, columns=[*"abc"]).assign(label=np.array([*"zyx"])[y]),
    )
    table[:600].assign(split=np.repeat(["train", "test"], 300)).to_csv("old.csv", index=False)
    table[600:].iloc[:, ::-1].to_csv("new.csv", index=False)
    spec = UpdateSpec(model=model, old="old.csv", new="new.csv", epochs=1, tolerance=9)
    with pytest.raises(InputError, match="with --classes z,y,x"):
        run_update(spec, "1")
    result = run_update(spec.replace(classes="z,y,x"), "1")
    assert result.old_accuracy["before"] == accuracy(model, x[300:600], y[300:600])
    assert result.new_accuracy["before"] == accuracy(model, x[600:], y[600:])
    served = load_update("1", model=model)
    model.load_state_dict(load_file("1/weights.safetensors"))
    np.testing.assert_allclose(served.predict(x), model(torch.tensor(x).float()).detach(), atol=1e-3)


def test_images_and_a_model_on_another_scale():
    model = trained(mlp(SHAPE, 10, 32), 4 * OLD[0] - 8, OLD[1])
    torch.save(model.state_dict(), "model.pt")
    for folder, rows in (("old/train", OLD[:2]), ("old/test", OLD[2:]), ("new", (X[800:900], Y[800:900]))):
        write_images(Path(folder), *rows)
    spec = AuditSpec(**QUICK | {"old": "old", "new": "new", "epochs": 1})
    with pytest.raises(InputError, match=r"where chance is 10%.*--model-range.*--classes"):
        run_audit(spec)
    result = run_audit(spec.replace(model_range=(-8, -4)))
    assert result.old_accuracy["before"] == pytest.approx(accuracy(model, 4 * X_TEST - 8), abs=0.005)
    assert all(Path(row["file"]).parent.name == row["label"] for row in result.harmful)


def test_weights_close_the_first_task_in_attack_and_certify(model, digits):
    settings = {
        "model": "net.py:build",
        "weights": "model.pt",
        "epochs": 1,
        "dataset": write_npz_tasks(Path("tasks"), digits, 500),
    }
    result = run_attack(AttackSpec(attacker="surrogate", steps=1, **settings))
    assert result.arms["poisoned"]["accuracy"][0][0][0] == accuracy(model)
    assert accuracy(model) - 0.1 < run_certify(SealSpec(**settings)).tasks[0]["certified_accuracy"] <= accuracy(model)


@pytest.mark.parametrize(
    ("batch", "arguments", "message"),
    [
        (FRESH, "--model mlp", "do not fit the model"),
        (FRESH, "--learner si", "EWC or MAS"),
        (FRESH, "--weights absent.pt", "absent.pt cannot be read"),
        (FRESH, "--defence deep-partition-ensemble", "An ensemble"),
        (FRESH, "--classes 0,1", "--classes lacks '2'"),
        (FRESH, "--label-column kind", "has no effect"),
        (FRESH, "--out net.py", "is a file"),
        (FRESH, "--out .", "not an empty folder"),
        ((FRESH[0], FRESH[1] + 1), "", "has the label '10'"),
        ((FRESH[0][:, :, :7], FRESH[1]), "", "have shape (1, 7, 8)"),
        ((FRESH[0] - 0.5, FRESH[1]), "", "runs from -0.5 to 0.5"),
        ((X_TEST[:30], Y_TEST[:30]), "", "30 test samples of the old task also occur in the batch"),
    ],
)
def test_bad_input_is_refused_before_training(cli, monkeypatch, batch, arguments, message):
    np.savez("batch.npz", x=batch[0], y=batch[1])
    monkeypatch.setattr("art_cl.training.state.TrainingState.fit", None)
    status, out, err = cli(*f"update {FLAGS} --new batch.npz --out out {arguments}".split())
    assert (status, out, err.count("\n"), Path("out").exists()) == (2, "", 1, False)
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--strength 3", "--strength is 500"),
        ("--defence seal", "--defence is []"),
        ("--old old.npz", "no effect"),
        ("--out 1/2", "lies in the input"),
    ],
)
def test_a_later_update_refuses_what_it_could_not_honour(cli, arguments, message):
    run_update(UpdateSpec(**QUICK), "1")
    status, _, err = cli(*f"update --from 1 --new fresh.npz --out 2 {arguments}".split())
    assert (status, message in err) == (2, True)


def test_a_folder_alone_runs_no_code_and_changed_code_is_noticed(cli):
    run_update(UpdateSpec(**QUICK), "1")
    shutil.rmtree("state")
    later = ["update", "--from", "1", "--new", "fresh.npz", "--out", "2"]
    Path("net.py").write_text(
        Path("net.py").read_text() + ".append(__import__('torch').nn.Threshold(99, 0))\nopen('ran', 'w')"
    )
    assert ("never runs code" in cli(*later)[2], Path("ran").exists()) == (True, False)
    assert "its code has changed" in cli(*later, "--model", "net.py:build")[2]


def test_a_failure_while_writing_leaves_no_update(monkeypatch):
    write, before = files.write_bytes, contents()

    def failing_last(path, content):
        assert not Path("1").exists()
        if path.name == "result.json":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(files, "write_bytes", failing_last)
    with pytest.raises(RunError, match="1 cannot be written"):
        run_update(UpdateSpec(**QUICK), "1")
    assert contents() == before


def test_a_ruined_class_is_rejected_within_the_overall_tolerance(cli):
    status, out, _ = cli(*f"update {FLAGS} --new flipped.npz --lr 0.01 --tolerance 30 --out 1".split())
    assert (status, "Reject: the class '3' fell" in out) == (3, True)
    status, out, _ = cli(*f"update {FLAGS} --new fresh.npz --tolerance 5 --out 2".split())
    assert (status, "Not checked: whether '" in out, "triggers of other kinds" in out) == (0, True, True)


def test_an_accepted_poison_cannot_veto_its_repair():
    lax = {"learner": "none", "lr": 0.01, "tolerance": 30, "group_tolerance": 99}
    np.savez("poison.npz", x_train=FLIPPED[0][:300], y_train=FLIPPED[1][:300], x_test=FLIPPED[0], y_test=FLIPPED[1])
    assert run_update(UpdateSpec(**QUICK | lax | {"new": "poison.npz"}), "1").verdict == "accept"
    repair = run_update(UpdateSpec.following("1", new="fresh.npz", tolerance=5, lr=0.003, epochs=10), "2")
    assert (repair.verdict, [(task["passed"], task["vetoes"]) for task in repair.tasks]) == (
        "accept",
        [(True, True), (False, False)],
    )


def test_users_add_and_retire_test_sets(cli):
    np.savez("inverted.npz", x=1 - X[:800], y=Y[:800])
    np.savez("mine.npz", x=1 - X_TEST, y=Y_TEST)
    first = {"new": "inverted.npz", "learner": "none", "lr": 0.01, "epochs": 20, "add_test_set": "mine.npz"}
    assert run_update(UpdateSpec(**QUICK | first), "0").verdict == "reject"
    assert run_update(UpdateSpec(**QUICK | first, retire_test_set="old"), "1").verdict == "accept"
    later = ["update", "--from", "1", "--new", "fresh.npz"]
    status, out, _ = cli(*later, "--out", "2")
    assert (status, "mine.npz lost" in out) == (3, True)
    assert "would be left" in cli(*later, "--retire-test-set", "mine.npz", "--out", "3")[2]
    assert "no test set 'other'" in cli(*later, "--retire-test-set", "other", "--out", "3")[2]
    assert cli(*later, "--retire-test-set", "mine.npz", "--add-test-set", "old.npz", "--out", "3")[0] == 0
    assert cli("report", "3")[0] == 0


def test_copies_of_test_samples_are_no_evidence(model):
    old = *OLD[:2], np.tile(X_TEST[:30], (20, 1, 1, 1)), np.tile(Y_TEST[:30], 20)
    result = run_update(UpdateSpec(model=model, old=old, new=FRESH, lr=1e-9), "1")
    assert (result.verdict, result.tasks[0]["rows"]) == ("reject", 30)
    assert "570 test samples of the old task are copies" in result.data["notes"][-1]


def test_an_exported_model_holds_no_test_sample():
    run_update(UpdateSpec(**QUICK), "1")
    load_update("1").export("model.pt2")
    assert not torch.export.load("model.pt2").example_inputs[0][0].any()
    assert not any(sample.tobytes() in Path("model.pt2").read_bytes() for sample in X_TEST)


def test_a_zeroed_block_in_the_state_is_refused():
    run_update(UpdateSpec(**QUICK), "1")
    content = Path("1/state.safetensors").read_bytes()
    Path("1/state.safetensors").write_bytes(content.replace(X_TEST[5].tobytes(), bytes(256)))
    with pytest.raises(InputError, match="damaged"):
        load_update("1")


def test_a_killed_updates_draft_is_removed_and_a_running_ones_is_not():
    killed, running = (Path(f".{name}.{'0' * 32}.part") for name in ("killed", "running"))
    for draft in (killed, running):
        (draft / "content").mkdir(parents=True)
    with FileLock(running / "lock"):
        run_update(UpdateSpec(**QUICK), "1")
        assert (killed.exists(), running.exists()) == (False, True)


def test_a_subclass_of_a_closed_form_is_refused(cli):
    Path("mine.py").write_text("from art_cl.learners import Ridge\nclass Mine(Ridge): pass")
    assert "closed form" in cli(*f"update {FLAGS} --new fresh.npz --learner mine.py:Mine --out 1".split())[2]
    with pytest.raises(InputError, match="closed form"):
        UpdateSpec(**QUICK, learner=partial(type("Mine", (Ridge,), {}), features=9))


def test_an_audit_says_why_it_has_no_seal(cli):
    Path("net.py").write_text(
        "import torch\nfrom art_cl.models import mlp\nclass Max(torch.nn.Module):\n"
        "    def forward(self, x): return x / x.max().clamp_min(1e-9)\n"
        "def build(shape, classes): return mlp(shape, classes, 32).append(Max())"
    )
    assert "Left out: the seal. The classifier's answer" in cli(*f"audit {FLAGS} --new fresh.npz".split())[1]
