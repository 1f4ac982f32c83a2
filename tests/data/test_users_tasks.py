"""Ordinary mess reads as the clean data do; what is ambiguous is named."""

import numpy as np
import pytest
from PIL import Image

from art_cl.data import limits
from art_cl.data.loading import from_arrays, load_source, load_tasks
from art_cl.errors import InputError
from helpers import write_images, write_npz_tasks


def as_bytes(x):
    return np.rint(255 * x).astype(np.uint8)


def colour(x):
    return as_bytes(np.concatenate([x, x / 2, 1 - x], axis=1))


def read(folder, **options):
    return load_tasks(str(folder), folder, **options)


@pytest.mark.parametrize(
    ("clean", "mess"),
    [
        (as_bytes, {"change_x": lambda x: as_bytes(x)[:, 0]}),
        (as_bytes, {"change_x": lambda x: as_bytes(x).transpose(0, 2, 3, 1)}),
        (as_bytes, {"change_x": lambda x: as_bytes(x) / 255}),
        (as_bytes, {"change_x": lambda x: as_bytes(x).astype(np.float32)}),
        (as_bytes, {"change_x": lambda x: as_bytes(x).astype(">i8")}),
        (colour, {"change_x": lambda x: colour(x).transpose(0, 2, 3, 1)}),
        (as_bytes, {"change_y": lambda y: y + 1}),
        (as_bytes, {"change_y": lambda y: y[:, None].astype(np.float32)}),
        (as_bytes, {"change_y": lambda y: np.eye(10)[y]}),
        (as_bytes, {"change_y": lambda y: np.char.add("Class ", (3 * y).astype(str))}),
        (as_bytes, {"change_y": lambda y: (y - 5).astype("S")}),
        (as_bytes, {"names": ["Task2.NPZ", "task9.npz", "task10.npz"]}),
    ],
)
def test_npz_mess(tmp_path, digits, clean, mess):
    messy = write_npz_tasks(tmp_path / "messy", digits, **{"change_x": clean} | mess)
    for stray in (".DS_Store", "._task1.npz", "notes.txt"):
        (messy / stray).write_text("stray")
    assert read(messy).fingerprint == read(write_npz_tasks(tmp_path / "clean", digits, change_x=clean)).fingerprint


def test_a_class_absent_from_one_task_keeps_every_index():
    x = np.zeros((3, 2))
    data = from_arrays(
        [(x, ["cat", "dog", "eel"], x, ["Cat", "dog ", "eel"]), (x, ["eel", "eel", "cat"], x, ["eel"] * 3)]
    )
    assert data.classes == ("cat", "dog", "eel")
    assert data.tasks[1].train.y.tolist() == [2, 2, 0]
    assert from_arrays([(x, ["a", "A", "b"], x, ["a", "A", "b"])]).classes == ("A", "a", "b")


def test_the_scale_is_stated_or_asked_for(tmp_path, digits):
    levels = write_npz_tasks(tmp_path / "levels", digits, change_x=lambda x: np.rint(16 * x).astype(np.uint8))
    centred = write_npz_tasks(tmp_path / "centred", digits, change_x=lambda x: 2 * x - 1)
    for folder in (levels, centred):
        with pytest.raises(InputError, match="--input-range"):
            read(folder)
    assert read(levels, input_range=(0, 16)).tasks[0].train.x.max() == 1
    np.testing.assert_allclose(
        read(centred, input_range=(-1, 1)).tasks[1].test.x, digits.tasks[1].test.x[:120], atol=1e-6
    )
    with pytest.raises(InputError, match="outside --input-range"):
        read(levels, input_range=(0, 8))
    x = np.array([[10.0, -1, 7], [30, 1, 7]])
    table = from_arrays([(x, [0, 1], 2 * x, [0, 1])])
    assert table.tasks[0].train.x.tolist() == [[0, 0, 0], [1, 1, 0]]
    assert "each feature's own range" in table.scale


@pytest.mark.parametrize(
    ("mess", "message"),
    [
        ({"change_x": lambda x: x * np.nan}, "x_train in .*task1.npz holds NaN"),
        ({"change_y": lambda y: y[1:]}, "y_train in .*task1.npz has shape"),
        ({"change_y": lambda y: y / 4}, "not a class"),
        ({"change_y": lambda y: 0 * y}, "one class only"),
        ({"change_y": lambda y: y.astype(object)}, "pickled"),
        ({"change_x": lambda x: np.zeros((len(x), 3, 8, 3))}, "--channels"),
    ],
)
def test_npz_faults(tmp_path, digits, mess, message):
    write_npz_tasks(tmp_path, digits, **mess)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_tasks_of_other_shapes_or_keys_are_named(tmp_path, digits):
    write_npz_tasks(tmp_path, digits)
    np.savez(tmp_path / "task4.npz", x_train=np.random.rand(8, 5), y_train=np.arange(8) % 2)
    with pytest.raises(InputError, match=r"task 4 .* shape"):
        read(tmp_path)
    np.savez(tmp_path / "task4.npz", images=np.zeros((8, 5)))
    with pytest.raises(InputError, match="lacks y_train; it holds 'images'"):
        read(tmp_path)
    (tmp_path / "task2.npz").write_bytes((tmp_path / "task2.npz").read_bytes()[:500])
    with pytest.raises(InputError, match=r"task2\.npz is truncated"):
        read(tmp_path)


def image_tasks(folder, digits, parts=("train", "test"), **options):
    for number, task in enumerate(digits.tasks[:2], 1):
        for part, (x, y) in zip(parts, (task.train.xy, task.test.xy), strict=True):
            write_images(folder / f"task{number}" / part, x[:30], y[:30], **options)
    return folder


def sideways(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90).save(path.with_suffix(".png"), exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        lambda image, path: image.save(path.with_suffix(".PNG")),
        lambda image, path: image.convert(["L", "RGB", "RGBA", "P", "LA"][int(path.name[5:]) % 5]).save(
            path.with_suffix(".png")
        ),
        lambda image, path: Image.fromarray(np.asarray(image).astype(np.uint16) * 257).save(path.with_suffix(".png")),
        lambda image, path: image.save(path.with_suffix(".bmp")),
        sideways,
    ],
)
def test_image_mess(tmp_path, digits, save):
    messy = image_tasks(tmp_path / "messy", digits, ("Train", "TEST"), save=save)
    for stray in (".DS_Store", "task1/Train/.DS_Store", "task1/Train/3/Thumbs.db", "task1/Train/3/._image1.png"):
        (messy / stray).write_text("stray")
    (messy / "__MACOSX/task1").mkdir(parents=True)
    assert read(messy).fingerprint == read(image_tasks(tmp_path / "clean", digits)).fingerprint


def test_images_of_mixed_sizes_and_colours(tmp_path, digits):
    image_tasks(tmp_path, digits)
    Image.new("RGB", (20, 11), "red").save(tmp_path / "task2/train/0/a.JPG", "JPEG")
    data = read(tmp_path)
    assert data.input_shape == (3, 8, 8)
    assert "1 of 121 images were resized to 8×8." in data.notes
    np.testing.assert_allclose(data.tasks[1].train.x[0].mean(axis=(1, 2)), [1, 0, 0], atol=0.02)
    assert read(tmp_path, image_size=4).input_shape == (3, 4, 4)
    (tmp_path / "task2/train/0/b.png").write_text("not an image")
    with pytest.raises(InputError, match=r"b\.png cannot be read as an image"):
        read(tmp_path)


def test_a_source_without_a_test_part_is_split(tmp_path, digits):
    write_images(tmp_path, digits.tasks[0].train.x[:80], np.arange(80) % 2)
    data = load_source(str(tmp_path), tmp_path)
    assert np.bincount(data.tasks[0].test.y).tolist() == [10, 10]
    assert data.tasks[0].train.x.max() == 1


def test_data_past_the_limit_are_refused(tmp_path, digits, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 5000)
    for folder in (write_npz_tasks(tmp_path / "npz", digits), image_tasks(tmp_path / "images", digits)):
        with pytest.raises(InputError, match="limit of 5,000 numbers"):
            read(folder)
