"""An open_clip model's two towers: the vectors of texts, and a graph that gives the vector of a photo."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.base.cache import CacheSection, digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import file_digest
from fieldmark.data.base.progress import log, track
from fieldmark.vision.runtime.int8_blocks import with_int8_blocks, without_blocks
from fieldmark.vision.runtime.onnx_export import INT8_OPSET, resized, trace

DEFAULT_MODEL = "timm/ViT-B-16-SigLIP2"
_CONFIG = "open_clip_config.json"
_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
# The one tower whose accuracy in int8 has been measured. Others can have outliers that 8 bits cannot hold.
_MEASURED_WEIGHTS = "d0a51069d2fa6c95b371b3bffd2a2c765c1815004798ee99f075290dbca73041"
_MOST_WEIGHTS = 500_000_000  # In fp32, more would not fit in one ONNX file.
# Raise this when a change makes the same model give another graph, or other vectors.
_VERSION = 1
_GRAPHS, _TEXTS = CacheSection("encoders"), CacheSection("texts")
_TEXTS_AT_ONCE = 16


class Unavailable(InputError):
    """A model that is not on this machine cannot be downloaded."""


@dataclass(frozen=True)
class Towers:
    """Its weights are loaded only for what the cache lacks."""

    name: str  # On the hub, or else the last part of the folder's path.
    folder: Path

    @classmethod
    def find(cls, source: str) -> "Towers":
        """Take a folder, a name on Hugging Face, or one of open_clip's own as `ARCHITECTURE` or `ARCHITECTURE:TAG`."""
        source = DEFAULT_MODEL if source == "auto" else source
        folder = Path(source).expanduser()
        if folder.is_dir():
            towers = cls(folder.resolve().name, folder)
        else:
            name = source.removeprefix("hf-hub:") if "/" in source else _hub_name(source)
            towers = cls(name, _download(name))
        if not (towers.folder / _CONFIG).is_file() or not towers._weights_file:
            raise InputError(f"language_model={source}: is not an open_clip model, with {_CONFIG} and {_WEIGHTS[0]}.")
        return towers

    @cached_property
    def _weights_file(self) -> Path | None:
        return next((self.folder / name for name in _WEIGHTS if (self.folder / name).is_file()), None)

    @cached_property
    def fingerprint(self) -> str:
        assert self._weights_file
        return file_digest(self._weights_file)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import open_clip  # Slow to import.

        source, quiet = f"local-dir:{self.folder}", logging.NullHandler()
        logging.root.addHandler(quiet)
        try:
            with torch.random.fork_rng(devices=[]):
                model = open_clip.create_model(source, require_pretrained=True)
            return model.eval().requires_grad_(False), open_clip.get_tokenizer(source)
        except Exception as error:  # open_clip, transformers and safetensors each have their own errors.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{self.folder}: open_clip cannot load this model ({cause}).") from error
        finally:
            logging.root.removeHandler(quiet)

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Give each text's unit vector."""
        keys = {text: digest(self.fingerprint, text, _VERSION) for text in texts}
        found = {text: entry["vector"] for text, key in keys.items() if (entry := _TEXTS.get(key))}
        missing = [text for text in keys if text not in found]
        for start in track(range(0, len(missing), _TEXTS_AT_ONCE), "Reading the classes' names", unit="batches"):
            (model, tokenise), batch = self._loaded, missing[start : start + _TEXTS_AT_ONCE]
            for text, vector in zip(batch, model.encode_text(tokenise(batch), normalize=True).numpy(), strict=True):
                found[text] = vector
                _TEXTS.put(keys[text], {"vector": vector})
        return torch.from_numpy(np.stack([found[text] for text in texts]))

    def image_graph(self, size: int) -> bytes:
        """Give the ONNX graph from one photo's pixels, as the encoder takes them, to its unit vector."""
        key = digest(self.fingerprint, size, _VERSION)
        if entry := _GRAPHS.get(key):
            return entry["graph"].tobytes()
        tower, in_int8 = self._loaded[0].visual, self.fingerprint == _MEASURED_WEIGHTS
        if sum(weights.numel() for weights in tower.parameters()) > _MOST_WEIGHTS:
            raise InputError(f"language_model={self.name}: is too large. Choose one of at most a ViT-L's size.")
        if in_int8:
            blocks = tower.trunk.blocks
            tower = without_blocks(tower, blocks)
        published = tower.preprocess_cfg
        mean, std = (255 * torch.tensor(published[key]).view(3, 1, 1) for key in ("mean", "std"))

        def encode(pixels: Tensor) -> Sequence[Tensor]:
            return [F.normalize(tower((resized(pixels, published["size"]) - mean) / std), dim=1)]

        blank = torch.zeros(1, size, size, 3, dtype=torch.uint8)
        traced = trace(encode, [tower], [blank], input_names=["pixels"], opset_version=INT8_OPSET)
        graph = with_int8_blocks(traced, blocks, prefix=0) if in_int8 else traced.SerializeToString()
        _GRAPHS.put(key, {"graph": np.frombuffer(graph, dtype=np.uint8)})
        return graph


def _hub_name(source: str) -> str:
    import open_clip

    architecture, _, tag = source.partition(":")
    tag = tag or next(iter(open_clip.list_pretrained_tags_by_model(architecture)), "")
    if name := open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub"):
        return name.rstrip("/")
    raise InputError(
        f"language_model={source}: is neither a folder nor a model of open_clip's. "
        f"Pass --set language_model=FOLDER, or a name on Hugging Face such as {DEFAULT_MODEL}."
    )


def _download(name: str) -> Path:
    import huggingface_hub as hub

    def cached(*files: str) -> str | None:
        return next((path for file in files if isinstance(path := hub.try_to_load_from_cache(name, file), str)), None)

    try:
        # open_clip itself downloads the weights without the tokeniser.
        if (weights := cached(*_WEIGHTS)) and cached(_CONFIG) and cached("tokenizer.json", "vocab.txt", "merges.txt"):
            return Path(weights).parent
        files = hub.list_repo_files(name)
        log.info("Downloading the image-text model %s%s.", name, " (1.5 GB, once)" * (name == DEFAULT_MODEL))
        wanted = ["*.json", "*.txt", "*.model", _WEIGHTS[_WEIGHTS[0] not in files]]
        return Path(hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # The hub's client and its HTTP library each have their own errors.
        cause = str(error).strip().partition("\n")[0]
        raise Unavailable(
            f"Cannot download the image-text model {name} from huggingface.co ({cause}). "
            "Check the network, or pass a copy as --set language_model=FOLDER."
        ) from error
