import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

from art_cl.data.loading import load_tasks

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)  # the models here are too small to gain from more
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with Ctrl-C ignored

REAL_DATA = os.environ.get("ART_CL_DATA") and Path(os.environ["ART_CL_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.setenv("ART_CL_FEATURES", str(tmp_path_factory.getbasetemp() / "features"))


@pytest.fixture(scope="session")
def digits():
    return load_tasks("digits", Path("unused"))


@pytest.fixture
def real_data():
    from art_cl.data.catalogue import DOWNLOADS

    needed = (file for name, files in DOWNLOADS.items() if "cifar" not in name for file in files)
    if not REAL_DATA or not all(file.locate(REAL_DATA) for file in needed):
        pytest.skip("needs ART_CL_DATA to name a folder with every built-in data set but CIFAR")
    return REAL_DATA


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns its status, standard output and standard error."""
    from art_cl.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run
