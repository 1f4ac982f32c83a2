"""A study's finished pieces of work, each under a key made of everything that affects it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.files import written_whole
from art_cl.runs import results


def key_of(settings: dict[str, Any]) -> str:
    described = json.dumps({"settings": settings, "versions": results.versions()}, sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:20]


class Store:
    """`runs/KEY.json` holds figures, `runs/KEY.npz` material for pictures, and `openings/` the shared first tasks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def record(self, key: str) -> dict[str, Any] | None:
        """None if the piece has yet to run, which a damaged file also means."""
        try:
            return json.loads(self._run_file(key, ".json").read_bytes())["record"]
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def exhibits(self, key: str) -> dict[str, np.ndarray]:
        return results.read_arrays(self._run_file(key, ".npz"))

    def put(
        self, key: str, settings: dict[str, Any], record: dict[str, Any], exhibits: results.Arrays, seconds: float
    ) -> None:
        if exhibits:
            results.write_arrays(self._run_file(key, ".npz"), exhibits)
        entry = {"settings": settings, "record": record, "seconds": round(seconds, 1)}
        results.write_text(self._run_file(key, ".json"), results.to_json(entry, indent=None))

    def opening_file(self, key: str) -> Path:
        return self.folder / "openings" / f"{key}.safetensors"

    def put_opening(self, key: str, opening: bytes) -> None:
        with written_whole(self.opening_file(key)) as file:
            file.write(opening)

    def exists(self) -> bool:
        return (self.folder / "runs" / ".study").exists()

    def begin(self) -> None:
        """Mark the folder as a study's, and delete what a killed command was writing. Needs the folder's lock."""
        (self.folder / "runs").mkdir(exist_ok=True)
        (self.folder / "runs" / ".study").touch()
        for folder in (self.folder, self.folder / "runs", self.folder / "openings"):
            for draft in folder.glob(".*.part"):
                draft.unlink()

    def _run_file(self, key: str, suffix: str) -> Path:
        return self.folder / "runs" / f"{key}{suffix}"
