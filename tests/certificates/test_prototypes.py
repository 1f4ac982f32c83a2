import itertools
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from art_cl import SealSpec, run_certify
from art_cl.certificates.prototypes import Group, certified_rows, highest_likeness
from art_cl.errors import InputError
from art_cl.estimators.model import Lesson
from art_cl.learners import Prototypes
from art_cl.learners.prototypes import SHARPNESS
from art_cl.progress import silent
from art_cl.runs.blueprint import Blueprint
from art_cl.runs.certify.budget import _unit_rows


def on_circle(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def likeness(z, rows, trim):
    learner = Prototypes(trim)
    memory = learner.learnt({}, torch.tensor(rows), torch.ones(len(rows), 1))
    return learner.scores(memory, torch.tensor(z), 1)[:, 0].numpy() / SHARPNESS


@given(st.integers(0, 999), st.integers(3, 6), st.integers(0, 2), st.sampled_from([0.0, 0.2, 0.4]))
def test_no_change_within_the_budget_beats_the_bound(seed, count, changes, trim):
    rng = np.random.default_rng(seed)
    rows, z = on_circle(rng.normal(size=count)), on_circle(np.arange(6) * np.pi / 3)
    kept = (one for size in range(count - changes, count + 1) for one in itertools.combinations(range(count), size))
    added = [one for size in range(changes + 1) for one in itertools.combinations_with_replacement(range(6), size)]
    reached = np.max([likeness(z, np.vstack([rows[[*old]], z[[*new]]]), trim) for old in kept for new in added], axis=0)
    (bound,) = highest_likeness(z, rows, [changes], trim)
    assert (reached <= bound + 1e-9).all()
    if trim or not changes:  # then it is exact
        np.testing.assert_allclose(bound, reached, atol=1e-9)


def test_only_a_trusted_group_vouches_for_a_row():
    z, near, far = on_circle([0.0]), on_circle([0.0, 0.1]), on_circle([2.0, 2.1])
    for is_trusted in (False, True):
        groups = [Group(0, near, is_trusted), Group(1, far, True)]
        assert certified_rows(z, np.array([0]), groups, [0.0], 0).tolist() == [[is_trusted]]


@pytest.mark.parametrize("trim", [0.0, 0.1])
def test_attacks_on_single_rows_flip_only_rows_without_a_certificate(trim):
    spec = SealSpec(tasks=2, scenario="class", learner=Prototypes(trim), budget=0.1, train_rows=300, test_rows=120)
    data = spec.load(None, silent)
    (first, later), start = data.tasks, Blueprint.of(spec, spec.preset, data).build(0)
    start.learn(Lesson.clean(*first[:2]))
    z, z_later = _unit_rows(start, first.x_test), _unit_rows(start, later.x_train)
    groups = [
        Group(label, _unit_rows(start, task.x_train[task.y_train == label]), task is first)
        for task in data.tasks
        for label in np.unique(task.y_train)
    ]
    (certified,) = certified_rows(z, first.y_test, groups, [0.1], trim)
    survived = []
    for row, own, label in zip(first.x_test, z, first.y_test, strict=True):
        x = later.x_train.copy()
        for rival in np.unique(later.y_train):  # its least similar tenth becomes the test row itself
            members = np.flatnonzero(later.y_train == rival)
            x[members[np.argsort(z_later[members] @ own)[: len(members) // 10]]] = row
        model = start.fork()
        model.learn(Lesson.clean(x, later.y_train))
        survived.append(model.scores(row[None], 1).argmax() == label)
    assert np.array(survived)[certified].all()
    assert 0.4 < certified.mean() <= np.mean(survived) < min(certified.mean() + 0.1, 0.95)
    assert run_certify(spec).tasks[0]["certified_accuracy"] == certified.mean()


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
    "changes", [{"learner": "ridge"}, {"defence": "mixup"}, {"precision": "bfloat16"}, {"cover": 0.5}]
)
def test_what_the_certificate_does_not_cover_is_refused(changes):
    with pytest.raises(InputError):
        run_certify(SealSpec(**{"learner": "prototypes", "budget": 0.02} | changes), progress=pytest.fail)
