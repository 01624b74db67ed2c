"""The evaluation report and a saved explanation, in Chromium, on a phone's screen."""

from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

import fieldmark

PHONE = {"viewport": {"width": 390, "height": 740}, "is_mobile": True, "has_touch": True}
OPEN_ALL = "() => document.querySelectorAll('details').forEach((fold) => (fold.open = true))"
BOXES = "all => all.map((each) => each.getBoundingClientRect().toJSON())"


def test_the_report_can_be_read_on_a_phone(swatches, open_page, tmp_path):
    figures = fieldmark.evaluate(swatches.model, swatches.photos, report=tmp_path / "r.html")
    with open_page((tmp_path / "r.html").as_uri(), **PHONE) as page:
        page.evaluate(OPEN_ALL)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 390
        for title, key, among in (("Zero-shot", "zero_shot", "only the 3 classes"), ("Without", "unseen", "all")):
            parts = page.locator(".headlines div", has=page.locator("dt", has_text=title)).locator("dd")
            expect(parts).to_contain_text([f"{figures[key]:.1f}", f"among {among}"])
        answered = figures["answers"]["any"]
        expect(page.locator("tr", has_text="Any answer").locator("th, td")).to_contain_text(
            [f"{answered['images']:.1f}% of photos", f"{answered['right']:.1f}%"]
        )
        names = page.locator(".by-class tbody th").evaluate_all(BOXES)
        assert (len(names), min(box["width"] for box in names) > 150) == (27, True)
        assert min(box["height"] for box in page.locator(".chart text, .label").evaluate_all(BOXES)) >= 12

        labels = max((each.locator(".label").evaluate_all(BOXES) for each in page.locator(".map").all()), key=len)
        assert len(labels) > 5
        for a, b in combinations(labels, 2):
            assert min(a["right"] - b["x"], b["right"] - a["x"], a["bottom"] - b["y"], b["bottom"] - a["y"]) < 2
        point = page.locator(".point").last
        expect(point.locator("text")).to_be_hidden()
        point.locator(".reach").tap()
        page.mouse.move(0, 0)
        expect(point.locator("text")).to_be_visible()
        expect(point).to_contain_text(fieldmark.load(swatches.model).classes[-1])


@pytest.mark.parametrize("is_known", [True, False])
def test_a_saved_explanation_is_titled_with_its_answer(swatches, open_page, tmp_path, is_known):
    stripes = (np.indices((32, 32, 3)).sum(axis=0) % 2 * 255).astype(np.uint8)
    photo = swatches.photos / "test" / "ccc 2" / "0.png" if is_known else stripes
    fieldmark.explain(swatches.model, photo, out=tmp_path / "why.html")
    title = "This is very likely ccc 2." if is_known else "Unknown: this looks like none of the 27 classes."
    with open_page((tmp_path / "why.html").as_uri(), color_scheme="dark", **PHONE) as page:
        assert (page.title(), page.locator("h1").inner_text()) == (title, title)
        page.evaluate(OPEN_ALL)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 390
