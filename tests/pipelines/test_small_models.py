"""The small encoder on a handful of real photos."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import fieldmark

TERNS = ("141.Artic_Tern", "143.Caspian_Tern", "144.Common_Tern")


@pytest.fixture(scope="module")
def junk():
    drawing = Image.new("RGB", (300, 200), "white")
    ImageDraw.Draw(drawing).regular_polygon((150, 100, 80), 5, outline="black", width=5)
    noise = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    return [noise * 0, noise * 0 + 255, noise, drawing]


@pytest.fixture
def terns(real_data, write):
    photos = [path for name in TERNS for path in sorted(real_data.glob(f"birds20/*/{name}/*"))]
    return write("terns.csv", "\n".join(["path,label,split", *(f"{p},{p.parent.name},{p.parts[-3]}" for p in photos)]))


@pytest.mark.parametrize("shots", [1, 3, 8])
def test_three_terns_know_terns_from_junk(terns, junk, tmp_path, shots):
    model = fieldmark.train(terns, shots=shots, out=tmp_path / "m", settings={"language_model": "off"}).out
    figures, answers = fieldmark.evaluate(model, terns), fieldmark.query(model, junk)
    assert figures["images"] > 80
    assert figures["unknown"] < 5
    assert [answer["unknown"] for answer in answers] == [True] * 4
    assert all(-300 < answer["familiarity"] < 0 for answer in answers)
