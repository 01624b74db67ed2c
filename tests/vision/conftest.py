import numpy as np
import pytest
import torch

from fieldmark.vision.encoder.outputs import PhotoFeatures
from fieldmark.vision.features.store import scratch_store
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.training.head_builder import HeadBuilder


@pytest.fixture
def builder_of():
    """Give a builder on made-up features: (N, D) vectors and, if wanted, (N, K, P) patches."""
    with scratch_store(2000) as store:

        def make(vectors, classes, *, patches=None, spaces=None, **changes):
            for row, vector in enumerate(vectors):
                own = (vector[None] if patches is None else patches[row]).numpy()
                store.put(row, PhotoFeatures(vector.numpy(), np.zeros((len(own), 2)), np.zeros((8, 8, 3)), (own,)))
            recipe = read_recipe(changes={"filters_per_class": 2, "precision": "fp32", **changes})
            return HeadBuilder(store, classes, class_spaces(spaces or {}), recipe, 0, torch.device("cpu"))

        yield make
