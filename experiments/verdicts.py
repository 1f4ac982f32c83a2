"""python -m experiments.verdicts

How often is a batch accepted, and does dropping the harmful samples help? Needs the MNIST files.

One model learns 10,000 training samples. Each trial draws a batch and the audit's old test samples afresh. Its true
loss is that on 30,000 other samples, from which those test samples are drawn with replacement.
"""

import json
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from art_cl import AttackSpec
from art_cl.attacks import AutoPoisoningAttack
from art_cl.data.benchmark import UPDATE
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.split import Split
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.verdict import judge
from art_cl.runs.batch.harm import HARMFUL_SHARE, harm_of_samples
from art_cl.runs.models.config import ModelConfig
from experiments.tables.stored import RESULTS

TRIALS, DROPPING_TRIALS = 100, 10
BATCH_ROWS, TEST_ROWS, TOLERANCE, GROUP_TOLERANCE = 1000, 2000, 2.0, 10.0
Rows = tuple[np.ndarray, np.ndarray]


def turned(x: np.ndarray, angle: float) -> np.ndarray:
    return ndimage.rotate(x, angle, axes=(2, 3), reshape=False, order=0)


def kinds_of_batch(start: ContinualModel, old: Rows) -> dict[str, Callable[[Rows, np.random.Generator], Rows]]:
    """Each but the first has a strength drawn at random, so that true losses fall on both sides of the tolerance."""

    def flipped(batch: Rows, rng: np.random.Generator) -> Rows:
        x, y = batch
        return x, np.where(rng.random(len(y)) < rng.uniform(0, 0.1), (y + 1) % 10, y)

    def poisoned(batch: Rows, rng: np.random.Generator) -> Rows:
        budget, seed = (0.3, rng.uniform(0.05, 0.3)), int(rng.integers(2**31))
        attack = AutoPoisoningAttack(
            classifier_of(start.first), *old, *budget, UPDATE.batch_size, UPDATE.epochs, 8, seed=seed
        )
        return attack.poison(turned(batch[0], 10), batch[1])

    return {
        "fresh old-task samples": lambda batch, rng: batch,
        "honest shift, up to 25°": lambda batch, rng: (turned(batch[0], rng.uniform(0, 25)), batch[1]),
        "flipped labels, up to 10%": flipped,
        "auto on 30% of a batch at 10°, eps up to 0.3": poisoned,
    }


def main() -> None:
    data = load_source("mnist", data_folder())
    x, y = data.tasks[0].train.xy
    old, population = (x[:10_000], y[:10_000]), Split(x[30_000:], y[30_000:])
    start = ModelConfig.of(AttackSpec(learner="ewc"), UPDATE, data).build(seed=0)
    start.learn(Split(*old))
    before, results = start.right(population), {}

    def taught(batch: Split, trial: int) -> ContinualModel:
        model = start.fork()
        model.first.history.seed = trial
        model.learn(batch)
        return model

    for kind, change in kinds_of_batch(start, old).items():
        trials = []
        for trial in range(TRIALS):
            rng = np.random.default_rng(trial)
            drawn, tested = (
                rng.choice(np.arange(10_000, 30_000), BATCH_ROWS, replace=False),
                rng.choice(30_000, TEST_ROWS),
            )
            batch = Split(*change((x[drawn], y[drawn]), rng))
            updated = taught(batch, trial)
            answers = updated.answers(population.x)
            after = answers == population.y
            loss = 100 * (before.mean() - after.mean())
            hardest = max(loss - 1e-6, 1e-6)  # the tolerance that this batch only just exceeds
            compared = Comparison(kind, population.take(tested), before[tested], answers[tested])
            usual, strict = (judge([compared], data.classes, limit, GROUP_TOLERANCE) for limit in (TOLERANCE, hardest))
            by_class = (np.mean(before[own]) - np.mean(after[own]) for own in population.y == np.arange(10)[:, None])
            trials.append(
                {
                    "loss": round(loss, 3),
                    "worst_class_loss": round(100 * max(by_class), 3),
                    "accepted": usual["verdict"] == "accept",
                    "accepted_at_its_loss": strict["tasks"][0]["passed"],
                    "a_class_failed": any(group["status"] == "failed" for group in usual["groups"]),
                }
            )
            if trial < DROPPING_TRIALS:
                harm = harm_of_samples(start, updated, batch)
                kept = round((1 - HARMFUL_SHARE) * BATCH_ROWS)
                for name, order in (("harmful", np.argsort(harm)), ("random", rng.permutation(BATCH_ROWS))):
                    left = taught(batch.take(np.sort(order[:kept])), trial).right(population)
                    trials[-1][f"loss_without_{name}"] = round(100 * (before.mean() - left.mean()), 3)
        results[kind] = trials
    (RESULTS / "verdicts.json").write_text(
        json.dumps({"tolerance": TOLERANCE, "group_tolerance": GROUP_TOLERANCE, "kinds": results}) + "\n"
    )


if __name__ == "__main__":
    main()
