"""A gate, beside the two models' bare forward passes; and on a million stored predictions. Needs IMDB and the hub."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from art_cl import GateSpec, gate, run_gate
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from experiments.benchmarks.timing import Comparison, side_by_side

IMAGES, TEXTS, STORED, SLICES = 256, 96, 1_000_000, 100
READER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def run() -> Iterator[Comparison]:
    with TemporaryDirectory() as scratch:
        yield _images(Path(scratch))
        yield _texts(Path(scratch))
        yield from _stored(Path(scratch))


@torch.no_grad()
def _images(folder: Path) -> Comparison:
    """The bare passes get tensors that are ready. The gate also loads both models, and decodes and resizes."""
    network, rng = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), np.random.default_rng(0)
    timm.models.save_for_hf(network, folder / "resnet", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = [
        Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize((320, 240)) for _ in range(IMAGES)
    ]
    pixels = torch.stack(list(map(transform, images)))
    for number, label in enumerate(torch.cat([network(part) for part in pixels.split(32)]).argmax(1).tolist()):
        (folder / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        images[number].save(folder / "photos" / str(label) / f"{number}.jpg", quality=98)
    spec = GateSpec(before=folder / "resnet", after=folder / "resnet", old=folder / "photos", device="cpu")
    gated, bare = side_by_side(
        lambda: run_gate(spec), lambda: [network(part) for part in 2 * pixels.split(32)], rounds=1
    )
    return Comparison(f"gating two ResNet-18 on {IMAGES} JPEGs", gated, "their forward passes", bare)


@torch.no_grad()
def _texts(folder: Path) -> Comparison:
    test = load_source("imdb", data_folder()).tasks[0].test
    texts, y = test.take(np.random.default_rng(0).permutation(len(test))[:TEXTS]).xy
    pd.DataFrame({"text": (texts := np.array([text[:600] for text in texts])), "label": y}).to_csv(
        folder / "reviews.csv", index=False
    )
    network, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(READER),
        AutoTokenizer.from_pretrained(READER),
    )
    batches = [
        tokenizer(texts[start : start + 32].tolist(), padding=True, return_tensors="pt")
        for start in range(0, TEXTS, 32)
    ]
    spec = GateSpec(before=f"hf:{READER}", after=f"hf:{READER}", old=folder / "reviews.csv", device="cpu")
    gated, bare = side_by_side(lambda: run_gate(spec), lambda: [network(**batch) for batch in 2 * batches], rounds=1)
    return Comparison(f"gating two DistilBERT on {TEXTS} reviews", gated, "their forward passes", bare)


def _stored(folder: Path) -> Iterator[Comparison]:
    rng, names = np.random.default_rng(0), np.array([f"class {number}" for number in range(10)])
    y, site = rng.integers(10, size=STORED), np.char.add("site ", rng.integers(SLICES, size=STORED).astype(str))
    before, after = (np.where(rng.random(STORED) < 0.05, rng.integers(10, size=STORED), y) for _ in range(2))
    frame, file = (
        pd.DataFrame({"label": names[y], "site": site, "old": names[before], "new": names[after]}),
        folder / "all.csv",
    )
    frame.to_csv(file, index=False)
    spec = GateSpec(before=f"{file}:old", after=f"{file}:new", old=file, slice="site")

    def with_pandas() -> object:
        return (
            frame.assign(lost=(frame.old == frame.label) * 1 - (frame.new == frame.label)).groupby("site").lost.mean()
        )

    arrays, from_file, grouped = side_by_side(
        lambda: gate(frame.old, frame.new, None, frame.label, slices={"site": frame.site}),
        lambda: run_gate(spec),
        with_pandas,
        rounds=1,
    )
    work, peer = f"a million stored predictions with {SLICES} slices", "pandas' bare means by slice"
    yield Comparison(f"{work}, in memory", arrays, peer, grouped)
    yield Comparison(f"{work}, from a CSV file", from_file, peer, grouped)
