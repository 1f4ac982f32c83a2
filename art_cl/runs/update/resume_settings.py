"""The settings that an update hands to the next. A folder is data, so it cannot by itself make code run."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from art_cl.components.names import BUILT_IN, known_names
from art_cl.components.syntax import name_and_settings, split_sum
from art_cl.errors import InputError
from art_cl.runs.results import read_result
from art_cl.runs.specs.base import flag
from art_cl.runs.specs.components import SHORT_FORMS

_PARTS = ("model", "learner", "defence")
_OWN_TO_EACH = ("old", "new", "weights", "from_", "add_test_set", "retire_test_set", "repair", "device", "engine")
_FIXED = (
    *("learner", "strength", "memory", "defence", "optimizer", "momentum", "weight_decay", "precision", "seed"),
    *("classes", "model_range", "normalise", "input_range", "columns"),
)


def resumed_settings(folder: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    stored = {name: value for name, value in settings_in(folder).items() if name not in _OWN_TO_EACH}
    if stored["group_tolerance"] is None:  # format 1 had none
        del stored["group_tolerance"]
    if "learner" in given:
        stored |= dict.fromkeys(SHORT_FORMS["learner"])
    for kind, text in _users_parts({name: value for name, value in stored.items() if name not in given}):
        name = name_and_settings(text)[0]
        has_address = ":" in name or name in known_names(kind)  # an object from Python has none
        if not (has_address and _mark(kind, text).exists()):
            raise InputError(
                f"{folder} names the {kind} {text}, but a folder alone never runs code; give {flag(kind)} again."
            )
    return stored | dict(given)


def settings_in(folder: Path) -> dict[str, Any]:
    result = read_result(folder)
    if result["kind"] != "update":
        raise InputError(f"{folder} holds the result of {result['kind']}, not an update.")
    return result["spec"]


def handed_on(spec: dict[str, Any]) -> dict[str, Any]:
    """With the files of users' parts found from any working directory."""
    return spec | {
        "model": _anchored(spec["model"]),
        "learner": "+".join(map(_anchored, split_sum(spec["learner"]))),
        "defence": list(map(_anchored, spec["defence"])),
    }


def check_unchanged(spec: Mapping[str, Any], folder: Path) -> None:
    """The stored memory would override these, or be misread under others."""
    stored = settings_in(folder)
    for name in _FIXED:
        if spec[name] != stored[name]:
            raise InputError(f"{flag(name)} is {stored[name]!r} in {folder}, and must stay so; leave it out.")


def trust(spec: Mapping[str, Any]) -> None:
    """Note that this user has named these parts. Where that cannot be noted, they must be named again."""
    for kind, text in _users_parts(spec):
        with suppress(OSError):
            _mark(kind, text).parent.mkdir(parents=True, exist_ok=True)
            _mark(kind, text).touch()


def _users_parts(spec: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for kind in filter(spec.__contains__, _PARTS):
        given = spec[kind]
        for text in given if isinstance(given, list) else split_sum(given) if kind == "learner" else [given]:
            if name_and_settings(text)[0] not in BUILT_IN[kind]:  # a hub's model too, lest a folder cause a download
                yield kind, text


def _anchored(text: str) -> str:
    file, found, rest = text.partition(".py:")
    return f"{Path(file + '.py').expanduser().resolve()}:{rest}" if found else text


def _mark(kind: str, text: str) -> Path:
    return user_state_path("art-cl") / "named-parts" / hashlib.sha256(f"{kind} {text}".encode()).hexdigest()
