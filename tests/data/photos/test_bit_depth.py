import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from fieldmark.data.photos.boxes import Region
from fieldmark.data.photos.decoding import load_photo

SIDE = 12
COLOUR = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3))
PHOTOS = {"grey": COLOUR[..., 0], "rgb": COLOUR}


def png(pixels):
    """Pillow writes no 16-bit colour."""
    kind = {1: 0, 3: 2, 4: 6}[pixels.size // SIDE**2]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 16, kind, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff(pixels, order="<", deflate=False, orientation=1):
    channels, strip = pixels.size // SIDE**2, pixels.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: SIDE, 257: SIDE, 258: 16, 259: 8 if deflate else 1, 262: 1 if channels == 1 else 2, 273: 200}
    tags |= {274: orientation, 277: channels, 278: SIDE, 279: len(strip)}
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    header += b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return header.ljust(200, b"\0") + strip


FORMS = {
    "png": png,
    "tiff": tiff,
    "big-endian tiff": lambda pixels: tiff(pixels, ">"),
    "deflated tiff": lambda pixels: tiff(pixels, deflate=True),
    "deflated big-endian tiff": lambda pixels: tiff(pixels, ">", deflate=True),
    "array": lambda pixels: pixels.astype(np.uint16),
}


def decoded(photo):
    return load_photo(photo, size=SIDE).tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", PHOTOS)
def test_every_depth_gives_the_eight_bit_photo(kind, form):
    photo = PHOTOS[kind]
    for bits in (8, 10, 12, 14, 16):
        for deep in (photo << (bits - 8), np.rint(photo * (2**bits - 1) / 255)):
            assert decoded(FORMS[form](deep)) == decoded(photo.astype(np.uint8)), bits


@pytest.mark.parametrize("kind", PHOTOS)
def test_a_dim_sixteen_bit_photo_stays_dim(kind):
    night, dusk = PHOTOS[kind] // 20, PHOTOS[kind] // 3
    assert decoded(png(night * 257)) == decoded(night.astype(np.uint8))
    assert decoded(png(dusk * 256 + 99)) == decoded(dusk.astype(np.uint8))


def test_alpha_and_rotation_leave_the_depth_as_it_is():
    opaque = np.dstack([COLOUR * 16, np.full((SIDE, SIDE), 65535)])
    assert decoded(png(opaque)) == decoded(tiff(np.rot90(COLOUR * 16), orientation=6)) == COLOUR.tolist()


def test_a_dark_box_has_the_whole_photos_depth(write):
    pixels = np.full((SIDE, SIDE), 20 * 16)
    pixels[-1, -1] = 4095
    assert np.unique(decoded(Region(write("a.png", png(pixels)), (0, 0, 6, 6)))).tolist() == [20]


UNDER_A_CAP = """
import resource, sys
from fieldmark.data.photos.decoding import load_photo
load_photo(sys.argv[1], size=8)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**24,) * 2)
load_photo(sys.argv[2], size=8)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_a_huge_photo_under_a_memory_cap_says_so(tmp_path, suffix):
    paths = [tmp_path / f"{side}.{suffix}" for side in (9, 4000)]
    for path in paths:
        Image.new("RGB", (int(path.stem),) * 2, "red").save(path, progressive=True, method=0)
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True)
    assert "memory ran out" in run.stderr.splitlines()[-1]
