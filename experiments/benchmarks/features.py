"""DINOv2-small's features, beside a plain float32 loop over the same network. Needs CIFAR-100 and the hub."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModel

from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.devices import has_fast_bfloat16
from art_cl.models.hubs import source_of
from art_cl.models.pretrained import FrozenBackbone
from experiments.benchmarks.timing import Comparison, side_by_side

NAME, IMAGES = "facebook/dinov2-small", 32


@torch.no_grad()
def run() -> Iterator[Comparison]:
    network, processor = AutoModel.from_pretrained(NAME), AutoImageProcessor.from_pretrained(NAME)
    x, cpu = load_source("cifar100", data_folder()).tasks[0].test.x[:: 10_000 // IMAGES][:IMAGES], torch.device("cpu")
    as_bytes, calls = list(np.rint(255 * x).astype(np.uint8).transpose(0, 2, 3, 1)), itertools.count(1)

    def plain() -> torch.Tensor:
        return network(**processor(as_bytes, return_tensors="pt")).pooler_output

    def ours(precision: str) -> torch.Tensor:
        backbone = FrozenBackbone(source_of("hf", NAME))
        backbone.precision = precision
        unstored = x * np.float32(1 - 1e-6 * next(calls))
        return torch.tensor(backbone.features(unstored, cpu, lasting=False))

    precisions, exact = ["float32", *["bfloat16"] * has_fast_bfloat16(cpu)], ours("float32")
    peer, *own = side_by_side(plain, *(partial(ours, one) for one in precisions), rounds=2)
    for precision, seconds in zip(precisions, own, strict=True):
        note = f"least cosine to ours in float32: {torch.cosine_similarity(ours(precision), exact).min():.4f}"
        work = f"DINOv2-small on {IMAGES} images, {precision}"
        yield Comparison(work, seconds, "transformers in float32", peer, note * (precision != "float32"))
