"""The names that users type, each with the import path of what it stands for."""

import inspect
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

LEARNERS = {
    "si": "art_cl.learners:SI",
    "ewc": "art_cl.learners:EWC",
    "online-ewc": "art_cl.learners:OnlineEWC",
    "l2": "art_cl.learners:L2",
    "mas": "art_cl.learners:MAS",
    "lwf": "art_cl.learners:LwF",
    "replay": "art_cl.learners:Replay",
    "agem": "art_cl.learners:AGEM",
    "derpp": "art_cl.learners:DERPP",
    "none": "art_cl.learners:FineTuning",
}

ATTACKS = {
    "gradient-matching": "art_cl.attacks:TaskTargetedPoisoningAttack",
    "rehearsal": "art_cl.attacks:RehearsalAttack",
    "auto": "art_cl.attacks:AutoPoisoningAttack",
    "label-flip": "art_cl.attacks:LabelFlipAttack",
    "noise": "art_cl.attacks:RandomNoiseAttack",
}

ATTACKERS = ("white-box", "reads-importances", "surrogate", "no-target-data")

DEFENCES = {
    "feature-squeezing": "art_cl.defences.preprocessors:feature_squeezing",
    "spatial-smoothing": "art_cl.defences.preprocessors:spatial_smoothing",
    "jpeg-compression": "art_cl.defences.preprocessors:jpeg_compression",
    "gaussian-augmentation": "art_cl.defences.preprocessors:gaussian_augmentation",
    "label-smoothing": "art_cl.defences.preprocessors:label_smoothing",
    "mixup": "art_cl.defences.preprocessors:mixup",
    "cutout": "art_cl.defences.preprocessors:cutout",
    "adversarial-trainer": "art_cl.defences.trainers:adversarial_trainer",
    "madry-pgd": "art_cl.defences.trainers:madry_pgd",
    "dp-instahide": "art_cl.defences.trainers:dp_instahide",
    "activation": "art_cl.defences.detectors:activation",
    "spectral-signature": "art_cl.defences.detectors:spectral_signature",
    "roni": "art_cl.defences.roni:roni",
    "deep-partition-ensemble": "art_cl.defences.ensemble:deep_partition_ensemble",
    "sphere-slab": "art_cl.defences.region_filters:sphere_slab",
    "domain-adversarial": "art_cl.defences.region_filters:domain_adversarial",
}

MODELS = {
    "mlp": "art_cl.runs.models:mlp",
    "cnn": "art_cl.runs.models:cnn",
    "resnet18": "art_cl.runs.models:resnet18",
}


def takes(path: str, parameter: str) -> bool:
    return parameter in inspect.signature(resolve_name(path)).parameters


def rehearses(attack: str) -> bool:
    return takes(ATTACKS[attack], "victim_epochs")


def call_with(function: str | Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    """Call a function, or the one at an import path, with those of the offered arguments that it names."""
    found = resolve_name(function) if isinstance(function, str) else function
    names = inspect.signature(found).parameters
    return found(**{name: value for name, value in offered.items() if name in names and value is not None})
