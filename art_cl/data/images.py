"""Tasks as folders of images: `TASK/{train,test}/CLASS/*`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from art_cl.data.labels import natural_key
from art_cl.data.limits import Allowance
from art_cl.data.npz import Part
from art_cl.errors import InputError
from art_cl.progress import Progress

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")

Listing = list[tuple[Path, str]]


def entries(folder: Path) -> list[Path]:
    """A folder's content in natural order, without what systems and editors leave behind."""
    try:
        listed = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "__pycache__", "~$"))]
    except OSError as error:
        raise InputError(f"{folder} cannot be read ({error.strerror}).") from error
    return sorted(listed, key=lambda path: (natural_key(path.stem), natural_key(path.name), path.name))


def parts_of(task: Path) -> dict[str, Path]:
    return {
        path.name.casefold(): path
        for path in entries(task)
        if path.is_dir() and path.name.casefold() in ("train", "test")
    }


def read_image_tasks(
    tasks: Sequence[Path], size: int | None, allowance: Allowance, progress: Progress
) -> tuple[list[tuple[Part, Part | None]], tuple[str, ...]]:
    """Bytes of shape (n, channels, height, width) with class names, for each task; and notes on what was resized."""
    listings = [_list_task(task) for task in tasks]
    files = [file for task in listings for part in task for file, _ in part]
    sizes = Counter(map(_size_of, files))
    width, height = (size, size) if size else min(sizes, key=lambda one: (-sizes[one], one))
    allowance.spend(3 * width * height * len(files), f"{len(files):,} images of {width}×{height} (see --image-size)")
    pixels = np.empty((len(files), 3, height, width), dtype=np.uint8)
    colour = False
    for i, file in enumerate(files):
        pixels[i] = _read_rgb(file, (width, height))
        colour = colour or bool((pixels[i] != pixels[i, 0]).any())
        progress("Reading images", (i + 1) / len(files))
    ends = np.cumsum([len(part) for task in listings for part in task])
    blocks = iter(np.split(pixels if colour else pixels[:, :1], ends[:-1]))
    read = [[(next(blocks), np.array([name for _, name in part])) for part in task] for task in listings]
    resized = len(files) - sizes[width, height]
    notes = (f"{resized:,} of {len(files):,} images were resized to {width}×{height}.",) if resized else ()
    return [(task[0], task[1] if len(task) > 1 else None) for task in read], notes


def _list_task(task: Path) -> list[Listing]:
    parts = parts_of(task)
    if parts and "train" not in parts:
        raise InputError(f"{task} has a test folder but no train folder.")
    return [_list_classes(folder) for folder in ([parts[name] for name in sorted(parts, reverse=True)] or [task])]


def _list_classes(part: Path) -> Listing:
    listing = [(file, folder.name) for folder in entries(part) if folder.is_dir() for file in _images_in(folder)]
    if not listing:
        raise InputError(f"{part} has no folder with images in it; each class needs one.")
    return listing


def _images_in(folder: Path) -> Iterator[Path]:
    for path in entries(folder):
        if path.suffix.casefold() in SUFFIXES and not path.is_dir():
            yield path
        elif path.is_dir() and not path.is_symlink() and any(_images_in(path)):
            raise InputError(f"{path} holds images one folder too deep; they belong directly in their class's folder.")


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as an image ({error}).") from error


def _size_of(file: Path) -> tuple[int, int]:
    with _opened(file) as image:
        sideways = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if sideways else image.size


def _read_rgb(file: Path, size: tuple[int, int]) -> np.ndarray:
    with _opened(file) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):  # `convert` would clip these to white
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise ValueError("its 32-bit pixels have no known range; save them in an .npz file")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)
