import random
import signal
import threading
import time

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from art_cl import AttackSpec, run_attack
from art_cl.attacks import gradient_matching
from art_cl.errors import RunError
from art_cl.learners import EWC, SI
from art_cl.runs.models import config
from art_cl.seeds import seeded
from art_cl.training.engines import fused
from art_cl.training.stacking import in_stack, run_stacked
from helpers import flat_weights, make_classifier, rows


def sizes(requests):
    return [(request, len(requests)) for request in requests]


def test_requests_of_one_shape_are_served_together():
    works = [lambda i=i: [in_stack(sizes, i % 2, i) for _ in range(1 + (i == 4))] for i in range(5)]
    assert run_stacked(works) == [[(0, 3)], [(1, 2)], [(2, 3)], [(3, 2)], [(4, 3), (4, 1)]]


def test_each_run_keeps_its_own_random_streams():
    def draws(seed):
        with seeded(seed):
            return [(in_stack(list, "", random.random()), np.random.rand(), float(torch.rand(()))) for _ in range(3)]

    before = torch.get_rng_state()
    assert run_stacked([lambda seed=seed: draws(seed) for seed in range(3)]) == list(map(draws, range(3)))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("in_the_run", [False, True])
def test_a_failure_ends_every_run(error, in_the_run):
    def fail(*_):
        raise error

    def endless():
        while True:
            in_stack(list, "", 0)

    threads = threading.active_count()
    with pytest.raises(error):
        run_stacked([endless, fail if in_the_run else lambda: in_stack(fail, "", 0), endless])
    assert threading.active_count() == threads


def test_runs_of_other_settings_train_as_they_would_alone():
    def trained(learner, lr, epochs):
        classifier = make_classifier(learner(), lr=lr, engine="fused")
        for task in range(2):
            classifier.fit_task(*rows(seed=task), batch_size=16, nb_epochs=epochs)
        return flat_weights(classifier)

    cells = [(SI, 1e-3, 2), (lambda: SI(9), 3e-3, 2), (SI, 1e-3, 3), (EWC, 1e-3, 2)]
    together = run_stacked([lambda cell=cell: trained(*cell) for cell in cells])
    torch.testing.assert_close(together, [trained(*cell) for cell in cells])


@pytest.mark.parametrize("changes", [{}, {"attack": "auto", "learner": "ewc+replay", "defence": "cutout"}])
def test_a_stacked_run_has_the_figures_of_one_by_one(monkeypatch, changes):
    spec, served = AttackSpec(epochs=2, train_rows=200, seeds=3, device="cpu").replace(**changes), []
    for module, name in ((fused, "_train"), (gradient_matching, "_climb_together")):
        serve = getattr(module, name)
        monkeypatch.setattr(module, name, lambda jobs, f=serve: served.append((f.__name__, len(jobs))) or f(jobs))
    together = run_attack(spec)
    assert ("_train", 3) in served
    assert changes or ("_climb_together", 3) in served
    monkeypatch.setattr(config, "stack_size", lambda *_: 1)
    served.clear()
    assert run_attack(spec) == together
    assert {count for _, count in served} == {1}


def test_meeting_with_a_setting_of_the_whole_process_changed_is_an_error():
    def work():
        with sdpa_kernel(SDPBackend.MATH):
            return in_stack(sizes, "", None)

    with pytest.raises(RunError, match="had changed the attention kernels"):
        run_stacked([work, work])
    assert torch.backends.cuda.flash_sdp_enabled()


def test_ctrl_c_stops_a_run_that_is_far_from_its_next_meeting():
    finished = []

    def work():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(3000):
            time.sleep(0.01)
        finished.append(True)

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        run_stacked([work, work])
    assert (finished, threading.active_count()) == ([], threads)
