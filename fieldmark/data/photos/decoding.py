"""Decoding photos, the same way for training and for querying."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import walk
from fieldmark.data.photos.bit_depth import load_upright, to_bytes
from fieldmark.data.photos.boxes import WHOLE, Box, Region

Photo = str | os.PathLike[str] | Region | bytes | Image.Image | np.ndarray

MAX_PIXELS = 260_000_000
# Pillow's own limit is below what 200-megapixel phones produce. It raises at twice this value.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000"]
_RAW_SUFFIXES = {".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2"}
_SIDECAR_SUFFIXES = {
    *(".txt", ".csv", ".tsv", ".json", ".xml", ".xmp", ".md", ".yaml", ".yml", ".html", ".pdf", ".xlsx"),
    *(".aae", ".ini", ".db", ".log", ".py", ".ipynb", ".zip", ".mov", ".mp4", ".npz", ".safetensors"),
}
_PLAIN_NOTES = {"readme", "license", "licence", "credits"}
# The JPEG, WebP and AVIF decoders give the same words for both.
_DAMAGE_OR_NO_MEMORY = ("broken data stream", "could not create decoder", "Decoding of color planes failed")


@dataclass(frozen=True)
class Unreadable:
    """A photo that could not be used, and why."""

    image: str
    error: str

    def __str__(self) -> str:
        return f"{self.image}: {self.error}"


def may_be_photo(path: Path) -> bool:
    """Pass all but notes and sidecar files, so that a photo with an odd name is tried and never lost."""
    return path.suffix.lower() not in _SIDECAR_SUFFIXES and path.name.lower() not in _PLAIN_NOTES


def find_photos(folder: Path) -> list[Path]:
    return [path for path in walk(folder) if may_be_photo(path)]


def load_photo(photo: Photo, *, size: int) -> np.ndarray:
    """Give a photo's whole frame as (size, size, 3) bytes, upright and in RGB.

    Raises:
        InputError: with the cause, which the caller puts beside the photo's name.
    """
    # A JPEG decodes much faster at a reduced scale. A little to spare leaves the resize its detail.
    picture = _upright(photo, 5 * size // 4)
    with _explaining_failure():
        return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3))


def load_picture(photo: Photo, *, longest: int) -> Image.Image:
    """Give a photo for people to look at: in its own proportions, with its longer side `longest`."""
    picture = _upright(photo, longest)
    width, height = (max(1, round(side * longest / max(picture.size))) for side in picture.size)
    with _explaining_failure():
        return picture.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)


def upright_size(photo: Path | bytes) -> tuple[int, int]:
    """Give a photo's width and height without decoding it."""
    with _explaining_failure(), _opened(photo) as image:
        return _upright_size(image)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow's TIFF reader has swapped the sides already. Asking a PNG for a tag that it lacks would decode it.
    has_tag = image.format != "TIFF" and (image.format != "PNG" or "exif" in image.info)
    is_turned = has_tag and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if is_turned else image.size


def _upright(photo: Photo, least_side: int) -> Image.Image:
    with _explaining_failure():
        source = photo.photo if isinstance(photo, Region) else photo
        if isinstance(source, Image.Image | np.ndarray):
            image = _from_array(source) if isinstance(source, np.ndarray) else ImageOps.exif_transpose(source)
            return _to_rgb(_cropped(image, photo.shares(*image.size) if isinstance(photo, Region) else WHOLE))
        with _opened(source) as image:
            left, top, right, bottom = box = photo.shares(*_upright_size(image)) if isinstance(photo, Region) else WHOLE
            image.draft(None, (math.ceil(least_side / min(right - left, bottom - top)),) * 2)
            return _to_rgb(_cropped(load_upright(image), box))


def _cropped(image: Image.Image, box: Box) -> Image.Image:
    if box == WHOLE:
        return image
    x, y, x_end, y_end = (round(share * side) for share, side in zip(box, image.size * 2, strict=True))
    x, y = min(x, image.width - 1), min(y, image.height - 1)
    return image.crop((x, y, max(x_end, x + 1), max(y_end, y + 1)))


@contextmanager
def _opened(photo: str | os.PathLike[str] | bytes) -> Iterator[Image.Image]:
    if not isinstance(photo, bytes) and Path(photo).suffix.lower() in _RAW_SUFFIXES:
        raise InputError("is a camera's raw file. Export it as JPEG.")
    with io.BytesIO(photo) if isinstance(photo, bytes) else Path(photo).open("rb") as file:
        yield _open(file)


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except IsADirectoryError:
        raise InputError("is a folder with no photos in it.") from None
    except FileNotFoundError:
        raise InputError("no such file. Check the spelling and the working folder.") from None
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            raise InputError("is too large to decode: memory ran out. Save a smaller copy, or free memory.") from error
        if any(words in str(error) for words in _DAMAGE_OR_NO_MEMORY):
            raise InputError(
                f"cannot be read ({error}). Either it is damaged or memory ran out: replace it, or save a smaller copy."
            ) from error
        raise InputError(f"cannot be read ({error}). Replace the file, or remove it.") from error


@cache
def _formats() -> list[str]:
    with suppress(ImportError):
        from pillow_heif import register_heif_opener

        register_heif_opener()
        return [*_FORMATS, "HEIF"]
    return _FORMATS


def _open(file: IO[bytes]) -> Image.Image:
    too_large = InputError(f"has over {MAX_PIXELS // 10**6} megapixels. Save a smaller copy.")
    try:
        image = Image.open(file, formats=_formats())
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        file.seek(0)
        start = file.read(12)
        if start[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1") and "HEIF" not in _formats():
            raise InputError("is HEIC, which needs the 'heic' extra: pip install pillow-heif") from None
        cause = "is not a photo in a known format (JPEG, PNG, WebP, AVIF, TIFF, ...)" if start else "is empty"
        raise InputError(f"{cause}. Replace the file, or remove it.") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))):
        raise InputError(f"has shape {pixels.shape}. Pass (height, width) or (height, width, 3 or 4).")
    return Image.fromarray(to_bytes(pixels))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        return Image.fromarray(to_bytes(np.asarray(image))).convert("RGB")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")
