"""Bounds on what poison can do to a linear model behind a sphere-and-slab filter. Arrays in, numbers out.

After Steinhardt, Koh and Liang, "Certified Defenses for Data Poisoning Attacks" (2017), the fixed-defence case.
"""

from art_cl.certificates.linear.certificate import BudgetCertificate, Certificate, certify
from art_cl.certificates.linear.model import FilteredLinearModel, Intake
from art_cl.certificates.linear.region import Region

__all__ = ["BudgetCertificate", "Certificate", "FilteredLinearModel", "Intake", "Region", "certify"]
