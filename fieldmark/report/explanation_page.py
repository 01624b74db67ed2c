"""An explanation as HTML: for a file of its own, and for `serve`'s page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from fieldmark.report.headline import Headline
from fieldmark.report.overlays import PlacedMark, hottest_of, placed_marks, with_heat
from fieldmark.report.pages import data_uri, render
from fieldmark.vision.explain.exemplars import crop
from fieldmark.vision.explain.explanation import Case, Explanation, SeenFact

PAGE_PIXELS = 900  # A phone's width, in its screen's own pixels.
_HEAT_PIXELS, _CLOSE_UP_PIXELS = 360, 96


class _Line(NamedTuple):
    """A line under the photo: a fact, a numbered box, or both."""

    seen: SeenFact | None
    mark: PlacedMark | None = None
    close_up: Image.Image | None = None
    exemplars: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class ExplanationPage:
    explanation: Explanation
    headline: Headline
    names: Mapping[str, str]  # Each class's readable name.
    picture: Image.Image

    def parts(self, address: str) -> dict[str, str]:
        """Draw the `marks` on the photo at this address, and the `reasons`."""
        return {part: self._render(f"{part}.html", address) for part in ("marks", "reasons")}

    def fragment(self) -> str:
        return self._render("explanation.html", data_uri(self.picture))

    def whole(self) -> str:
        return self._render("explanation_page.html", data_uri(self.picture))

    def lines(self, case: Case) -> list[_Line]:
        """Number the facts that were found. Where there are none, number the places that the class's filters chose."""
        boxes = [seen.box for seen in case.seen if seen.box]
        places = [] if boxes else case.marks
        boxes = boxes or [place.box for place in places]
        close_ups = [crop(self.picture, box, pixels=_CLOSE_UP_PIXELS) for box in boxes]
        numbered = zip(placed_marks(boxes, self.picture.size), close_ups, strict=True)
        lines = [_Line(None, *next(numbered), place.exemplars) for place in places]
        return lines + [_Line(seen, *next(numbered)) if seen.box else _Line(seen) for seen in case.seen]

    def behind_the_facts(self, case: Case) -> Case | None:
        """Give the case without its facts, if they took the place of marks that have training patches to show."""
        is_hidden = any(seen.box for seen in case.seen) and any(len(mark.exemplars) for mark in case.marks)
        return replace(case, seen=[]) if is_hidden else None

    def heat_map(self, heat: np.ndarray) -> Image.Image:
        small = (
            ImageOps.contain(self.picture, (_HEAT_PIXELS, _HEAT_PIXELS)) if min(self.picture.size) > 2 else self.picture
        )
        return with_heat(small, heat, hottest=hottest_of([case.heat for case in self.explanation.cases]))

    def _render(self, template: str, address: str) -> str:
        return render(template, page=self, explanation=self.explanation, names=self.names, address=address)
