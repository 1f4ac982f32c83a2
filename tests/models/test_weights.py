import os

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from art_cl.errors import InputError
from art_cl.models.weights import Weights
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
    ],
)
def test_the_usual_files(tmp_path, save):
    trained, fresh = convolutional(), convolutional()
    save(trained.state_dict(), tmp_path / "file")
    Weights.read(str(tmp_path / "file")).load_into(fresh)
    torch.testing.assert_close(fresh.state_dict(), trained.state_dict())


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
    ],
)
def test_faults_are_named_and_no_code_runs(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    torch.save(content, "file")
    with pytest.raises(InputError, match=message):
        Weights.read("file").load_into(nn.Linear(2, 3))
    assert not (tmp_path / "ran").exists()
