"""Bringing pixels of any depth to 8 bits."""

import sys
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from fieldmark.data.base.errors import InputError

_DEPTHS = (8, 10, 12, 14, 16)
_OTHER_BYTE_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}
_HIGH_BYTE_OF_14_BITS = 63


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Keep the top 8 bits of the smallest depth that holds the brightest value.

    Cameras and microscopes put 10, 12 or 14 bits in a 16-bit file, and seldom say so.
    """
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.ndim == 3 and pixels.shape[2] == 4:  # Opaque may be 65,535 whatever the colours' depth.
        return np.dstack([to_bytes(pixels[..., :3]), to_bytes(pixels[..., 3])])
    if not (pixels.min() >= 0 and pixels.max() <= 65535):
        raise InputError("has negative or undefined pixels. Pass values from 0 to 1, or from 0 to 255.")
    if pixels.dtype.kind in "fb":
        pixels = np.rint(pixels * np.float32(255 if pixels.max() <= 1 else 1))
    values = pixels.astype(np.uint16, copy=False)
    # An 8-bit photo saved in 16 bits has only multiples of 257, which tells its depth however dark it is.
    brightest = int(values.max()) if (values % 257).any() else 65535
    depth = next(bits for bits in _DEPTHS if brightest < 2**bits)
    return (values >> (depth - 8)).astype(np.uint8)


def load_upright(image: Image.Image) -> Image.Image:
    """Decode a photo that has just been opened, turn it by its EXIF tag, and bring it to 8 bits."""
    file, tiles = getattr(image, "fp", None), list(getattr(image, "tile", ()))
    is_deep_colour = any(_raw_mode(tile.args).startswith(("RGB;16", "RGBA;16", "RGBX;16")) for tile in tiles)
    file_format = image.format or ""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_bytes(np.asarray(image)))
    if is_deep_colour and file and file_format in ("PNG", "TIFF"):
        high = np.asarray(image)
        if high[..., :3].max() <= _HIGH_BYTE_OF_14_BITS:
            return Image.fromarray(to_bytes(high.astype(np.uint16) << 8 | _low_bytes(file, file_format)))
    return image


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _low_bytes(file: IO[bytes], file_format: str) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""
    image = Image.open(file, formats=[file_format])
    for number, tile in enumerate(image.tile):
        mode = _raw_mode(tile.args)
        swapped = mode[:-3] + _OTHER_BYTE_ORDER[mode[-3:]]
        image.tile[number] = tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)
