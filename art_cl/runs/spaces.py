"""The source, target and mapped spaces of a certify run, each measured in the same way."""

from dataclasses import replace
from typing import Any

import numpy as np

from art_cl.certificates import BudgetCertificate, FilteredLinearModel, Region, certify
from art_cl.certificates.norm_cap import choose_cap
from art_cl.certificates.picture import region_picture
from art_cl.certificates.rows import Rows
from art_cl.data.tasks import Dataset, Task
from art_cl.defences import CertifiedClassifier, DomainAdversarialDefence
from art_cl.defences.encoder import Encoder
from art_cl.defences.map_training import MapSettings
from art_cl.defences.paper_protocol import LabelReadingMap
from art_cl.devices import find_device
from art_cl.progress import Meter, Progress, Tick, silent
from art_cl.runs.certify_spec import CertifySpec

NORM_CAPS = {"imdb": 16.0, "mnist17": 0.8, "mnist": 0.8, "svhn17": 0.8, "svhn": 0.8}
_FITTING, _MAPPING, _CERTIFYING = 1, 2, 4  # rough relative costs


class Spaces:
    """`measure` returns the figures, and leaves what else a run keeps in `classifier`, `poisons` and `exhibits`."""

    def __init__(self, spec: CertifySpec, source: Dataset, target: Dataset | None, progress: Progress) -> None:
        self._spec, self._source, self._target = spec, source, target
        self._device = find_device(spec.device)
        self._is_sound = spec.protocol == "sound"
        maps = 0 if target is None else 1 if self._is_sound else 2
        plain = 1 if target is None else 2
        self._meter = Meter(progress, (plain + 1) * _FITTING + maps * _MAPPING + (plain + maps) * _CERTIFYING)
        self.classifier: CertifiedClassifier | None = None
        self.poisons: dict[str, dict[str, np.ndarray]] = {}
        self.exhibits: dict[str, np.ndarray] = {}

    def measure(self) -> dict[str, Any]:
        spec, (task,) = self._spec, self._source.tasks
        self._meter.begin("Training on the clean rows alone", _FITTING)
        # The baseline ignores --norm-cap: a tight cap would weaken it, and flatter the defence.
        clean_only = self._fit(task, NORM_CAPS.get(spec.source))
        figures: dict[str, Any] = {"clean_only_accuracy": _accuracy(clean_only, task), "spaces": {}}
        self._meter.begin("Fitting the source space", _FITTING)
        share = spec.map_share if self._target is not None and self._is_sound else None
        same = share is None and spec.norm_cap is None
        kept = clean_only if same else self._fit(task, self._cap(spec.source), map_share=share)
        figures["spaces"]["source"] = self._certify("source", kept, task)
        if self._target is not None:
            (target,) = self._target.tasks
            self._meter.begin("Fitting the target space", _FITTING)
            figures["spaces"]["target"] = self._certify("target", self._fit(target, self._cap(spec.target)), target)
            if self._is_sound:
                kept = self._fit(
                    task,
                    self._cap(spec.target),
                    progress=self._meter.begin("Training the map", _MAPPING),
                    x_target=target.x_train,
                    y_target=target.y_train,
                    map_share=share,
                    settings=self._map_settings,
                )
                figures["spaces"]["mapped"] = self._certify("mapped", kept, task)
            else:
                shuffle = np.random.default_rng(spec.seed).permutation
                shuffled = task._replace(y_train=shuffle(task.y_train), y_test=shuffle(task.y_test))
                figures["spaces"]["mapped"] = self._as_published("mapped", task, target)
                figures["shuffled_label_control"] = self._as_published("shuffled", shuffled, target)
        if self._is_sound:
            self.classifier = CertifiedClassifier(replace(kept.pipeline, classes=self._source.classes))
        return figures

    @property
    def _map_settings(self) -> MapSettings:
        return MapSettings(steps=self._spec.map_steps or MapSettings.steps)

    def _cap(self, name: str) -> float | None:
        return self._spec.norm_cap or NORM_CAPS.get(name)

    def _fit(self, task: Task, cap: float | None, progress: Tick = silent, **options: Any) -> CertifiedClassifier:
        spec = self._spec
        shared = {name: getattr(spec, name) for name in ("percentile", "solver", "seed", "device")}
        defence = DomainAdversarialDefence(budget=max(spec.budget), norm_cap=cap, **shared, **options)
        defence.fit(task.x_train, task.y_train, progress)
        return defence()

    def _certify(self, name: str, classifier: CertifiedClassifier, task: Task) -> dict[str, Any]:
        return self._space(name, classifier.pipeline.model, classifier.pipeline.features(task.x_test), task.y_test)

    def _as_published(self, name: str, task: Task, target: Task) -> dict[str, Any]:
        spec, encoder, y = self._spec, Encoder.fit(task.x_train), task.y_train
        rows, tick = encoder(task.x_train), self._meter.begin(f"Training the {name} space's generators", _MAPPING)
        reader = LabelReadingMap(rows, y, encoder.shape, target[:2], self._map_settings, spec.seed, self._device, tick)
        mapped = reader(rows, y)
        cap = self._cap(spec.target) or choose_cap(mapped, y, len(self._source.classes), spec.seed)
        model = FilteredLinearModel.fit(
            mapped, y, Region.fit(mapped, y, spec.percentile), cap, max(spec.budget), spec.solver
        )
        return self._space(name, model, reader(encoder(task.x_test), task.y_test), task.y_test)

    def _space(self, name: str, model: FilteredLinearModel, x_test: Rows, y_test: np.ndarray) -> dict[str, Any]:
        spec, tick = self._spec, self._meter.begin(f"Bounding the {name} space", _CERTIFYING)
        test_rows = spec.test_rows if self._is_sound else 0
        found = certify(
            model, x_test, y_test, spec.budget, test_rows=test_rows, seed=spec.seed, device=self._device, tick=tick
        )
        self.exhibits |= {f"{name}_{key}": array for key, array in region_picture(model.region, x_test, y_test).items()}
        for one in found.budgets:
            self.poisons[f"{name}-budget{one.budget:g}"] = dict(zip(("x", "y", "copies"), one.poison, strict=True))
        return {
            "norm_cap": model.cap,
            "features": model.x.shape[1],
            "clean_rows": len(model.y),
            "test_rows": len(y_test),
            "certified_rows": len(found.sample),
            "clean_loss": found.clean_loss,
            "test_accuracy": found.test_accuracy,
            "honest_acceptance": found.honest_acceptance,
            "budgets": [_figures(one) for one in found.budgets],
        }


def _figures(found: BudgetCertificate) -> dict[str, Any]:
    listed = {name: value for name, value in vars(found).items() if name not in ("poison", "certified")}
    interval = found.certified_interval
    return listed | {
        "vacuous": found.vacuous,
        "certified_accuracy": found.certified_accuracy,
        "certified_interval": interval and list(interval),
    }


def _accuracy(classifier: CertifiedClassifier, task: Task) -> float:
    return float(np.mean(classifier.predict(task.x_test).argmax(axis=1) == task.y_test))
