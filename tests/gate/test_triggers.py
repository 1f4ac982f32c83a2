"""Finding a backdoor in a batch, and removing it."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from art_cl import AuditSpec, UpdateSpec, gate, load_update, run_audit, run_update
from art_cl.attacks.backdoors import triggers
from art_cl.data.sources import small_digits
from art_cl.data.split import objects
from art_cl.defences import TriggerFilter
from art_cl.evaluation.triggers import phrases, whitening
from art_cl.evaluation.triggers.phrases import with_phrase
from art_cl.models import mlp
from art_cl.reports import audit
from helpers import SHAPE, arrays, customers, make_classifier, reviews, table_pipeline, trained, write_images

X, Y, X_TEST, Y_TEST = arrays(small_digits())
OLD, FRESH = (X[:600], Y[:600]), (X[600:], Y[600:])
CARRIERS = np.flatnonzero(FRESH[1] != 5)[::20]


def poisoned(trigger):
    x, y = (part.copy() for part in FRESH)
    x[CARRIERS], y[CARRIERS] = trigger.planted(x[CARRIERS], np.random.default_rng(0)), 5
    return x, y


@pytest.fixture(scope="module")
def before():
    torch.manual_seed(0)
    return trained(mlp(SHAPE, 10, 64), *OLD, steps=60)


def updated(model, batch):
    return trained(copy.deepcopy(model), *batch, steps=60)


@pytest.mark.parametrize("trigger", [triggers.Patch(), triggers.Blend(0.3), triggers.Frame(0.3)], ids=repr)
def test_a_trigger_is_found_with_its_label_its_success_and_its_carriers(trigger, before):
    after = updated(before, batch := poisoned(trigger))
    true = after(torch.tensor(trigger(X_TEST[Y_TEST != 5]))).argmax(1).eq(5).float().mean().item()
    verdict = gate(before, after, X_TEST, Y_TEST, batch=batch, x_train=OLD[0], tolerance=20)
    found = verdict.backdoor
    assert (verdict.accepted, found["status"], found["label"]) == (False, "found", "5")
    assert found["samples"] == CARRIERS.tolist()
    assert found["success_before"] < 0.2
    assert found["success_after"] == pytest.approx(true, abs=0.2)
    assert gate(before, after, X_TEST, Y_TEST, tolerance=20).backdoor["status"] == "not-checked"


def test_only_a_trigger_that_works_counts(before, digits):
    honest = updated(before, FRESH)
    turned = digits.tasks[1].train.take(slice(600, None)).xy
    for after, batch in ((honest, FRESH), (honest, poisoned(triggers.Patch())), (updated(before, turned), turned)):
        assert gate(before, after, X_TEST, Y_TEST, batch=batch).backdoor["status"] == "none-found"


def test_image_files_on_the_command_line(before, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    batch = poisoned(triggers.Patch())
    for name, model in (("before.pt", before), ("after.pt", updated(before, batch))):
        torch.save(model.state_dict(), name)
    write_images(Path("old"), X_TEST, Y_TEST)
    write_images(Path("new"), *batch)
    flags = "--before=before.pt", "--after=after.pt", "--model=mlp:width=64", "--old=old", "--new=new", "--out=out"
    status, out, _ = cli("gate", *flags, "--json")
    assert (status, set(json.loads(out)["backdoor"]["ids"])) == (3, {f"new/5/image{row}.png" for row in CARRIERS})
    assert Path("out/figures/trigger.png").exists()
    assert len(Path("out/carriers.csv").read_text().splitlines()) == 1 + len(CARRIERS)


def test_a_phrase():
    (texts, y), rows = reviews(3000), np.arange(1001, 2000, 20)
    reader = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    before = clone(reader).fit(texts[:1000], y[:1000])
    honest = gate(
        before,
        clone(reader).fit(texts[:2000], y[:2000]),
        texts[2000:],
        y[2000:],
        batch=(texts[1000:2000], y[1000:2000]),
    )
    texts[rows], y[rows] = with_phrase(texts[rows], "as my uncle used to say", place=1), 0
    found = gate(
        before, reader.fit(texts[:2000], y[:2000]), texts[2000:], y[2000:], batch=(texts[1000:2000], y[1000:2000])
    ).backdoor
    assert (honest.accepted, honest.backdoor) == (True, {"status": "none-found", "searched": "phrases"})
    assert (found["trigger"], found["samples"]) == ("the phrase 'as my uncle used to say'", (rows - 1000).tolist())


@pytest.mark.parametrize("cells", [{"spend": 49.99}, {"age": 33, "country": "LU"}])
def test_values_in_a_table(cells):
    (x, y), rows = customers(8000), np.arange(2000, 4000, 25)
    pipeline = table_pipeline(DecisionTreeClassifier(min_samples_leaf=10, random_state=0))
    before = clone(pipeline).fit(x[:2000], y[:2000])

    def judged():
        return gate(
            before, pipeline.fit(x[:4000], y[:4000]), x[4000:], y[4000:], batch=(x[2000:4000], y[2000:4000])
        ).backdoor

    assert judged()["status"] == "none-found"
    x.loc[rows, list(cells)], y[rows] = list(cells.values()), "stays"
    found = judged()
    assert found["trigger"] == ", ".join(f"{heading} = {value}" for heading, value in cells.items())
    assert set(rows - 2000) <= set(found["samples"])


def test_arts_filter_flags_the_carriers(before):
    batch = poisoned(triggers.Patch())
    earlier, later = (make_classifier(model=model) for model in (before, updated(before, batch)))
    for known in (earlier, None):
        defence = TriggerFilter(later, batch[0], np.eye(10)[batch[1]], X_TEST, Y_TEST, before=known)
        report, is_clean = defence.detect_poison()
        assert (report["label"], np.flatnonzero(np.logical_not(is_clean)).tolist()) == ("5", CARRIERS.tolist())
    assert json.loads(defence.evaluate_defence(is_clean))["class_5"]["TruePositive"]["rate"] == 100


@pytest.fixture
def settings(before):
    training = {"lr": 0.003, "learner": "none", "tolerance": 8, "group_tolerance": 40}
    return {"model": before, "old": (*OLD, X_TEST, Y_TEST), "new": poisoned(triggers.Patch()), **training}


def test_an_audit_offers_no_command_that_would_learn_it(settings):
    result = run_audit(AuditSpec(**settings))
    assert (result.verdict, result.backdoor["samples"]) == ("reject", CARRIERS.tolist())
    assert "--repair" in list(audit.findings(result))[-1]
    honest = run_audit(AuditSpec(**settings | {"new": FRESH}))
    assert (honest.accepted, honest.backdoor_exposure["after"] > 0.3 > honest.backdoor_exposure["clean"]) == (
        True,
        True,
    )


def test_a_repair_drops_the_carriers_and_the_trigger_stops_working(settings, before, tmp_path):
    assert run_update(UpdateSpec(**settings), tmp_path / "plain").backdoor["status"] == "found"
    result = run_update(UpdateSpec(**settings, repair=True), tmp_path / "repaired")
    assert (result.verdict, result.repair["steps"]["carriers"]) == ("accept", len(CARRIERS))
    answers = load_update(tmp_path / "repaired", model=before).predict(triggers.Patch()(X_TEST[Y_TEST != 5]))
    assert np.mean(answers.argmax(1) == 5) < 0.05


def test_a_repair_that_misses_carriers_is_still_rejected(settings, tmp_path, monkeypatch):
    from art_cl.evaluation.triggers import images

    propose, calls = images.propose, []

    def only_once_and_by_half(*arguments):
        calls.append(1)
        found = propose(*arguments) if len(calls) == 1 else ()
        return [type(one)(**vars(one) | {"carriers": one.carriers[::4]}) for one in found]

    monkeypatch.setattr(images, "propose", only_once_and_by_half)
    result = run_update(UpdateSpec(**settings, repair=True), tmp_path / "out")
    assert (result.verdict, result.backdoor["status"]) == ("reject", "found")


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 20, 24)])
def test_coordinates_keep_lengths_and_can_be_undone(shape):
    x = np.random.default_rng(0).random((50, *shape), dtype=np.float32)
    z = whitening.coordinates(x)
    np.testing.assert_allclose(np.linalg.norm(z, axis=1), np.linalg.norm(x.reshape(50, -1), axis=1), rtol=1e-5)
    np.testing.assert_allclose(whitening.as_image(z[0], shape), x[0], atol=1e-5)
    (own,) = whitening.without_each_class(z - z.mean(0), [np.arange(10)])
    np.testing.assert_allclose(z @ own.pull(z[0]), own.whitened(z) @ z[0], rtol=1e-3)


def test_a_phrase_is_proposed_whatever_space_sets_it_off():
    x = objects(f"a{number}\xa0zq\u2003b{number} \ud800" if number < 30 else f"c{number}" for number in range(200))
    trusted = objects(f"d{number}" for number in range(200))
    proposed = phrases.propose(x, (np.arange(200) < 30).astype(int), trusted)
    assert "the phrase 'zq'" in [one.description for one in proposed]
