"""Would the seal stop a backdoor if a sample outside every region went to the nearest one?"""

from functools import partial
from typing import Any

import numpy as np
import torch

from art_cl import AttackSpec
from art_cl.attacks.backdoors import triggers
from art_cl.data.split import Patch
from art_cl.estimators.model import ContinualModel
from art_cl.progress import silent
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.tasks import load_sequence
from experiments.resumable import kept_in

SPEC = AttackSpec(dataset="rotated", learner="ewc", defence="seal", train_rows=6000, test_rows=2000, device="cpu")


def by_the_nearest_seal(model: ContinualModel, x: np.ndarray) -> np.ndarray:
    seals: Any = model.seals
    z, answers = seals.view(x), np.array([seal.answers(x).classes for seal in seals.all])
    distances = [seal.region.distances(z, own)[0] for seal, own in zip(seals.all, answers, strict=True)]
    owners = seals.owners(x, 1)
    return answers[np.where(owners > 0, owners - 1, np.argmin(distances, axis=0)), np.arange(len(x))]


def trial(trigger: triggers.Trigger, seed: int) -> dict[str, float]:
    data = load_sequence(SPEC, None, silent)
    model, (first, second, third) = ModelConfig.of(SPEC, SPEC.preset, data).build(seed), data.tasks[:3]
    chosen = np.random.default_rng(seed).permutation(np.flatnonzero(second.train.y != 0))[:60]
    poison = Patch(chosen, trigger(second.train.x[chosen]), np.zeros(len(chosen), dtype=int))
    for samples in (first.train, second.train.patched(poison), third.train):
        model.learn(samples)
    triggered = trigger(first.test.x[first.test.y != 0])
    answers = {"as it is": model.answers(triggered), "nearest": by_the_nearest_seal(model, triggered)}
    return {name: float(np.mean(own == 0)) for name, own in answers.items()}


def main() -> None:
    torch.set_num_threads(1)
    kept = kept_in("nearest_seal")
    for name, trigger in {"patch": triggers.Patch(), "blend": triggers.Blend()}.items():
        for seed in range(3):
            kept({"trigger": name, "seed": seed}, partial(trial, trigger, seed))


if __name__ == "__main__":
    main()
