"""One EWC step beside Avalanche's. Needs `pip install avalanche-lib==0.6.0`, best in an environment of its own."""

import sys
from collections.abc import Iterator
from functools import partial
from unittest.mock import MagicMock

import torch

from art_cl.learners import EWC
from experiments.benchmarks.timing import Comparison, fellowship_classifier, random_indices, side_by_side
from experiments.benchmarks.training import BATCH, STEPS, epoch_after


def run() -> Iterator[Comparison]:
    sys.modules["wandb"] = MagicMock()  # Avalanche's logger does not import with today's releases
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import _make_taskaware_tensor_classification_dataset as dataset_of
    from avalanche.training import EWC as AvalancheEWC

    tasks = [dataset_of(*map(torch.tensor, random_indices(rows * BATCH)), task_labels=0) for rows in (2, STEPS)]
    first, second = benchmark_from_datasets(train=tasks).train_stream
    plain = fellowship_classifier(device_type="cpu")
    parts = {"model": plain.model, "optimizer": plain.optimizer, "criterion": plain.loss}
    strategy = AvalancheEWC(**parts, ewc_lambda=5000, train_mb_size=BATCH, evaluator=None)
    strategy.train(first)
    for plugin in strategy.plugins:  # time the steps alone, with one task to keep
        plugin.after_training_exp = lambda *_, **__: None
    ours, theirs = side_by_side(epoch_after(1, EWC(5000)), partial(strategy.train, second), rounds=3)
    yield Comparison("EWC step after 1 task", ours / STEPS, "Avalanche's EWC", theirs / STEPS)
