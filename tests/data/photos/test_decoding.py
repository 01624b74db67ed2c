import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fieldmark import InputError
from fieldmark.data.photos.decoding import find_photos, load_photo

ORANGE = (230, 120, 20)


def colour_of(photo):
    return load_photo(photo, size=8).mean(axis=(0, 1))


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        ("a.JPG", "JPEG", "RGB"),
        ("a.jpg", "JPEG", "CMYK"),
        ("wrong.jpg", "PNG", "RGB"),
        ("mésange.png", "PNG", "P"),
        ("a.webp", "WEBP", "RGBA"),
        ("a.avif", "AVIF", "RGB"),
        ("a.tif", "TIFF", "RGB"),
    ],
)
def test_formats_give_the_same_colour(tmp_path, name, kind, mode):
    Image.new("RGB", (40, 30), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, kind)
    assert colour_of(tmp_path / name) == pytest.approx(ORANGE, abs=4)


def test_sixteen_bit_grey_is_rescaled(tmp_path):
    Image.fromarray(np.full((9, 9), 100 * 257, dtype=np.uint16)).save(tmp_path / "a.png")
    assert colour_of(tmp_path / "a.png").tolist() == [100, 100, 100]


def test_transparency_hides_what_is_under_it():
    assert colour_of(Image.new("RGBA", (9, 9), (255, 0, 0, 0))).tolist() == [255, 255, 255]


def test_exif_rotation(tmp_path):
    stored = Image.new("L", (40, 20))
    stored.paste(255, (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown turned clockwise, which takes the left side to the top.
    stored.save(tmp_path / "a.jpg", exif=exif)
    pixels = load_photo(tmp_path / "a.jpg", size=8)
    assert pixels[:3].min() > 230
    assert pixels[5:].max() < 25


def test_a_panorama_keeps_its_edges():
    panorama = Image.new("L", (4000, 100))
    panorama.paste(255, (0, 0, 500, 100))
    assert load_photo(panorama, size=16)[:, 0].min() > 240


@pytest.mark.parametrize("scale", [1, 1 / 255, 257])
def test_arrays_on_any_usual_scale(scale):
    assert colour_of(np.full((9, 9, 3), ORANGE) * scale).tolist() == list(ORANGE)


@pytest.mark.parametrize(("array", "cause"), [(np.zeros((3, 20, 20)), "shape"), (-np.ones((9, 9, 3)), "negative")])
def test_odd_arrays_are_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        load_photo(array, size=8)


def test_damaged_files_name_their_cause(write):
    jpeg = io.BytesIO()
    Image.effect_noise((200, 200), 50).save(jpeg, "JPEG")
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 0, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    for content, cause in [(b"", "is empty"), (b"hello", "not a photo"), (jpeg.getvalue()[:3000], "truncated")]:
        with pytest.raises(InputError, match=cause):
            load_photo(write("a.jpg", content), size=8)
    with pytest.raises(InputError, match="megapixels"), pytest.warns(Image.DecompressionBombWarning):
        load_photo(write("a.png", huge), size=8)


def test_heic_with_its_extra(tmp_path):
    pytest.importorskip("pillow_heif").from_pillow(Image.new("RGB", (64, 64), ORANGE)).save(tmp_path / "a.HEIC")
    assert colour_of(tmp_path / "a.HEIC") == pytest.approx(ORANGE, abs=4)


def test_heic_names_its_extra(write, monkeypatch):
    monkeypatch.setattr("fieldmark.data.photos.decoding._formats", lambda: ["JPEG"])
    with pytest.raises(InputError, match="'heic' extra"):
        load_photo(write("a.heic", b"\0\0\0\x18ftypheic\0\0\0\0"), size=8)


def test_finding_photos_skips_clutter_and_survives_a_link_loop(tmp_path, write):
    for name in [
        "a.jpg",
        "no extension",
        "deep/b.PNG",
        ".DS_Store",
        "._a.jpg",
        "Thumbs.db",
        "a.xmp",
        ".ipynb_checkpoints/a.jpg",
    ]:
        write(name, b"")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert [str(path.relative_to(tmp_path)) for path in find_photos(tmp_path)] == [
        "a.jpg",
        "deep/b.PNG",
        "no extension",
    ]
