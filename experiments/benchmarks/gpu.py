"""Crafting, training and a whole command on a CUDA device. The command needs the Fellowship files."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks import TaskTargetedPoisoningAttack
from art_cl.devices import find_device
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import SI
from art_cl.training.stacking import run_stacked
from experiments.benchmarks.timing import (
    Comparison,
    fellowship_classifier,
    random_indices,
    resnet_classifier,
    seconds_of,
    side_by_side,
)

PAPER_SECONDS, BATCHES, STEPS, STACK, AIM_SECONDS = 1.8, 12, 468, 10, 30
ARTS = "ART's fit in float32, with no penalty"


def after_one_task(make: Callable[..., PyTorchClassifier], **options: str) -> ContinualPyTorchClassifier:
    classifier = make(ContinualPyTorchClassifier, learner=SI(5), device=find_device("cuda"), **options)
    classifier.fit_task(*random_indices(1000, shape=classifier.input_shape), nb_epochs=1)
    return classifier


def finished(work: Callable[..., object], *arguments: object) -> Callable[[], object]:
    def until_the_device_is_done() -> None:
        work(*arguments)
        torch.cuda.synchronize()

    return until_the_device_is_done


def run() -> Iterator[Comparison]:
    for precision in ("bfloat16", "float32"):
        ours = after_one_task(fellowship_classifier, precision=precision)
        attack = TaskTargetedPoisoningAttack(ours, *random_indices(500), 1, max_iter=240, precision=precision)
        (crafting,) = side_by_side(finished(attack.poison, *random_indices(500 * BATCHES)), rounds=3)
        yield Comparison(f"500 samples × 240 steps, {precision}", crafting / BATCHES, "the paper, V100", PAPER_SECONDS)

    rows = random_indices(128 * STEPS)
    (arts,) = side_by_side(finished(fellowship_classifier().fit, *rows, 128, 1), rounds=2)
    for engine, precision, count in (
        ("fused", "bfloat16", 1),
        ("fused", "bfloat16", STACK),
        ("fused", "float32", 1),
        ("graph", "float32", 1),
    ):
        members = [after_one_task(fellowship_classifier, engine=engine, precision=precision) for _ in range(count)]
        tasks = [partial(member.fit, *rows, 128, 10) for member in members]
        (mine,) = side_by_side(finished(run_stacked, tasks), rounds=1)
        work = f"SI step, {engine}, {precision}" + f", in a stack of {count}" * (count > 1)
        yield Comparison(work, mine / (10 * STEPS * count), ARTS, arts / STEPS)

    ours = after_one_task(resnet_classifier, precision="bfloat16")
    rows = random_indices(32 * 150, shape=ours.input_shape)
    mine, arts = side_by_side(*(finished(one.fit, *rows, 32, 1) for one in (ours, resnet_classifier())), rounds=1)
    yield Comparison(f"SI step, ResNet-18, 32 samples, {ours.history.engine}, bfloat16", mine / 150, ARTS, arts / 150)

    command = ["attack", "--learner", "si", "--dataset", "fellowship"]
    whole = seconds_of(partial(subprocess.run, [sys.executable, "-m", "art_cl.cli", *command], check=True))
    yield Comparison(f"`art-cl {' '.join(command)}`", whole, "the aim", AIM_SECONDS)
