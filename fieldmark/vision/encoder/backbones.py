"""Making backbones: any timm model, and AlexNet, which timm lacks."""

from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from timm.models import PretrainedCfg
from torch import Tensor, nn
from torchvision import models

from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.data.base.files import existing
from fieldmark.vision.encoder.pooling import GridPool

RANDOM_WEIGHTS = "random"
_ALEXNET_GRID, _VGG_GRID = 6, 7


class _AlexNet(nn.Module):
    """torchvision's AlexNet up to fc7, behind timm's interface and with the same names for its weights."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        whole = models.AlexNet(dropout=dropout)
        self.features, self.avgpool, self.classifier = whole.features, GridPool(_ALEXNET_GRID), whole.classifier[:-1]

    def forward_features(self, pixels: Tensor) -> Tensor:
        return self.features(pixels)

    def forward_head(self, maps: Tensor, pre_logits: bool) -> Tensor:
        return self.classifier(self.avgpool(maps).flatten(1))


@cache
def defaults(name: str) -> PretrainedCfg:
    # Only known names pass, so a saved model cannot point the loader at a hub or at another folder.
    known = ["alexnet", *timm.list_models(), *timm.list_pretrained()]
    if name not in known:
        raise InputError(f"backbone: timm has no model '{name}'. {choose_from(name, known)}")
    return timm.models.get_pretrained_cfg(name) or PretrainedCfg()


def make_backbone(name: str, *, image_size: int, weights: str, dense_layers: bool, dropout: float) -> nn.Module:
    """Make a backbone with the weights of a file, with RANDOM_WEIGHTS, or else with its published ones."""
    if weights not in ("", RANDOM_WEIGHTS):
        weights = str(existing(Path(weights)))
    try:
        backbone = _create(name, image_size, weights, dropout)
        # timm leaves whatever a file lacks at its random start, and only logs that.
        is_whole = weights in ("", RANDOM_WEIGHTS) or _same(backbone, _create(name, image_size, weights, dropout))
    except InputError:
        raise
    except Exception as error:  # The hub's client, its HTTP library and timm each have their own errors.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot get the weights of the backbone {name} ({cause}). They download once, from huggingface.co "
            "for a timm model: check the network, or pass a local copy as --set backbone_weights=FILE."
        ) from error
    if not is_whole:
        raise InputError(f"{weights}: does not hold the weights of {name}. Set backbone to match.")
    if isinstance(backbone, timm.models.VGG):
        # timm would slide fc6 over a larger map, at 64 times the cost for 448 px.
        pooled = nn.Sequential(GridPool(_VGG_GRID), backbone.pre_logits)
        backbone.add_module("pre_logits", pooled if dense_layers else nn.Identity())
    return backbone


def _create(name: str, image_size: int, weights: str, dropout: float) -> nn.Module:
    if name == "alexnet":
        backbone = _AlexNet(dropout)
        if weights != RANDOM_WEIGHTS:
            published = models.AlexNet_Weights.IMAGENET1K_V1
            state = timm.models.load_state_dict(weights) if weights else published.get_state_dict(check_hash=True)
            backbone.load_state_dict(state, strict=False)
        return backbone
    config = defaults(name)
    options: dict[str, Any] = {"img_size": image_size} if config.fixed_input_size else {}
    if name.startswith("vgg"):
        options["drop_rate"] = dropout
    weights = weights or _downloaded(config.hf_hub_id)
    if weights not in ("", RANDOM_WEIGHTS):
        options["pretrained_cfg_overlay"] = {"file": weights, "custom_load": False}
    return timm.create_model(name, pretrained=weights != RANDOM_WEIGHTS, num_classes=0, **options)


def _downloaded(repository: str | None) -> str:
    """Give the file of weights that are here already. timm would first ask the hub, and wait on a poor connection."""
    found = repository and try_to_load_from_cache(repository, "model.safetensors")
    return found if isinstance(found, str) else ""


def _same(first: nn.Module, second: nn.Module) -> bool:
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))
