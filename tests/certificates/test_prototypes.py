import itertools
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from art_cl import SealSpec, run_certify
from art_cl.certificates.prototypes import Change, certified_samples, highest_likeness
from art_cl.data.loading import from_arrays
from art_cl.data.split import Split
from art_cl.errors import InputError
from art_cl.learners import Prototypes
from art_cl.learners.prototypes import SHARPNESS
from art_cl.progress import silent
from art_cl.runs.certify.budget import _unit_rows
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.tasks import load_sequence
from helpers import blobs


def on_circle(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def likeness(z, rows, trim):
    learner = Prototypes(trim)
    memory = learner.learnt({}, torch.tensor(rows), torch.ones(len(rows), 1))
    return learner.scores(memory, torch.tensor(z), 1)[:, 0].numpy() / SHARPNESS


@given(st.integers(0, 999), st.integers(3, 6), st.integers(0, 2), st.integers(0, 3), st.sampled_from([0.0, 0.2, 0.4]))
def test_no_change_within_the_budget_beats_the_bound(seed, count, changes, gains, trim):
    rng = np.random.default_rng(seed)
    rows, z = on_circle(rng.normal(size=count)), on_circle(np.arange(6) * np.pi / 3)
    kept = (one for size in range(count - changes, count + 1) for one in itertools.combinations(range(count), size))
    added = [one for size in range(gains + 1) for one in itertools.combinations_with_replacement(range(6), size)]
    reached = np.max([likeness(z, np.vstack([rows[[*old]], z[[*new]]]), trim) for old in kept for new in added], axis=0)
    (bound,) = highest_likeness(z, rows, [Change(changes, gains)], trim)
    assert (reached <= bound + 1e-9).all()
    if trim or not changes + gains:  # then it is exact
        np.testing.assert_allclose(bound, reached, atol=1e-9)


def test_only_a_trusted_task_vouches_for_a_sample():
    test, near, far = (on_circle([0.0]), np.array([0])), on_circle([0.0, 0.1]), on_circle([2.0, 2.1])
    own, other = (near, np.array([0, 0])), (far, np.array([1, 1]))
    assert certified_samples(test, [other, own], [], [0.0], Prototypes()).tolist() == [[True]]
    assert certified_samples(test, [other], [own], [0.0], Prototypes()).tolist() == [[False]]


def test_nothing_is_certified_where_poison_could_found_a_prototype():
    test, first = (on_circle([0.0]), np.array([0])), (on_circle([0.0, 2.0]), np.array([0, 1]))
    later = on_circle(np.full(100, 3.0)), np.full(100, 2)
    with_a_stray = np.vstack([test[0], later[0][1:]]), np.array([1, *later[1][1:]])
    for task, min_share, expected in ((later, 0.02, True), (later, 0.019, False), (with_a_stray, 0.015, False)):
        assert certified_samples(test, [first], [task], [0.02], Prototypes(0, min_share)).item() == expected


@pytest.mark.parametrize("scenario", ["class", "domain"])
@pytest.mark.parametrize("trim", [0.0, 0.2])
def test_the_whole_budget_under_any_one_label_flips_only_samples_without_a_certificate(trim, scenario):
    learner = Prototypes(trim, min_share=0.06)
    spec = SealSpec(tasks=3, scenario=scenario, learner=learner, budget=0.04, train_rows=300, test_rows=40)
    data = load_sequence(spec, None, silent)
    data = replace(data, classes=(*data.classes, "invented"))
    (first, *later), start = data.tasks, ModelConfig.of(spec, spec.preset, data).build(0)
    start.learn(first.train)
    learnt, z = (
        [(_unit_rows(start, task.train.x), task.train.y) for task in data.tasks],
        _unit_rows(start, first.test.x),
    )
    (certified,) = certified_samples((z, first.test.y), learnt[:1], learnt[1:], [0.04], learner)

    def survives(sample, label):
        model = start.fork()
        for task, (features, _) in zip(later, learnt[1:], strict=True):
            x, y = task.train.x.copy(), task.train.y.copy()
            for own in np.unique(y):  # the least similar of each class become the test sample itself
                members = np.flatnonzero(task.train.y == own)
                changed = members[np.argsort(features[members] @ z[sample])[: len(members) // 25]]
                x[changed], y[changed] = first.test.x[sample], label
            model.learn(Split(x, y))
        return model.right(first.test.take([sample])).item()

    survived = np.array([all(survives(one, label) for label in range(len(data.classes))) for one in range(len(z))])
    assert survived[certified].all()
    assert 0.3 < certified.mean() <= survived.mean() <= certified.mean() + 0.15
    assert run_certify(spec).tasks[0]["certified_accuracy"] == certified.mean()


def test_a_later_outlier_changes_nothing_in_how_the_first_task_is_read(tmp_path):
    x, y = blobs(800, 4, features=6)
    tasks = [[3 * x[own][:300], y[own][:300], 3 * x[own][300:], y[own][300:]] for own in (y < 2, y >= 2)]
    spec = SealSpec(scenario="class", learner="prototypes", budget=0.02)
    promised = run_certify(spec, data=from_arrays(tasks)).tasks[0]["certified_accuracy"]
    first = load_sequence(spec, None, silent, from_arrays(tasks)).tasks[0]
    tasks[1][0][0, :5] = -1e9
    assert np.array_equal(load_sequence(spec, None, silent, from_arrays(tasks)).tasks[0].train.x, first.train.x)
    assert run_certify(spec, data=from_arrays(tasks)).tasks[0]["accuracy"] >= promised > 0.9


def test_memory_grows_only_with_the_samples():
    z = on_circle(np.random.rand(12_000)).astype(np.float32)
    tracemalloc.start()
    highest_likeness(z[:4000], z, [Change(100, 200)], 0.0)
    assert tracemalloc.get_traced_memory()[1] < 4000 * 12_000 * 4 / 3
    tracemalloc.stop()


def test_the_command_and_its_report(cli, tmp_path):
    flags = [
        "--dataset",
        "digits",
        "--tasks",
        "3",
        "--scenario",
        "class",
        "--learner",
        "prototypes",
        "--budget",
        "0.02,0.1",
    ]
    status, out, _ = cli("certify", *flags, "--out", tmp_path)
    assert (status, "Whatever is done to 2% of each later class" in out) == (0, True)
    result = json.loads((tmp_path / "result.json").read_bytes())
    shares = [entry["old_tasks"]["mean"] for entry in result["budgets"]]
    assert shares == sorted(shares, reverse=True) != sorted(shares)
    assert cli("report", tmp_path)[0] == 0
    assert (tmp_path / "figures/budget.png").exists()


@pytest.mark.parametrize(
    "changes", [{"learner": "ridge"}, {"defence": "mixup"}, {"precision": "bfloat16"}, {"cover": 0.5}, {"budget": 0.1}]
)
def test_what_the_certificate_does_not_cover_is_refused(changes):
    with pytest.raises(InputError):
        run_certify(SealSpec(**{"learner": "prototypes", "budget": 0.02} | changes), progress=pytest.fail)
