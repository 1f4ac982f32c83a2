"""Tasks as folders of images, with a folder for each class."""

from collections import Counter
from pathlib import Path

import numpy as np

from art_cl.data.limits import Allowance
from art_cl.data.readers import Read, Reading, some
from art_cl.data.readers.folders import Layout, entries, is_image
from art_cl.data.readers.pixels import read_pixels, size_of
from art_cl.data.split import Split
from art_cl.errors import InputError
from art_cl.progress import Progress

_BACKGROUNDS = {"white": 255, "black": 0, "grey": 128}
_LEAST_CONTRAST = 48
_LUMA = np.array([0.299, 0.587, 0.114])


def read_images(layout: Layout, reading: Reading, progress: Progress) -> Read:
    """Pixels of shape (n, channels, height, width), with the names of their classes."""
    others: list[Path] = []
    listings = [{part: listing(folder, others) for part, folder in task.items()} for task in layout.tasks.values()]
    parts = [(number, part) for number, task in enumerate(listings) for part in task]
    trusted = [one for one in parts if one[0] == 0] if reading.by_first_task else parts
    if reading.by_test_samples:
        trusted = [one for one in parts if one[1] != "train"]
        if not trusted:
            raise InputError("Poison could change how all images are read; give a test part, which then settles that.")
    parts = list(dict.fromkeys([*trusted, *parts]))
    files = [file for number, part in parts for file in listings[number][part]]
    deciding = sum(len(listings[number][part]) for number, part in trusted)
    sizes = list(map(size_of, files))
    counts, side = Counter(sizes[:deciding]), reading.image_size
    width, height = (side, side) if side else min(counts, key=lambda one: (-counts[one], one))
    Allowance().spend(3 * width * height * len(files), f"{len(files):,} images of {width}×{height} (see --image-size)")
    read = Read([{} for _ in listings])
    pixels, start = _read_all(files, (width, height), deciding, read, progress), 0
    for number, part in parts:
        own = listings[number][part]
        labels = np.array([file.parent.name for file in own])
        read.tasks[number][part] = Split(pixels[start : start + len(own)], labels, np.array(own, dtype=str))
        start += len(own)
    if reading.slice:
        from art_cl.data.readers.metadata import with_metadata  # pandas takes a while to import

        read.tasks = [with_metadata(*task, reading) for task in zip(read.tasks, layout.tasks.values(), strict=True)]
    if resized := len(files) - sizes.count((width, height)):
        read.notes.append(f"{resized:,} of {len(files):,} images were resized to {width}×{height}.")
    if others:
        read.notes.append(
            f"Left out, as no image of a class: {some([f'{one.parent.name}/{one.name}' for one in others])}."
        )
    return read


def listing(part: Path, others: list[Path]) -> list[Path]:
    """The images in the folders of classes. All else is added to `others`."""
    files: list[Path] = []
    for entry in entries(part, of_classes=True):
        for path in entries(entry) if entry.is_dir() else [entry]:
            if path.is_dir() and any(map(is_image, entries(path))):
                raise InputError(f"{path} holds images one folder too deep; they belong in their class's own folder.")
            (files if is_image(path) and path != entry else others).append(path)
    return files


def _read_all(files: list[Path], size: tuple[int, int], deciding: int, read: Read, progress: Progress) -> np.ndarray:
    """The first `deciding` files settle the background, the value of white, and whether images are grey."""
    pixels: np.ndarray = np.empty((len(files), 3, size[1], size[0]), dtype=np.uint8)
    deep, cut, clear = np.zeros(len(files), dtype=bool), [], {}
    for i, file in enumerate(files):
        image = read_pixels(file, size)
        deep[i] = image.values.dtype != np.uint8
        pixels = pixels.astype(np.result_type(pixels, image.values), copy=False)
        pixels[i] = image.values
        if image.clearness is not None:
            clear[i] = image.clearness
        if image.was_cut_to_bytes:
            cut.append(i)
        progress("Reading images", (i + 1) / len(files))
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
        pixels[coloured, 0] = np.rint(np.einsum("c,nchw->nhw", _LUMA, pixels[coloured]))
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
        return np.minimum(255, pixels[i] + np.rint(clear[i] * (_BACKGROUNDS[name] / 255)))

    def vanishing(name: str) -> int:
        judged = (i for i in clear if i < deciding)
        return sum(np.ptp(laid(i, name), axis=(1, 2)).max() < _LEAST_CONTRAST <= np.ptp(clear[i]) for i in judged)

    background = min(_BACKGROUNDS, key=vanishing)
    for i in clear:
        pixels[i] = laid(i, background)
    return background
