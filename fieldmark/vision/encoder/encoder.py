"""The encoder, which turns a photo into a global vector and the vectors of its patches."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from timm.models import FeatureHooks
from torch import Tensor, nn

from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.vision.encoder.backbones import RANDOM_WEIGHTS, defaults, make_backbone
from fieldmark.vision.encoder.localiser import Localiser
from fieldmark.vision.encoder.outputs import PhotoFeatures
from fieldmark.vision.encoder.patch_choice import distinct_on_subject
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.record import EncoderSpec


class Encoded(NamedTuple):
    vectors: Tensor  # (B, D)
    patches: tuple[Tensor, ...] = ()  # (B, K, P) for each scale.
    places: Tensor | None = None  # (B, K, 2): the first scale's centres, as shares of the width and the height.
    boxes: Tensor | None = None  # (B, 4): the localiser's x, y, width and height, as such shares.
    image_text: Tensor | None = None  # (B, E): unit vectors by the image-text model.

    @classmethod
    def of(cls, photo: PhotoFeatures, device: torch.device) -> "Encoded":
        """Make a batch of one."""
        arrays = photo.vector, photo.places, *photo.patches
        vectors, places, *patches = (torch.tensor(array[None], device=device).float() for array in arrays)
        image_text = None if photo.image_text is None else torch.tensor(photo.image_text[None], device=device)
        return cls(vectors, tuple(patches), places, image_text=image_text)


def grid_places(indices: Tensor, side: int) -> Tensor:
    """Give the centres of a square grid's cells, numbered row by row, as shares of its width and its height."""
    return (torch.stack([indices % side, indices // side], dim=-1) + 0.5) / side


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: EncoderSpec, *, weights: str = RANDOM_WEIGHTS, dropout: float = 0) -> None:
        super().__init__()
        self.spec = spec
        self.backbone: Any = make_backbone(
            spec.backbone, image_size=spec.image_size, weights=weights, dense_layers=spec.dense_layers, dropout=dropout
        )
        layers = dict(self.backbone.named_modules())
        if missing := [name for name in spec.patch_layers if name not in layers]:
            shallow = [name for name in layers if name and name.count(".") < 2]
            raise InputError(
                f"patch_layers: {spec.backbone} has no layer '{missing[0]}'. {choose_from(missing[0], shallow)}"
            )
        self.tap_layers()
        self.register_buffer("mean", 255 * torch.tensor(spec.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(spec.std).view(3, 1, 1), persistent=False)
        self.localiser: Localiser | None = None
        self.eval().requires_grad_(False)
        probe = self._probe()
        if spec.localiser:
            self.localiser = Localiser(probe.vectors.shape[1], dropout=dropout).eval().requires_grad_(False)
            self._probe()
        self.width = probe.vectors.shape[1]
        self.patch_widths = tuple(grid.shape[2] for grid in probe.patches)
        self.grid_side = math.isqrt(probe.patches[0].shape[1])
        self.to(memory_format=torch.channels_last)

    @classmethod
    def pretrained(cls, recipe: Recipe, *, seed: int = 0) -> "Encoder":
        """Make a recipe's encoder as it is before training. The seed decides any layer with no weights to load."""
        settings, published = recipe.encoder, defaults(recipe.encoder.backbone)
        reads_patches = {"patch", "side", "facts"} & set(recipe.head.streams)
        spec = EncoderSpec(
            settings.backbone,
            settings.image_size,
            settings.patches_kept if reads_patches or not recipe.fine_tune else 1,
            settings.patch_layers,
            settings.dense_layers,
            settings.localiser != "none",
            published.mean,
            published.std,
            covers_subject=True,
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            encoder = cls(spec, weights=settings.backbone_weights, dropout=recipe.tuning.dropout)
        patch = getattr(getattr(encoder.backbone, "patch_embed", None), "patch_size", (1,))[0]
        if spec.image_size % patch:
            raise InputError(
                f"image_size={spec.image_size}: {spec.backbone} would miss the photo's edge. "
                f"Use a multiple of {patch}, such as {(spec.image_size // patch + 1) * patch}."
            )
        return encoder

    def tap_layers(self) -> None:
        layers = self.spec.patch_layers
        self.taps = FeatureHooks(layers, self.backbone.named_modules()) if layers else None

    def _probe(self) -> Encoded:
        size = self.spec.image_size
        try:
            return self(torch.zeros(1, size, size, 3), whole=True)
        except (RuntimeError, AssertionError, KeyError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{self.spec.backbone} cannot give a vector and patches at {size} px ({cause}). "
                "Try a larger image_size, or other patch_layers."
            ) from error

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def fingerprint(self) -> str:
        """Digest all that decides the output."""
        digest = hashlib.sha256(repr(self.spec).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def forward(self, pixels: Tensor, *, whole: bool = False) -> Encoded:
        """Encode (B, S, S, 3) bytes. Unless `whole` asks for them all, only the most telling patches are kept."""
        pixels = (pixels.permute(0, 3, 1, 2) - self.mean) / self.std
        last = self.backbone.forward_features(pixels)
        # Asked for by name, because torch.compile ignores hooks and would reuse another encoder's graph.
        encoded = self.read(last, self.taps.get_output(pixels.device) if self.taps else {}, whole=whole)
        if not self.localiser:
            return encoded
        attention, boxes = self.localiser(pixels)
        return encoded._replace(vectors=attention * encoded.vectors, boxes=boxes)  # T-CNN's Hadamard product.

    def read(self, last: Tensor, layers: Mapping[str, Tensor], *, whole: bool = False) -> Encoded:
        """Take the vector from the backbone's last layer, and the patches from that or from the layers named."""
        vectors = self.backbone.forward_head(last, pre_logits=True).float()  # (B, D)
        maps: Sequence[Tensor] = [layers[name] for name in self.spec.patch_layers] or [last]
        chosen = [self._choose(layer, last, vectors, 0 if whole else self.spec.patches_kept) for layer in maps]
        return Encoded(vectors, tuple(patches for patches, _ in chosen), chosen[0][1])

    def _grid(self, layer: Tensor) -> Tensor:
        """Give a layer's output as (B, N, P) patches, row by row."""
        if layer.ndim == 3:
            return layer[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
        channels_last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
        return (layer if channels_last else layer.permute(0, 2, 3, 1)).flatten(1, 2)

    def _choose(self, layer: Tensor, last: Tensor, vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Give (B, K, P) patches of a layer's output, and their (B, K, 2) places."""
        grid = self._grid(layer)
        cells, side = grid.shape[1], math.isqrt(grid.shape[1])
        if not count:
            return grid, grid_places(torch.arange(cells, device=grid.device), side).expand(grid.shape[0], -1, -1)
        grid = grid.float()
        rated, covers = grid.detach(), self.spec.covers_subject
        if layer.ndim == 3 and grid.shape[2] == vectors.shape[1]:
            # In a transformer, the patches most like the class token are those on the subject.
            interest = torch.cosine_similarity(rated, vectors.detach()[:, None], dim=-1)
        else:
            # DFL-CNN's patch energy. Only the last layer's shows the subject: an earlier one's shows any texture.
            energy = (self._grid(last).detach().float() if covers else rated).norm(dim=-1)
            interest = energy.unflatten(1, (1, -1, math.isqrt(energy.shape[1])))
            interest = F.interpolate(interest, (side, side), mode="bilinear").flatten(1)
        kept = (distinct_on_subject(rated, interest) if covers else interest).topk(min(count, cells)).indices  # (B, K)
        return grid.gather(1, kept[..., None].expand(-1, -1, grid.shape[2])), grid_places(kept, side)
