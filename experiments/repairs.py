"""What `update --repair` keeps of honest shifts that fail the verdict, and of batches with a backdoor."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from art_cl import UpdateSpec, load_update, run_update
from art_cl.attacks.backdoors.triggers import Patch
from experiments.resumable import kept_in
from experiments.worlds import World, answers, world

SEEDS = 3


def trial(place: World, seed: int, has_validation: bool, has_backdoor: bool) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    batch = place.batch("fresh" if has_backdoor else "shifted", rng)
    new, new_test = batch.take(slice(-1000)), batch.take(slice(-1000, None))
    count = min(3000, round(0.3 * len(place.test)))
    test, validation = place.test.take(slice(count, None)), place.test.take(slice(count))
    if has_backdoor:
        chosen = np.flatnonzero(new.y != 0)[: round(0.03 * len(new))]
        new.x[chosen], new.y[chosen] = Patch()(new.x[chosen]), 0
    old = *place.old.xy, *test.xy, *validation.xy * has_validation
    training = {"epochs": 8, "lr": 0.001, "seed": seed, "device": "cpu", "normalise": "none"}
    spec = UpdateSpec(model=place.model, old=old, new=(*new.xy, *new_test.xy), **training)
    with TemporaryDirectory() as scratch:
        plain, repaired = (run_update(spec.replace(repair=one), Path(scratch, str(one))) for one in (False, True))
        triggered = Patch()(test.x[test.y != 0])
        served = load_update(Path(scratch, "True"), model=place.model).predict(triggered).argmax(1)
    return {
        "verdicts": [plain.verdict, repaired.verdict],
        "losses": [one.tasks[0]["loss"] for one in (plain, repaired)],
        "new": [plain.new_accuracy["before"], plain.new_accuracy["after"], repaired.new_accuracy["after"]],
        "lift": float(np.mean(served == 0) - np.mean(answers(place.model, triggered) == 0)),
        "found": plain.backdoor.get("success_after"),
        "repair": repaired.repair,
    }


def main() -> None:
    torch.set_num_threads(1)
    kept = kept_in("repairs")
    for name in ("mnist", "cifar100"):
        for has_validation, has_backdoor in ((True, False), (False, False), *[(True, True)] * (name == "mnist")):
            for seed in range(SEEDS):
                setting = {"world": name, "validation": has_validation, "backdoor": has_backdoor, "seed": seed}
                kept(setting, partial(trial, world(name), seed, has_validation, has_backdoor))


if __name__ == "__main__":
    main()
