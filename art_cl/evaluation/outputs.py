"""Whatever a model returned, to the names of the classes that it answered."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from art_cl.data.labels import distinct, indices_of, spelling
from art_cl.data.readers import some
from art_cl.errors import InputError

_UNNAMED = re.compile(r"label_(\d+)", re.IGNORECASE)  # as transformers calls outputs that have no names


class Outputs(NamedTuple):
    """One value a sample: the place of the best of `width` scores; or, with no width, a label or a single score."""

    values: np.ndarray
    width: int | None = None

    @classmethod
    def of(cls, returned: Any, nb_samples: int, model: str) -> Self:
        """From scores, labels, or the dictionaries of a transformers pipeline."""
        if isinstance(returned, list) and returned and isinstance(returned[0], Mapping | list):
            returned = list(map(_best_label, returned))
        array = np.asarray(returned)
        array = array.reshape(-1) if array.shape == (nb_samples, 1) else array
        if array.shape[:1] != (nb_samples,) or array.ndim > 2 or (array.ndim == 2 and array.dtype.kind not in "fiub"):
            raise InputError(
                f"{model} gave an output of shape {array.shape} for {nb_samples:,} samples, "
                "which is neither one label nor one row of scores a sample."
            )
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise InputError(f"{model} gave NaN for some samples, so it has no answers to judge.")
        return cls(array.argmax(axis=1), array.shape[1]) if array.ndim == 2 else cls(array)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.values for part in parts]), parts[0].width)

    def take(self, chosen: np.ndarray) -> Self:
        return self._replace(values=self.values[chosen])


class Key(NamedTuple):
    """How to read one model's outputs.

    :param names: the class of each output; None if the outputs are labels themselves.
    :param threshold: above which a single score means the second class.
    :param is_assumed: whether the order of `names` is a guess.
    """

    names: tuple[str, ...] | None = None
    threshold: float | None = None
    is_assumed: bool = False

    @classmethod
    def of(
        cls, outputs: Outputs, stated: Sequence[str], given: Sequence[str], classes: Sequence[str], model: str
    ) -> Self:
        """From the names that the model states or the user gives, or else from the order of the data's `classes`."""
        values, threshold = outputs.values, None
        if outputs.width:
            width = outputs.width
        elif values.dtype.kind == "f" and (values != np.rint(values)).any():
            width, threshold = 2, 0.5 if values.min() >= 0 and values.max() <= 1 else 0.0
        elif places := _as_places(distinct(values)[0], given, classes):
            width = max(max(places) + 1, len(given or classes))
        else:
            return cls()
        if len(stated) == width and (indices_of(np.array(stated), classes) >= 0).any():
            return cls(tuple(stated), threshold)
        if len(given) >= width:
            return cls(tuple(given[:width]), threshold, is_assumed=True)
        if not given and _number_the_outputs(classes, width):
            return cls(tuple(map(str, range(width))), threshold, is_assumed=True)
        if not given and width == len(classes):
            return cls(tuple(classes), threshold, is_assumed=True)
        listed = f"--classes names {len(given):,}" if given else f"the data have {len(classes):,} ({some(classes)})"
        raise InputError(f"{model} has {width:,} classes, but {listed}; give --classes, in the order of its outputs.")

    def read(self, outputs: Outputs) -> tuple[list[str], np.ndarray]:
        """Names, and each sample's place among them."""
        values, places = distinct(outputs.values if self.threshold is None else outputs.values > self.threshold)
        if self.names is None:
            return [spelling(value, "A model's output") for value in values], places
        names = dict(enumerate(self.names))
        return [names.get(place, f"output {place}") for place in map(_place, values)], places


def _best_label(entry: Any) -> Any:
    if isinstance(entry, list) and entry and isinstance(entry[0], Mapping):
        entry = max(entry, key=lambda one: one["score"])
    return entry["label"] if isinstance(entry, Mapping) else entry


def _place(value: Any) -> int:
    return int(float(_UNNAMED.sub(r"\1", value))) if isinstance(value, str) else int(value)


def _as_places(values: list[Any], given: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The outputs that these values stand for; none if they are labels."""
    names = np.array([spelling(value, "A model's output") for value in values])
    if (indices_of(names, given or classes) >= 0).all():
        return []
    are_counted = all(name.isdecimal() for name in names) and (given or not all(map(str.isdecimal, classes)))
    return list(map(_place, names.tolist())) if are_counted or all(map(_UNNAMED.fullmatch, names)) else []


def _number_the_outputs(classes: Sequence[str], width: int) -> bool:
    """Whether labels count the outputs from 0, though the data or the model may lack some."""
    if not all(map(str.isdecimal, classes)):
        return False
    return max(map(int, classes)) < width or ("0" in classes and width < len(classes))
