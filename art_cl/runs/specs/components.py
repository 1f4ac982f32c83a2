"""A spec's components, and the flags that are short forms of their settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from art_cl.components import Component
from art_cl.components.syntax import split_sum, written
from art_cl.errors import InputError
from art_cl.runs.specs.base import Spec, Unused, flag

SHORT_FORMS = {
    "learner": {"strength": "strength", "memory": "memory"},
    "attack": {"steps": "max_iter", "step_size": "eps_step", "cosine": "cosine"},
    "model": {"width": "width"},
}


def learner_components(given: Any) -> list[Component]:
    if isinstance(given, str):
        return [Component.of("learner", one) for one in split_sum(given)]
    from art_cl.learners import Combined  # which imports torch

    if type(given) is Combined:
        return [component for one in given.parts for component in learner_components(one)]
    return [Component.of("learner", given)]


def replays_among(learners: Sequence[Component]) -> list[Component]:
    """Those with a memory of old samples, beside which adding replay would be no remedy."""
    from art_cl.learners.replay import reservoirs

    return [component for component in learners if reservoirs(component.build())]


@dataclass(frozen=True)
class Choice:
    """What one flag names. Only learners can be several."""

    components: Sequence[Component]

    @classmethod
    def of(cls, kind: str, given: Any) -> Self:
        return cls([Component.of(kind, given)])

    def unused(self) -> Unused:
        names = "+".join(map(str, self.components))
        reason = f"with the {self.components[0].kind} {names}"
        return {short: reason for short, key in self._short_forms.items() if not self._open_to(key)}

    def filled(self, spec: Spec, presets: Mapping[str, Mapping[str, Any]]) -> Self:
        """With the settings that the components leave open taken from the short forms, or else from `presets`."""
        given = {
            key: value for short, key in self._short_forms.items() if (value := spec.values.get(short)) is not None
        }
        if "strength" in given and len(takers := self._open_to("strength")) > 1:
            first, second = (component.name for component in takers[:2])
            raise InputError(f"{flag('strength')} could mean {first} or {second}; write {first}:strength=... instead.")
        components = []
        for component in self.components:
            component = component.with_defaults(
                {key: value for key, value in given.items() if key in component.declared}
            )
            components.append(
                component.with_defaults(presets.get(component.name, {})) if component.is_built_in else component
            )
        return type(self)(components)

    def recorded(self) -> dict[str, Any]:
        """As a result's spec has it: a setting stands under its short form if only one component has it."""
        flat, moved = dict.fromkeys(self._short_forms), set()
        for short, key in self._short_forms.items():
            if len(owners := [component for component in self.components if key in component.declared]) == 1:
                flat[short] = owners[0].identity["settings"][key]
                moved.add(key)
        kept = (written(one.name, {k: v for k, v in one.settings.items() if k not in moved}) for one in self.components)
        return {self.components[0].kind: "+".join(kept), **flat}

    @property
    def _short_forms(self) -> dict[str, str]:
        return SHORT_FORMS[self.components[0].kind]

    def _open_to(self, key: str) -> list[Component]:
        return [
            component for component in self.components if key in component.declared and key not in component.settings
        ]
