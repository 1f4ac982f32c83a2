"""The seal, the certified domain-adversarial defence, and the ways in which a defence takes part in learning a task."""

from art_cl.defences.domain_adversarial.certified_classifier import CertifiedClassifier
from art_cl.defences.domain_adversarial.defence import DomainAdversarialDefence
from art_cl.defences.filters.sphere_slab import SphereSlabFilter
from art_cl.defences.filters.trigger import TriggerFilter
from art_cl.defences.kinds import Filter, InputSpec, Suspects, Trainer
from art_cl.defences.seal.classifier import SealedClassifier

__all__ = [
    "CertifiedClassifier",
    "DomainAdversarialDefence",
    "Filter",
    "InputSpec",
    "SealedClassifier",
    "SphereSlabFilter",
    "Suspects",
    "Trainer",
    "TriggerFilter",
]
