"""Audits and updates of texts, tables and libraries' folders; and repairs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from art_cl import AttackSpec, UpdateSpec, load_update, run_attack, run_update
from art_cl.data.loading import load_tasks
from art_cl.data.scale import Scaling
from art_cl.errors import InputError
from art_cl.models import mlp
from art_cl.runs.update import repair
from helpers import blobs, customers, reviews, save_text_classifier, trained, write_images


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result_of(cli, *arguments):
    status, out, err = cli(*arguments, "--json")
    assert status in (0, 3), err
    return json.loads(out)


def test_a_transformers_folder_of_texts_comes_back_as_one(cli):
    from transformers import pipeline

    save_text_classifier("v1")
    for seed, name in enumerate(("old", "new", "next")):
        texts, y = reviews(2000 if name == "old" else 200, seed)
        site = np.where(np.arange(len(y)) % 4 < 2, "a", "b")
        pd.DataFrame({"text": texts, "site": site, "label": np.array(["neg", "pos"])[y]}).to_csv(
            f"{name}.csv", index=False
        )
    flags = "--weights=v1", "--old=old.csv", "--new=new.csv", "--slice=site", "--epochs=2"
    audit = result_of(cli, "audit", *flags, "--out=audit")
    assert (audit["skipped"]["exposure"], audit["backdoor"]["searched"]) == ("No eps applies to texts.", "phrases")
    first = result_of(cli, "update", *flags, "--out=u1")
    assert (first["verdict"], first["groups"]) == ("accept", audit["groups"])
    second = result_of(cli, "update", "--from=u1", "--new=next.csv", "--out=u2")
    assert [group["name"] for group in second["groups"]] == ["neg", "pos", "site=a", "site=b"]
    served = pipeline("text-classification", "u2/model")(list(texts))
    own = load_update("u2").predict(list(texts))
    assert [one["label"] for one in served] == np.array(["neg", "pos"])[own.argmax(1)].tolist()
    assert np.allclose([one["score"] for one in served], torch.tensor(own).softmax(1).amax(1), atol=1e-5)
    assert Path("u2/model/model.safetensors").read_bytes() != Path("v1/model.safetensors").read_bytes()
    assert (cli("report", "u2")[0], cli("report", "audit")[0]) == (0, 0)


def test_a_timm_folder_comes_back_as_one_and_the_gate_agrees(cli, digits):
    import timm

    (x, y), test = digits.tasks[0].train.xy, digits.tasks[0].test
    settings = {"input_size": (3, 8, 8), "crop_pct": 1.0, "mean": (0, 0, 0), "std": (1, 1, 1)}
    network = timm.create_model("test_resnet", num_classes=10, pretrained_cfg_overlay=settings)
    timm.models.save_for_hf(trained(network, x[:400].repeat(3, 1), y[:400], 40), "v1", safe_serialization=True)
    for folder, part in {"old/train": (x[:400], y[:400]), "old/test": test.xy, "new": (x[400:500], y[400:500])}.items():
        write_images(Path(folder), *part)
    updated = result_of(
        cli, "update", "--weights=v1", "--old=old", "--new=new", "--epochs=1", "--tolerance=9", "--out=u1"
    )
    gated = result_of(cli, "gate", "--before=v1", "--after=u1/model", "--old=old", "--tolerance=9")
    assert (updated["verdict"], gated["groups"]) == ("accept", updated["groups"])


def write_customers(name, count, seed):
    x, y = customers(count, seed)
    x.assign(label=y).to_csv(name, index=False)
    return x, y


def test_built_in_models_take_categories_and_gaps_and_attacks_leave_those_alone():
    Path("tasks").mkdir()
    for seed in (1, 2):
        write_customers(f"tasks/task{seed}.csv", 400, seed)
    data = load_tasks("tasks", Path(), scaling=Scaling(encodes=True))
    names = data.encoder.names(data.columns)
    assert names[:5] == ["age", "spend", "spend is empty", "plan is ", "plan is basic"]
    result = run_attack(AttackSpec(dataset="tasks", attack="noise", epochs=30), out="out")
    assert result.summary["arms"]["clean"]["target"]["mean"] > 0.8
    (file,) = Path("out/poisons").iterdir()
    with np.load(file) as kept:
        moved = np.abs(kept["x"] - data.tasks[1].train.x[kept["indices"]]).max(0) > 1e-6
    assert np.array(names)[moved].tolist() == ["age", "score"]


def test_an_update_keeps_its_encoding_for_later_batches_and_for_serving(cli):
    write_customers("old.csv", 4000, 0)
    data = load_tasks("old.csv", Path(), scaling=Scaling(is_exact=True, encodes=True))
    x = (data.tasks[0].train.x * data.units.span + data.units.low).astype(np.float32)
    torch.save(trained(mlp(x.shape[1:], 2), x, data.tasks[0].train.y, 300).state_dict(), "w.pt")
    write_customers("new.csv", 300, 1)
    x, y = customers(300, 2)
    x.assign(label=y, country="IT", age=x.age.mask(x.age > 80)).to_csv("next.csv", index=False)
    flags = "--epochs=1", "--tolerance=20", "--group-tolerance=40"
    assert (
        result_of(cli, "update", "--weights=w.pt", "--old=old.csv", "--new=new.csv", *flags, "--out=u1")["verdict"]
        == "accept"
    )
    assert result_of(cli, "update", "--from=u1", "--new=next.csv", "--out=u2")["verdict"] == "accept"
    served = load_update("u2")
    assert np.mean(np.array(served.classes)[served.predict(x).argmax(1)] == y) > 0.75


@pytest.fixture(scope="module")
def shifted():
    """A model of blobs, and a batch in which the classes have moved to each other's places in a new region."""
    x, y = blobs(9000, nb_classes=4, features=6, spread=0.9)
    torch.manual_seed(0)
    model = trained(nn.Sequential(nn.Linear(6, 64), nn.ReLU(), nn.Linear(64, 4)), x[:3000], y[:3000])
    moved = np.roll(x[7000:], 1, axis=1) + 1
    data = {
        "old": (x[:3000], y[:3000], x[3000:5000], y[3000:5000], x[5000:7000], y[5000:7000]),
        "new": (moved[:1000], y[:1000], moved[1000:], y[:1000]),
    }
    return UpdateSpec(model=model, **data, learner="none", lr=0.003, epochs=10)


def test_a_repair_passes_where_the_update_fails_and_keeps_most_of_the_gain(shifted, cli):
    plain, repaired = run_update(shifted, "plain"), run_update(shifted.replace(repair=True), "repaired")
    assert (plain.verdict, repaired.verdict, repaired.tasks[0]["look"]) == ("reject", "accept", 1)
    assert repaired.repair["new_accuracy_unrepaired"] == plain.new_accuracy["after"]
    assert repaired.repair["gain_kept"] > 0.6
    served = load_update("repaired", model=shifted.model)
    assert np.mean(served.predict(shifted.old[2]).argmax(1) == shifted.old[3]) == repaired.old_accuracy["after"]
    assert cli("report", "repaired")[0] == 0
    assert "The repair replayed" in Path("repaired/report.html").read_text("utf-8")


def test_the_test_labels_have_no_part_in_choosing_a_repair(shifted):
    x, y, x_test, y_test, *validation = shifted.old
    scrambled = shifted.replace(
        repair=True, old=(x, y, x_test, np.random.default_rng(0).permutation(y_test), *validation)
    )
    assert run_update(scrambled, "a").repair == run_update(shifted.replace(repair=True), "b").repair


def test_a_later_repair_needs_the_old_samples_and_replays_no_test_sample(shifted):
    run_update(shifted, "first")
    later = {"model": shifted.model, "new": shifted.new, "repair": True}
    with pytest.raises(InputError, match="--old is required"):
        UpdateSpec.following("first", **later)
    x, y, x_test, y_test, *_ = shifted.old
    whole = np.concatenate([x, x_test]), np.concatenate([y, y_test])
    result = run_update(UpdateSpec.following("first", old=whole, tolerance=4, **later), "second")
    assert (result.verdict, result.tasks[0]["look"], result.repair["chosen_on"]["samples"]) == ("accept", 2, 1000)


def test_the_seal_is_the_last_resort_and_carries_on(shifted, monkeypatch):
    monkeypatch.setattr(repair.Repair, "_furthest_safe", lambda *_: None)
    far = tuple(part + 8 * (part.ndim == 2) for part in shifted.new)
    result = run_update(shifted.replace(repair=True, new=far), "first")
    assert (result.verdict, result.repair["steps"], len(result.spec["defence"])) == ("accept", {"sealed": True}, 1)
    assert run_update(UpdateSpec.following("first", model=shifted.model, new=far), "second").verdict == "accept"


def test_a_harmless_batch_needs_no_repair(shifted):
    x, y = blobs(10_000, nb_classes=4, features=6, spread=0.9)
    result = run_update(shifted.replace(repair=True, new=(x[9000:], y[9000:]), lr=1e-4), "out")
    assert (result.verdict, result.repair["status"], result.repair["trainings"]) == ("accept", "not-needed", 1)
