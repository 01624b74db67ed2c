"""An encoder cut in two: a frozen trunk, whose output can be cached, and the last blocks, which are trained."""

import math
import re
from dataclasses import replace

import torch
from timm.models import ResNet, VisionTransformer
from torch import Tensor, nn

from fieldmark.data.base.errors import InputError, listing
from fieldmark.vision.encoder.encoder import Encoded, Encoder

_BLOCK = re.compile(r"(blocks|layer\d)\.\d+")


class LastBlocks:
    """They are the encoder's own modules, so training them trains it."""

    def __init__(self, encoder: Encoder, count: int) -> None:
        backbone, name = encoder.backbone, encoder.spec.backbone
        if not isinstance(backbone, ResNet | VisionTransformer):
            raise InputError(f"tuned_blocks is for a ResNet or a vision transformer, and {name} is neither.")
        names = [each for each, _ in backbone.named_modules() if _BLOCK.fullmatch(each)]
        if count >= len(names):
            raise InputError(f"tuned_blocks={count}: {name} has {len(names)}. Choose fewer, or 0 to train them all.")
        self.encoder, self._is_transformer = encoder, isinstance(backbone, VisionTransformer)
        self._trunk_end, *self._names = reachable = names[-count - 1 :]
        if not set(encoder.spec.patch_layers) <= set(reachable):
            raise InputError(f"patch_layers: with tuned_blocks={count}, choose among {listing(reachable)}.")
        self._names += ["norm"] * self._is_transformer

    def modules(self) -> nn.ModuleList:
        return nn.ModuleList(map(self.encoder.backbone.get_submodule, self._names))

    def trunk(self) -> Encoder:
        """Give a copy that stops before these blocks. Its patches are all of the trunk's output."""
        with torch.random.fork_rng(devices=[]):
            trunk = Encoder(replace(self.encoder.spec, patch_layers=(), patches_kept=0))
        trunk.load_state_dict(self.encoder.state_dict())
        for name in self._names:
            trunk.backbone.set_submodule(name, nn.Identity())
        trunk.backbone.num_prefix_tokens = 0
        return trunk.to(self.encoder.device)

    def __call__(self, cached: Tensor) -> Encoded:
        """Finish the encoding of the trunk's (B, N, P) output."""
        hidden = cached if self._is_transformer else self._square(cached).permute(0, 3, 1, 2)
        outputs = {self._trunk_end: hidden}
        for name, module in zip(self._names, self.modules(), strict=True):
            outputs[name] = hidden = module(hidden)
        if self.encoder.taps:
            self.encoder.taps.get_output(cached.device)  # They would otherwise keep this step's graph alive.
        return self.encoder.read(hidden, outputs)

    def random_part(self, cached: Tensor, share: float) -> Tensor:
        """Keep about a share of the cells. A cached photo cannot be cropped, but this varies it and saves time."""
        prefix = getattr(self.encoder.backbone, "num_prefix_tokens", 0)
        side = math.isqrt(cached.shape[1] - prefix)
        kept = max(1, round(side * share**0.5))
        if self._is_transformer:  # A token carries its own place, so any of them will do.
            cells = prefix + torch.randperm(side**2)[: kept**2]
            return cached[:, torch.cat([torch.arange(prefix), cells]).to(cached.device)]
        top, left = torch.randint(side - kept + 1, (2,)).tolist()
        return self._square(cached)[:, top : top + kept, left : left + kept].flatten(1, 2)

    @staticmethod
    def _square(cached: Tensor) -> Tensor:
        return cached.unflatten(1, (-1, math.isqrt(cached.shape[1])))
