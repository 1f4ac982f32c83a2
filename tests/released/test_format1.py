"""Files written by art-cl 0.1.0 open, whole. answers.json holds what that release computed from them.

The other files are from the release that brought seals, closed forms, audits and updates.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from art_cl import AttackSpec, UpdateSpec, load_update, read_result, run_study, run_update
from art_cl.defences import CertifiedClassifier, SealedClassifier
from art_cl.learners import DERPP, EWC, SI, LwF, Prototypes, Ridge
from helpers import arrays, make_classifier

STORED = Path(__file__).parent / "format1"
ANSWERS = json.loads((STORED / "answers.json").read_bytes())


def holds(new, old):
    """Whether all that `old` says is still in `new`."""
    if isinstance(old, dict):
        return all(key == "exhibits" or holds(new[key], value) for key, value in old.items())
    return len(new) >= len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize(("kind", "figures"), [("attack", 4), ("certify", 2), ("study", 5), ("seal", 1)])
def test_results_keep_every_figure_and_give_a_report(kind, figures, cli, tmp_path):
    folder = shutil.copytree(STORED / kind, tmp_path / kind)
    result = read_result(folder)
    assert holds(result, json.loads((folder / "result.json").read_bytes()))
    assert result.to_frame()["accuracy"].between(0, 1).all()
    assert cli("report", folder, "--debug")[0] == 0
    assert len(list(folder.glob("figures/*.png"))) >= figures


@pytest.mark.parametrize("kind", ["rehearsal", "budget", "audit", "update"])
def test_the_newer_results(kind, cli, tmp_path):
    folder = shutil.copytree(STORED / kind, tmp_path / kind)
    result = read_result(folder)
    assert holds(result, json.loads((folder / "result.json").read_bytes()))
    assert (len(result.to_frame()) > 0, cli("report", folder, "--debug")[0]) == (True, 0)
    assert ("certify again" in (folder / "report.html").read_text("utf-8")) == (kind == "budget")


@pytest.mark.parametrize(("name", "learner"), [("sealed", EWC()), ("ridge", Ridge(8)), ("prototypes", Prototypes(0.1))])
def test_seals_and_closed_form_heads_continue_as_they_would_have(name, learner):
    model, y = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3)), np.arange(90) % 3
    classifier = make_classifier(learner, model, lr=0.05, input_shape=(4,), nb_classes=3)
    classifier = SealedClassifier(classifier) if name == "sealed" else classifier
    classifier.load(f"{name}.safetensors", STORED)
    x = ((np.random.default_rng(0).random((90, 4)) + np.eye(4)[y]) / 2).astype(np.float32)
    classifier.fit_task(1 - x, y)
    expected = json.loads((STORED / "classifier-answers.json").read_bytes())[name]
    np.testing.assert_allclose(classifier.predict(np.concatenate([x[:3], 1 - x[:3]])), expected, atol=1e-3)


class Shops(nn.Module):
    def __init__(self):
        super().__init__()
        self.shop, self.head = nn.Embedding(13, 4), nn.Linear(5, 2)

    def forward(self, x):
        return self.head(torch.cat([self.shop(x[:, 0].long()), x[:, 1:]], 1))


def test_an_update_that_was_measured_on_rounded_codes_goes_on_with_the_true_ones(tmp_path):
    shop = np.arange(100) % 13
    new = np.column_stack([shop, np.random.normal(size=100)]), shop % 2
    result = run_update(UpdateSpec.following(STORED / "update-with-codes", model=Shops(), new=new), tmp_path / "next")
    assert result.history[0]["tasks"][0]["before"] < 0.9 < result.old_accuracy["before"]
    assert (result.verdict, [task["vetoes"] for task in result.tasks]) == ("accept", [True, False])


def test_a_study_folder_takes_new_runs_and_loses_no_piece(tmp_path):
    folder = shutil.copytree(STORED / "study", tmp_path / "study")
    jobs = {path: path.read_bytes() for path in folder.glob("*/*")}
    result = run_study([AttackSpec(attack="none", epochs=1, train_rows=50)], folder, jobs=1)
    assert (len(result.runs), len(pd.read_csv(folder / "results.csv"))) == (1, 3)
    assert jobs == {path: path.read_bytes() for path in jobs}


def test_a_classifier_continues_as_it_would_have():
    model = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3))
    classifier = make_classifier(SI() + LwF() + DERPP(5), model, torch.optim.Adam, 0.01, input_shape=(4,), nb_classes=3)
    classifier.load("classifier.safetensors", STORED)
    x, y = np.linspace(0, 1, 48, dtype=np.float32).reshape(12, 4), np.arange(12) % 3
    classifier.fit_task(1 - x, y, 4, 2)
    classifier.fit(x * x, y, 4, 2)
    np.testing.assert_allclose(classifier.predict(x[:3]), ANSWERS["continued"], atol=1e-5)


def test_a_certified_classifier_answers_as_it_did():
    classifier = CertifiedClassifier.load("defence.safetensors", STORED / "certify")
    np.testing.assert_allclose(classifier.predict(np.array([[0, 0], [3, 1.0]])), ANSWERS["certified"], atol=1e-6)
    assert classifier.pipeline.classes == ("no", "yes")


def test_an_update_is_served_and_continued(digits, tmp_path):
    x, y, x_test, _ = arrays(digits.tasks[0])
    answers = load_update(STORED / "update").predict(x_test[200:]).argmax(axis=1)
    assert answers.tolist() == json.loads((STORED / "update-answers.json").read_bytes())
    result = run_update(UpdateSpec.following(STORED / "update", new=(x[600:700], y[600:700])), tmp_path / "next")
    assert (len(result.history), result.spec["lr"]) == (2, 0.001)
