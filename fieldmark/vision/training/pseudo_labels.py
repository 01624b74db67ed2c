"""Labelling a pool of unlabelled photos, by fitting a mixture to it that starts from a head's own answers.

Each class is a component that is tied to its prototype. As many again are free, and take up whatever groups the
classes do not explain: other species, empty frames, or a look that no labelled photo showed. Their photos get no label.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.streams.whitening import Whitening, class_means, inverse_root

_ROWS_AT_ONCE = 2048
# With fewer, strangers form no groups of their own, and do labelled classes as much harm as the rest does good.
_FEWEST_FOR_EACH_CLASS = 2


@dataclass(frozen=True)
class Mixture:
    """Set on even, long-tailed and mixed pools of training photos of birds, cars, dogs, groceries and crops."""

    rounds: int = 9
    temperature: float = 32.0
    answers: float = 0.3  # The weight of the head's own log-probabilities.
    photo: float = 0.5  # What a pool's photo counts for in a component's mean, against a labelled one.
    balance: float = 0.7  # At 1, every component would be pulled to the same size, which harms a long tail.
    free_cost: float = 2.0  # In log-probability.
    whitening: float = 0.6
    # A class's n photos from the pool count as n / (few + n / most), because their mistakes do not average out.
    few: float = 4.0
    most: float = 10.0
    # How like its group a class's labelled photos must be, against the group's own members. One class's figure is
    # too rough to be held to much, but that of all the classes together is about 1 unless most are strangers.
    membership: float = 0.4
    overall_membership: float = 0.8


_BY_SMALL_ENCODER = Mixture()
_WITH_IMAGE_TEXT = Mixture(answers=1.0, free_cost=5.0, few=1.0)  # Its answers are right far more often.


class _Components(NamedTuple):
    anchors: Tensor  # (K, D): where each lies before it has any of the pool's photos.
    counts: Tensor  # (K,): how many photos that is worth.
    log_priors: Tensor  # (N, K)


@torch.no_grad()
def pseudo_labelled(head: Head, store: FeatureStore, pool: Tensor, labelled: PhotoSet) -> PhotoSet:
    """Give those of the pool's rows that probably show one of the classes, with what each is worth."""
    settings = _WITH_IMAGE_TEXT if head.image_text else _BY_SMALL_ENCODER
    log_probabilities, familiarity = head.answers(store, pool)
    pool, log_probabilities = pool[familiarity >= 0], log_probabilities[familiarity >= 0]
    labels = torch.zeros(0, dtype=torch.long)
    if len(pool):
        vectors, anchors, counts = _geometry(head, store, torch.cat([pool, labelled.rows]))
        photos, members = vectors.split([len(pool), len(labelled)])
        shares = _fit(photos, anchors, counts, log_probabilities, settings)
        examples = class_means(F.normalize(members, dim=1), labelled.labels, labelled.weights, len(anchors))[0]
        owners = _owners(photos, shares, log_probabilities, examples, settings)[: shares.shape[1]]
        by_class = torch.zeros_like(log_probabilities).index_add_(1, owners[owners >= 0], shares[:, owners >= 0])
        confidence, labels = by_class.max(dim=1)
        pool, labels = pool[confidence > 0.5], labels[confidence > 0.5]
    found, has_labels = labels.bincount(minlength=head.spec.classes), labelled.counts(head.spec.classes) > 0
    worth = found / (settings.few + found / settings.most)
    is_large = len(pool) >= _FEWEST_FOR_EACH_CLASS * head.spec.classes
    # A class that has only the pool's photos needs two that agree, and then counts as having one.
    worth = torch.where(has_labels, worth * is_large, worth.clamp_min(1) * (found > 1))
    pool, labels = (part[worth[labels] > 0] for part in (pool, labels))
    first = max([-1, *labelled.bursts.tolist(), *labelled.scenes.tolist()]) + 1
    numbers = first + torch.arange(len(pool))
    return PhotoSet(pool, labels, numbers, numbers, (worth / found.clamp_min(1))[labels])


def _geometry(head: Head, store: FeatureStore, pool: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give the photos and the classes' prototypes side by side in every encoder's space, and what those are worth."""
    photos, anchors = [], []
    for prototypes, vectors in head.prototypes_with(store):
        if prototypes.counts.any():
            whitened = prototypes.whitening(vectors[pool].to(prototypes.counts.device)).cpu()
        else:
            centring = Whitening(vectors.shape[1])
            centring.fit(vectors[pool], trust=0)
            whitened = centring(vectors[pool])
        length = whitened.square().sum(dim=1).mean().sqrt().clamp_min(1e-9)
        photos.append(whitened / length)
        anchors.append(prototypes.prototypes.cpu() / length)
    return torch.cat(photos, dim=1), torch.cat(anchors, dim=1), head.prototypes.counts.cpu() + 1


def _fit(photos: Tensor, anchors: Tensor, counts: Tensor, log_probabilities: Tensor, settings: Mixture) -> Tensor:
    """Give each photo's (N, K) probabilities of the components, the classes' first."""
    classes, shares = len(anchors), log_probabilities.exp()
    known = F.normalize(counts[:, None] * anchors if anchors.any() else shares.T @ photos, dim=1)
    seeds = _unexplained(F.normalize(photos, dim=1), known, min(classes, len(photos) // 3))
    shares = F.pad(shares, (0, len(seeds)))
    shares[seeds] = F.one_hot(classes + torch.arange(len(seeds)), shares.shape[1]).float()
    own = settings.answers * log_probabilities
    free = (own.amax(dim=1, keepdim=True) - settings.free_cost).expand(-1, len(seeds))
    components = _Components(
        F.pad(anchors, (0, 0, 0, len(seeds))), F.pad(counts, (0, len(seeds)), value=1e-3), torch.cat([own, free], dim=1)
    )
    whitening = torch.eye(photos.shape[1])
    for number in range(settings.rounds):
        weights = settings.photo * shares
        sums = components.counts[:, None] * components.anchors + weights.T @ photos
        if number % 3 == 0:
            means, (confidence, nearest) = sums / (components.counts + weights.sum(dim=0))[:, None], shares.max(dim=1)
            deviations = (photos - means[nearest]) * confidence.sqrt()[:, None]
            trust = settings.whitening * classes / (classes + 30)
            whitening = inverse_root(deviations, float(confidence.sum()), most_trust=trust)[0]
        cosines = left_out_cosines(photos @ whitening, sums @ whitening, weights)
        scores = settings.temperature * cosines + components.log_priors
        shares = (scores - settings.balance * scores.softmax(dim=1).sum(dim=0).log1p()).softmax(dim=1)
    return shares


def _owners(photos: Tensor, shares: Tensor, log_probabilities: Tensor, examples: Tensor, settings: Mixture) -> Tensor:
    """Give the class that each component stands for, or −1.

    A free component stands for a class if the head takes its photos for that class. But a class that the pool lacks
    will seize a group of strangers, so its labelled photos must be nearly as like the group as its members are.

    Args:
        examples: (C, D), the mean unit vector of each class's labelled photos, or zero.
    """
    (confidence, components), classes = shares.max(dim=1), len(examples)
    is_sure = (confidence > 0.5).float()
    votes = class_means(log_probabilities.exp(), components, is_sure, 2 * classes)[0].max(dim=1)
    owners = torch.cat([torch.arange(classes), votes.indices[classes:].where(votes.values[classes:] > 0.5, -1)])
    means, sizes = class_means(F.normalize(photos, dim=1), components, is_sure, 2 * classes)
    among_members = (sizes * means.square().sum(dim=1) - 1) / (sizes - 1).clamp_min(1)
    to_examples, is_unlabelled = (means * examples[owners]).sum(dim=1), ~examples[owners].any(dim=1)
    weights = sizes * ((owners >= 0) & ~is_unlabelled & (sizes > 2))
    fits = to_examples > settings.membership * among_members
    fits &= weights @ to_examples >= settings.overall_membership * weights @ among_members
    return owners.where(fits | is_unlabelled, -1)


def left_out_cosines(photos: Tensor, sums: Tensor, weights: Tensor) -> Tensor:
    """Give cos(photo[n], sums[k] − weights[n, k] · photo[n]), so that no photo vouches for itself."""
    dots, own = F.normalize(photos, dim=1) @ sums.T, weights * photos.norm(dim=1, keepdim=True)
    floor = 1e-4 * photos.square().sum(dim=1).mean() + 1e-12
    return (dots - own) / (sums.square().sum(dim=1) - 2 * own * dots + own.square()).clamp_min(floor).sqrt()


def _unexplained(units: Tensor, known: Tensor, count: int) -> Tensor:
    """Choose photos that are far nearer to their neighbours than to any class, or to one another."""
    if not count:
        return torch.zeros(0, dtype=torch.long)
    blocks = units.split(_ROWS_AT_ONCE)
    to_neighbours = torch.cat(
        [(block @ units.T).topk(min(4, len(units))).values[:, 1:].mean(dim=1) for block in blocks]
    )
    explained, seeds = (units @ known.T).amax(dim=1), []
    for _ in range(count):
        seeds.append(int((to_neighbours - explained).argmax()))
        explained = explained.maximum(units @ units[seeds[-1]])
        explained[seeds[-1]] = torch.inf
    return torch.tensor(seeds)
