"""Poisoning attacks, defences and certificates for continual learners, as a plug-in for ART."""
