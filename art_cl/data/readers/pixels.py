"""One image file, at its own depth. A file is a path, or anything with its `read_bytes`."""

import io
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from art_cl.errors import InputError

_CORES = joblib.cpu_count()
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


class Pixels(NamedTuple):
    """`values` has shape (3, height, width): bytes, or float32 from deeper files. Transparent ones lie on black."""

    values: np.ndarray
    clearness: np.ndarray | None = None  # 255 less the alpha channel, if any pixel is not opaque
    was_cut_to_bytes: bool = False


def size_of(file: Any) -> tuple[int, int]:
    with _opened(file) as image:
        sideways = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if sideways else image.size


def read_pixels(file: Any, size: tuple[int, int]) -> Pixels:
    with _opened(file) as stored:
        decoding = stored.tile[0].args if stored.tile else None
        stated_white = decoding[-1] if stored.format == "PPM" and isinstance(decoding, tuple) else None
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith(("I", "F")):
            values = np.asarray(image, dtype=np.float32)
            if stated_white and stated_white > 255:  # Pillow has stretched the values to 16 bits
                values = np.rint(values * (stated_white / 65535))
            if not np.isfinite(values).all():
                raise ValueError("it holds NaN or infinite pixels")
            return Pixels(np.broadcast_to(_resized(Image.fromarray(values), size), (3, size[1], size[0])))
        was_cut = ";16" in str(decoding) or (stated_white or 0) > 255
        clearness = None
        if image.has_transparency_data:
            image = image.convert("RGBA")
            clearness = 255 - _resized(image.getchannel("A"), size)
            image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
        values = _resized(image.convert("RGB"), size).transpose(2, 0, 1)
        return Pixels(values, clearness if clearness is not None and clearness.any() else None, was_cut)


def read_image(file: Any) -> Image.Image:
    """Upright, and otherwise as it is stored."""
    with _opened(file) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def on_all_cores(work: Callable[[Any], Any], images: Iterable[Any]) -> list[Any]:
    """Pillow decodes and resizes without Python's lock."""
    with ThreadPoolExecutor(_CORES) as threads:
        return list(threads.map(work, images))


def _resized(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


@contextmanager
def _opened(file: Any) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(file if isinstance(file, Path) else io.BytesIO(file.read_bytes()), formats=_FORMATS) as image:
            yield image
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as an image ({error}).") from error
