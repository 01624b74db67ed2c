"""What the image-text model says of a photo: by the classes' texts, and by prototypes of its own."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fieldmark.data.classes.embeddings import NAME_SPACE
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.blend import NO_TEXT
from fieldmark.vision.head.fusion import default_weights, prototype_scores
from fieldmark.vision.head.stream_scores import ImageTextScores
from fieldmark.vision.image_text.kinds import RIVALS, kinds_of
from fieldmark.vision.image_text.name_space import Reading, name_evidence, support
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.prototypes import Prototypes
from fieldmark.vision.streams.stream import TrainingData

_LEAD_SCALE = 300.0  # As `Novelty` scales a cosine.


class ImageTextStream(nn.Module):
    """Unlike a learned stream, it scores every class on one scale. So it is blended with the fusion's result."""

    texts: Tensor  # (C, E) unit vectors, and zero for a class of which nothing can be said.
    temperature: Tensor
    doubt: Tensor  # The log-odds that a class's text misleads, before its own photos are counted.
    support: Tensor  # (C,): what they take off that.
    rivals: Tensor  # (R, E): other things that a photo may show.
    is_rival: Tensor  # (R,) bool: not a kind that the classes are of.
    is_apart: Tensor  # (C,) bool: of a kind that no class with photos is of.

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        self.prototypes = Prototypes(spec.image_text_width, spec.classes, len(spec.spaces))
        self.register_buffer("texts", torch.zeros(spec.classes, spec.image_text_width))
        self.register_buffer("temperature", torch.ones(1))
        self.register_buffer("doubt", torch.zeros(1))
        self.register_buffer("support", torch.zeros(spec.classes))
        self.register_buffer("rivals", torch.zeros(spec.rivals, spec.image_text_width))
        self.register_buffer("is_rival", torch.zeros(spec.rivals, dtype=torch.bool))
        self.register_buffer("is_apart", torch.zeros(spec.classes, dtype=torch.bool))

    def start(self, data: TrainingData) -> None:
        vectors = _vectors(data.store, data.photos)
        self.prototypes.fit(data, vectors)
        self.read(data.spaces[NAME_SPACE])
        labelled = data.photos.labelled()  # A pool's labels came partly from the names, and cannot vouch for them.
        self.support = support(self._evidence(_vectors(data.store, labelled)), labelled)

    def extend(self, spaces: Mapping[str, ClassSpace], added: tuple[FeatureStore, PhotoSet] | None) -> None:
        found = added and (_vectors(*added), added[1])
        self.prototypes.extend(spaces, found)
        self.read(spaces[NAME_SPACE])
        if found:
            self.support += support(self._evidence(found[0]), found[1])

    def read(self, names: ClassSpace) -> None:
        """Take in the classes' texts."""
        space = names.source
        self.texts, self.rivals = torch.tensor(space.vectors), torch.tensor(space.placement["rivals"])
        _, self.temperature, self.doubt = Reading.of(space)
        kinds, has_text = kinds_of(self.texts, self.rivals), self.texts.any(dim=1)
        self.is_rival = ~torch.isin(torch.arange(len(RIVALS)), kinds[has_text])
        is_pictured = self.prototypes.counts > 0
        self.is_apart = has_text & ~torch.isin(kinds, kinds[has_text & is_pictured])

    def doubted(self) -> list[int]:
        """List the classes whose own photos show that their text probably misleads."""
        return (
            ((self.doubt > self.support) & self.texts.any(dim=1) & (self.prototypes.counts > 0))
            .nonzero()[:, 0]
            .tolist()
        )

    def forward(self, vectors: Tensor) -> ImageTextScores:
        cosines, rivals = vectors @ self.texts.T, (vectors @ self.rivals.T).masked_fill(~self.is_rival, -1)
        lead = cosines.masked_fill(~self.is_apart, -1).amax(dim=1) - rivals.amax(dim=1)
        return ImageTextScores(
            prototypes=prototype_scores(self.prototypes.scores(vectors), default_weights().to(vectors)),
            names=self._evidence(vectors),
            familiarity=_LEAD_SCALE * lead,
            doubts=(self.doubt - self.support).masked_fill(~self.texts.any(dim=1), NO_TEXT),
            is_apart=self.is_apart,
        )

    def _evidence(self, vectors: Tensor) -> Tensor:
        return name_evidence(self.temperature * vectors @ self.texts.T, self.texts.any(dim=1))


def _vectors(store: FeatureStore, photos: PhotoSet) -> Tensor:
    assert store.image_text is not None
    return store.image_text[photos.rows]
