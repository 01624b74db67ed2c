"""The one choice between a model's int8 graphs and torch. Making it needs no torch."""

import shutil
from collections.abc import Container

import numpy as np

from fieldmark.data.model_folder import INT8_ENCODER, INT8_MERGING

PART_OF_PRECISION = {"int8": INT8_ENCODER, "int8-merged": INT8_MERGING}


def encoder_part(precision: str, parts: Container[str], *, on_cpu: bool) -> str | None:
    """Choose among a model's graphs, or give None for torch."""
    if precision == "auto" and on_cpu:
        # Merging costs a little accuracy, so it is kept for x86 CPUs without AVX-512 VNNI, where int8 is slow.
        is_slow = "AVX512_ICL" in np.show_config("dicts")["SIMD Extensions"].get("not found", ())
        precision = "int8-merged" if is_slow and INT8_MERGING in parts else "int8"
    part = PART_OF_PRECISION.get(precision)
    return part if part in parts else None


def answers_without_torch(precision: str, parts: Container[str], device: str | None) -> bool:
    """Tell whether a graph on the CPU is the choice, before torch is asked for a GPU, which outlasts a whole query."""
    on_cpu = device == "cpu" or (device in (None, "auto") and not shutil.which("nvidia-smi"))
    return device in (None, "auto", "cpu") and encoder_part(precision, parts, on_cpu=on_cpu) is not None
