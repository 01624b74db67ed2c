"""The backbone, which turns a photo into a global vector and the vectors of its most telling patches."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from fieldmark.data.errors import InputError, choose_from
from fieldmark.data.files import existing
from fieldmark.vision.recipe import Recipe


class Encoded(NamedTuple):
    vectors: Tensor  # (B, D)
    patches: Tensor  # (B, K, P)


class View(NamedTuple):
    """A photo as the backbone sees it."""

    vectors: Tensor  # (B, D)
    grid: Tensor  # (B, N, P): every patch of a square grid, row by row.
    kept: Tensor  # (B, K): where in it the most telling patches are.

    def encoded(self) -> Encoded:
        return Encoded(self.vectors, self.grid.gather(1, self.kept[..., None].expand(-1, -1, self.grid.shape[2])))

    def places(self) -> Tensor:
        """Give the centre of each kept patch as (B, K, 2) shares of the photo's width and height."""
        side = math.isqrt(self.grid.shape[1])
        return (torch.stack([self.kept % side, self.kept // side], dim=-1) + 0.5) / side


@dataclass(frozen=True)
class EncoderSpec:
    """All that it takes, beside the weights, to see a photo as training did."""

    backbone: str
    image_size: int
    patches_kept: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: EncoderSpec, **loading: Any) -> None:
        super().__init__()
        self.spec = spec
        if _defaults(spec.backbone).fixed_input_size:
            loading["img_size"] = spec.image_size
        self.backbone: Any = timm.create_model(spec.backbone, num_classes=0, **loading)
        self.register_buffer("mean", 255 * torch.tensor(spec.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(spec.std).view(3, 1, 1), persistent=False)
        self.eval().requires_grad_(False)

    @classmethod
    def pretrained(cls, recipe: Recipe) -> "Encoder":
        defaults = _defaults(recipe.backbone)
        spec = EncoderSpec(recipe.backbone, recipe.image_size, recipe.patches_kept, defaults.mean, defaults.std)
        source: dict[str, Any] = {}
        if recipe.backbone_weights:
            file = existing(Path(recipe.backbone_weights))
            source = {"pretrained_cfg_overlay": {"file": str(file), "custom_load": False}}
        try:
            encoder = cls(spec, pretrained=True, **source)
        except Exception as error:  # The hub's client, its HTTP library and timm each have their own errors.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Cannot get the weights of the backbone {recipe.backbone} ({cause}). They download once from "
                "huggingface.co: check the network, or pass a local copy as --set backbone_weights=FILE."
            ) from error
        # timm leaves whatever a file lacks at its random start, and only logs that.
        if source and cls(spec, pretrained=True, **source).fingerprint() != encoder.fingerprint():
            raise InputError(
                f"{recipe.backbone_weights}: does not hold the weights of {recipe.backbone}. Set backbone to match."
            )
        patch = getattr(getattr(encoder.backbone, "patch_embed", None), "patch_size", (1,))[0]
        if recipe.image_size % patch:
            raise InputError(
                f"image_size={recipe.image_size}: {recipe.backbone} would miss the photo's edge. "
                f"Use a multiple of {patch}, such as {(recipe.image_size // patch + 1) * patch}."
            )
        return encoder

    def fingerprint(self) -> str:
        """Digest all that decides the output."""
        digest = hashlib.sha256(repr(self.spec).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def forward(self, pixels: Tensor) -> View:
        """Encode (B, S, S, 3) bytes."""
        maps = self.backbone.forward_features((pixels.permute(0, 3, 1, 2) - self.mean) / self.std)
        vectors = self.backbone.forward_head(maps, pre_logits=True).float()  # (B, D)
        if maps.ndim == 3:
            # In a transformer, the patches most like the class token are those on the subject.
            patches = maps[:, getattr(self.backbone, "num_prefix_tokens", 0) :].float()  # (B, N, P)
            interest = torch.cosine_similarity(patches, vectors[:, None], dim=-1)
        else:
            channels_last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
            patches = (maps if channels_last else maps.permute(0, 2, 3, 1)).flatten(1, 2).float()
            interest = patches.norm(dim=-1)  # DFL-CNN's patch energy.
        kept = interest.topk(min(self.spec.patches_kept, interest.shape[1])).indices  # (B, K)
        return View(vectors, patches, kept)


def _defaults(backbone: str) -> Any:
    # Only timm's own names pass, so a saved model cannot point the loader at a hub or at another folder.
    known = [*timm.list_models(), *timm.list_pretrained()]
    if backbone not in known:
        raise InputError(f"backbone: timm has no model '{backbone}'. {choose_from(backbone, known)}")
    return timm.models.get_pretrained_cfg(backbone)
