"""The certified domain-adversarial defence, and ART's own defences fitted to a sequence of tasks."""

from art_cl.defences.certified_classifier import CertifiedClassifier
from art_cl.defences.domain_adversarial import DomainAdversarialDefence
from art_cl.defences.sphere_slab import SphereSlabFilter

__all__ = ["CertifiedClassifier", "DomainAdversarialDefence", "SphereSlabFilter"]
