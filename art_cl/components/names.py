"""The names that users type, each with the import path of what it stands for."""

from functools import cache
from importlib.metadata import entry_points

BUILT_IN = {
    "learner": {
        "si": "art_cl.learners:SI",
        "ewc": "art_cl.learners:EWC",
        "online-ewc": "art_cl.learners:OnlineEWC",
        "l2": "art_cl.learners:L2",
        "mas": "art_cl.learners:MAS",
        "lwf": "art_cl.learners:LwF",
        "replay": "art_cl.learners:Replay",
        "agem": "art_cl.learners:AGEM",
        "derpp": "art_cl.learners:DERPP",
        "ridge": "art_cl.learners:Ridge",
        "prototypes": "art_cl.learners:Prototypes",
        "knn": "art_cl.learners:KNN",
        "kth-neighbour": "art_cl.learners:KthNeighbour",
        "none": "art_cl.learners:FineTuning",
    },
    "attack": {
        "gradient-matching": "art_cl.attacks:TaskTargetedPoisoningAttack",
        "lookahead": "art_cl.attacks:LookaheadAttack",
        "auto": "art_cl.attacks:AutoPoisoningAttack",
        "pacol": "art_cl.attacks:PacolAttack",
        "brainwash": "art_cl.attacks:BrainWashAttack",
        "label-flip": "art_cl.attacks:LabelFlipAttack",
        "backdoor": "art_cl.attacks:BackdoorAttack",
        "art-clean-label": "art_cl.attacks.backdoors.of_art:ArtCleanLabelBackdoor",
        "sleeper-agent": "art_cl.attacks.backdoors.of_art:SleeperAgent",
        "noise": "art_cl.attacks:RandomNoiseAttack",
    },
    "defence": {
        "seal": "art_cl.defences.seal.seals:sealing",
        "feature-squeezing": "art_cl.defences.preprocessors:feature_squeezing",
        "spatial-smoothing": "art_cl.defences.preprocessors:spatial_smoothing",
        "jpeg-compression": "art_cl.defences.preprocessors:jpeg_compression",
        "gaussian-augmentation": "art_cl.defences.preprocessors:gaussian_augmentation",
        "label-smoothing": "art_cl.defences.preprocessors:label_smoothing",
        "mixup": "art_cl.defences.preprocessors:mixup",
        "cutout": "art_cl.defences.preprocessors:cutout",
        "adversarial-trainer": "art_cl.defences.trainers:FastGradientTraining",
        "madry-pgd": "art_cl.defences.trainers:MadryTraining",
        "dp-instahide": "art_cl.defences.trainers:InstaHideTraining",
        "activation": "art_cl.defences.filters.detectors:ActivationClustering",
        "spectral-signature": "art_cl.defences.filters.detectors:SpectralSignature",
        "trigger-filter": "art_cl.defences.filters.trigger:TriggerSearch",
        "roni": "art_cl.defences.filters.roni:RejectOnNegativeImpact",
        "deep-partition-ensemble": "art_cl.defences.ensemble:Partition",
        "sphere-slab": "art_cl.defences.filters.regions:SphereSlab",
        "domain-adversarial": "art_cl.defences.filters.regions:MappedSphereSlab",
    },
    "model": {
        "mlp": "art_cl.models:mlp",
        "cnn": "art_cl.models:cnn",
        "resnet18": "art_cl.models:resnet18",
        "slim-resnet18": "art_cl.models:slim_resnet18",
        "linear": "art_cl.models:linear",
        "fixed": "art_cl.models:fixed",
        "hf": "art_cl.models:hf",
        "timm": "art_cl.models:timm",
    },
}
HUBS = ("hf", "timm")
"""Models that are written `hf:NAME`, which is short for `hf:name=NAME`."""
KINDS = tuple(BUILT_IN)
USAGE = "A component is NAME, file.py:Object or module:Object, then optionally :key=value,key=value."

SUPPLIED = {
    "learner": (),
    "attack": (
        *("classifier", "estimator", "x_target", "y_target", "percent_poison", "eps", "epsilon", "seed", "rows"),
        *("clip_values", "precision", "victim_batch_size", "victim_epochs", "read_importances", "verbose"),
        *("class_names", "encode"),
    ),
    "defence": (
        *("input_spec", "clip_values", "channels_first", "nb_classes", "num_classes", "device_type", "verbose"),
        *("classifier", "proxy_classifier", "attack", "attacks", "batch_size", "nb_epochs"),
        *("x_train", "y_train", "x_val", "y_val"),
    ),
    "model": ("input_shape", "nb_classes", "num_classes"),
}
"""The arguments that a run gives to any component that names them, under ART's usual names. The others are settings."""


@cache
def known_names(kind: str) -> dict[str, str]:
    """The built-in names, and those that installed packages add in the entry point group `art_cl.<kind>s`."""
    added = {point.name.lower(): point.value for point in entry_points(group=f"art_cl.{kind}s")}
    return BUILT_IN[kind] | {name: path for name, path in added.items() if name not in BUILT_IN[kind]}
