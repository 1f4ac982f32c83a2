"""Checks that need not wait for torch, which takes seconds to import."""

from pathlib import Path
from typing import Any

from art_cl.data.readers.folders import find_layout
from art_cl.progress import silent

_QUICKLY_READ = 2**20  # bytes


def check_small_tables(spec: Any, name: str) -> None:
    """Read them once in vain, as the run will, so that a faulty cell is named at once."""
    if not Path(name).exists() or (layout := find_layout(Path(name))).kind != "tables":
        return
    if sum(file.stat().st_size for task in layout.tasks.values() for file in task.values()) <= _QUICKLY_READ:
        from art_cl.data.loading import load_uncut

        load_uncut(name, Path(), silent, None, spec.scaling, **spec.reading)
