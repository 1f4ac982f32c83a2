"""A spec's parts, and the flags that are short forms of their settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from art_cl.components import Part
from art_cl.components.names import HUBS
from art_cl.components.syntax import split_sum, written
from art_cl.errors import InputError
from art_cl.runs.settings import Idle, Spec, flag

if TYPE_CHECKING:
    from art_cl.models.hubs import Source

SHORT_FORMS = {
    "learner": {"strength": "strength", "memory": "memory"},
    "attack": {"steps": "max_iter", "step_size": "eps_step", "cosine": "cosine"},
    "model": {"width": "width"},
}


def learner_parts(given: Any) -> list[Part]:
    from art_cl.learners import Combined

    if isinstance(given, str):
        return [Part.of("learner", one) for one in split_sum(given)]
    if type(given) is Combined:
        return [part for one in given.parts for part in learner_parts(one)]
    return [Part.of("learner", given)]


def keep_rows(learners: Sequence[Part]) -> bool:
    """Whether any of them has a memory of old rows, so that adding replay would be no remedy."""
    from art_cl.learners.replay import reservoirs

    return any(reservoirs(part.build()) for part in learners)


def model_part(given: Any) -> Part:
    return Part.of("model", given)


def hub_source(model: Any) -> "Source | None":
    """The pretrained network that a spec's model names, if it names one whose weights it uses."""
    if not (isinstance(model, str) and model.partition(":")[0] in HUBS):
        return None
    from art_cl.models.hubs import source_of

    part = model_part(model)
    part.check_complete()
    return None if part.values["whole"] else source_of(part.name, part.settings["name"])


@dataclass(frozen=True)
class Choice:
    """What one flag names. Only learners can be several."""

    parts: Sequence[Part]

    def idle(self) -> Idle:
        names = "+".join(map(str, self.parts))
        reason = f"with the {self.parts[0].kind} {names}"
        return {short: reason for short, key in self._short_forms.items() if not self._open_to(key)}

    def filled(self, spec: Spec, presets: Mapping[str, Mapping[str, Any]]) -> Self:
        """With the settings that the parts leave open taken from the short forms, or else from `presets`."""
        given = {
            key: value for short, key in self._short_forms.items() if (value := spec.values.get(short)) is not None
        }
        if "strength" in given and len(takers := self._open_to("strength")) > 1:
            first, second = (part.name for part in takers[:2])
            raise InputError(f"{flag('strength')} could mean {first} or {second}; write {first}:strength=... instead.")
        parts = []
        for part in self.parts:
            part = part.with_defaults({key: value for key, value in given.items() if key in part.declared})
            parts.append(part.with_defaults(presets.get(part.name, {})) if part.is_built_in else part)
        return type(self)(parts)

    def recorded(self) -> dict[str, Any]:
        """As a result's spec has it: a setting stands under its short form if only one part has it."""
        flat, moved = dict.fromkeys(self._short_forms), set()
        for short, key in self._short_forms.items():
            if len(owners := [part for part in self.parts if key in part.declared]) == 1:
                flat[short] = owners[0].identity["settings"][key]
                moved.add(key)
        kept = (written(one.name, {k: v for k, v in one.settings.items() if k not in moved}) for one in self.parts)
        return {self.parts[0].kind: "+".join(kept), **flat}

    @property
    def _short_forms(self) -> dict[str, str]:
        return SHORT_FORMS[self.parts[0].kind]

    def _open_to(self, key: str) -> list[Part]:
        return [part for part in self.parts if key in part.declared and key not in part.settings]
