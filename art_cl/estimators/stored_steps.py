"""ART's preprocessors and postprocessors in a file: by the name of their class and their settings, never as code."""

import copy
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from art.defences import postprocessor, preprocessor
from art.preprocessing import standardisation_mean_std

_ARTS = {
    name: kind
    for module in (preprocessor, postprocessor, standardisation_mean_std)
    for name, kind in vars(module).items()
    if isinstance(kind, type)
}


def described(step: Any) -> tuple[str, dict[str, Any]]:
    values = {name: getattr(step, name, None) for name in step.params}
    storable = Number | str | tuple | list | np.ndarray
    return type(step).__name__, {name: value for name, value in values.items() if isinstance(value, storable)}


def rebuilt(kind: str, settings: dict[str, Any], at_hand: Sequence[Any]) -> Any:
    """A copy of the step at hand that fits, or else a new one. A user's own class must be at hand."""
    alike = [step for step in at_hand if type(step).__name__ == kind and step.apply_predict]
    for step in alike:
        if all(np.array_equal(getattr(step, name), value) for name, value in settings.items()):
            return copy.deepcopy(step)
    return (type(alike[0]) if alike else _ARTS[kind])(**settings)
