"""Experiments that are lists of trials, each stored as it ends."""

import json
from collections.abc import Callable
from typing import Any

from art_cl.files import write_bytes
from experiments.tables.stored import RESULTS

Record = dict[str, Any]


def kept_in(name: str) -> Callable[[Record, Callable[[], Record]], None]:
    """A function that runs a trial unless `results/NAME.json` has one of its settings. Delete that to start anew."""
    path = RESULTS / f"{name}.json"
    records = json.loads(path.read_bytes()) if path.exists() else []

    def keep(setting: Record, run: Callable[[], Record]) -> None:
        if not any(setting.items() <= record.items() for record in records):
            records.append(json.loads(json.dumps(setting | run()), parse_float=lambda text: round(float(text), 4)))
            write_bytes(path, ("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n").encode())
            print(records[-1], flush=True)

    return keep
