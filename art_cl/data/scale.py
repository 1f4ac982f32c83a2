"""Users' arrays to one convention: channels first, and values from 0 to 1. Only values count, never their type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from art_cl.data.lazy import LazyArray, by_sample
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset, Task, Units
from art_cl.errors import InputError

UNIT_SCALE = "the values are used as they are, from 0 to 1"
BYTE_SCALE = "0 to 1 stands for the byte values 0 to 255"
FEATURE_SCALE = "0 to 1 stands for each feature's own range over the training samples"
_BYTES = Units(span=255.0)
_ROUNDING = 1e-6
_DARKEST_BYTES = 32  # whole numbers that all stay below this are grey levels or counts more likely than bytes


Scaled = tuple[Iterable[np.ndarray], str, Units]


def from_bytes(x: np.ndarray) -> np.ndarray:
    return np.divide(x, 255, dtype=np.float32, order="C")


def channels_first(x: np.ndarray, channels: str | None, where: str) -> np.ndarray:
    """Unless `channels` says `first` or `last`, they are the shorter of the two outer axes."""
    if isinstance(x, LazyArray):
        is_so = channels_first(x[:1], channels, where).strides == x[:1].strides
        return x if is_so else x.mapped(partial(channels_first, channels=channels, where=where))
    if x.ndim != 4:
        return x[:, None] if x.ndim == 3 else x
    if channels is None and x.shape[1] == x.shape[3] > 1:
        raise InputError(f"The images of {where} have shape {x.shape[1:]}; say where the channels are with --channels.")
    return x.transpose(0, 3, 1, 2) if channels == "last" or (channels is None and x.shape[3] < x.shape[1]) else x


def are_bytes(arrays: Sequence[np.ndarray]) -> bool:
    least, most = _extremes(arrays)
    return least >= 0 and _DARKEST_BYTES <= most <= 255 and all(map(_is_whole, arrays))


@dataclass(frozen=True)
class Scaling:
    """What a run needs of the scale.

    :param is_exact: keep stretched values in float64, from which a trained model gets the files' own again.
    :param by_first_task: let no later task, which may be poison, change how the first is read.
    :param by_test_samples: let no training sample, of any task, change how the others are read.
    :param encodes: turn a table's categories and gaps into numbers.
    """

    is_exact: bool = False
    by_first_task: bool = False
    by_test_samples: bool = False
    encodes: bool = False


def on_unit_scale(data: Dataset, input_range: Sequence[float] | None = None, scaling: Scaling | None = None) -> Dataset:
    """With all samples from 0 to 1, and `scale` saying what that stands for."""
    scaling = scaling or Scaling()
    if data.is_lazy:
        return _lazily_on_unit_scale(data, input_range, scaling)
    if scaling.by_test_samples:
        return _on_the_test_samples_scale(data, input_range)
    deciding = data.tasks[:1] if scaling.by_first_task else data.tasks
    train, test = [task.train.x for task in deciding], [task.test.x for task in deciding]
    if input_range:
        scaled, scale, units = _from_range([*train, *test], *input_range)
        units = replace(units, are_pixels=not data.columns and all(map(_is_whole, train)))
    elif len(data.input_shape) > 1:
        scaled, scale, units = _images([*train, *test])
    else:
        scaled, scale, units = _flat_rows(train, test, bool(data.columns), scaling.is_exact)
    if not scaling.is_exact:
        scaled = (x.astype(np.float32, copy=False) for x in scaled)
    rows = list(scaled)
    pairs = zip(deciding, rows[: len(train)], rows[len(train) :], strict=True)
    tasks = [Task(replace(task.train, x=x), replace(task.test, x=x_test)) for task, x, x_test in pairs]
    for number, task in enumerate(data.tasks[len(deciding) :], 2):
        later = task.with_x(partial(in_units, units=units, name=f"Task {number}"))
        tasks.append(later.with_x(lambda x: x.astype(rows[0].dtype, copy=False)))
    return replace(data, tasks=tuple(tasks), scale=scale, units=units)


def _lazily_on_unit_scale(data: Dataset, input_range: Sequence[float] | None, scaling: Scaling) -> Dataset:
    """Each part's extremes stand in for it while the scale is settled."""
    stand_ins = tuple(Task(*(Split(_stand_in(part.x), part.y[:2]) for part in task)) for task in data.tasks)
    settled = on_unit_scale(replace(data, tasks=stand_ins), input_range, scaling)
    dtype = settled.tasks[0].train.x.dtype

    def scaled(x: Any) -> Any:
        units = settled.units if input_range or scaling.by_test_samples else _own_units(_stand_in(x), settled.units)
        return by_sample(x, partial(_in_those_units, units, dtype))

    return replace(settled, tasks=tuple(task.with_x(scaled) for task in data.tasks))


def _stand_in(x: Any) -> np.ndarray:
    return x.extremes if isinstance(x, LazyArray) else np.stack([x.min(0), x.max(0)])


def _in_those_units(units: Units, dtype: Any, x: np.ndarray) -> np.ndarray:
    if units.is_bounded and (units.low, units.span) == (0, 255):
        return from_bytes(x) if x.dtype == np.uint8 else from_bytes(x).clip(0, 1)
    stretched = _stretched(x, units.low, units.span).astype(dtype)
    return stretched.clip(0, 1) if units.is_bounded else stretched


def _on_the_test_samples_scale(data: Dataset, input_range: Sequence[float] | None) -> Dataset:
    tests = on_unit_scale(replace(data, tasks=tuple(Task(task.test, task.test) for task in data.tasks)), input_range)
    scaled = partial(_in_those_units, tests.units, np.float32)
    scale = tests.scale.replace("training samples", "test samples")
    return replace(tests, tasks=tuple(task.with_x(scaled) for task in data.tasks), scale=scale)


def in_units(x: np.ndarray, units: Units, name: str) -> np.ndarray:
    """Further samples, on the scale that earlier ones were given.

    Images may be bytes or run from 0 to 1, as those may.
    """
    if isinstance(x, LazyArray):
        ends = in_units(x.extremes, units, name)
        return x.mapped(partial(_in_those_units, _own_units(x.extremes, units), ends.dtype))
    if not units.is_bounded:
        return _stretched(x, units.low, units.span)
    low, span = float(units.low), float(units.span)
    try:
        return next(iter((_images([x]) if _is_plain_image(x, units) else _from_range([x], low, low + span))[0]))
    except InputError:
        least, most = _extremes([x])
        raise InputError(
            f"{name} runs from {least:g} to {most:g}, but the old data's scale is {low:g} to {low + span:g}; "
            "give an --input-range that holds both."
        ) from None


def _own_units(extremes: np.ndarray, units: Units) -> Units:
    """Beside images of bytes there may be some from 0 to 1, and the other way round."""
    if not _is_plain_image(extremes, units):
        return units
    return Units() if _is_unit(extremes) else _BYTES


def _is_plain_image(x: np.ndarray, units: Units) -> bool:
    is_usual = units.is_bounded and units.are_pixels and (units.low, units.span) in ((0, 1), (0, 255))
    return is_usual and (x.ndim > 2 or not _is_whole(x))


def _from_range(arrays: list[np.ndarray], low: float, high: float) -> Scaled:
    least, most = _extremes(arrays)
    rounding = 100 * _ROUNDING * (high - low)  # a range is typed with a few digits, and float32 has only seven
    if least < low - rounding or most > high + rounding:
        raise InputError(f"The data run from {least:g} to {most:g}, outside --input-range {low:g},{high:g}.")
    if (low, high) == (0, 255):
        return [from_bytes(x).clip(0, 1) for x in arrays], BYTE_SCALE, _BYTES
    scale = f"0 to 1 stands for the values {low:g} to {high:g}"
    return (_stretched(x, low, high - low).clip(0, 1) for x in arrays), scale, Units(low, high - low)


def _images(arrays: list[np.ndarray]) -> Scaled:
    wide = [x for x in arrays if not _is_unit(x)]
    if not wide:
        return list(map(_as_they_are, arrays)), UNIT_SCALE, Units()
    if are_bytes(wide):
        return [_as_they_are(x) if _is_unit(x) else from_bytes(x) for x in arrays], BYTE_SCALE, _BYTES
    least, most = _extremes(wide)
    raise InputError(f"The pixels run from {least:g} to {most:g}, neither 0 to 1 nor surely bytes; give --input-range.")


def _flat_rows(train: list[np.ndarray], test: list[np.ndarray], is_table: bool, is_exact: bool) -> Scaled:
    """They may be flattened images, whose pixels share one unit, if they fill the range of such."""
    arrays, (_, most) = [*train, *test], _extremes(train)
    if not is_table and most > 0.5 and all(map(_is_unit, arrays)):
        return list(map(_as_they_are, arrays)), UNIT_SCALE, Units()
    if not is_table and most == 255 and are_bytes(arrays):
        return list(map(from_bytes, arrays)), BYTE_SCALE, _BYTES
    low = np.min([x.min(axis=0) for x in train], axis=0).astype(np.float64)
    high = np.max([x.max(axis=0) for x in train], axis=0).astype(np.float64)
    high = np.where(high > low, high, low + np.maximum(np.abs(low), 1))  # a constant feature becomes 0
    span = high - low
    if is_exact:  # a far outlier, such as −1e30 for a missing value, would round the others of its column away
        low = np.where(np.all([_come_back(x, low, span) for x in arrays], axis=0), low, 0)
    units = Units(low, span, are_pixels=False, is_bounded=False)
    return (_stretched(x, low, span) for x in arrays), FEATURE_SCALE, units


def _stretched(x: np.ndarray, low: np.ndarray | float, span: np.ndarray | float) -> np.ndarray:
    stretched = np.subtract(x, low, dtype=np.float64, order="C")
    stretched /= span
    return stretched


def _come_back(x: np.ndarray, low: np.ndarray, span: np.ndarray) -> np.ndarray:
    """For each column, whether stretching it can be undone to float32's precision."""
    undone = (_stretched(x, low, span) + low / span) * span
    return np.isclose(undone, x, rtol=2**-26, atol=0).all(axis=0)


def _as_they_are(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, dtype=np.float32).clip(0, 1)


def _extremes(arrays: Sequence[np.ndarray]) -> tuple[float, float]:
    return min(float(x.min()) for x in arrays), max(float(x.max()) for x in arrays)


def _is_unit(x: np.ndarray) -> bool:
    least, most = _extremes([x])
    return least >= -_ROUNDING and most <= 1 + _ROUNDING


def _is_whole(x: np.ndarray) -> bool:
    return x.dtype.kind != "f" or bool((x == np.rint(x)).all())
