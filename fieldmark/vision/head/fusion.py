"""The fusion module: one calibrated probability per class, from all the streams."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fieldmark.vision.head import blend
from fieldmark.vision.head.stream_scores import StreamScores


class Term(NamedTuple):
    """A term of the prototypes' score. Its weight is a number of `unit`s, so that one prior suits all the weights."""

    default: float
    unit: float


# The defaults were set on folds of the training photos of CUB and of Stanford Cars. Scarcity is 1 / (1 + photos).
TERMS = {
    "cosine": Term(0.89, 30),
    "cosine × scarcity": Term(-0.11, 30),
    "cosine × no photos": Term(0.67, 3),
    "closeness": Term(0.79, 10),
    "closeness × scarcity": Term(0.09, 10),
    "closeness × no photos": Term(-0.05, 1),
    "scarcity": Term(0.14, 10),
    "no photos": Term(0.46, 1),
    "log spread": Term(0.49, 10),
    "nearness × no photos": Term(-0.38, 10),
    "log length × scarcity": Term(-0.44, 10),
    "log length × no photos": Term(0.88, 5),
}
WITHOUT_PHOTOS, WITH_ENOUGH = range(2)  # The rows of `StreamScores.groups`.
_SCARCITY_UNIT = 20.0
# A doubtful class is credited for its spread. Where classes are tight, as after fine-tuning, a spread can pass 100,
# and that much credit would take photos from the classes that they plainly show.
_WIDEST_SPREAD = 4.0
_ABSENT = -1e9


def default_weights() -> Tensor:
    return torch.tensor([term.default for term in TERMS.values()])


def prototype_scores(scores: StreamScores, weights: Tensor) -> Tensor:
    """Score every class on one scale, whatever its number of photos."""
    units = weights.new_tensor([term.unit for term in TERMS.values()])
    weight = dict(zip(TERMS, (weights * units).unbind(), strict=True))
    scarcity, no_photos = 1 / (1 + scores.counts), (scores.counts == 0).float()
    nearness, log_length = scores.crowding.unbind(1)

    def by_photos(name: str) -> Tensor:
        return weight[f"{name} × scarcity"] * scarcity + weight[f"{name} × no photos"] * no_photos

    offset = (
        weight["scarcity"] * scarcity
        + weight["no photos"] * no_photos
        + weight["log spread"] * scores.spreads.clamp_max(_WIDEST_SPREAD).log()
        + weight["nearness × no photos"] * nearness * no_photos
        + by_photos("log length") * log_length
    )
    return scores.sharpness * (
        (weight["cosine"] + by_photos("cosine")) * scores.cosines
        + (weight["closeness"] + by_photos("closeness")) * scores.closeness
        + (offset - offset.logsumexp(dim=0))  # Keeps the total comparable between heads, for `Novelty`.
    )


class Fusion(nn.Module):
    """Weighs and calibrates the streams by photo count.

    The prototypes can score any class, so they decide how much probability goes to the classes with no photos, to
    those with few, and to those with enough. Within the first group and the last, the learned streams then share
    that probability out again. So a stream that has never seen a class cannot crowd it out.
    """

    weights: Tensor  # One for each of TERMS.
    group_weights: Tensor  # For each group, one for each of `inputs`.
    blend_weights: Tensor | None
    log_prior: Tensor

    def __init__(self, classes: int, learned_streams: Sequence[str], *, blends: bool = False) -> None:
        super().__init__()
        self.learned_streams = list(learned_streams)
        self.inputs = ["prototype", "scarcity", *learned_streams]
        self.register_buffer("weights", default_weights())
        self.register_buffer("group_weights", self.by_input({"prototype": 1}).repeat(2, 1))
        self.register_buffer("blend_weights", blend.default_blend() if blends else None)
        self.register_buffer("log_prior", torch.zeros(classes))

    def by_input(self, values: dict[str, float]) -> Tensor:
        """Lay named values out as a row of `group_weights`, with 0 for the rest."""
        return torch.tensor([float(values.get(name, 0)) for name in self.inputs])

    def weights_in(self, group: int) -> dict[str, float]:
        return dict(zip(self.inputs, self.group_weights[group].tolist(), strict=True))

    def forward(self, scores: StreamScores) -> Tensor:
        """Give (B, C) fused scores, before the prior and the softmax."""
        base = fused = prototype_scores(scores, self.weights)
        for group, weights in zip(scores.groups(), self.group_weights, strict=True):
            refined = self.within(scores, group, base) @ weights
            mass, total = (s.masked_fill(~group, _ABSENT).logsumexp(dim=1, keepdim=True) for s in (base, refined))
            fused = torch.where(group, refined - total + mass, fused)
        return fused

    def blended(self, fused: Tensor, scores: StreamScores) -> Tensor:
        """Add what the image-text model says, if there is one."""
        if self.blend_weights is None or not scores.image_text:
            return fused
        return blend.blended(blend.evidence(fused, scores), self.blend_weights, scores.counts)

    def log_probabilities(self, fused: Tensor) -> Tensor:
        return (fused + self.log_prior).log_softmax(dim=1)

    def within(self, scores: StreamScores, group: Tensor, base: Tensor) -> Tensor:
        """Give the (B, C, inputs) scores that rank a group.

        A learned stream's are taken around their mean in the group. They are 0 for a class that it cannot score, and
        for all if the head lacks that stream.
        """
        found = {"prototype": base, "scarcity": (_SCARCITY_UNIT / (1 + scores.counts)).expand_as(base)}
        for name, own in scores.learned_streams.items():
            mask = (group & scores.covered[name]).float()
            found[name] = (own - (own @ mask / mask.sum().clamp_min(1))[:, None]) * mask
        return torch.stack([found[name] if name in found else torch.zeros_like(base) for name in self.inputs], dim=-1)

    def contributions(self, scores: StreamScores, number: int) -> dict[str, float]:
        """Give the weighted part in one class's lead over the average class of each stream that counts for it."""
        own = self._own_contributions(scores, number)
        if self.blend_weights is None:
            return own
        found, weights = blend.evidence(self(scores), scores)[0], blend.class_weights(self.blend_weights, scores.counts)
        small, *others, _ = ((found[number] - found.mean(dim=0)) * weights[number]).tolist()
        total = sum(map(abs, own.values()))
        parts = {name: part * abs(small) / total for name, part in own.items() if part}
        return parts | dict(zip(blend.SOURCES[1:], others, strict=True))

    def _own_contributions(self, scores: StreamScores, number: int) -> dict[str, float]:
        base = prototype_scores(scores, self.weights)
        lead = float(base[0, number] - base[0].mean())
        for row, group in enumerate(scores.groups()):
            if group[number]:
                parts = dict(zip(self.inputs, self.within(scores, group, base)[0, number].tolist(), strict=True))
                parts |= {"prototype": lead, "scarcity": 0}
                return {name: w * parts[name] for name, w in self.weights_in(row).items() if w * parts[name]}
        return {"prototype": lead}
