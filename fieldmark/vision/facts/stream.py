"""The two papers joined: one of DFL-CNN's filters for each fact, trained with T-CNN's combined loss."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.facts.fact_space import FactSpace
from fieldmark.vision.facts.visibility import FactResponses, judge
from fieldmark.vision.hardware import computing_in, pick_precision
from fieldmark.vision.recipe import LossSettings
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.filter_bank import global_max_pool
from fieldmark.vision.streams.margin_loss import proximity, ranking_loss
from fieldmark.vision.streams.stream import Stream, TrainingData
from fieldmark.vision.streams.whitening import Whitening

# These were chosen on CUB's training photos, with each quarter of the classes withheld in turn.
_WHITENING, _RIDGE = 0.9, 1.0
_WEIGHT_OF_MATCHING = 0.5
_PHOTOS_PER_CLASS = 30
_PHOTOS_FOR_SCALES, _PATCHES_FOR_WHITENING = 400, 32


class FactStream(Stream):
    """A photo's responses are its place in the space of facts, where each class lies at its own strengths.

        response[b, f] = gain · (max_k unit(whitened patch[b, k]) · filter[f] − offset[f])
        score[b, c] = −π(unit(response[b]), unit(strengths[c]))

    Strengths are standardised over the classes. The ranking alone would let any filter stand in for any other, so a
    second loss asks each response to match its own fact's strength.
    """

    key, kinds, is_classifier, reads_patches = "facts", ("facts",), False, True

    columns: Tensor  # (F,): each filter's fact, in the FactSpace.
    centre: Tensor
    spread: Tensor
    strengths: Tensor  # (C, F)
    gain: Tensor
    visible: Tensor
    thresholds: Tensor

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__(spec, ["facts"])
        self.inlet = Whitening(spec.patch_widths[0])
        self.filters = nn.Parameter(torch.zeros(spec.facts, spec.patch_widths[0]))
        self.offsets = nn.Parameter(torch.zeros(spec.facts))
        self.register_buffer("columns", torch.arange(spec.facts))
        self.register_buffer("centre", torch.zeros(spec.facts))
        self.register_buffer("spread", torch.ones(spec.facts))
        self.register_buffer("strengths", torch.zeros(spec.classes, spec.facts))
        self.register_buffer("gain", torch.ones(1))
        self.register_buffer("visible", torch.zeros(spec.facts, dtype=torch.bool))
        self.register_buffer("thresholds", torch.zeros(spec.facts))

    @classmethod
    def is_wanted(cls, spec: HeadSpec) -> bool:
        return bool(spec.facts)

    def start(self, data: TrainingData, whitening: Whitening) -> None:
        """Start from the ridge regression of the facts' strengths on each photo's mean patch."""
        facts, photos = FactSpace(data.spaces), data.photos.at_most(_PHOTOS_PER_CLASS, data.generator)
        self.columns = facts.telling_columns()
        self.spread, self.centre = torch.std_mean(facts.strengths[:, self.columns], dim=0, correction=0)
        self.extend(data.spaces)
        self.to(data.device)
        some = photos[torch.randperm(len(photos), generator=data.generator)[:_PHOTOS_FOR_SCALES]]
        sample = [batch.patches[0] for batch in data.store.batches(some.rows, data.device)]
        step = -(-sample[0].shape[1] // _PATCHES_FOR_WHITENING)
        self.inlet.fit(torch.cat([each[:, ::step] for each in sample]).flatten(0, 1), trust=_WHITENING)

        batches = data.store.batches(photos.rows, data.device)
        with computing_in(pick_precision(data.device, data.recipe.encoder.precision), data.device):
            means = torch.cat([self._prepare(batch.patches[0]).float().mean(dim=1) for batch in batches])
        means, targets = means - means.mean(dim=0), self.strengths[photos.labels.to(data.device)]
        scatter = means.T @ means
        ridge = (_RIDGE * scatter.diagonal().mean() + 1e-9) * torch.eye(len(scatter), device=data.device)
        filters = torch.linalg.solve((scatter + ridge).cpu(), (means.T @ targets).cpu()).T
        self.filters.copy_(filters / filters.norm(dim=1).mean().clamp_min(1e-9))
        peaks = torch.cat([global_max_pool(self._prepare(each), self.filters) for each in sample])
        self.offsets.copy_(peaks.mean(dim=0))
        self.gain.copy_((peaks - self.offsets).square().mean().clamp_min(1e-9).rsqrt())

    def extend(self, spaces: Mapping[str, ClassSpace]) -> None:
        facts = FactSpace(spaces)
        is_known = facts.known[:, self.columns].any(dim=1, keepdim=True)
        self.strengths = is_known * (facts.strengths[:, self.columns] - self.centre) / self.spread

    def respond(self, encoded: Encoded) -> Tensor:
        """Give (B, F) responses, on the scale of the standardised strengths."""
        return self.gain * (global_max_pool(self._prepare(encoded.patches[0]), self.filters).float() - self.offsets)

    def winning_patches(self, encoded: Encoded) -> Tensor:
        """Give the (B, F) patches at which the filters peak."""
        return (self._prepare(encoded.patches[0]) @ self.filters.T).argmax(dim=1)

    def forward(self, encoded: Encoded) -> dict[str, Tensor]:
        return {"facts": -self._proximity(self.respond(encoded))}

    def losses(self, encoded: Encoded, labels: Tensor, pictured: Tensor, settings: LossSettings) -> dict[str, Tensor]:
        responses, rivals = self.respond(encoded), pictured & self.covers("facts")
        with torch.autocast(labels.device.type, enabled=False):  # π is a small difference of larger terms.
            ranking = ranking_loss(self._proximity(responses), labels, rivals, form=settings.margin_loss)
        matching = (responses - self.strengths[labels]).square().mean(dim=1) * rivals[labels]
        return {"facts": ranking, "facts:matching": _WEIGHT_OF_MATCHING * matching.mean()}

    def can_learn(self, pictured: Tensor, settings: LossSettings) -> bool:
        return bool((pictured & self.covers("facts")).sum() > 1)

    def covers(self, name: str) -> Tensor:
        return self.strengths.square().sum(dim=1) > 0

    def judge(self, spaces: Mapping[str, ClassSpace], folds: Sequence[FactResponses]) -> None:
        """Note which facts can be seen, going by filters like these on classes that were withheld from them."""
        facts, columns = FactSpace(spaces), self.columns.cpu()
        found = judge(folds, facts.has[:, columns], facts.lacks[:, columns])
        self.visible.copy_(found.visible)
        self.thresholds.copy_(found.thresholds)

    def _prepare(self, patches: Tensor) -> Tensor:
        return F.normalize(self.inlet(patches), dim=-1)

    def _proximity(self, responses: Tensor) -> Tensor:
        return proximity(F.normalize(responses, dim=1), F.normalize(self.strengths, dim=1))
