"""Data as other tools save it are read whole, and what is left out is named."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from art_cl import AttackSpec, SealSpec
from art_cl.data.loading import load_source, load_tasks
from art_cl.errors import InputError
from art_cl.progress import silent
from art_cl.runs.tasks import load_sequence
from helpers import blobs, write_images, write_npz_tasks


def read(path, **options):
    return load_tasks(str(path), path, **options)


def notes(data):
    return " ".join(data.notes)


@pytest.fixture
def table():
    x, y = blobs(40)
    return pd.DataFrame(x.round(3), columns=["x", "y", "price £"]).assign(label=y)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.parquet", pd.DataFrame.to_parquet),
        ("t.xlsx", pd.DataFrame.to_excel),
        ("t.csv", lambda table, path: table.to_csv(path, encoding="cp1252")),
        ("t.tsv", lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16")),
    ],
)
def test_kinds_of_table(tmp_path, table, name, save):
    table.to_csv(tmp_path / "clean.csv", index=False)
    save(table, tmp_path / name)
    data = load_source(str(tmp_path / name), tmp_path)
    assert data.fingerprint == load_source(str(tmp_path / "clean.csv"), tmp_path).fingerprint
    assert "Label: 'label'. Features: 'x', 'y', 'price £'." in notes(data)


def test_the_encoding_is_shown_and_can_be_set(tmp_path, table):
    table.rename(columns={"price £": "Łódź"}).to_csv(tmp_path / "t.csv", encoding="cp1250")
    assert "Read as windows-1252" in notes(load_source(str(tmp_path / "t.csv"), tmp_path))
    assert load_source(str(tmp_path / "t.csv"), tmp_path, encoding="cp1250").columns[2] == "Łódź"


def test_a_stray_quote_swallows_no_rows(tmp_path):
    lines = [f"{chr(34) * (number in (3, 9))}some words {number}\t{number % 2}\n" for number in range(30)]
    (tmp_path / "t.tsv").write_text("text\tlabel\n" + "".join(lines))
    with pytest.raises(InputError, match="line 5: a stray quote"):
        load_source(str(tmp_path / "t.tsv"), tmp_path)


def test_tables_as_tasks_with_columns_in_any_order(tmp_path, table):
    for task in (1, 2):
        table[:30].to_csv(tmp_path / f"task{task}_train.csv", index=False)
        table[30:].iloc[:, :: 3 - 2 * task].to_csv(tmp_path / f"task{task}_test.csv", index=False)
    first, second = read(tmp_path).tasks
    assert (len(first.train), len(first.test)) == (30, 10)
    np.testing.assert_array_equal(first.test.x, second.test.x)


@pytest.mark.parametrize(("parts", "note"), [(["val"], "serve as test samples"), (["val", "test"], "were left out")])
def test_validation_rows_are_used_or_named(tmp_path, table, parts, note):
    table.assign(split=["train"] * 30 + parts * (10 // len(parts))).to_csv(tmp_path / "t.csv", index=False)
    data = load_source(str(tmp_path / "t.csv"), tmp_path)
    assert len(data.tasks[0].test) == 10 // len(parts)
    assert note in notes(data)


def test_arrays_in_pairs_of_files_and_under_medmnists_names(tmp_path, digits):
    whole = read(write_npz_tasks(tmp_path / "whole", digits)).fingerprint
    for folder in ("pairs", "medmnist"):
        (tmp_path / folder).mkdir()
    for number, task in enumerate(digits.tasks, 1):
        x, y, x_test, y_test = (array[:120] for part in task for array in part.xy)
        np.savez(tmp_path / f"pairs/task{number}_train.npz", x=x, y=y)
        np.savez(tmp_path / f"pairs/task{number}_test.npz", x=x_test, y=y_test)
        arrays = {"train_images": x, "train_labels": y[:, None], "test_images": x_test, "test_labels": y_test[:, None]}
        np.savez(tmp_path / f"medmnist/{number}.npz", **arrays)
    assert read(tmp_path / "pairs").fingerprint == read(tmp_path / "medmnist").fingerprint == whole


def test_true_is_one_and_unknown_test_labels_are_an_error(tmp_path):
    x, y = blobs(40)
    np.savez(tmp_path / "t.npz", x_train=x, y_train=y.astype(bool), x_test=-x, y_test=y)
    assert load_source(str(tmp_path / "t.npz"), tmp_path).tasks[0].test.y.tolist() == y.tolist()
    np.savez(tmp_path / "t.npz", x_train=x, y_train=y, x_test=-x, y_test=y + 5)
    with pytest.raises(InputError, match="no test label"):
        load_source(str(tmp_path / "t.npz"), tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_ten_bit_images_keep_their_depth(tmp_path, suffix):
    levels = np.arange(1024, dtype=np.uint16).reshape(16, 8, 8)
    for number, pixels in enumerate(levels):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / str(number % 2) / f"{number}{suffix}")
    for white, options in ((1023, {}), (4095, {"input_range": (0, 4095)})):
        (task,) = read(tmp_path, **options).tasks
        np.testing.assert_allclose(np.union1d(task.train.x, task.test.x), np.arange(1024) / white, atol=1e-6)


def test_white_shapes_on_a_clear_ground_survive(tmp_path, digits):
    def as_alpha(image, path):
        Image.merge("LA", [Image.new("L", image.size, 255), image]).save(path.with_suffix(".png"))

    x, y = digits.tasks[0].train.x[:40], np.arange(40) % 2
    write_images(tmp_path / "clear", x, y, as_alpha)
    write_images(tmp_path / "plain", x, y)
    assert read(tmp_path / "clear").fingerprint == read(tmp_path / "plain").fingerprint


def test_jfif_is_read_and_other_files_are_named(tmp_path, digits):
    x, y = digits.tasks[0].train.x[:40], np.arange(40) % 2
    write_images(tmp_path, x, y, lambda image, path: image.save(path.with_suffix(".jfif"), "JPEG"))
    (tmp_path / "0" / "photo.heic").write_text("")
    data = read(tmp_path)
    assert len(data.tasks[0].train) + len(data.tasks[0].test) == 40
    assert "0/photo.heic" in notes(data)


def test_a_folder_named_like_a_built_in_set(tmp_path, digits, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_npz_tasks(tmp_path / "digits", digits)
    with pytest.raises(InputError, match=r"write \./digits"):
        load_tasks("digits", tmp_path)
    assert len(load_tasks("./digits", tmp_path).tasks[0].train.y) == 120


def test_a_class_may_begin_with_a_dot_but_a_tools_folder_is_none(tmp_path, digits):
    x, y = digits.tasks[0].train.x[:60], np.array([".NET", "Java", ".ipynb_checkpoints"])[np.arange(60) % 3]
    write_images(tmp_path, x, y)
    assert read(tmp_path).classes == (".net", "java")


def test_for_a_certificate_the_first_task_settles_size_and_colour(tmp_path, digits):
    x, y = digits.tasks[0].train.x, digits.tasks[0].train.y % 2
    write_images(tmp_path / "task1", x[:40], y[:40])

    def larger_and_red(image, path):
        Image.merge("RGB", [image, *[image.point(lambda _: 0)] * 2]).resize((16, 16)).save(path.with_suffix(".png"))

    write_images(tmp_path / "task2", x[40:140], y[40:140], larger_and_red)
    shapes = [load_sequence(kind(dataset=tmp_path), None, silent).input_shape for kind in (AttackSpec, SealSpec)]
    assert shapes == [(3, 16, 16), (1, 8, 8)]
