"""The class space that the image-text model's text tower gives, and how far it is to be believed."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.classes.embeddings import Space
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.minimise import minimise

# What a fit starts from, and what a model with no photos keeps. Set on training photos of birds, cars, dogs and
# groceries. Every open_clip model scales its cosines by about 100.
_VIEW_SHARES = (0.14, 0.16, 0.14, 0.12, 0.2, 0.16, 0.08)
_TEMPERATURE, _DOUBT = 115.0, 0.03
_PULL_ON_VIEWS, _PULL_ON_TEMPERATURE, _PULL_ON_DOUBT = 2.0, 0.5, 0.5
_PHOTOS_OF_A_CLASS = 8
# A name that fails one photo of its class tends to fail the others, so each photo is less than a whole witness.
_WORTH_OF_A_PHOTO = 0.5


class Reading(NamedTuple):
    """How one model reads its classes' texts."""

    shares: Tensor  # Of each view, in a class's vector.
    temperature: Tensor  # The factor on a cosine.
    doubt: Tensor  # The log-odds that a class's text says nothing of its photos.

    @classmethod
    def usual(cls) -> "Reading":
        return cls(torch.tensor(_VIEW_SHARES), torch.tensor([_TEMPERATURE]), torch.tensor([_DOUBT]).logit())

    @classmethod
    def of(cls, space: Space) -> "Reading":
        return cls(*(torch.tensor(space.placement[name]) for name in cls._fields))

    def vectors(self, views: Tensor) -> Tensor:
        """Mix (C, views, E) unit vectors into (C, E)."""
        return F.normalize(self.shares @ views, dim=1)

    def space(self, views: Tensor, placement: dict[str, np.ndarray]) -> Space:
        own = {name: tensor.numpy() for name, tensor in self._asdict().items()}
        return Space.of(self.vectors(views).numpy(), placement | own)


def name_evidence(logits: Tensor, has_text: Tensor) -> Tensor:
    """Give the log of how many times likelier than chance the names make each class."""
    return logits.masked_fill(~has_text, -1e4).log_softmax(dim=1) + has_text.sum().clamp_min(1).log()


def support(evidence: Tensor, photos: PhotoSet) -> Tensor:
    """Give the log of how much better than chance each class's text fits its own photos."""
    own = evidence.gather(1, photos.labels[:, None])[:, 0]
    worth = photos.weights * photos.counts()[photos.labels].pow(_WORTH_OF_A_PHOTO - 1)
    return own.new_zeros(evidence.shape[1]).index_add(0, photos.labels, own * worth)


def fit_reading(views: Tensor, vectors: Tensor, photos: PhotoSet) -> Reading:
    """Fit the reading to labelled photos. The texts were not made from them, so none need be held out."""
    usual, has_text = Reading.usual(), views.flatten(1).any(dim=1)
    photos = photos[has_text[photos.labels]]
    if not len(photos):
        return usual
    photos = photos.at_most(_PHOTOS_OF_A_CLASS, torch.Generator().manual_seed(0))
    seen, pictured = vectors[photos.rows], photos.counts(len(views)) > 0

    def reading(numbers: Tensor) -> Reading:
        shares = (usual.shares.log() + numbers[2:]).softmax(dim=0)
        return Reading(shares, usual.temperature * numbers[0].exp(), usual.doubt + numbers[1])

    def loss(numbers: Tensor) -> Tensor:
        tried = reading(numbers)
        fits = support(name_evidence(tried.temperature * seen @ tried.vectors(views).T, has_text), photos)
        likelihood = torch.logaddexp(F.logsigmoid(-tried.doubt) + fits, F.logsigmoid(tried.doubt))[pictured]
        pulls = torch.tensor([_PULL_ON_TEMPERATURE, _PULL_ON_DOUBT, *[_PULL_ON_VIEWS] * len(usual.shares)])
        return pulls @ numbers.square() - likelihood.sum()

    return reading(minimise(loss, torch.zeros(2 + len(usual.shares))))
