"""The seal, the certified domain-adversarial defence, and the ways in which a defence takes part in learning a task."""

from art_cl.defences.certified_classifier import CertifiedClassifier
from art_cl.defences.domain_adversarial import DomainAdversarialDefence
from art_cl.defences.kinds import Filter, Site, Suspects, Trainer
from art_cl.defences.seal import SealedClassifier
from art_cl.defences.sphere_slab import SphereSlabFilter

__all__ = [
    "CertifiedClassifier",
    "DomainAdversarialDefence",
    "Filter",
    "SealedClassifier",
    "Site",
    "SphereSlabFilter",
    "Suspects",
    "Trainer",
]
