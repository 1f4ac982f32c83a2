"""`NAME:key=value,...` to a defence."""

import inspect
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from art_cl.errors import InputError, check_name
from art_cl.runs.names import DEFENCES

if TYPE_CHECKING:
    from art_cl.data.tasks import Dataset
    from art_cl.defences.stages import Stage
    from art_cl.runs.attack_spec import AttackSpec

_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}


def split_defence(text: str) -> tuple[str, dict[str, str]]:
    """The name, which is checked, and the settings as typed."""
    name, _, listed = (part.strip() for part in text.lower().partition(":"))
    check_name("defence", name, DEFENCES)
    pairs = [item.partition("=") for item in listed.split(",") if item.strip()]
    if not all(key.strip() and value.strip() for key, _, value in pairs):
        raise InputError(f"The defence {text!r} must be written NAME:key=value,key=value.")
    return name, {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}


def spelled_out(text: str) -> str:
    """The same defence with every setting named, so that a result says all that was run."""
    name, settings = _settings(text)
    return f"{name}:" + ",".join(f"{key}={str(value).lower()}" for key, value in settings.items())


def build_stages(spec: "AttackSpec", data: "Dataset") -> list["Stage"]:
    from art_cl.defences.stages import Partition, Site, Trainer

    site, stages = Site(data.input_shape, len(data.classes), spec.device), []
    for name, settings in map(_settings, spec.defence):
        try:
            stages.append(resolve_name(DEFENCES[name])(site, **settings))
        except ValueError as error:
            raise InputError(f"The defence {name} cannot be used: {str(error).rstrip('.')}.") from error
    for kind in (Trainer, Partition):
        if sum(isinstance(stage, kind) for stage in stages) > 1:
            raise InputError(f"Only one {kind.__name__.lower()} can be among the defences.")
    return stages


def _settings(text: str) -> tuple[str, dict[str, Any]]:
    name, typed = split_defence(text)
    _, *parameters = inspect.signature(resolve_name(DEFENCES[name])).parameters.values()
    settings = {parameter.name: parameter.default for parameter in parameters}
    for key, value in typed.items():
        check_name(f"setting of {name}", key, settings)
        kind = type(settings[key])
        try:
            settings[key] = {"true": True, "false": False}[value] if kind is bool else kind(value)
        except (KeyError, ValueError):
            raise InputError(f"The setting {key} of {name} must be {_KINDS[kind]}, not {value!r}.") from None
    return name, settings
