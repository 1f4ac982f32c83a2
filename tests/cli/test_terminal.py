"""The help, the order of the output, and the time left."""

import subprocess
import sys

import pytest

from art_cl.cli import terminal
from art_cl.cli.main import art_cl


@pytest.mark.parametrize("command", art_cl.commands)
def test_help_has_an_example_and_fits_in_a_hundred_lines(command, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(command, "--help")[1].splitlines()
    assert len(lines) <= 100
    assert any(line.strip().startswith(f"art-cl {command} ") for line in lines)


def test_help_names_the_flags_that_only_the_whole_help_explains(cli):
    short, whole = (cli("certify", flag)[1] for flag in ("--help", "--help-all"))
    assert ("--map-steps" in short, "steps of the map" in short, "steps of the map" in whole) == (True, False, True)


def test_the_time_left_owes_nothing_to_the_start_up_or_to_an_earlier_pass(monkeypatch):
    clock, now = terminal._Clock(), [500.0]
    monkeypatch.setattr(terminal.time, "monotonic", lambda: now[0])

    def shown(seconds, share):
        now[0] += seconds
        return clock.describe(share)

    assert [shown(20, 0.001), shown(10, 0.501)] == ["0%", "50%, 0:00:10 left"]
    assert [shown(99, 0.1), shown(30, 0.4)] == ["10%", "40%, 0:01:00 left"]


def test_a_faulty_cell_of_a_small_table_is_named_without_importing_torch(tmp_path):
    rows = (f"{number % 4},{number % 7 / 7},{'' if number == 9 else number % 5 / 5}\n" for number in range(40))
    (tmp_path / "gap.csv").write_text("label,a,b\n" + "".join(rows))
    code = "import sys; from art_cl.cli.main import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    arguments = "certify", "--dataset", tmp_path / "gap.csv", "--tasks=2"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (done.stdout, "empty" in done.stderr) == ("2 False\n", True)
