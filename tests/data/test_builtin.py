import gzip
import io
import struct
import tarfile

import numpy as np
import pytest
from scipy.io import savemat

from art_cl.data.benchmarks.rotated import ANGLES
from art_cl.data.catalogue import DOWNLOADS
from art_cl.data.loading import from_continuum, load_source, load_tasks
from art_cl.data.sampling import stratified_split
from art_cl.data.sources import verify
from art_cl.errors import InputError

IMAGES = np.random.default_rng(0).integers(256, size=(60, 28, 28), dtype=np.uint8)
LABELS = np.arange(60, dtype=np.uint8) % 10


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def folder(tmp_path):
    """Small files in torchvision's layout; only KMNIST is gzipped."""
    for name in ("mnist", "fashion-mnist", "kmnist"):
        for file, array in zip(DOWNLOADS[name], [IMAGES, LABELS] * 2, strict=True):
            path = tmp_path / (file.path if name == "kmnist" else file.path.removesuffix(".gz"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(idx(array)) if name == "kmnist" else idx(array))
    return tmp_path


def test_fellowship_shares_one_head_and_writes_nothing(folder):
    before = sorted(folder.rglob("*"))
    data = load_tasks("fellowship", folder)
    assert [task.train.y.tolist() for task in data.tasks] == [LABELS.tolist()] * 3
    np.testing.assert_allclose(data.tasks[2].test.x[:, 0], IMAGES / 255, atol=1e-7)
    assert "official checksums" in data.notes[0]
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize("name", ["rotated", "permuted"])
def test_batched_transforms_give_continuums_own_samples(folder, name):
    from continuum import Permutations, Rotations
    from continuum.datasets import InMemoryDataset

    raw = InMemoryDataset(IMAGES, LABELS)
    scenario = Rotations(raw, list(ANGLES)) if name == "rotated" else Permutations(raw, nb_tasks=5, seed=0)
    ours = load_tasks(name, folder)
    assert ours.fingerprint == from_continuum(scenario, scenario).fingerprint
    assert not np.array_equal(ours.tasks[0].train.x, ours.tasks[1].train.x)


def test_split_mnist_has_five_pairs(folder):
    data = load_tasks("split-mnist", folder)
    assert [task.test.y.tolist() for task in data.tasks] == [[0, 1] * 6] * 5
    np.testing.assert_allclose(data.tasks[4].train.x[1, 0], IMAGES[9] / 255, atol=1e-7)


@pytest.mark.parametrize("name", ["MNIST/raw/train-images-idx3-ubyte", "KMNIST/raw/t10k-labels-idx1-ubyte.gz"])
@pytest.mark.parametrize("spoil", [lambda content: content[:-5], lambda _: b"<html>Sorry</html>", lambda _: b""])
def test_a_damaged_file_is_named(folder, name, spoil):
    (folder / name).write_bytes(spoil((folder / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name} is truncated or damaged"):
        load_tasks("fellowship", folder)


def test_imdb_reads_alike_from_the_archive_and_the_folder(tmp_path):
    (tmp_path / "IMDB").mkdir()
    archive = tmp_path / DOWNLOADS["imdb"][0].path
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("train/pos/1_9", "train/neg/0_2", "train/unsup/0_0", "test/neg/0_1", "train/urls_pos"):
            text = f"café {name}".encode()
            member = tarfile.TarInfo(f"aclImdb/{name}.txt")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text))
            (tmp_path / "loose/IMDB" / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "loose/IMDB" / member.name).write_bytes(text)
    packed = load_source("imdb", tmp_path)
    assert packed.tasks[0].train.x.tolist() == ["café train/neg/0_2", "café train/pos/1_9"]
    assert packed.tasks[0].train.y.tolist() == [0, 1]
    assert load_source("imdb", tmp_path / "loose").fingerprint == packed.fingerprint
    assert dict(verify(tmp_path))[DOWNLOADS["imdb"][0]] == "unofficial"
    archive.write_bytes(archive.read_bytes()[:-4])
    assert dict(verify(tmp_path))[DOWNLOADS["imdb"][0]] == "damaged"


def test_svhn_counts_ten_as_zero(tmp_path):
    (tmp_path / "SVHN").mkdir()
    x = np.random.default_rng(0).integers(256, size=(32, 32, 3, 3), dtype=np.uint8)
    for file in DOWNLOADS["svhn"]:
        savemat(tmp_path / file.path, {"X": x, "y": np.array([[10], [7], [1]], dtype=np.uint8)})
    assert load_source("svhn", tmp_path).tasks[0].train.y.tolist() == [0, 7, 1]
    (task,) = load_source("svhn17", tmp_path).tasks
    assert task.train.y.tolist() == [1, 0]
    np.testing.assert_allclose(task.train.x[0, 2], x[:, :, 2, 1] / 255, atol=1e-7)


def test_splits_keep_the_classes_in_proportion():
    y = np.repeat([0, 1, 2], [400, 40, 8])
    chosen, rest = stratified_split(np.arange(448.0)[:, None], y, 0.25)
    assert np.bincount(y[chosen]).tolist() == [100, 10, 2]
    assert sorted([*chosen, *rest]) == list(range(448))


def test_a_holdout_never_touches_the_test_rows(digits):
    full, (held, *_) = digits.tasks[0], digits.reduced(200, holdout=True).tasks
    training, scored = ({row.tobytes() for row in x} for x in (held.train.x, held.test.x))
    assert len(held.train) == 200
    assert not training & scored
    assert scored <= {row.tobytes() for row in full.train.x}


def test_real_files_are_whole(real_data):
    assert {state for file, state in verify(real_data) if file.is_idx} == {"ok"}
    (task,) = load_source("mnist17", real_data).tasks
    assert (task.train.x.shape, len(task.test)) == ((13007, 1, 28, 28), 2163)
