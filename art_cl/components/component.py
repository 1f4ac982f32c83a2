"""A learner, attack, defence or model with its settings."""

import copy
import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from art_cl.components.names import BUILT_IN, SUPPLIED, known_names
from art_cl.components.settings import REQUIRED, Setting, arguments_of
from art_cl.components.syntax import split_component, written
from art_cl.components.users_code import Code, fingerprint_of
from art_cl.errors import InputError, RunError, check_name

_MODEL_ARGUMENTS = 2  # the shape of a sample and the number of classes, under any names
_OF_A_LIBRARYS_MODEL = ("weights", "pretrained", "num_classes")  # as the first argument of torchvision's or timm's


@dataclass(frozen=True)
class Component:
    """`source` is a user's `Code`, or the class, function or ready object itself."""

    kind: str
    name: str
    source: Any
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, kind: str, given: Any) -> Self:
        """From text, a class or function, a `functools.partial` of one, or a ready object."""
        if not isinstance(given, str):
            source, settings = (given.func, given.keywords) if isinstance(given, partial) else (given, {})
            component = cls(kind, getattr(source, "__name__", type(source).__name__), source)
            return component._under_its_built_in_name().with_settings(settings)
        name, typed = split_component(kind, given)
        if name in BUILT_IN[kind]:
            return cls(kind, name, resolve_name(BUILT_IN[kind][name])).with_settings(typed)
        with _blamed(f"The {kind} {name} cannot be loaded"):
            code = Code.find(known_names(kind).get(name, name))
            code.load()
        return cls(kind, name, code)._under_its_built_in_name().with_settings(typed)

    @property
    def maker(self) -> Any:
        return self.source.load() if isinstance(self.source, Code) else self.source

    @property
    def is_ready_made(self) -> bool:
        return not (inspect.isclass(self.maker) or inspect.isroutine(self.maker) or isinstance(self.maker, partial))

    @property
    def is_built_in(self) -> bool:
        return self.name in BUILT_IN[self.kind] and self.source is resolve_name(BUILT_IN[self.kind][self.name])

    @property
    def declared(self) -> dict[str, Setting]:
        """The settings that it takes."""
        arguments = list(self._arguments.items())[_MODEL_ARGUMENTS * self._takes_shape_and_classes :]
        return {name: setting for name, setting in arguments if name not in SUPPLIED[self.kind]}

    @property
    def values(self) -> dict[str, Any]:
        """Every setting, given or not."""
        return {name: self.settings.get(name, setting.default) for name, setting in self.declared.items()}

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.maker) or "").partition("\n")[0]

    def __str__(self) -> str:
        return written(self.name, self.settings)

    def with_settings(self, given: Mapping[str, Any]) -> Self:
        declared, checked = self.declared, {}
        for typed, value in given.items():
            key = next((name for name in self._arguments if name.lower() == typed.lower()), typed)
            if key in self._arguments and key not in declared:
                raise InputError(f"The run itself gives {self.name} its {key}, so that cannot be set here.")
            if not declared:
                raise InputError(f"The {self.kind} {self.name} takes no settings.")
            check_name(f"setting of {self.name}", key, declared)
            checked[key] = declared[key].checked(value, f"The setting {key} of {self.name}")
        return replace(self, settings=self.settings | checked)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        return self.with_settings({key: value for key, value in defaults.items() if key not in self.settings})

    def described(self) -> str:
        """Its settings with their defaults, as they would be typed."""
        shown = {name: "..." if value is REQUIRED else value for name, value in self.values.items()}
        return written("", shown).removeprefix(":")

    def check_complete(self) -> None:
        if lacking := [name for name, value in self.values.items() if value is REQUIRED]:
            raise InputError(
                f"The {self.kind} {self.name} needs the setting {lacking[0]}: {self.name}:{lacking[0]}=..."
            )

    def build(self, *arguments: Any, **supplied: Any) -> Any:
        """A new one, given those of `supplied` that it names."""
        self.check_complete()
        if self.is_ready_made:
            return copy.deepcopy(self.maker)
        named = {name: value for name, value in supplied.items() if name in self._arguments}
        neighbours = self.source.importable() if isinstance(self.source, Code) else nullcontext()
        with neighbours, self.blamed():
            return self.maker(*arguments, **named, **copy.deepcopy(self.settings))

    def build_model(self, input_shape: tuple[int, ...], nb_classes: int) -> Any:
        if self._takes_shape_and_classes:
            return self.build(input_shape, nb_classes)
        takes_any = not self.is_ready_made and inspect.getfullargspec(self.maker).varkw is not None
        classes = {"num_classes": nb_classes} if takes_any or "num_classes" in self._arguments else {}
        return replace(self, settings=self.settings | classes).build(input_shape=input_shape, nb_classes=nb_classes)

    def blamed(self) -> AbstractContextManager[None]:
        """Turns a failure of its code into one sentence."""
        return _blamed(f"The {self.kind} {self.name} cannot be used")

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Equal for components that do the same. art-cl's own code is accounted for elsewhere."""
        values = {name: _plain(value) for name, value in self.values.items()}
        if isinstance(self.source, Code):
            return {"name": self.source.address.rpartition(":")[2], "settings": values, "code": self.source.fingerprint}
        if self.is_built_in:
            return {"name": self.name, "settings": values}
        return {"name": self.name, "settings": values, "code": _file_sum(self.source), "object": _plain(self.source)}

    @property
    def _arguments(self) -> dict[str, Setting]:
        return {} if self.is_ready_made else arguments_of(self.maker)

    @property
    def _takes_shape_and_classes(self) -> bool:
        """Whether it is a factory of art-cl's kind. Given those, a library's own would take the shape for weights."""
        if self.kind != "model" or self.is_ready_made or next(iter(self._arguments), "") in _OF_A_LIBRARYS_MODEL:
            return False
        try:
            inspect.signature(self.maker).bind_partial(*range(_MODEL_ARGUMENTS))
        except TypeError:
            return False
        return True

    def _under_its_built_in_name(self) -> Self:
        """So that `EWC(500)` and `ewc:strength=500` are one run, with the same presets."""
        maker = type(self.maker) if self.is_ready_made else self.maker
        if not getattr(maker, "__module__", "").startswith("art_cl."):
            return self
        for name, path in BUILT_IN[self.kind].items():
            if path.endswith(f":{maker.__name__}") and resolve_name(path) is maker:
                named = type(self)(self.kind, name, maker)
                return named.with_attributes_of(self.maker) if self.is_ready_made else named
        return self

    def with_attributes_of(self, instance: object) -> Self:
        return self.with_settings({name: getattr(instance, name) for name in self.declared if hasattr(instance, name)})


@contextmanager
def _blamed(failure: str) -> Iterator[None]:
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{failure}: {cause.rstrip('.')}.") from error


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):  # JSON has none of these
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    import cloudpickle
    import joblib

    return joblib.hash(cloudpickle.dumps(value))


def _file_sum(source: Any) -> str:
    """A pickle names an importable class or function, and leaves out its code."""
    module = inspect.getmodule(source if inspect.isclass(source) or inspect.isroutine(source) else type(source))
    file = Path(getattr(module, "__file__", None) or "")
    return fingerprint_of(file, file.parent) if file.is_file() else ""
