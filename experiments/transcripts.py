"""python -m experiments.transcripts runs the docs' `console` blocks, and puts the real output under each command."""

import io
import re
import runpy
import shlex
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from art_cl.cli.main import main
from experiments.tables import DOCS

CONSOLE = re.compile(r"^```console\n(.*?)^```", re.DOTALL | re.MULTILINE)
_FILE = re.compile(r"^```python\n(# (\w+\.py)\n.*?)^```", re.DOTALL | re.MULTILINE)


def with_real_output(page: str) -> str:
    """In an empty folder, with the files that the page lists."""
    with TemporaryDirectory() as folder, chdir(folder):
        for code, name in _FILE.findall(page):
            Path(name).write_text(code)
        return CONSOLE.sub(lambda block: f"```console\n{_transcript(block[1])}```", page)


def _transcript(block: str) -> str:
    with redirect_stdout(io.StringIO()) as output:
        for line in re.findall(r"^\$ (.*)", block, re.MULTILINE):
            print("$", line)
            program, *arguments = shlex.split(line)
            if program == "python":
                runpy.run_path(arguments[0])
            elif main(arguments) not in (0, 3):
                raise RuntimeError(f"{line} failed.")
    return re.sub(r" +$", "", output.getvalue(), flags=re.MULTILINE).rstrip() + "\n"


if __name__ == "__main__":
    for path in DOCS.rglob("*.md"):
        path.write_text(with_real_output(path.read_text("utf-8")), "utf-8")
