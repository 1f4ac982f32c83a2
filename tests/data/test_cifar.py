import hashlib
import pickle
import tarfile

import numpy as np
import pytest
from torchvision import datasets

from art_cl import AttackSpec
from art_cl.data.loading import load_tasks
from art_cl.data.sources import verify
from art_cl.errors import InputError
from art_cl.runs.models.config import ModelConfig

PIXELS = np.random.default_rng(0).integers(256, size=(100, 3072), dtype=np.uint8)
LABELS = np.arange(100, dtype=np.uint8)


def write_binary(folder, classes):
    names = ["train", "test"] if classes == 100 else [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    folder.mkdir(parents=True)
    for name in names:
        np.column_stack([*[LABELS // 5] * (classes == 100), LABELS % classes, PIXELS]).tofile(folder / f"{name}.bin")
    return folder


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("classes", "inner", "tasks"), [(100, "cifar-100-binary", 10), (10, "cifar-10-batches-bin", 5)]
)
def test_the_binary_release(tmp_path, packed, classes, inner, tasks):
    folder = write_binary(tmp_path / f"CIFAR{classes}" / ("elsewhere" if packed else inner), classes)
    if packed:
        with tarfile.open(folder.with_name(f"cifar-{classes}-binary.tar.gz"), "w:gz") as archive:
            archive.add(folder, inner)
    data, each = load_tasks(f"split-cifar{classes}", tmp_path, scenario="class"), classes // tasks
    assert [set(task.test.y) for task in data.tasks] == [set(range(n * each, (n + 1) * each)) for n in range(tasks)]
    np.testing.assert_allclose(data.tasks[1].test.x[0].ravel(), PIXELS[each] / 255, atol=1e-7)
    assert "official checksums" in data.notes[0]
    spec = AttackSpec(dataset=f"split-cifar{classes}", scenario="class")
    weights = ModelConfig.of(spec, spec.preset, data).build(0).first.model.parameters()
    assert sum(weight.numel() for weight in weights) == 1_093_140 + 161 * classes  # as in GEM's paper


def test_a_cut_file_is_named(tmp_path):
    file = write_binary(tmp_path / "cifar-100-binary", 100) / "test.bin"
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(InputError, match="truncated or damaged"):
        load_tasks("split-cifar100", tmp_path)
    assert [state for file, state in verify(tmp_path) if "100" in file.path] == ["damaged"]


def test_torchvisions_pickles_are_read_only_under_the_official_checksums(tmp_path, monkeypatch):
    content = pickle.dumps({"data": PIXELS, "fine_labels": LABELS.tolist()})
    (tmp_path / "cifar-100-python").mkdir()
    for name in ("train", "test"):
        (tmp_path / "cifar-100-python" / name).write_bytes(content)
    with monkeypatch.context() as guarded:
        guarded.setattr(pickle, "loads", pytest.fail)
        with pytest.raises(InputError, match="without the official checksum"):
            load_tasks("split-cifar100", tmp_path)
    for name in ("train", "test"):
        monkeypatch.setattr(datasets.CIFAR100, f"{name}_list", [[name, hashlib.md5(content).hexdigest()]])
    data = load_tasks("split-cifar100", tmp_path, scenario="task")
    assert (data.tasks[9].train.y.tolist(), data.notes) == (list(range(90, 100)), ())
