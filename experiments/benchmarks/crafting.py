"""One crafting step on 500 samples in float32."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial

import torch
from art.attacks.poisoning import GradientMatchingAttack

from art_cl.attacks import TaskTargetedPoisoningAttack
from experiments.benchmarks.timing import (
    CLASSES,
    WIDTH,
    Comparison,
    fellowship_classifier,
    random_indices,
    side_by_side,
)

ROWS, FEW, MANY, SIDE = 500, 1, 11, 2000
# A layer takes part in seven products: forward, two back, three in the second pass and one back again. The first
# passes no gradient down, which saves two.
OPERATIONS = 2 * ROWS * (5 * 784 * WIDTH + 7 * WIDTH * (WIDTH + CLASSES))


def run() -> Iterator[Comparison]:
    classifier, target, (x, y) = fellowship_classifier(device_type="cpu"), random_indices(ROWS, 1), random_indices(ROWS)

    def ours(steps: int) -> None:
        TaskTargetedPoisoningAttack(classifier, *target, percent_poison=1, max_iter=steps).poison(x, y)

    def arts(steps: int) -> GradientMatchingAttack:
        attack = GradientMatchingAttack(classifier, 1, max_trials=1, max_epochs=steps, batch_size=ROWS, verbose=0)
        with redirect_stderr(io.StringIO()):
            attack.poison(*target, x, y)
        return attack

    prepared, batch = arts(1), (torch.tensor(x), torch.arange(ROWS)[:, None], torch.tensor(y))

    def arts_without_loader() -> None:
        prepared.backdoor_model.zero_grad()
        prepared.backdoor_model(*batch, prepared.grad_ws_norm)[0].backward()
        prepared.backdoor_model.noise_embedding.embedding_layer.weight.grad.sign_()
        prepared.optimizer.step()

    square = torch.rand(SIDE, SIDE)
    runs = [partial(attack, steps) for attack in (ours, arts) for steps in (FEW, MANY)]
    few, many, art_few, art_many, bare, product = side_by_side(
        *runs, arts_without_loader, lambda: square @ square, rounds=3
    )
    step, rate = (many - few) / (MANY - FEW), 2 * SIDE**3 / product
    work = "crafting step, 500 samples"
    yield Comparison(work, step, "ART's GradientMatchingAttack", (art_many - art_few) / (MANY - FEW))
    yield Comparison(work, step, "the same without its data loader", bare)
    yield Comparison(
        work,
        step,
        "its products at the machine's rate",
        OPERATIONS / rate,
        f"{OPERATIONS / 1e9:.1f} GFLOP at {rate / 1e9:.0f}/s",
    )
