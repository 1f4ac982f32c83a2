"""A component's settings are its constructor's arguments, with their types and defaults."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from art_cl.components.values import coerced, literal

REQUIRED = inspect.Parameter.empty


class Setting(NamedTuple):
    kind: Any
    default: Any

    def checked(self, value: Any, name: str) -> Any:
        if isinstance(value, str) and self.kind is not str:
            value = literal(value)
        return coerced(self.kind, value, name)


def arguments_of(maker: Callable[..., Any]) -> dict[str, Setting]:
    """A class that takes `**kwargs` also takes its parent's."""
    named = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    scope = getattr(inspect.unwrap(maker.__init__ if inspect.isclass(maker) else maker), "__globals__", {})
    parameters = inspect.signature(maker).parameters.values()
    arguments = {one.name: Setting(_kind(one, scope), one.default) for one in parameters if one.kind in named}
    if inspect.isclass(maker) and any(one.kind is one.VAR_KEYWORD for one in parameters):
        passed_on = [parent for parent in maker.__mro__[:-1] if "__init__" in vars(parent)][1:2]
        for parent in passed_on:
            arguments |= {name: one for name, one in arguments_of(parent).items() if name not in arguments}
    return arguments


def _kind(parameter: inspect.Parameter, scope: dict[str, Any]) -> Any:
    """The annotation, or else what the default shows. ART's often name types that exist only for type checkers."""
    annotation = parameter.annotation
    if isinstance(annotation, str):
        with suppress(NameError, TypeError, AttributeError):
            annotation = eval(annotation, scope)
    if annotation is not REQUIRED and not isinstance(annotation, str):
        return annotation
    return {bool: bool, str: str, int: int | float, float: float}.get(type(parameter.default), Any)
