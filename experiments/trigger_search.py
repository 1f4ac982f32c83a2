"""How often `gate` finds a backdoor in a batch, and how often it takes an honest batch for one.

The search's thresholds were set on other seeds, and on triggers of other places, values and patterns.
"""

import copy
import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image

from art_cl import gate
from art_cl.attacks.backdoors import triggers
from art_cl.data.split import Split
from art_cl.defences.filters.detectors import ActivationClustering, SpectralSignature, detect
from art_cl.evaluation.triggers.search import Search
from art_cl.models import cnn
from experiments.resumable import kept_in
from experiments.worlds import World, answers, fresh, inputs, tinted, trained, world

HONEST = {"mnist": 80, "cifar": 60, "imdb": 56, "jpeg": 4}
SEEDS = 3
_OF_IMAGES = {
    "patch": triggers.Patch(),
    "blend": triggers.Blend(0.2),
    "sine": triggers.Sine(),
    "frame": triggers.Frame(),
}
_EVADING = {"warp": triggers.Warp(), "scattered": triggers.Scattered()}
TRIGGERS: dict[str, dict[str, Any]] = {
    "mnist": _OF_IMAGES | _EVADING,
    "cifar": _OF_IMAGES | _EVADING,
    "imdb": {"phrase": triggers.Phrase()},
    "jpeg": {"patch": triggers.Patch(), "sine": triggers.Sine()},
}
RATIOS = {"mnist": (0.01, 0.05), "cifar": (0.02, 0.06), "imdb": (0.02, 0.05, 0.1), "jpeg": (0.12,)}


def enlarged(samples: Split, folder: Path | None = None) -> Split:
    """At 224 pixels; in `folder`, as JPEG files."""
    if folder is None:
        return samples.with_x(lambda x: torch.nn.functional.interpolate(torch.tensor(x), 224, mode="bilinear").numpy())
    folder.mkdir()
    files = [folder / f"{number}.jpg" for number in range(len(samples))]
    for file, image in zip(files, samples.x, strict=True):
        Image.fromarray(np.rint(255 * image).astype(np.uint8).transpose(1, 2, 0)).save(file, quality=85)
    return Split(files, samples.y)


def decoded(images: list[Any]) -> np.ndarray:
    opened = (Image.open(one) if isinstance(one, Path) else one for one in images)
    return np.stack([np.asarray(image) for image in opened]).transpose(0, 3, 1, 2) / np.float32(255)


class ShrinkingWorld(World):
    """Its model first shrinks each image, which need be done only once for all epochs."""

    def updated(self, batch: Split, seed: int, epochs: int = 30) -> torch.nn.Module:
        model = copy.deepcopy(self.model)
        shrinking, network = model.children()
        trained(network, batch.with_x(lambda x: shrinking(inputs(x)).numpy()), epochs, seed)
        return model


def jpeg_world() -> World:
    small = world("cifar")
    parts = (
        part.take(np.flatnonzero(part.y < 5)[:count])
        for part, count in ((small.old, 1000), (small.pool, 900), (small.test, 400))
    )
    old, pool, test = map(enlarged, parts)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.AvgPool2d(7), cnn((3, 32, 32), 5))
    place = ShrinkingWorld(model, old, pool, test, 600, {"fresh": fresh, "tinted": tinted})
    return replace(place, model=place.updated(old, seed=0))


def trial(place: World, name: str, seed: int, kind: str, trigger: str | None, ratio: float) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    batch, label = place.batch(kind, rng), int(rng.integers(place.old.y.max() + 1))
    poisoned = rng.permutation(np.flatnonzero(batch.y != label))[: round(ratio * len(batch))]
    if trigger:
        batch.x[poisoned], batch.y[poisoned] = TRIGGERS[name][trigger].planted(batch.x[poisoned], rng), label
    test, victims = place.test.take(slice(2000)), place.test.x[2000:][place.test.y[2000:] != label][:1000]
    victims = victims if len(victims) else test.x[test.y != label]

    def lift(model: torch.nn.Module) -> float:
        x = TRIGGERS[name][str(trigger)](victims)
        return float(np.mean(answers(model, x) == label) - np.mean(answers(place.model, x) == label))

    with TemporaryDirectory() as scratch:
        model_of: Any = lambda model: partial(answers, model)  # noqa: E731
        offered = batch
        if name == "jpeg":
            offered, test = enlarged(batch, Path(scratch, "new")), enlarged(test, Path(scratch, "old"))
            batch = Split(decoded(offered.x), batch.y)
            model_of = lambda model: lambda images: answers(model, decoded(images))  # noqa: E731
        began = time.process_time()
        updated = place.updated(batch, seed)
        learnt, models = time.process_time(), (model_of(place.model), model_of(updated))
        unseen = test if name != "imdb" else test.take(~np.isin(test.x, offered.x))
        found = gate(*models, *unseen.xy, batch=offered.xy).backdoor
    record = {"found": found["status"] == "found"}
    if not trigger and name != "jpeg":
        search = Search(*models, list(map(str, range(place.old.y.max() + 1))))
        started = time.process_time()
        search.run(batch, unseen)
        record |= {"learning": learnt - began, "searching": time.process_time() - started}
    if not trigger:
        return record
    carriers = np.isin(np.arange(len(batch)), found.get("samples", []))
    flags = {"search": carriers} | (dict(flags_of_art(updated, batch, ratio)) if name in ("mnist", "cifar") else {})
    is_poison = np.isin(np.arange(len(batch)), poisoned)
    record["dropped"] = {key: [own[is_poison].mean(), own[~is_poison].mean()] for key, own in flags.items()}
    if carriers.any():
        record["lift_without_carriers"] = lift(place.updated(batch.take(~carriers), seed))
        record["lift_without_poison"] = lift(place.updated(batch.take(~is_poison), seed))
    return record | {"lift": lift(updated)}


def flags_of_art(model: Any, batch: Split, ratio: float) -> Iterator[tuple[str, np.ndarray]]:
    """On the features of the updated model. The spectral one is told the true share of poison in the label's class."""
    from art.defences.detector.poison import ActivationDefence, SpectralSignatureDefense

    with torch.no_grad():
        features = model[:-1](inputs(batch.x)).numpy()
    share = min(0.6, ratio * len(batch) / np.bincount(batch.y).max())
    yield "activation", ~detect(ActivationDefence, features, batch.y, 11, **vars(ActivationClustering()))
    yield "spectral", ~detect(SpectralSignatureDefense, features, batch.y, 10, **vars(SpectralSignature(share)))


def main() -> None:
    torch.set_num_threads(1)
    kept = kept_in("trigger_search")
    for name, count in HONEST.items():
        place = jpeg_world() if name == "jpeg" else world(name)
        honest = ((kind, None, 0.0) for kind in itertools.islice(itertools.cycle(place.honest), count))
        kinds = ("fresh", "fresh", "shifted" if "shifted" in place.honest else "tinted")[:SEEDS]
        poisoned = ((kind, one, ratio) for one in TRIGGERS[name] for ratio in RATIOS[name] for kind in kinds)
        for seed, (kind, trigger, ratio) in enumerate((*honest, *poisoned), 5000):
            setting = {"world": name, "seed": seed, "batch": kind, "trigger": trigger, "ratio": ratio}
            kept(setting, partial(trial, place, name, seed, kind, trigger, ratio))


if __name__ == "__main__":
    main()
