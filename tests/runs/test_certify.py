"""Noise certifies nothing, and only the values in a file count."""

import json

import numpy as np
import pandas as pd
import pytest

from art_cl import CertifySpec, run_certify
from art_cl.defences import CertifiedClassifier
from art_cl.errors import InputError
from art_cl.runs.certify.linear import run as certify_run
from helpers import blobs


def noise(count=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(count, 30))).add_prefix("f").assign(label=np.arange(count) * 2 // count)


def separable(nb_classes=2):
    x, y = blobs(240, nb_classes, spread=0.3)
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(label=np.array(["no", "yes", "maybe"])[y])


@pytest.fixture
def certified(tmp_path):
    def run(table, out=None, **settings):
        table.to_csv(tmp_path / "t.csv", index=False)
        return run_certify(
            CertifySpec(source=tmp_path / "t.csv", **{"target": "none", "budget": 0.03} | settings), out=out
        )

    return run


@pytest.mark.parametrize("copy", [lambda y: y, lambda y: 7 - 3 * y])
def test_a_column_that_repeats_the_label_is_named(certified, copy):
    with pytest.raises(InputError, match="'outcome' repeats the label"):
        certified(noise().assign(outcome=lambda table: copy(table["label"])))


def test_sample_numbers_are_known_by_their_values(certified):
    result = certified(noise().assign(specimen=np.arange(1000, 1400)))
    assert "Left out as row numbers: 'specimen'." in result.data["notes"]
    assert result.spaces == certified(noise()).spaces


def test_copies_of_a_sample_never_cross_a_split(certified):
    result = certified(pd.concat([noise(60)] * 8), target="digits17", map_steps=200)
    assert all(space["test_accuracy"] < 0.8 for name, space in result.spaces.items() if name != "target")
    assert result.spaces["mapped"]["clean_loss"] > 0.5  # the map has not seen the head's samples


def test_a_constant_model_is_vacuous_beside_the_majority(certified):
    space = certified(noise().iloc[:, :3].assign(label=np.arange(400) % 20 == 0)).spaces["source"]
    assert (space["majority"], space["class_accuracy"], space["budgets"][0]["vacuous"]) == (0.95, [1, 0], True)


@pytest.mark.parametrize("change", [lambda x: 1e-6 * x, lambda x: 1e4 * x + 3e4])
def test_units_change_nothing(certified, change):
    table = separable()
    plain, changed = (certified(one).spaces["source"] for one in (table, table.assign(a=change(table["a"]))))
    assert changed["budgets"][0]["upper_bound"] == pytest.approx(plain["budgets"][0]["upper_bound"], abs=2e-4)
    assert changed["budgets"][0]["certified_accuracy"] == plain["budgets"][0]["certified_accuracy"] > 0.5


def test_the_arrays_type_changes_nothing(tmp_path):
    x, y = blobs(200, features=12, spread=2)
    results = []
    for kind in (np.uint8, np.int64, np.float32, bool):
        np.savez(tmp_path / "t.npz", x_train=(x > 0).astype(kind), y_train=y)
        results.append(run_certify(CertifySpec(source=tmp_path / "t.npz", target="none", budget=0.03)).spaces)
    assert all(result == results[0] for result in results)


def test_three_classes_get_a_target_with_enough(certified):
    assert certified(separable(3), target=None, map_steps=5, test_rows=5).spec["target"] == "digits"


def test_the_saved_classifier_goes_by_names(certified, tmp_path):
    table = separable()
    certified(table, out=tmp_path / "out")
    classifier, backwards = CertifiedClassifier.load("defence.safetensors", tmp_path / "out"), table.iloc[:, ::-1]
    np.testing.assert_array_equal(classifier.predict(backwards), classifier.predict(table[["a", "b", "c"]].to_numpy()))
    assert classifier.certify(backwards, table["label"]).test_accuracy > 0.9
    with pytest.raises(InputError, match="lacks the columns 'b'"):
        classifier.predict(table[["a", "c"]])


def test_an_interrupted_run_resumes(certified, tmp_path, monkeypatch):
    measured, measure = [], certify_run.measure

    def stopping_once(method, name, *others):
        measured.append(name)
        if measured == ["source", "target"]:
            raise KeyboardInterrupt
        return measure(method, name, *others)

    monkeypatch.setattr(certify_run, "measure", stopping_once)
    settings = {"out": tmp_path / "out", "target": "digits17", "map_steps": 5}
    with pytest.raises(KeyboardInterrupt):
        certified(separable(), **settings)
    result = certified(separable(), **settings)
    assert measured == ["source", "target", "target", "mapped"]
    assert json.loads((tmp_path / "out" / "result.json").read_bytes()) == result
