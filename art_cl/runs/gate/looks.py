"""How often a test set has judged an update. Each look gives chance another try, so later ones are stricter."""

import hashlib
import json
from pathlib import Path

import numpy as np
from filelock import FileLock

from art_cl.errors import InputError
from art_cl.files import to_json, write_bytes, writing

_KIND = "art-cl looks"


def looks_in(path: Path) -> list[str]:
    """The fingerprint of each look so far."""
    try:
        content = json.loads(path.read_bytes()) if path.exists() else {"kind": _KIND, "looks": []}
        if content["kind"] == _KIND:
            return list(content["looks"])
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{path} is no file of looks; give --looks a new name, or the file that an earlier gate wrote.")


def count_look(path: Path, *answers: np.ndarray) -> int:
    """The number of this look. The same answers, as from a job that runs again, are the same look."""
    fingerprint = hashlib.sha256(b"".join(one.tobytes() for one in answers)).hexdigest()
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            looks = list(dict.fromkeys([*looks_in(path), fingerprint]))
            write_bytes(path, to_json({"kind": _KIND, "format": 1, "looks": looks}).encode())
    return looks.index(fingerprint) + 1
