"""One training step at batch 128 in float32, and the Fisher diagonal."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import EWC, SI, Learner, Network, Replay
from art_cl.learners.ewc import fisher_diagonal
from experiments.benchmarks.timing import CLASSES, Comparison, fellowship_classifier, random_indices, side_by_side

BATCH, STEPS, FISHER_ROWS = 128, 60, 600


def epoch_after(tasks: int, learner: Learner, engine: str = "fused") -> Callable[[], None]:
    classifier = fellowship_classifier(ContinualPyTorchClassifier, learner=learner, device="cpu", engine=engine)
    for task in range(tasks):
        classifier.fit_task(*random_indices(2 * BATCH, task + 1), nb_epochs=1)
    return partial(classifier.fit, *random_indices(STEPS * BATCH), BATCH, 1)


def run() -> Iterator[Comparison]:
    ours = {
        "SI step after 1 task": epoch_after(1, SI(5)),
        "SI step after 10 tasks": epoch_after(10, SI(5)),
        "EWC step after 1 task": epoch_after(1, EWC(5000)),
        "EWC step after 10 tasks": epoch_after(10, EWC(5000)),
        "replay step, on twice the samples": epoch_after(1, Replay(100)),
        "SI step, autograd engine": epoch_after(1, SI(5), engine="autograd"),
        "EWC step, autograd engine": epoch_after(1, EWC(5000), engine="autograd"),
    }
    plain = fellowship_classifier(device_type="cpu")
    peers = (partial(plain.fit, *random_indices(STEPS * size), size, 1) for size in (BATCH, 2 * BATCH))
    arts, arts_doubled, *times = side_by_side(*peers, *ours.values(), rounds=3)
    for work, seconds in zip(ours, times, strict=True):
        yield Comparison(work, seconds / STEPS, "ART's fit, with no penalty", arts / STEPS)
        if work.startswith("replay"):
            yield Comparison(work, seconds / STEPS, "ART's fit on as many", arts_doubled / STEPS)

    network, x = Network(plain.model, plain.loss, CLASSES), torch.tensor(random_indices(FISHER_ROWS)[0])

    def loop(in_place: bool) -> None:
        weights = list(network.weights.values())
        totals = list(map(torch.zeros_like, weights))
        for row in x:
            gradients = torch.autograd.grad(network(row[None]).log_softmax(1).max(), weights)
            for total, gradient in zip(totals, gradients, strict=True):
                total.addcmul_(gradient, gradient) if in_place else total.add_(gradient**2 / len(x))

    fast, *slow = side_by_side(
        partial(fisher_diagonal, network, x), partial(loop, False), partial(loop, True), rounds=3
    )
    for peer, seconds in zip(("a per-sample loop", "the same with no temporaries"), slow, strict=True):
        yield Comparison("Fisher of 600 samples", fast, peer, seconds)
