"""Backdoors: triggers, the attack that plants them, and ART's own attacks under the same controls."""
