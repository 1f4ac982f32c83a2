"""Tasks of image files: folders with a folder for each class, or Parquet files."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.data.lazy import HELD_VALUES, LazyArray
from art_cl.data.limits import MAX_PIXELS, Allowance
from art_cl.data.readers import RawTask, Read, Reading, some
from art_cl.data.readers.folders import Layout, entries, is_image
from art_cl.data.readers.pixels import on_all_cores, read_pixels, size_of
from art_cl.data.split import Split, objects
from art_cl.errors import InputError
from art_cl.progress import Progress, Tick, silent

_BACKGROUNDS = {"white": 255, "black": 0, "grey": 128}
_LEAST_CONTRAST = 48
_FILES_AT_ONCE = 128
_LUMA = np.array([0.299, 0.587, 0.114])


def read_images(layout: Layout, reading: Reading, progress: Progress) -> Read:
    """Pixels of shape (n, channels, height, width), with the names of their classes."""
    others: list[Path] = []
    read = read_listed([listed(files, reading, others) for files in layout.tasks.values()], reading, progress)
    if others:
        names = [f"{one.parent.name}/{one.name}" for one in others]
        read.notes.append(f"Left out, as no image of a class: {some(names)}.")
    return read


def listed(parts: Mapping[str, Path], reading: Reading, others: list[Path]) -> RawTask:
    """One task's files, unread, with their labels and slices. What is no image of a class is added to `others`."""
    if all(map(Path.is_file, parts.values())):
        from art_cl.data.readers.parquet_images import listed_in  # pyarrow takes a while to import

        return {part: listed_in(file, reading) for part, file in parts.items()}
    files = {part: _listing(folder, others) for part, folder in parts.items()}
    task = {
        part: Split(objects(own), np.array([file.parent.name for file in own]), np.array(own, dtype=str))
        for part, own in files.items()
    }
    if not reading.slice:
        return task
    from art_cl.data.readers.metadata import with_metadata  # pandas takes a while to import

    return with_metadata(task, parts, reading)


def read_listed(tasks: list[RawTask], reading: Reading, progress: Progress) -> Read:
    """With pixels in the place of the files. Beyond `HELD_VALUES`, they are decoded as they are needed."""
    parts = [(number, part) for number, task in enumerate(tasks) for part in task]
    trusted = [one for one in parts if one[0] == 0] if reading.by_first_task else parts
    if reading.by_test_samples:
        trusted = [one for one in parts if one[1] != "train"]
        if not trusted:
            raise InputError("Poison could change how all images are read; give a test part, which then settles that.")
    parts = list(dict.fromkeys([*trusted, *parts]))
    files = np.concatenate([tasks[number][part].x for number, part in parts])
    deciding = sum(len(tasks[number][part]) for number, part in trusted)
    sizes = list(_for_each(size_of, files, partial(progress, "Listing images")))
    counts, side = Counter(sizes[:deciding]), reading.image_size
    width, height = size = (side, side) if side else min(counts, key=lambda one: (-counts[one], one))
    if width * height > MAX_PIXELS:
        raise InputError(f"Images of {width}×{height} pass the limit of {MAX_PIXELS:,} pixels; see --image-size.")
    read, start = Read([dict(task) for task in tasks]), 0
    if 3 * width * height * len(files) > HELD_VALUES and (lazy := _as_needed(files, size, deciding, read)) is not None:
        pixels: Any = lazy
    else:
        Allowance().spend(
            3 * width * height * len(files), f"{len(files):,} images of {width}×{height} (see --image-size)"
        )
        pixels = _read_all(files, size, deciding, read, progress)
    for number, part in parts:
        own = tasks[number][part]
        read.tasks[number][part] = replace(own, x=pixels[start : (start := start + len(own))])
    if resized := len(files) - sizes.count(size):
        read.notes.append(f"{resized:,} of {len(files):,} images were resized to {width}×{height}.")
    return read


def _for_each(work: Callable[[Any], Any], files: np.ndarray, tick: Tick = silent) -> Iterator[Any]:
    for start in range(0, len(files), _FILES_AT_ONCE):
        tick(start / len(files))
        yield from on_all_cores(work, files[start : start + _FILES_AT_ONCE])


def _as_needed(files: np.ndarray, size: tuple[int, int], deciding: int, read: Read) -> LazyArray | None:
    """None for images of more than 8 bits, whose white is known only from all of them."""
    looked_at = on_all_cores(partial(read_pixels, size=size), files[: deciding : max(1, deciding // _FILES_AT_ONCE)])
    if any(image.values.dtype != np.uint8 or image.was_cut_to_bytes for image in looked_at):
        return None
    clear = {i: image.clearness for i, image in enumerate(looked_at) if image.clearness is not None}
    background = _lay_on_background(np.stack([image.values for image in looked_at]), clear, len(looked_at))
    read.white, read.notes = 255, read.notes + [f"Transparent pixels became {background}."] * bool(clear)
    as_bytes = partial(_as_bytes, size, background)
    is_grey = all((image == image[0]).all() for image in _for_each(as_bytes, files[:deciding]))
    bounds = np.broadcast_to(
        np.array([0, 255], np.uint8)[:, None, None, None], (2, 1 if is_grey else 3, size[1], size[0])
    )
    return LazyArray(partial(_decoded, files, as_bytes, is_grey), len(files), bounds)


def _as_bytes(size: tuple[int, int], background: str, file: Any) -> np.ndarray:
    image = read_pixels(file, size)
    if image.values.dtype != np.uint8:
        raise InputError(f"{file} has more than 8 bits, unlike the images beside it; save all at one depth.")
    return (
        image.values if image.clearness is None else _laid(image.values, image.clearness, background).astype(np.uint8)
    )


def _decoded(files: np.ndarray, as_bytes: Callable[[Any], np.ndarray], is_grey: bool, chosen: np.ndarray) -> np.ndarray:
    pixels = np.ascontiguousarray(np.stack(on_all_cores(as_bytes, files[chosen])))
    return _grey(pixels)[:, None].astype(np.uint8) if is_grey else pixels


def _grey(pixels: np.ndarray) -> np.ndarray:
    return np.rint(np.einsum("c,nchw->nhw", _LUMA, pixels))


def _laid(values: np.ndarray, clearness: np.ndarray, background: str) -> np.ndarray:
    return np.minimum(255, values + np.rint(clearness * (_BACKGROUNDS[background] / 255)))


def _listing(part: Path, others: list[Path]) -> list[Path]:
    """The images in the folders of classes. All else is added to `others`."""
    files: list[Path] = []
    for entry in entries(part, of_classes=True):
        for path in entries(entry) if entry.is_dir() else [entry]:
            if path.is_dir() and any(map(is_image, entries(path))):
                raise InputError(f"{path} holds images one folder too deep; they belong in their class's own folder.")
            (files if is_image(path) and path != entry else others).append(path)
    return files


def _read_all(files: np.ndarray, size: tuple[int, int], deciding: int, read: Read, progress: Progress) -> np.ndarray:
    """The first `deciding` files settle the background, the value of white, and whether images are grey."""
    pixels: np.ndarray = np.empty((len(files), 3, size[1], size[0]), dtype=np.uint8)
    deep, cut, clear = np.zeros(len(files), dtype=bool), [], {}
    for i, image in enumerate(_for_each(partial(read_pixels, size=size), files, partial(progress, "Reading images"))):
        deep[i] = image.values.dtype != np.uint8
        pixels = pixels.astype(np.result_type(pixels, image.values), copy=False)
        pixels[i] = image.values
        if image.clearness is not None:
            clear[i] = image.clearness
        if image.was_cut_to_bytes:
            cut.append(i)
    if cut:
        if pixels[cut].max() < 128:
            raise InputError(f"{files[cut[0]]} has colours of 9 to 15 bits, which would be lost; use an .npz file.")
        read.notes.append(f"{len(cut):,} colour images of 16 bits were read at 8.")
    if clear:
        read.notes.append(f"Transparent pixels became {_lay_on_background(pixels, clear, deciding)}.")
    telling = np.flatnonzero(deep[:deciding] if deep[:deciding].any() else deep)
    read.white, read.is_deep = _white_of(pixels[telling]) if deep.any() else 255, bool(deep.all())
    if deep.any() and not deep.all():
        if read.white is None:
            raise InputError(f"{files[deep.argmax()]} has no known range, unlike the 8-bit images beside it.")
        pixels[~deep] *= read.white / 255
    if not all((image == image[0]).all() for image in pixels[:deciding]):
        return pixels
    if coloured := [i for i in range(deciding, len(files)) if (pixels[i] != pixels[i, 0]).any()]:
        pixels[coloured, 0] = _grey(pixels[coloured])
        read.notes.append(f"{len(coloured):,} colour images were made grey, as those of the first task are.")
    return pixels[:, :1]


def _white_of(deep: np.ndarray) -> int | None:
    """Cameras put 10 or 12 bits into files of 16, so white is the top of the fewest bits that hold the pixels."""
    if deep.min() < 0 or not 1 < deep.max() < 2**16:
        return None
    return 2 ** max(8, int(np.ceil(deep.max())).bit_length()) - 1


def _lay_on_background(pixels: np.ndarray, clear: dict[int, np.ndarray], deciding: int) -> str:
    """Use one background for all: the first on which the fewest shapes vanish."""

    def laid(i: int, name: str) -> np.ndarray:
        return _laid(pixels[i], clear[i], name)

    def vanishing(name: str) -> int:
        judged = (i for i in clear if i < deciding)
        return sum(np.ptp(laid(i, name), axis=(1, 2)).max() < _LEAST_CONTRAST <= np.ptp(clear[i]) for i in judged)

    background = min(_BACKGROUNDS, key=vanishing)
    for i in clear:
        pixels[i] = laid(i, background)
    return background
