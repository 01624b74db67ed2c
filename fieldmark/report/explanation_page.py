"""An explanation as HTML."""

from PIL import Image

from fieldmark.report.overlays import STREAM_LABELS, hottest_of, with_heat, with_marks, with_subject
from fieldmark.report.pages import render
from fieldmark.vision.explain.exemplars import crop
from fieldmark.vision.explain.explanation import Explanation


def explanation_fragment(explanation: Explanation, picture: Image.Image) -> str:
    return render(
        "explanation.html",
        explanation=explanation,
        picture=picture,
        framed=with_subject(picture, explanation.subject),
        hottest=hottest_of([case.heat for case in explanation.cases]),
        stream_labels=STREAM_LABELS,
        with_marks=with_marks,
        with_heat=with_heat,
        crop=crop,
    )


def explanation_page(explanation: Explanation, picture: Image.Image) -> str:
    return render(
        "explanation_page.html", name=explanation.cases[0].name, fragment=explanation_fragment(explanation, picture)
    )
