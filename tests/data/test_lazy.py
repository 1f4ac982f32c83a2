"""Data that are read as they are needed give what the same data give in memory."""

import io
import pickle

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet
from torch.utils.data import TensorDataset

from art_cl import AttackSpec, SealSpec, UpdateSpec, gate, load_update, run_attack, run_certify, run_update
from art_cl.attacks.backdoors.triggers import Patch
from art_cl.data import lazy
from art_cl.data.lazy import LazyArray, joined
from art_cl.data.loading import from_arrays, load_tasks
from art_cl.data.readers import images
from art_cl.data.sampling import sample_keys
from art_cl.data.sources import small_digits
from art_cl.errors import InputError
from art_cl.evaluation.triggers import large
from art_cl.models import mlp
from helpers import SHAPE, arrays, trained

X, Y, X_TEST, Y_TEST = arrays(small_digits())
BYTES, BYTES_TEST = (np.rint(255 * x).astype(np.uint8) for x in (X, X_TEST))


def hold_little(monkeypatch):
    """No more than 200 digits can then be in memory at once."""
    for module in (lazy, images):
        monkeypatch.setattr(module, "HELD_VALUES", 64 * 150)
    monkeypatch.setattr("art_cl.runs.attack.adversary.HELD_VALUES", 64 * 150)
    for name, samples in (("_SELECTED_VALUES", 130), ("_BLOCK_VALUES", 50), ("MAX_VALUES", 200)):
        monkeypatch.setattr(lazy, name, 64 * samples)


def as_png(image):
    Image.fromarray(image[0]).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def write(kind, folder, **parts):
    """The samples of each part are sorted by class, as a folder lists them."""
    folder.mkdir(parents=True)
    for part, (x, y) in parts.items():
        x, y = x[np.argsort(y, kind="stable")], np.sort(y)
        if kind == "npy":
            np.save(folder / f"x_{part}.npy", x), np.save(folder / f"y_{part}.npy", y)
        elif kind == "parquet":
            table = pa.table({"image": [{"bytes": as_png(one), "path": None} for one in x], "Label": y})
            parquet.write_table(table, folder / f"{part}.parquet", row_group_size=100)
        else:
            for number, (image, label) in enumerate(zip(x, y, strict=True)):
                (folder / part / str(label)).mkdir(parents=True, exist_ok=True)
                (folder / part / str(label) / f"{number}.png").write_bytes(as_png(image))
    return str(folder)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root, parts = tmp_path_factory.mktemp("lazy"), {"train": (BYTES[:700], Y[:700]), "test": (BYTES_TEST, Y_TEST)}
    return {kind: write(kind, root / kind, **parts) for kind in ("images", "parquet", "npy")}


@given(st.lists(st.integers(0, 399), min_size=1, max_size=300), st.sets(st.integers(0, 399), max_size=9))
def test_it_indexes_assigns_and_joins_as_an_array_does(chosen, assigned):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "_SELECTED_VALUES", 64 * 20)
        plain, original = X[:400].copy(), LazyArray(X.__getitem__, 400)
        own, assigned = original.copy(), sorted(assigned)
        plain[assigned] = own[assigned] = X[500 : 500 + len(assigned)]
        assert np.array_equal(own[chosen][::2], plain[chosen][::2])
        assert sample_keys(own[chosen]) == sample_keys(plain[chosen])
        assert np.array_equal(joined([own, X[:3]]).mapped(np.sqrt)[-9:], np.sqrt(joined([plain, X[:3]]))[-9:])
        assert np.array_equal(own.max(0), plain.max(0))
        assert np.array_equal(original, X[:400])


@pytest.mark.parametrize("kind", ["images", "parquet", "npy"])
def test_every_format_gives_the_same_samples_held_or_not(kind, stored, tmp_path, monkeypatch):
    expected = load_tasks(stored["images"], tmp_path)
    assert load_tasks(stored[kind], tmp_path).fingerprint == expected.fingerprint
    hold_little(monkeypatch)
    data = pickle.loads(pickle.dumps(load_tasks(stored[kind], tmp_path)))
    assert (data.is_lazy, data.scale, data.classes) == (True, expected.scale, expected.classes)
    assert np.array_equal(list(data.tasks[0].train.x), expected.tasks[0].train.x)


@pytest.mark.parametrize(
    "settings",
    [
        {"learner": "ewc+replay", "attack": "backdoor", "test_rows": 150},
        {"learner": "si", "attack": "gradient-matching:max_iter=3", "train_rows": 300, "defence": "seal"},
        {"learner": "ridge:features=50", "attack": "label-flip"},
    ],
)
def test_an_attack_gives_the_same_figures(settings, stored, monkeypatch):
    spec = AttackSpec(dataset=stored["npy"], tasks=2, epochs=2, engine="autograd", **settings)
    expected = run_attack(spec)
    hold_little(monkeypatch)
    found = run_attack(spec)
    # The attacker holds only a part of a large target.
    for arm in expected.arms.keys() - ({"poisoned", "defended"} if not expected.backdoor else set()):
        assert np.allclose(found.arms[arm]["accuracy"], expected.arms[arm]["accuracy"], atol=0.01)


def test_an_attack_that_needs_the_whole_task_is_refused_before_training(stored, monkeypatch):
    hold_little(monkeypatch)
    with pytest.raises(InputError, match="that auto can hold in memory"):
        run_attack(AttackSpec(dataset=stored["npy"], tasks=2, attack="auto"))


def test_a_vote_gives_the_same_radii(stored, monkeypatch):
    spec = SealSpec(dataset=stored["parquet"], learner="knn")
    expected = run_certify(spec)
    hold_little(monkeypatch)
    assert run_certify(spec).curve == expected.curve


def test_updates_find_a_backdoor_in_parts_and_keep_their_test_set_as_bytes(stored, tmp_path, monkeypatch):
    x, y = BYTES[700:].copy(), Y[700:].copy()
    honest = write("images", tmp_path / "honest", train=(x, y))
    x[:60], y[:60] = Patch(255)(x[:60]), 3
    poisoned = write("images", tmp_path / "poisoned", train=(x, y))
    model = trained(mlp(SHAPE, 10), X[:700], Y[:700])
    hold_little(monkeypatch)
    monkeypatch.setattr(lazy, "MAX_VALUES", 64 * 450)
    monkeypatch.setattr("art_cl.evaluation.triggers.search._MOST_TRUSTED", 300)
    monkeypatch.setattr(large, "_MOST_VALUES", 64 * 330)
    spec = UpdateSpec(model=model, old=stored["images"], new=honest, tolerance=5, epochs=2)
    assert run_update(spec, tmp_path / "v2").accepted
    later = UpdateSpec.following(tmp_path / "v2", model=model, new=poisoned, epochs=20, lr=0.003)
    found = run_update(later, tmp_path / "v3").backdoor
    assert (found["label"], 55 <= len(found["samples"]) <= 65) == ("3", True)
    assert isinstance(load_update(tmp_path / "v3", model=model).like.tasks[0].test.x, LazyArray)


class Photos(torch.utils.data.Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return Image.fromarray(self.x[row, 0]), self.y[row]


def of_hugging_face(x, y):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=list("0123456789")))
    return datasets.Dataset.from_dict(
        {"image": [{"bytes": as_png(one), "path": None} for one in x], "label": y}, features
    )


@pytest.mark.parametrize(
    "kind", [lambda x, y: TensorDataset(torch.tensor(x) / 255, torch.tensor(y)), Photos, of_hugging_face]
)
def test_runs_and_the_gate_take_data_sets(kind, monkeypatch):
    train, test = kind(BYTES[:300], Y[:300]), kind(BYTES_TEST, Y_TEST)
    before, after = (trained(mlp(SHAPE, 10), X, Y, steps) for steps in (60, 150))
    expected = gate(before, after, BYTES_TEST, Y_TEST, batch=(BYTES[:300], Y[:300]))
    hold_little(monkeypatch)
    monkeypatch.setattr(lazy, "MAX_VALUES", 64 * 450)
    data = from_arrays([(train, test)])
    assert data.is_lazy
    assert np.allclose(list(data.tasks[0].train.x), BYTES[:300] / 255)
    found = gate(before, after, test, batch=train)
    assert (found.old_accuracy, found.backdoor) == (expected.old_accuracy, expected.backdoor)


def test_a_data_set_with_random_transforms_is_refused():
    class Noisy(Photos):
        def __getitem__(self, row):
            return torch.rand(SHAPE), self.y[row]

    with pytest.raises(InputError, match="leave out random transforms"):
        from_arrays([(Noisy(X, Y), Noisy(X, Y))])


@pytest.mark.parametrize(("x", "x_test"), [(BYTES, X_TEST), (X, BYTES_TEST)])
def test_bytes_beside_images_from_0_to_1_keep_their_own_units(x, x_test):
    (task,) = from_arrays([(LazyArray(x.__getitem__, len(x)), Y, x_test, Y_TEST)]).tasks
    np.testing.assert_allclose(np.asarray(task.train.x), X, atol=0.002)
    np.testing.assert_allclose(task.test.x, X_TEST, atol=0.002)
