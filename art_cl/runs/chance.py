"""When a task is lost without any attack, poison has nothing to take, and its small effect means nothing."""

from collections.abc import Mapping
from typing import Any

_NEAR = 0.1  # of the way from chance to a perfect score


def at_chance(arms: Mapping[str, Any], chance: float) -> list[str]:
    """The unpoisoned arms whose accuracy on the target is at or near `chance`."""
    clean = (name for name in ("clean", "defended-clean") if name in arms)
    return [name for name in clean if arms[name]["target"]["mean"] <= chance + _NEAR * (1 - chance)]
