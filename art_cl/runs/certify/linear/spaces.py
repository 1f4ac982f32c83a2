"""The source, target and mapped spaces of a certify run, each measured in the same way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from art_cl.certificates import BudgetCertificate, FilteredLinearModel, Region, certify
from art_cl.certificates.linear.matrices import Matrix
from art_cl.certificates.linear.norm_cap import choose_cap
from art_cl.certificates.linear.picture import region_picture
from art_cl.data.tasks import Task
from art_cl.defences import CertifiedClassifier, DomainAdversarialDefence
from art_cl.defences.domain_adversarial.encoder import Encoder, features_of
from art_cl.defences.domain_adversarial.paper_protocol import LabelReadingMap
from art_cl.defences.domain_adversarial.pipeline import Pipeline
from art_cl.defences.map_training import MapSettings
from art_cl.devices import memory_guard
from art_cl.evaluation.shares import by_class
from art_cl.execution.jobs import Outcome
from art_cl.progress import Meter, Progress, Tick, silent
from art_cl.runs.certify.linear.domains import Domains
from art_cl.runs.single import KEPT

_BOUNDING = 4
COSTS = {"source": 2 + _BOUNDING, "target": 1 + _BOUNDING, "mapped": 2 + _BOUNDING, "shuffled": 2 + _BOUNDING}


@dataclass(frozen=True)
class Method:
    """A cap of None is chosen on held-out samples.

    Without `map_share`, all samples fit both the region and the head.
    """

    budgets: tuple[float, ...]
    map_share: float | None
    map_steps: int
    is_sound: bool
    solver: str
    percentile: float
    baseline_cap: float | None
    source_cap: float | None
    target_cap: float | None
    test_rows: int
    seed: int
    device: str
    backbone: tuple[str, str] | None = None  # its name and its fingerprint

    def fit(self, task: Task, cap: float | None, tick: Tick = silent, **options: Any) -> Pipeline:
        shared = {name: getattr(self, name) for name in ("percentile", "solver", "seed", "device")}
        settings = MapSettings(steps=self.map_steps)
        defence = DomainAdversarialDefence(
            budget=max(self.budgets),
            norm_cap=cap,
            settings=settings,
            backbone=self.backbone and self.backbone[0],
            **shared,
            **options,
        )
        defence.fit(task.train.x, task.train.y, tick)
        return defence.pipeline


def measure(method: Method, name: str, keeps_files: bool, domains: Domains, progress: Progress) -> Outcome:
    meter, outcome = Meter(progress, COSTS[name]), Outcome({})
    fitting = meter.begin(f"Fitting the {name} space", COSTS[name] - _BOUNDING)
    task = (domains.target if name == "target" and domains.target else domains.source).tasks[0]
    with memory_guard("lower --train-rows or --test-rows"):
        if name in ("mapped", "shuffled") and not method.is_sound:
            task = _shuffled(task, method.seed) if name == "shuffled" else task
            model, x_test = _as_published(method, task, domains, fitting)
        else:
            pipeline = _pipeline(method, name, task, domains, outcome, fitting)
            if source := pipeline.encoder.source:
                features_of(source, task.test.x, torch.device(method.device))
            model, x_test = pipeline.model, pipeline.features(task.test.x)
            if keeps_files and method.is_sound and name == ("source" if domains.target is None else "mapped"):
                named = replace(pipeline, classes=domains.source.classes, columns=domains.source.columns)
                outcome.state = CertifiedClassifier(named).packed()
        bounding = meter.begin(f"Bounding the {name} space", _BOUNDING)
        _certify(method, name, model, x_test, task.test.y, outcome, bounding)
    if not keeps_files:
        outcome.arrays = {key: array for key, array in outcome.arrays.items() if not key.startswith(KEPT)}
    return outcome


def _pipeline(method: Method, name: str, task: Task, domains: Domains, outcome: Outcome, tick: Tick) -> Pipeline:
    if name == "target":
        return replace(method, backbone=None).fit(task, method.target_cap)
    if name == "mapped":
        assert domains.target is not None
        x_target, y_target = domains.target.tasks[0].train.xy
        return method.fit(
            task, method.target_cap, tick, x_target=x_target, y_target=y_target, map_share=method.map_share
        )
    baseline = method.fit(task, method.baseline_cap, tick)
    outcome.record["clean_only_accuracy"] = baseline.model.accuracy(baseline.features(task.test.x), task.test.y)
    if method.map_share is None and method.source_cap == method.baseline_cap:
        return baseline
    return method.fit(task, method.source_cap, map_share=method.map_share)


def _shuffled(task: Task, seed: int) -> Task:
    return task.with_y(np.random.default_rng(seed).permutation)


def _as_published(method: Method, task: Task, domains: Domains, tick: Tick) -> tuple[FilteredLinearModel, Matrix]:
    assert domains.target is not None
    encoder, y, target = Encoder.fit(task.train.x), task.train.y, domains.target.tasks[0].train.xy
    rows, settings = encoder(task.train.x), MapSettings(steps=method.map_steps)
    reader = LabelReadingMap(rows, y, encoder.shape, target, settings, method.seed, torch.device(method.device), tick)
    mapped = reader(rows, y)
    cap = method.target_cap or choose_cap(mapped, y, len(domains.source.classes), task.train.x, method.seed)
    region = Region.fit(mapped, y, method.percentile)
    model = FilteredLinearModel.fit(mapped, y, region, cap, max(method.budgets), method.solver)
    return model, reader(encoder(task.test.x), task.test.y)


def _certify(
    method: Method, name: str, model: FilteredLinearModel, x: Matrix, y: np.ndarray, outcome: Outcome, tick: Tick
) -> None:
    device = torch.device(method.device)
    found = certify(model, x, y, method.budgets, test_rows=method.test_rows, seed=method.seed, device=device, tick=tick)
    outcome.arrays |= {f"{name}_{key}": array for key, array in region_picture(model.region, x, y).items()}
    for one in found.budgets:
        file = f"{KEPT}{name}-budget{one.budget:g}"
        outcome.arrays |= {f"{file}/{key}": part for key, part in zip(("x", "y", "copies"), one.poison, strict=True)}
    outcome.record["space"] = {
        "norm_cap": model.cap,
        "features": model.x.shape[1],
        "clean_rows": len(model.y),
        "test_rows": len(y),
        "certified_rows": len(found.sample),
        "clean_loss": found.clean_loss,
        "test_accuracy": found.test_accuracy,
        "class_accuracy": found.class_accuracy,
        "majority": found.majority,
        "honest_acceptance": found.honest_acceptance,
        "budgets": [_figures(one, y[found.sample], model.region.nb_classes) for one in found.budgets],
    }


def _figures(found: BudgetCertificate, y: np.ndarray, nb_classes: int) -> dict[str, Any]:
    listed = {name: value for name, value in vars(found).items() if name not in ("poison", "certified")}
    interval = found.certified_interval
    return listed | {
        "certified_accuracy": found.certified_accuracy,
        "certified_interval": interval and list(interval),
        "certified_by_class": by_class(found.certified, y, nb_classes),
    }
