"""Finished jobs on disk, each under its key."""

import hashlib
import json
from pathlib import Path
from typing import Any

from art_cl.execution.folders import packed_arrays, read_arrays
from art_cl.execution.jobs import Job, Outcome, Record
from art_cl.files import remove_drafts, to_json, write_bytes, writing


class FolderStore:
    """`runs/KEY.json` holds figures and checksums, `runs/KEY.npz` arrays, and `openings/KEY.safetensors` a model."""

    is_lasting = True

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._marker = folder / "runs" / ".study"

    def exists(self) -> bool:
        return self._marker.exists()

    def begin(self) -> None:
        """Mark the folder, and delete what a killed command was writing. Needs the folder's lock."""
        with writing(self._folder):
            self._marker.parent.mkdir(parents=True, exist_ok=True)
            self._marker.touch()
            for name in ("runs", "openings"):
                remove_drafts(self._folder / name)

    def has(self, key: str) -> bool:
        """False also if any of its files is damaged, so that the job runs again."""
        try:
            entry = self._entry(key)
            contents = {part: self._file(key, part).read_bytes() for part in entry["sums"] if part != "record"}
            return entry["sums"] == _sums(entry["record"], contents)
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def record(self, key: str) -> Record:
        return self._entry(key)["record"]

    def arrays(self, key: str) -> dict[str, Any]:
        return read_arrays(self._file(key, "arrays"))

    def get(self, key: str) -> Outcome:
        entry = self._entry(key)
        arrays = self.arrays(key) if "arrays" in entry["sums"] else {}
        return Outcome(
            entry["record"], arrays, self._file(key, "state").read_bytes() if "state" in entry["sums"] else b""
        )

    def put(self, job: Job, outcome: Outcome) -> None:
        contents = {"arrays": packed_arrays(outcome.arrays) if outcome.arrays else b"", "state": outcome.state}
        contents = {part: content for part, content in contents.items() if content}
        for part, content in contents.items():
            write_bytes(self._file(job.key, part), content)
        entry = {"settings": job.settings, "record": outcome.record, "sums": _sums(outcome.record, contents)}
        write_bytes(self._file(job.key, "entry"), to_json(entry, indent=None).encode())

    def release(self, key: str) -> None:
        """A grown study may need it again, so it stays."""

    def _entry(self, key: str) -> dict[str, Any]:
        return json.loads(self._file(key, "entry").read_bytes())

    def _file(self, key: str, part: str) -> Path:
        names = {"entry": f"runs/{key}.json", "arrays": f"runs/{key}.npz", "state": f"openings/{key}.safetensors"}
        return self._folder / names[part]


def _sums(record: Record, contents: dict[str, bytes]) -> dict[str, str]:
    contents = {"record": json.dumps(record).encode(), **contents}
    return {part: hashlib.sha256(content).hexdigest() for part, content in contents.items()}
