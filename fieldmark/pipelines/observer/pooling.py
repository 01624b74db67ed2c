"""One answer for the photos of a burst or an event."""

from collections.abc import Sequence

from fieldmark.vision.encoder.outputs import Scores, averaged


def pooled(members: Sequence[Scores]) -> Scores:
    """Average the photos that show something known, since an event often ends with empty frames.

    A product of their probabilities would take ten nearly identical frames for ten witnesses.
    """
    return averaged([scores for scores in members if scores.familiarity >= 0] or members)
