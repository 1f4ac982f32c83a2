"""The one way to write a component: NAME, file.py:Object or module:Object, then optionally :key=value,..."""

import re
from collections.abc import Mapping

from art_cl.components.names import BUILT_IN, HUBS, known_names
from art_cl.errors import InputError, check_name

_KEY = r"\s*[A-Za-z_][\w-]*\s*="


def name_and_settings(text: str) -> list[str]:
    """Both as typed; the second only if there are any."""
    return re.split(rf":(?={_KEY})", text.strip().removesuffix(":"), maxsplit=1)


def split_component(kind: str, text: str) -> tuple[str, dict[str, str]]:
    """The name or address, and the settings as typed. A name is checked; nothing is imported."""
    name, *listed = name_and_settings(text)
    first, colon, _ = (piece.strip() for piece in name.lower().partition(":"))
    pairs = [item.partition("=") for rest in listed for item in re.split(rf",(?={_KEY})", rest.rstrip(", "))]
    settings = {key.strip().lower().replace("-", "_"): value.strip() for key, _, value in pairs}
    if kind == "model" and first in HUBS:
        return first, ({"name": name.partition(":")[2].strip()} if colon else {}) | settings
    if (colon and first in BUILT_IN[kind] and name.partition(":")[2].islower()) or not all(settings.values()):
        raise InputError(f"The {kind} {text!r} must be written NAME:key=value,key=value.")
    if len(settings) < len(pairs):
        raise InputError(f"The {kind} {text!r} gives a setting twice.")
    if colon:
        return name.strip(), settings
    if first.endswith(".py"):
        raise InputError(f"Say which object of {name} is the {kind}, as in {name}:Name.")
    if first not in BUILT_IN[kind]:
        check_name(kind, first, known_names(kind))
    is_a_word = {key: first in BUILT_IN[kind] and re.fullmatch(r"[\w.+-]+", value) for key, value in settings.items()}
    return first, {key: value.lower() if is_a_word[key] else value for key, value in settings.items()}


def split_sum(text: str) -> list[str]:
    """The learners of `ewc+replay`. The plus of 1e+3, or in the name of a folder, joins none."""
    pieces = re.split(r"(?<!\de)\+", text)
    learners = pieces[:1]
    for piece in pieces[1:]:
        is_unfinished_path = re.search(r"[/\\]", learners[-1]) and ".py:" not in learners[-1]
        learners[-1:] = [f"{learners[-1]}+{piece}"] if is_unfinished_path else [learners[-1], piece]
    return learners


def written(name: str, settings: Mapping[str, object]) -> str:
    if name in HUBS and "name" in settings:
        name, settings = f"{name}:{settings['name']}", {key: one for key, one in settings.items() if key != "name"}
    pairs = (
        f"{key}={str(value).lower() if isinstance(value, bool | None) else value}" for key, value in settings.items()
    )
    return f"{name}:{','.join(pairs)}" if settings else name
