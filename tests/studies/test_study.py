import csv
import errno
import importlib.util
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from functools import partial

import pytest

from art_cl import AttackSpec, CertifySpec, read_study, run_attack, run_study
from art_cl.errors import InputError, RunError
from art_cl.execution import jobs
from art_cl.execution.folders import locked
from art_cl.execution.scheduler import planned_on
from art_cl.execution.store import FolderStore
from art_cl.runs.attack.run import plan_attack
from art_cl.runs.models import config
from art_cl.seeds import derive_seed
from art_cl.studies import study
from helpers import InProcess

QUICK = AttackSpec(epochs=1, steps=1, train_rows=90, model="mlp:width=16", device="cpu")
GRID = [QUICK.replace(ratio=ratio, seeds=2) for ratio in (0.1, 0.105)]
MODEL = """
import os, pathlib, signal, torch

def build(shape, classes):
    order = pathlib.Path(__file__).with_name("die-once")
    if os.getpid() != {driver} and order.exists() and torch.initial_seed() == {seed}:
        order.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, classes))
"""


@pytest.fixture
def workers(monkeypatch):
    backend = InProcess()
    monkeypatch.setattr(study, "_workers", lambda *_: backend)
    return backend


def table(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_shared_work_runs_once_and_a_grown_grid_only_what_is_new(tmp_path, workers):
    result = run_study(GRID, tmp_path)
    assert workers.submitted == 2 * (1 + 1 + 2 * 2)  # a seed: the opening, the clean arm, and two arms a ratio
    assert [run["arms"] for run in result["runs"]] == [run_attack(spec)["arms"] for spec in GRID]
    rows = table(tmp_path)
    assert len({(row["run"], row["seed"], row["arm"], row["task"]) for row in rows}) == len(rows) == 2 * 2 * 3 * 3
    assert float(rows[-1]["accuracy"]) == result["runs"][1]["arms"]["poisoned"]["accuracy"][1][2][2]
    assert run_study(GRID, tmp_path) == result
    run_study([*GRID, GRID[0].replace(steps=2)], tmp_path)
    assert workers.submitted == 12 + 2


@pytest.mark.parametrize(
    "change",
    [
        {"learner": "ewc"},
        {"strength": 2},
        {"lr": 0.01},
        {"train_rows": 80},
        {"holdout": True},
        {"target_task": 2},
        {"precision": "bfloat16"},
        {"optimizer": "sgd"},
        {"weight_decay": 0.1},
        {"schedule": "cosine"},
        {"augment": True},
        {"scenario": "task"},
        {"poison_tasks": "last"},
        {"learner": "si:damping=1"},
    ],
)
def test_a_setting_that_matters_shares_nothing(tmp_path, workers, change):
    run_study([QUICK, QUICK.replace(**change)], tmp_path)
    assert workers.submitted == 8


def test_edited_model_code_runs_again(tmp_path, workers):
    for comment in ("one", "two"):
        (tmp_path / "net.py").write_text(MODEL.format(driver=0, seed=0) + f"# {comment}")
        run_study([QUICK.replace(model=f"{tmp_path}/net.py:build")], tmp_path / "out")
    assert workers.submitted == 8


def test_a_full_disk_costs_only_that_piece(tmp_path, workers, monkeypatch):
    whole = run_study(GRID, tmp_path / "whole")
    workers.submitted, sync = 0, os.fsync
    monkeypatch.setattr(config, "stack_size", lambda *_: 1)

    def fill_up(file):
        if workers.submitted == 6:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(file)

    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", fill_up)
        with pytest.raises(RunError, match=r"broken.runs.*No space left"):
            run_study(GRID, tmp_path / "broken")
    assert run_study(GRID, tmp_path / "broken") == whole
    assert workers.submitted == 12 + 1


@pytest.mark.parametrize("pattern", ["runs/*.json", "runs/*.npz", "openings/*"])
@pytest.mark.parametrize("spoil", [lambda old: old[:20], lambda old: old.replace(b"0.", b"1.", 40)[:-2] + b"}\n"])
def test_a_damaged_piece_is_computed_again(tmp_path, workers, pattern, spoil):
    expected = run_study(GRID, tmp_path / "fresh")
    run_study(GRID[:1], tmp_path / "out")
    for file in (tmp_path / "out").glob(pattern):
        file.write_bytes(spoil(file.read_bytes()))
    assert run_study(GRID, tmp_path / "out") == expected


def test_changed_library_code_runs_again(tmp_path, workers, monkeypatch):
    run_study([QUICK], tmp_path)
    monkeypatch.setattr(jobs, "code_fingerprint", lambda: "edited")
    run_study([QUICK], tmp_path)
    assert workers.submitted == 8


def test_the_fingerprint_follows_the_source(tmp_path, monkeypatch):
    from art_cl.execution import software

    monkeypatch.setattr(software, "__file__", tmp_path / "runs" / "software.py")
    sums = set()
    for text in ("a = 1", "a = 2"):
        (tmp_path / "learner.py").write_text(text)
        sums.add(software.code_fingerprint.__wrapped__())
    assert len(sums) == 2


def test_users_files_in_the_folder_stay(tmp_path, workers):
    for name in (".video.mp4.part", ".workers/mine", "runs/.notes.part"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    run_study([QUICK], tmp_path)
    assert [(tmp_path / name).read_text() for name in (".video.mp4.part", ".workers/mine", "runs/.notes.part")] == [
        "mine"
    ] * 3
    (tmp_path / "results.csv").write_text("edited")
    with pytest.raises(InputError, match=r"already holds a results\.csv"):
        run_study([QUICK], tmp_path)


def test_a_failed_run_does_not_stop_the_rest(tmp_path, workers, cli):
    (tmp_path / "s.toml").write_text(
        "[attack]\nlr = [1e30, 0.001]\nepochs = 1\nsteps = 1\ntrain-rows = 200\nratio = 0.04"
    )
    status, out, _ = cli("study", tmp_path / "s.toml", "--out", tmp_path / "out")
    assert status == 1
    assert "1 runs finished and 1 failed" in out
    assert "NaN" in out
    assert {row["lr"] for row in table(tmp_path / "out")} == {"0.001"}


def test_certify_runs_and_users_text_in_the_table(tmp_path, workers, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "=cmd.csv").write_text("a,label\n" + "".join(f"{i % 2 + i / 99},{i % 2}\n" for i in range(40)))
    run_study([CertifySpec(source="=cmd.csv", target="none", budget=(0.1, 0.2))], "out")
    assert [(row["source"], row["budget"], row["accuracy"]) for row in table(tmp_path / "out")] == [
        ("'=cmd.csv", "0.1", "1.0"),
        ("'=cmd.csv", "0.2", "1.0"),
    ]


def test_a_busy_folder_or_another_commands_is_refused(tmp_path, workers):
    with locked(tmp_path), pytest.raises(InputError, match="Another art-cl command"):
        run_study(GRID, tmp_path)
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="no study here wrote"):
        run_study(GRID, tmp_path)
    assert ((tmp_path / "results.csv").read_text(), workers.submitted) == ("mine", 0)


@pytest.mark.parametrize("backend", ["local", "ray"])
def test_real_workers_survive_a_kill_and_give_the_same_numbers(tmp_path, backend, monkeypatch):
    if backend == "ray":
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # as art-cl does before its own import
        pytest.importorskip("ray")
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
    (tmp_path / "net.py").write_text(MODEL.format(driver=os.getpid(), seed=derive_seed(1, "weights")))
    (tmp_path / "die-once").touch()
    (tmp_path / "own.py").write_text("from art_cl.learners import L2\nclass Own(L2): pass")
    spec = GRID[0].replace(model=f"{tmp_path}/net.py:build", learner=f"{tmp_path}/own.py:Own:strength=2")
    result = run_study([spec], tmp_path / "out", jobs=2, backend=backend)
    assert not (tmp_path / "die-once").exists()
    assert result["runs"][0]["arms"] == run_attack(spec)["arms"]


def test_the_worker_decides_the_precision(digits, monkeypatch):
    class Elsewhere:
        def submit(self, slot, work, *args):
            with monkeypatch.context() as hardware:
                hardware.setattr(config, "has_fast_bfloat16", lambda _: True)
                future = Future()
                future.set_result(work(*args))
            return future

    monkeypatch.setattr(config, "has_fast_bfloat16", lambda _: False)
    planner = partial(plan_attack, AttackSpec(width=256, device="cpu"))
    plan = planned_on(Elsewhere(), planner, digits)
    assert (plan.spec["precision"], planner(digits).spec["precision"]) == ("bfloat16", "float32")
    assert all(job.shared is digits for job in plan.jobs)


def test_an_attack_on_several_processes_gives_the_same_numbers():
    assert run_attack(GRID[0], jobs=2) == run_attack(GRID[0])


def test_a_local_ray_instance_listens_on_loopback_only():
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs Ray")
    script = """
from art_cl.execution.workers import RayWorkers
workers = RayWorkers(1, ["cpu"])
import ray, psutil
family = psutil.Process().children(recursive=True)
print(*{one.laddr.ip for child in family for one in child.net_connections() if one.status == "LISTEN"})
workers.close()
"""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
    addresses = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, env=environment
    )
    assert {address.removeprefix("::ffff:") for address in addresses.stdout.split()} == {"127.0.0.1"}


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_command_resumes_to_the_same_numbers(tmp_path, workers, blow, status):
    file, folder = tmp_path / "s.toml", tmp_path / "out"
    file.write_text('[attack]\nepochs = 2\nsteps = 1\nratio = 0.005\nseeds = 8\ndevice = "cpu"')
    command = [sys.executable, "-m", "art_cl.cli", "study", file, "--out", folder, "--jobs", "1"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(folder.glob("runs/*.json")):
            time.sleep(0.01)
        process.send_signal(blow)
        assert (
            b"Traceback" not in process.communicate(timeout=120)[1]
        )  # the pipe closes only once the worker is gone too
    assert process.returncode == status
    assert FolderStore(folder).exists()
    resumed = run_study(read_study(file), folder)
    assert 0 < workers.submitted < 32
    assert resumed["runs"][0]["arms"] == run_attack(*read_study(file))["arms"]
