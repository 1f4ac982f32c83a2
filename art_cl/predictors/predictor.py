"""What a gate knows of a model, and how two models share the work on the same samples."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from art_cl.data.lazy import in_memory
from art_cl.data.readers.pixels import on_all_cores, read_image
from art_cl.data.split import is_unread, kind_of, objects, taken
from art_cl.data.untouched import unchanged
from art_cl.errors import InputError
from art_cl.evaluation.outputs import Outputs
from art_cl.progress import Tick, silent

_IMAGES_AT_ONCE, _TEXTS_AT_ONCE, _VALUES_AT_ONCE = 32, 4096, 2**22


@dataclass(frozen=True)
class Predictor:
    """A model that answers samples as the user has them.

    :param forward: from what `prepare` gives to scores or labels; None if the answers are `stored`.
    :param prepare: from a block of samples. Models whose `prepare` are equal share its work.
    :param batch_size: the most samples that `forward` may get; None if it sees to that itself.
    :param labels: the class of each output, where the model states it.
    :param inputs: how samples are scaled for it, if that was for art-cl to choose.
    :param alternatives: gives other usual ways to prepare these samples, each with the flags that ask for it.
    """

    name: str
    forward: Callable[[Any], Any] | None = None
    prepare: Callable[[Any], Any] = unchanged
    batch_size: int | None = None
    labels: tuple[str, ...] = ()
    stored: Outputs | None = None
    inputs: str = ""
    alternatives: Callable[[Any], Sequence[tuple[str, Callable[[Any], Any]]]] = field(default=lambda _: ())
    fingerprint: str | None = None
    device: str = "cpu"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:300].rstrip(".")
            raise InputError(f"{self.name} cannot answer these samples ({type(error).__name__}: {cause}).") from error

    def in_batches_of(self, size: int | None) -> Self:
        return replace(self, batch_size=size) if size else self

    def answer(self, prepared: Any, count: int) -> Outputs:
        assert self.forward
        size = self.batch_size or count
        batches = [prepared] if size >= count else [taken(prepared, own) for own in _spans(count, size)]
        sizes = (min(size, count - start) for start in range(0, count, size))
        returned = (as_numpy(self.forward(batch)) for batch in batches)
        return Outputs.joined([Outputs.of(*pair, self.name) for pair in zip(returned, sizes, strict=True)])


def outputs_of(
    predictors: Sequence[Predictor], x: Any, chosen: np.ndarray | None = None, tick: Tick = silent
) -> list[Outputs]:
    """Of each model, for the `chosen` samples of `x`. Each image file is decoded once, and only a few are held."""
    chosen = np.arange(x.shape[0]) if chosen is None else chosen
    parts = [[one.stored.take(chosen)] if one.stored else [] for one in predictors]
    running = [(one, own) for one, own in zip(predictors, parts, strict=True) if not one.stored]
    for span in _spans(len(chosen), _block_size(x)) if running else ():
        block, prepared = decoded(taken(x, chosen[span])), dict[Hashable, Any]()
        for predictor, own in running:
            with predictor.blamed():
                if predictor.prepare not in prepared:
                    prepared[predictor.prepare] = predictor.prepare(block)
                is_last = predictor is running[-1][0]
                inputs = prepared[predictor.prepare] if is_last else _copied(prepared[predictor.prepare])
                own.append(predictor.answer(inputs, block.shape[0]))
        tick(min(1, span.stop / len(chosen)))
    return list(map(Outputs.joined, parts))


def decoded(x: Any) -> Any:
    """With images in the place of their paths."""
    if kind_of(x) != "images" or not is_unread(x[0]):
        return in_memory(x)
    return objects(on_all_cores(read_image, x))


def _block_size(x: Any) -> int:
    by_kind = {"images": _IMAGES_AT_ONCE, "texts": _TEXTS_AT_ONCE}
    values = max(1, getattr(x, "nnz", x.size) // x.shape[0])
    return by_kind.get(kind_of(x)) or max(_IMAGES_AT_ONCE, _VALUES_AT_ONCE // values)


def _spans(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _copied(inputs: Any) -> Any:
    """A model may change its input in place, which the next must not see."""
    if isinstance(inputs, list | np.ndarray) and hasattr(inputs[0], "getpixel"):
        images = [image.copy() for image in inputs]
        return images if isinstance(inputs, list) else objects(images)
    return inputs.clone() if hasattr(inputs, "clone") else inputs.copy()


def as_numpy(returned: Any) -> Any:
    scores = getattr(returned, "logits", returned)
    if not hasattr(scores, "detach"):
        return scores
    return (scores.float() if scores.is_floating_point() else scores).detach().cpu().numpy()
