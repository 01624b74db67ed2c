"""Where each class's photos are expected to lie, from its own photos and from knowledge."""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.stream_scores import StreamScores
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.sharpness import expected_sharpness
from fieldmark.vision.streams.space_kernels import combine, equal_trust, learn_trust
from fieldmark.vision.streams.stream import TrainingData
from fieldmark.vision.streams.whitening import Whitening, class_means, inverse_root

# The whitening must suit unseen classes too. Strong whitening, above all from few classes, blows up directions
# in which the seen ones happen not to vary.
_WITHIN_WHITENING = 0.5
_ERROR_WHITENING = 0.2
_CLASSES_FOR_HALF_OF_THAT = 60
# That was set on vectors up to this wide. In a wider space the errors of a few classes stand out far more, and
# whitening them would erase the very directions in which classes differ.
_WIDEST_FOR_ALL_OF_THAT = 768
# Knowledge never pins a class down wholly. With few photos that cannot be measured, so this much is assumed.
_LEAST_DOUBT = 0.4
# Photos stray from their class more wildly than a Gaussian would, so n counts each as less than one.
WORTH_OF_A_PHOTO = 0.6
# A picture of another style, as from a catalogue, varies where the training photos do not, so whitening makes it
# long. These squared lengths are against a training photo's. These were set on the groceries' training photos.
_USUAL_LENGTH, _FOREIGN_LENGTH = 1.25, 1.6
_SHARE_THAT_IS_STYLE, _SPREAD_OF_STYLE = 0.6, 0.5
_RELATED = 0.25  # A cosine between plain means.


class Prototypes(nn.Module):
    """A Gaussian process over the classes' mean photos, whose kernel comes from the class spaces.

    The other classes predict a class's mean as m, with variance v. Its own n photos, of variance 1 and with
    the mean x, then give

        prototype = (m + n v x) / (1 + n v),    spread = 1 + v / (1 + n v)

    so one formula serves classes with no photos, one photo and hundreds.
    """

    means: Tensor
    counts: Tensor
    trust: Tensor
    prototypes: Tensor
    spreads: Tensor
    crowding: Tensor
    scale: Tensor
    sharpness: Tensor
    plain_means: Tensor
    foreignness: Tensor

    def __init__(self, width: int, classes: int, spaces: int) -> None:
        super().__init__()
        self.whitening = Whitening(width)
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("counts", torch.zeros(classes))
        self.register_buffer("trust", equal_trust(spaces))
        self.register_buffer("prototypes", torch.zeros(classes, width))
        self.register_buffer("spreads", torch.ones(classes))
        self.register_buffer("crowding", torch.zeros(classes, 2))
        self.register_buffer("scale", torch.ones(1))  # The mean squared length of a whitened photo.
        self.register_buffer("sharpness", torch.ones(1))
        self.register_buffer("plain_means", torch.zeros(classes, width))  # Of the backbone's own unit vectors.
        self.register_buffer("foreignness", torch.zeros(classes))  # From 0 to 1: the mean over a class's photos.

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Give each photo's cosine with each prototype, and −log of its squared distance from it."""
        whitened = self.whitening(vectors)
        cosines = F.normalize(whitened, dim=1) @ F.normalize(self.prototypes, dim=1).T
        lengths = whitened.square().sum(dim=1, keepdim=True) + self.prototypes.square().sum(dim=1)
        distances = (lengths - 2 * whitened @ self.prototypes.T) / self.scale
        # The floor keeps a class from being certain of a photo only because it was trained on it.
        return cosines, -distances.clamp_min(0.01).log()

    def similarity(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Give each photo's cosine with the nearest class, with nothing fitted, and whether that class is foreign."""
        cosines, nearest = (F.normalize(vectors, dim=1) @ F.normalize(self.plain_means, dim=1).T).max(dim=1)
        return cosines, self.foreignness[nearest] > 0.5

    def scores(self, vectors: Tensor) -> StreamScores:
        """Give all that the fusion needs of the prototypes."""
        cosines, closeness = self(vectors)  # (B, C) each
        similarity, is_foreign = self.similarity(vectors)
        return StreamScores(
            cosines=cosines,
            closeness=closeness,
            similarity=similarity,
            is_foreign=is_foreign,
            learned_streams={},
            covered={},
            counts=self.counts,
            has_enough_photos=torch.zeros_like(self.counts, dtype=torch.bool),
            spreads=self.spreads,
            crowding=self.crowding,
            sharpness=self.sharpness,
        )

    def fit(self, data: TrainingData, vectors: Tensor) -> None:
        photos, classes = data.photos, len(self.counts)
        kernels = [space.kernels for space in data.spaces.values()]
        self.counts, self.trust = photos.counts(classes), equal_trust(len(kernels))
        seen = self.counts > 0
        share = int(seen.sum()) / (int(seen.sum()) + _CLASSES_FOR_HALF_OF_THAT)
        # A pool's photo shows how photos vary even if its label is a little wrong.
        weights = photos.at_full_worth().weights
        self.whitening.fit_within_classes(vectors, photos.labels, weights, trust=_WITHIN_WHITENING * share)

        # What knowledge fails to predict of a class's mean is mostly pose and background. With one photo a class,
        # nothing else shows in which directions those lie.
        self.means, self.plain_means = self._means_of(vectors, photos)
        errors, before = self.errors(kernels), self.whitening(vectors).square().mean()
        trust = _ERROR_WHITENING * (share * min(1, _WIDEST_FOR_ALL_OF_THAT / vectors.shape[1])) ** 2
        self.whitening.matrix @= inverse_root(errors, math.inf, most_trust=trust)[0]
        self.whitening.matrix *= (before / self.whitening(vectors).square().mean().clamp_min(1e-12)).sqrt()
        self.means, _ = self._means_of(vectors, photos)
        self.scale.fill_((before * vectors.shape[1]).clamp_min(1e-9))
        self.trust = learn_trust(kernels, self.means, self.noise(), data.described & seen, data.seed)
        self.infer(kernels)
        unexplained = self.errors(kernels).square().mean() / self.means[seen].square().mean().clamp_min(1e-12)
        # A pool makes the classes' means cleaner, but its labels are no surer than the labelled photos made them.
        is_counted = photos.is_labelled() | ~photos.is_labelled().any()
        counted = photos[is_counted].at_full_worth()
        means, counts = self._means_of(vectors[is_counted], counted)[1], counted.counts(classes)
        self.sharpness.fill_(expected_sharpness(means[counts > 0], counts[counts > 0], 1 - float(unexplained)))

    def extend(self, spaces: Mapping[str, ClassSpace], added: tuple[Tensor, PhotoSet] | None) -> None:
        """Take in new classes' knowledge, and further photos with their vectors. The whitening and the trust stay."""
        if added:
            (vectors, photos), classes = added, len(self.counts)
            counts = photos.counts(classes)
            self.counts = self.counts + counts
            shares = counts / self.counts.clamp_min(1)
            for old, new in zip((self.means, self.plain_means), self._means_of(vectors, photos), strict=True):
                old.lerp_(new, shares[:, None])
            lengths = self.whitening(vectors).square().sum(dim=1, keepdim=True) / self.scale
            foreignness = ((lengths - _USUAL_LENGTH) / (_FOREIGN_LENGTH - _USUAL_LENGTH)).clamp(0, 1)
            self.foreignness.lerp_(class_means(foreignness, photos.labels, photos.weights, classes)[0][:, 0], shares)
        self.infer([space.kernels for space in spaces.values()])

    def _means_of(self, vectors: Tensor, photos: PhotoSet) -> tuple[Tensor, Tensor]:
        """Give each class's mean whitened vector, and its mean unit vector."""
        views = self.whitening(vectors), F.normalize(vectors, dim=1)
        whitened, plain = (class_means(view, photos.labels, photos.weights, len(self.counts))[0] for view in views)
        return whitened, plain

    def noise(self) -> Tensor:
        """Give the variance of each class's measured mean, as a share of the variance between classes."""
        seen = self.counts > 0
        total = self.means[seen].square().mean()
        between = (total - self.counts[seen].reciprocal().mean()).clamp_min(0.2 * total + 1e-6)
        return (self.counts.clamp_min(1) * between).reciprocal().cpu()

    def infer(self, space_kernels: Sequence[Tensor]) -> None:
        """Work out the prototypes from the means, the counts and the trust."""
        counts, means, noise = self.counts.cpu().double(), self.means.cpu().double(), self.noise().double()
        seen = counts > 0
        kernel, inverse, errors = self._solve(space_kernels)
        mixes = kernel[:, seen] @ inverse
        predicted = mixes @ means[seen]
        doubt = kernel.diagonal() - (mixes * kernel[:, seen]).sum(dim=1)
        predicted[seen] = means[seen] - errors
        doubt[seen] = inverse.diagonal().reciprocal() - noise[seen]
        # The kernel says which classes are the more doubtful, and those errors say how doubtful on average.
        sampling = counts[seen].reciprocal().mean()
        doubt *= (errors.square().mean() - sampling).clamp_min(_LEAST_DOUBT * sampling) / doubt[seen].mean()
        gain = (WORTH_OF_A_PHOTO * counts * doubt)[:, None]
        styled = self._styled()[:, None]
        if styled.any():
            means = means - _SHARE_THAT_IS_STYLE * styled * _beyond(means, means[seen & (styled[:, 0] == 0)])
        self.prototypes = ((predicted + gain * means) / (1 + gain)).to(self.means)
        self.spreads = ((1 + doubt[:, None] / (1 + gain)) * (1 + _SPREAD_OF_STYLE * styled))[:, 0].to(self.means)
        # A prototype that is close to other classes, or to the average class, attracts photos that are not its own.
        units, lengths = F.normalize(self.prototypes, dim=1), self.prototypes.norm(dim=1).clamp_min(1e-6)
        nearest = (units @ units[seen].T).topk(min(2, int(seen.sum()))).values.mean(dim=1)
        self.crowding = torch.stack([nearest - 0.5, (lengths / lengths[seen].mean()).clamp_min(0.3).log()], dim=1)

    def _styled(self) -> Tensor:
        """Give how far each class's foreignness is put down to style, and not to its being another kind of thing."""
        units, foreignness = F.normalize(self.plain_means.cpu(), dim=1), self.foreignness.cpu()
        if not foreignness.any():
            return foreignness
        is_related = (units @ units.T * (foreignness < 0.5)).amax(dim=1) > _RELATED
        return foreignness * is_related / self.counts.cpu().clamp_min(1)  # Several photos that agree are no accident.

    def errors(self, space_kernels: Sequence[Tensor]) -> Tensor:
        """Give how far each seen class's mean lies from what the other classes predict of it."""
        return self._solve(space_kernels)[2].to(self.means)

    def shares(self, space_kernels: Sequence[Tensor]) -> list[float]:
        """Give each space's part in what knowledge gets right about a class that is left out. They sum to 1.

        The weights in `trust` would mislead: a space with one harmless number in it can have a large one.
        """
        seen = self.counts.cpu() > 0
        means = self.means.cpu().double()[seen]
        _, inverse, errors = self._solve(space_kernels)
        explained = []
        for weights, pair in zip(self.trust.cpu()[:-1].view(-1, 2), space_kernels, strict=True):
            mixes = torch.tensordot(weights, pair[:, seen][:, :, seen], dims=1).double() @ inverse
            predicted = mixes @ means - mixes.diagonal()[:, None] * errors
            explained.append(max(float((predicted * means).sum()), 0))
        return [part / max(sum(explained), 1e-9) for part in explained]

    def contributing_classes(self, space_kernels: Sequence[Tensor]) -> Tensor:
        """Give (C, C) weights: how much of each seen class's mean goes into a class that has no photos."""
        seen = self.counts.cpu() > 0
        kernel, inverse, _ = self._solve(space_kernels)
        return torch.zeros_like(kernel).index_copy(1, seen.nonzero()[:, 0], kernel[:, seen] @ inverse)

    def _solve(self, space_kernels: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Give the kernel, its noisy inverse on the seen classes, and the error on each when it is left out."""
        seen = self.counts.cpu() > 0
        kernel = combine(self.trust.cpu(), space_kernels, len(seen))
        inverse = torch.linalg.inv(kernel[seen][:, seen] + (self.noise()[seen] + 1e-3).diag())
        return kernel, inverse, inverse @ self.means.cpu().double()[seen] / inverse.diagonal()[:, None]


def _beyond(vectors: Tensor, means: Tensor) -> Tensor:
    """Give the part of each vector that lies outside the directions in which these class means differ."""
    scatter = means.T @ means
    ridge = (0.1 * scatter.trace() / max(1, len(means)) + 1e-9) * torch.eye(len(scatter)).to(scatter)
    return vectors @ torch.linalg.solve(scatter + ridge, ridge)
