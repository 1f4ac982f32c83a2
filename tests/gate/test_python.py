"""`gate` on models and samples as they are in a user's Python."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from art.estimators.classification import PyTorchClassifier, SklearnClassifier
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

from art_cl import gate, read_result
from art_cl.errors import InputError
from helpers import blobs, customers, reviews, table_pipeline, trained

X, Y = blobs(3000, nb_classes=3, features=5, spread=1.5)
X = X.astype(np.float32)
NAMES = np.array(["ant", "bee", "cat"])


def noisy(y, share, seed=0, among=True):
    wrong = (np.random.default_rng(seed).random(len(y)) < share) & among
    return np.where(wrong, (y + 1) % (y.max() + 1), y)


@pytest.fixture(scope="module")
def modules():
    torch.manual_seed(0)
    return [trained(nn.Linear(5, 3), X[:1000], y) for y in (Y[:1000], noisy(Y[:1000], 0.6, among=Y[:1000] == 0))]


def as_art(module):
    return PyTorchClassifier(module, nn.CrossEntropyLoss(), (5,), 3, device_type="cpu")


def scores(module, x=X[1000:]):
    return module(torch.as_tensor(x)).detach().numpy()


FORMS = {
    "module": lambda module: module,
    "ART": as_art,
    "function": lambda module: lambda x: scores(module, x),
    "function of indices": lambda module: lambda x: scores(module, x).argmax(1),
    "scores": scores,
    "tensor of scores": lambda module: torch.tensor(scores(module)),
    "list of indices": lambda module: scores(module).argmax(1).tolist(),
    "named scores": lambda module: pd.DataFrame(scores(module)[:, ::-1], columns=NAMES[::-1]),
    "names": lambda module: pd.Series(NAMES[scores(module).argmax(1)]).str.upper(),
    "pipeline": lambda module: lambda x: [{"label": f"LABEL_{one}", "score": 1} for one in scores(module, x).argmax(1)],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_model_gives_the_figures_counted_by_hand(form, modules):
    before, after = (scores(module).argmax(1) == Y[1000:] for module in modules)
    verdict = gate(*map(FORMS[form], modules), X[1000:], NAMES[Y[1000:]])
    assert verdict.old_accuracy == {"before": before.mean(), "after": after.mean()}
    assert [one["sample"] for one in verdict.flipped] == np.flatnonzero(before & ~after).tolist()
    assert (verdict.accepted, verdict.negative_flips) == (False, np.mean(before & ~after))
    assert verdict.to_frame().set_index("name").status.to_dict() == {
        "overall": "failed",
        "ant": "failed",
        "bee": "passed",
        "cat": "passed",
    }


def test_a_module_runs_in_evaluation_mode_and_keeps_its_own_and_the_samples_stay(modules):
    class Careless(nn.Sequential):
        def forward(self, x):
            return super().forward(x.mul_(2) / 2)

    module, x = Careless(nn.Dropout(0.5), modules[0]).train(), X.copy()
    verdict = gate(module, module, x, Y)
    assert (verdict.accepted, verdict.negative_flips, module[0].training) == (True, 0, True)
    assert np.array_equal(x, X)


def test_samples_reach_a_function_in_the_container_that_they_came_in():
    texts, y = reviews(600)
    images = [Image.fromarray(np.random.default_rng(i).integers(256, size=(4, 4), dtype=np.uint8)) for i in range(600)]
    for x in (list(texts), pd.Series(texts), torch.tensor(X[:600]), sparse.csr_matrix(X[:600]), images):
        seen = set()

        def model(batch, seen=seen):
            seen.add(type(batch))
            return np.zeros(batch.shape[0] if sparse.issparse(batch) else len(batch))

        assert gate(y, model, x, y).old_accuracy["after"] == 0.5
        assert seen == {type(x)}


def test_scikit_learn_on_texts_and_on_a_table_with_categories_and_gaps():
    texts, y = reviews(2000)
    reader = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts[:1000], y[:1000])
    assert gate(reader, reader, texts[1000:], y[1000:]).old_accuracy["after"] == reader.score(texts[1000:], y[1000:])
    x, y = customers(4000)
    model = table_pipeline().fit(x[:2000], y[:2000])
    shuffled = x[2000:].iloc[:, ::-1].rename(columns=str.upper).assign(note="unused")
    assert gate(model, model, shuffled, y[2000:]).old_accuracy["before"] == model.score(x[2000:], y[2000:])
    plain = LogisticRegression().fit(X, Y)
    assert gate(SklearnClassifier(plain), plain, X, Y).negative_flips == 0


@pytest.mark.parametrize("single", [lambda logit: logit, lambda logit: 1 / (1 + np.exp(-logit))])
def test_a_single_score_is_a_probability_or_a_logit(single):
    y = np.arange(2000) % 2
    logit = 2.0 * y - 1 + np.random.default_rng(0).normal(size=2000)
    assert gate(single(logit), single(logit)[:, None], None, y).old_accuracy["after"] == np.mean((logit > 0) == y)


@pytest.mark.parametrize("names", [np.arange(4), np.array(["b", "c", "d", "a"])])
@pytest.mark.parametrize("as_scores", [True, False])
def test_gains_on_an_added_class_cannot_hide_losses_on_the_old_ones(names, as_scores):
    y = np.arange(4000) % 4
    before, after = np.minimum(y, 2), noisy(y, 0.06)
    models = (np.eye(3)[before], np.eye(4)[after]) if as_scores else (names[before], names[after])
    verdict = gate(*models, None, names[y], **{"classes": list(names)} if as_scores else {})
    assert (verdict.accepted, verdict.tasks[0]["rows"], verdict.old_accuracy["before"]) == (False, 3000, 1)
    assert verdict.new_classes == [{"name": str(names[3]), "samples": 1000, "after": np.mean(after[y == 3] == 3)}]


def test_a_class_that_the_earlier_model_never_answered_has_nothing_to_protect():
    y = np.arange(3000) % 3
    assert gate(np.minimum(y, 1), y, None, y, protect=2).accepted


def test_a_ruined_slice_is_rejected_and_a_protected_one_must_be_shown_safe():
    country = np.where(np.arange(9000) < 40, "LU", np.where(np.arange(9000) % 2, "de ", "DE")).astype(object)
    country[-5:], y = None, np.arange(9000) % 3
    ruined = gate(y, noisy(y, 0.7, among=country == "LU"), None, y, slices={"country": country})
    assert (ruined.accepted, ruined.tasks[0]["passed"]) == (False, True)
    assert "the slice 'country=LU' fell" in ruined.reasons[0]
    assert {one["name"]: one["samples"] for one in ruined.groups[3:]} == {
        "country=(empty)": 5,
        "country=DE": 8955,
        "country=LU": 40,
    }
    assert gate(y, y, None, y, slices={"country": country}, protect=["Country = de", 2]).accepted
    unproven = gate(y, y, None, y, slices={"country": country}, protect="country=LU")
    assert (unproven.accepted, "too few to show" in unproven.reasons[0]) == (False, True)


def test_too_few_samples_read_differently_from_shown_to_be_worse():
    y = np.arange(3000) % 2
    assert "too few" in gate(y[:100], y[:100], None, y[:100]).reasons[0]
    assert "too few" in gate(y, noisy(y, 0.022), None, y).reasons[0]
    assert "is shown to be beyond" in gate(y, noisy(y, 0.06), None, y).reasons[0]


def test_each_new_look_is_stricter_and_a_repeated_one_is_not(tmp_path):
    y, looks = np.arange(3000) % 2, tmp_path / "looks.json"
    tasks = [
        gate(y, np.where(np.roll(y * 0 + np.arange(3000), shift) < 30, 1 - y, y), None, y, looks=looks).tasks[0]
        for shift in (0, 1, 2, 1)
    ]
    assert [task["look"] for task in tasks] == [1, 2, 3, 2]
    assert tasks[0]["interval"][1] < tasks[1]["interval"][1] < tasks[2]["interval"][1]
    looks.write_text(json.dumps({"mine": 1}))
    with pytest.raises(InputError, match="no file of looks"):
        gate(y, y, None, y, looks=looks)


def test_copies_count_once_and_the_batch_may_not_hold_test_samples(modules):
    assert gate(*modules, np.tile(X[:50], (20, 1)), np.tile(Y[:50], 20)).tasks[0]["rows"] == 50
    with pytest.raises(InputError, match="10 test samples of the old task also occur in the batch"):
        gate(*modules, X[990:], Y[990:], batch=(X[:1000], Y[:1000]))
    texts, y = reviews(600)
    with pytest.raises(InputError, match="1 test samples"):
        gate(y[299:], lambda x: [0] * len(x), texts[299:], y[299:], batch=(texts[:300], y[:300]))


def test_a_module_that_was_trained_on_normalised_pixels_is_refused_until_that_is_stated(digits):
    (x, y), (x_test, y_test) = (part.xy for part in digits.tasks[0])
    torch.manual_seed(0)
    module = trained(nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)), 2 * x - 1, y)
    as_bytes = np.rint(255 * x_test).astype(np.uint8).transpose(0, 2, 3, 1)
    with pytest.raises(InputError, match=r"with --normalise=0\.\d+/0\.\d+; give that"):
        gate(module, module, as_bytes, y_test)
    assert gate(module, module, as_bytes, y_test, normalise="0.5/0.5").old_accuracy["before"] > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"before": Y[:-1]}, r"shape \(2999,\) for 3,000 samples"),
        ({"before": np.random.default_rng(0).permutation(Y)}, "where chance is 33%"),
        ({"before": np.eye(3)[(Y + 1) % 3]}, "100% with --classes 2,0,1"),
        ({"after": np.full((3000, 3), np.nan)}, "gave NaN"),
        ({"after": lambda x: 1 / 0}, "The updated model cannot answer these samples .ZeroDivisionError"),
        ({"after": 3}, "no model, function or array"),
        ({"before": np.eye(5)[Y], "y_test": NAMES[Y]}, "has 5 classes, but the data have 3"),
        ({"after": lambda x: x, "x_test": None}, "labels but no samples"),
        ({"slices": {"age": X[:, 0]}}, "sort them into fewer groups"),
        ({"slices": {"age": Y[1:]}}, r"has shape \(2999,\)"),
        ({"protect": "dog"}, "No test sample is in the group 'dog'"),
        ({"tolerence": 3}, "no setting --tolerence"),
        ({"normalise": "imagenet"}, "have no effect"),
        ({"batch": X}, "batch must be a pair"),
    ],
)
def test_bad_input_gets_one_sentence(changes, message):
    with pytest.raises(InputError, match=message):
        gate(**{"before": Y, "after": Y, "x_test": X, "y_test": Y} | changes)


@given(seed=st.integers(0, 99), share=st.floats(0, 0.3))
def test_neither_the_order_of_the_samples_nor_the_names_of_the_classes_matter(seed, share):
    order, before, after = np.random.default_rng(seed).permutation(3000), noisy(Y, 0.1), noisy(Y, share, seed)
    plain = gate(before, after, None, Y, slices={"half": X[:, 0] > 0})
    other = gate(
        *(NAMES[one[order]] for one in (before, after)), None, NAMES[Y[order]], slices={"half": X[order, 0] > 0}
    )
    assert plain.to_frame().drop(columns="name").equals(other.to_frame().drop(columns="name"))


def test_a_folder_holds_the_result_and_is_never_overwritten(modules, tmp_path):
    verdict = gate(*modules, X, Y, out=tmp_path / "out")
    assert read_result(tmp_path / "out") == verdict
    assert pd.read_csv(tmp_path / "out" / "flipped.csv")["sample"].tolist() == [
        one["sample"] for one in verdict.flipped
    ]
    with pytest.raises(InputError, match="not an empty folder"):
        gate(*modules, X, Y, out=tmp_path / "out")
