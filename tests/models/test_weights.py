import os
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from art_cl.components import Component
from art_cl.errors import InputError
from art_cl.models.weights import Weights, stated_classes
from helpers import convolutional


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize(
    "save",
    [
        save_file,
        torch.save,
        lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
        lambda state, path: torch.save(
            {"epoch": 3, "model_state_dict": prefixed("module.", state), "optimizer": {}}, path
        ),
        lambda state, path: torch.save({"state_dict": prefixed("model._orig_mod.", state)}, path),
        lambda state, path: torch.save({"state_dict": prefixed("net.", state) | {"loss.weight": torch.ones(9)}}, path),
        lambda state, path: torch.save(state | {"criterion.weight": torch.ones(9)}, path),
        lambda state, path: torch.save({key.replace("6.", "6._orig_mod."): one for key, one in state.items()}, path),
        lambda state, path: torch.save(prefixed("module.", state) | {"n_averaged": torch.tensor(2)}, path),
        lambda state, path: torch.save(
            {"weights": state, "best": np.float64(1), "counts": np.eye(2), "args": Namespace(out=Path("a"))}, path
        ),
        lambda state, path: torch.save({"state_dict": state, "state_dict_ema": state}, path),
    ],
)
def test_the_usual_files(tmp_path, save):
    trained, fresh = convolutional(), convolutional()
    save(trained.state_dict(), tmp_path / "file")
    Weights.read(str(tmp_path / "file")).load_into(fresh)
    torch.testing.assert_close(fresh.state_dict(), trained.state_dict())


@pytest.mark.parametrize(
    ("layout", "keys"),
    [
        (lambda plain, ema: {"state_dict": plain, "state_dict_ema": ema}, ("state_dict", "state_dict_ema")),
        (
            lambda plain, ema: {"state_dict": prefixed("model.", plain) | prefixed("teacher.module.", ema)},
            ("state_dict.model", "state_dict.teacher"),
        ),
        (lambda plain, ema: {"model": plain, "ema": {"shadow_params": list(ema.values())}}, ("model",)),
    ],
)
def test_averaged_weights_are_never_passed_over(tmp_path, layout, keys):
    states, model = [nn.Linear(2, 3).state_dict() for _ in range(2)], nn.Linear(2, 3)
    torch.save(layout(*states), tmp_path / "file")
    with pytest.raises(InputError, match=f"--weights .*file:{keys[0]}"):
        Weights.read(str(tmp_path / "file")).load_into(model)
    for key, state in zip(keys, states, strict=False):
        Weights.read(f"{tmp_path / 'file'}:{key}").load_into(model)
        torch.testing.assert_close(model.state_dict(), state)


@pytest.mark.parametrize(
    "stating",
    [
        {"mean": [0.25, 0.5], "std": [2, 4]},
        {"args": Namespace(mean=np.array([0.25, 0.5]), std=(2.0, 4.0))},
        {"hyper_parameters": {"image_mean": torch.tensor([0.25, 0.5]), "image_std": [2, 4]}},
    ],
)
def test_a_stated_normalisation_is_found(tmp_path, stating):
    torch.save({"state_dict": convolutional().state_dict(), **stating}, tmp_path / "file")
    assert Weights.read(str(tmp_path / "file")).fitted_to(convolutional()).normalisation == ((0.25, 0.5), (2, 4))


def test_a_save_pretrained_folder_whose_keys_were_renamed(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=8, patch_size=4, id2label={0: "dog", 1: "cat"}, **sizes)
    trained = transformers.ViTForImageClassification(config)
    trained.save_pretrained(tmp_path)
    for path in (tmp_path, tmp_path / "model.safetensors"):
        fresh = transformers.ViTForImageClassification(config)
        Weights.read(str(path)).load_into(nn.Sequential(fresh))
        torch.testing.assert_close(fresh.state_dict(), trained.state_dict())
        assert stated_classes(str(path)) == ("dog", "cat")


@pytest.mark.parametrize("name", ["torchvision.models:resnet18", "torchvision.models:AlexNet"])
def test_a_librarys_own_factory_gets_the_classes_and_downloads_nothing(name, monkeypatch):
    monkeypatch.setattr("torch.hub.download_url_to_file", lambda *_, **__: pytest.fail("a download"))
    with torch.device("meta"):
        assert Component.of("model", name).build_model((3, 64, 64), 7)(torch.zeros(2, 3, 64, 64)).shape == (2, 7)


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (Hostile(), "never loaded"),
        (nn.Linear(2, 3), "never loaded"),
        ({"epoch": 3}, "holds no state dict"),
        ({"weight": torch.ones(3, 2)}, "they lack 'bias'"),
        (nn.Linear(2, 4).state_dict(), r"weight has the shape \(4, 2\), not \(3, 2\)"),
        ({**nn.Linear(2, 3).state_dict(), "extra": torch.ones(1)}, "has no 'extra'"),
        (prefixed("body.", nn.Linear(2, 3).state_dict()) | {"head.weight": torch.ones(3, 3)}, "has no 'head.weight'"),
    ],
)
def test_faults_are_named_and_no_code_runs(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    torch.save(content, "file")
    with pytest.raises(InputError, match=message):
        Weights.read("file").load_into(nn.Linear(2, 3))
    assert not (tmp_path / "ran").exists()
