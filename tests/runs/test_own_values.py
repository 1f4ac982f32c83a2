"""A model that was trained elsewhere gets exactly the values that it was trained on, or is refused."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn

from art_cl import AuditSpec, SealSpec, UpdateSpec, load_update, run_audit, run_certify, run_update
from art_cl.data.loading import from_arrays
from art_cl.data.sources import small_digits
from art_cl.errors import InputError
from art_cl.models import mlp
from helpers import SHAPE, arrays, blobs, make_classifier, trained

X, Y, X_TEST, Y_TEST = arrays(small_digits())
QUICK = {"epochs": 1, "tolerance": 10}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accuracy(model, x, y):
    return np.mean(model(torch.tensor(x)).argmax(1).numpy() == y)


def parts(x, y):
    third = len(x) // 3
    return {"old": (x[:third], y[:third], x[third:-third], y[third:-third]), "new": (x[-third:], y[-third:])}


class Shops(nn.Module):
    seen = set()  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.shop, self.head = nn.Embedding(13, 4), nn.Linear(6, 2)

    def forward(self, x):
        if len(x) > 2 and not x.requires_grad:
            Shops.seen.update(map(bytes, x.numpy()))
        return self.head(torch.cat([self.shop(x[:, 0].long()), x[:, 1:].tanh()], 1))


def shops():
    rng = np.random.default_rng(0)
    shop, amount = rng.integers(13, size=1800), rng.normal(size=1800) * rng.integers(2, size=1800)
    missing = np.where(rng.random(1800) < 0.1, -1e30, rng.normal(size=1800))
    return np.column_stack([shop, amount, missing]).astype(np.float32), shop % 2


def test_a_table_arrives_bit_for_bit_in_training_testing_and_serving():
    x, y = shops()
    model = trained(Shops(), x[:600], y[:600])
    Shops.seen.clear()
    result = run_update(UpdateSpec(model=model, **parts(x, y), **QUICK), "1")
    load_update("1", model=model).predict(x)
    assert Shops.seen == set(map(bytes, x + 0))
    assert result.old_accuracy["before"] == 1


def test_an_audits_attack_leaves_codes_alone_and_an_untrained_model_gets_them_too():
    x, y = shops()
    x[:, 2] = x[:, 2].clip(-3)
    result = run_audit(AuditSpec(model=trained(Shops(), x[:600], y[:600]), eps=0.5, **parts(x, y), **QUICK))
    assert (result.old_accuracy["attacked"], list(result.remedies)) == (1, ["replay", "seal"])
    data = from_arrays([parts(x, y)["old"]] * 2)
    assert run_certify(SealSpec(model=Shops(), lr=0.05, epochs=3), data=data).tasks[0]["accuracy"] == 1


@pytest.mark.parametrize("vocabulary", [256, 3000])
def test_tokens(vocabulary):
    x = np.random.default_rng(0).integers(vocabulary, size=(1800, 6))
    y = np.arange(1800) % 2
    x[:, 0] = 7 + 6 * y + x[:, 0] % 2
    model = trained(nn.Sequential(nn.Embedding(vocabulary, 2), nn.Flatten(), nn.Linear(12, 2)), x[:600], y[:600])
    audit = run_audit(AuditSpec(model=model, **parts(x, y), **QUICK))
    assert (audit.old_accuracy["before"], list(audit.skipped)) == (
        accuracy(model, x[600:1200], y[600:1200]),
        ["exposure"],
    )
    run_update(UpdateSpec(model=model, **parts(x, y), **QUICK), "1")
    load_update("1", model=model).export("model.pt2")
    model.load_state_dict(load_file("1/weights.safetensors"))
    torch.testing.assert_close(torch.export.load("model.pt2").module()(torch.tensor(x)), model(torch.tensor(x)))


class InPlace(nn.Module):
    def forward(self, x):
        return x.sub_(0.5).mul_(2)


def test_a_model_that_works_in_place_changes_no_samples():
    model, x = nn.Sequential(InPlace(), mlp(SHAPE, 10, 32)), X.copy()
    trained(model[1], 2 * X[:449] - 1, Y[:449])
    classifier = make_classifier(model=model, lr=1e-9)
    classifier.fit_task(x, Y, nb_epochs=1)
    classifier.predict(x)
    classifier.get_activations(x, -1)
    classifier.loss_gradient(x, np.eye(10)[Y])
    first = run_update(UpdateSpec(model=model, **parts(x, Y), **QUICK), "1")
    second = run_update(UpdateSpec.following("1", model=model, new=(X_TEST, Y_TEST)), "2")
    assert np.array_equal(x, X)
    assert (
        first.old_accuracy["before"] == accuracy(model, X[449:-449], Y[449:-449]) < second.old_accuracy["after"] + 0.02
    )


def test_a_normalisation_is_asked_for_given_or_read_from_the_checkpoint():
    x = (0.3 + 0.4 * X.repeat(3, axis=1) * np.random.default_rng(0).random((len(X), 3, 8, 8))).astype(np.float32)
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    normalised = (x - mean[:, None, None]) / deviation[:, None, None]
    model = trained(mlp((3, 8, 8), 10, 32), normalised[:449], Y[:449])
    spec, truth = UpdateSpec(model=model, **parts(x, Y), **QUICK), accuracy(model, normalised[449:-449], Y[449:-449])
    with pytest.raises(InputError, match="with --normalise=imagenet"):
        run_update(spec, "0")
    torch.save({"model": model.state_dict(), "mean": mean, "std": deviation}, "model.pt")
    ways = [{"normalise": "ImageNet"}, {"normalise": "0.485,0.456,0.406/0.229,0.224,0.225"}, {"weights": "model.pt"}]
    for number, way in enumerate(ways):
        assert run_update(spec.replace(**way), str(number)).old_accuracy["before"] == truth
    later = run_update(UpdateSpec.following("2", model=model, new=spec.new), "3")
    served = load_update("3", model=model)
    assert np.mean(served.predict(normalised[449:-449]).argmax(1) == Y[449:-449]) == later.old_accuracy["after"] > 0.7


@pytest.mark.parametrize(("names", "each"), [(["BMW", "Bentley"], 9), (["m10", "m8"], 9), (["y", "x"], 60)])
def test_two_swapped_classes_among_many_are_noticed(names, each):
    x, y = blobs(24 * each, 24, features=16, spread=0.3)
    order = sorted([f"a{letter}" for letter in "abcdefghijklmnopqrstuv"] + names) if each < 10 else None
    order = order or [f"a{letter}" for letter in "abcdefghijklmnopqrstuv"] + names
    model = trained(nn.Linear(16, 24), x.astype(np.float32), y)
    spec = UpdateSpec(model=model, **parts(x, np.array(order)[y]), **QUICK)
    with pytest.raises(InputError, match=f"with --classes {','.join(order).lower()};"):
        run_update(spec, "1")
    assert run_update(spec.replace(classes=order), "1").old_accuracy["before"] == 1


@pytest.mark.parametrize(("old_white", "new_white"), [(65535, 255), (255, 65535), (4095, 4095), (65535, 1023)])
def test_a_batch_of_another_bit_depth(old_white, new_white):
    for number, (row, label) in enumerate(zip(X[:900], Y[:900], strict=True)):
        part, white = ("old/train", "old/test", "new")[number // 300], new_white if number >= 600 else old_white
        Path(part, str(label)).mkdir(parents=True, exist_ok=True)
        pixels = np.rint(white * row[0]).astype(np.uint8 if white == 255 else np.uint16)
        Image.fromarray(pixels).save(f"{part}/{label}/{number}.png")
    model = trained(mlp(SHAPE, 10, 32), X[:300], Y[:300])
    spec = UpdateSpec(model=model, old="old", new="new", **QUICK)
    if new_white == 1023:
        with pytest.raises(InputError, match="fewer bits"):
            run_update(spec, "1")
    else:
        assert run_update(spec, "1").new_accuracy["before"] == pytest.approx(
            accuracy(model, X[600:900], Y[600:900]), abs=0.01
        )


@pytest.mark.parametrize("resizes", [True, False])
def test_a_stock_timm_state_dict_needs_no_download_and_comes_back_as_it_went(resizes, monkeypatch):
    timm = pytest.importorskip("timm")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("a download"))
    y = np.arange(120) % 2
    x = np.random.default_rng(0).integers(100, size=(120, 3, 16, 16), dtype=np.uint8)
    x[y == 1, :, ::2] += 100
    x[y == 0, :, :, ::2] += 100
    model = timm.create_model("test_resnet", num_classes=2)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = [prepare(Image.fromarray(one.transpose(1, 2, 0))) for one in x]
    inputs = np.stack(images) if resizes else x / np.float32(255)
    torch.save(trained(model, inputs[:40], y[:40], steps=25).eval().state_dict(), "model.pt")
    name = "timm:test_resnet" + ":resize=false" * (not resizes)
    result = run_update(UpdateSpec(model=name, weights="model.pt", **parts(x, y), epochs=1, tolerance=30), "1")
    assert result.old_accuracy["before"] == accuracy(model, inputs[40:80], y[40:80]) > 0.9
    model.load_state_dict(load_file("1/weights.safetensors"))
    assert np.mean(load_update("1").predict(x[40:80] / 255).argmax(1) == y[40:80]) == result.old_accuracy["after"]
