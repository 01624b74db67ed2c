"""A frozen encoder as int8 ONNX graphs."""

import re

import numpy as np

from fieldmark.data.base.cache import CacheSection, digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.model_folder import INT8_ENCODER, INT8_SMALL
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.runtime.int8_blocks import with_int8_blocks, without_blocks
from fieldmark.vision.runtime.onnx_export import fp32_encoder

_POSSIBLE = re.compile("vit_(small|base|large)_patch14(_reg4)?_dinov2")
_INSIDE_A_BLOCK = re.compile(r"blocks\.\d+\.")
# Those whose accuracy in int8 has been measured. Others can have outliers that 8 bits cannot hold.
_MEASURED = ("vit_small_patch14_reg4_dinov2.lvd142m",)
# Raise this when a change makes the same encoder give a graph with other outputs.
_GRAPH_VERSION = 3
# Against the full size. On training photos of birds, dogs, groceries and crops, 168 px saved more time than 140 did.
_SMALL_SIDE, _FEWEST_PATCHES_A_SIDE = 0.6, 8
_CACHE = CacheSection("encoders")


def int8_graphs(encoder: Encoder, recipe: Recipe) -> dict[str, bytes]:
    """Give the graphs from one photo's pixels to its vector, places and patches that the recipe wants."""
    settings = recipe.encoder
    is_possible = _POSSIBLE.match(settings.backbone) and settings.patches_kept and not recipe.fine_tune
    is_possible = is_possible and not any(map(_INSIDE_A_BLOCK.match, settings.patch_layers))
    if settings.precision == "int8" and not is_possible:
        raise InputError(
            "precision=int8 is for a frozen DINOv2-S, -B or -L, with patches_kept above 0 and no patch_layers inside "
            "a block. Choose another."
        )
    is_measured = settings.backbone in _MEASURED
    if not is_possible or not (settings.precision == "int8" or (settings.precision == "auto" and is_measured)):
        return {}
    sides, small = {INT8_ENCODER: encoder.grid_side}, round(_SMALL_SIDE * encoder.grid_side)
    if recipe.calibration.ladder and small >= _FEWEST_PATCHES_A_SIDE and small**2 >= settings.patches_kept:
        sides[INT8_SMALL] = small
    graphs, fingerprint = {}, encoder.fingerprint()
    for part, side in sides.items():
        key = digest(fingerprint, part, _GRAPH_VERSION)
        if entry := _CACHE.get(key):
            graphs[part] = entry["graph"].tobytes()
        else:
            graphs[part] = int8_graph(encoder, side)
            _CACHE.put(key, {"graph": np.frombuffer(graphs[part], dtype=np.uint8)})
    return graphs


def int8_graph(encoder: Encoder, side: int) -> bytes:
    """Give a graph that takes the encoder's usual pixels, and sees them as so many patches a side."""
    backbone = encoder.backbone
    shell = without_blocks(encoder, backbone.blocks).cpu()
    shell.tap_layers()
    size = side * encoder.spec.image_size // encoder.grid_side
    shell.backbone.set_input_size((size, size))
    return with_int8_blocks(fp32_encoder(shell, size), backbone.blocks, prefix=backbone.num_prefix_tokens)
