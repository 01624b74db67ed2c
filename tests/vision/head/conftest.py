from dataclasses import replace

import pytest
import torch

from fieldmark.vision.head.stream_scores import StreamScores


@pytest.fixture(scope="session")
def stream_scores():
    def make(cosines, counts, **others):
        classes, ones = len(counts), torch.ones(len(cosines))
        covered = dict.fromkeys(others.get("learned_streams", {}), counts > 0)
        by_class = counts, counts > 3, torch.ones(classes), torch.zeros(classes, 2), torch.ones(1)
        return replace(StreamScores(cosines, cosines, ones, ones < 0, {}, covered, *by_class), **others)

    return make
