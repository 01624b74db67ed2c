"""The one choice between a model's int8 graphs and torch. Making it needs no torch."""

import shutil
from collections.abc import Container

from fieldmark.data.model_folder import INT8_ENCODER


def runs_in_int8(precision: str, parts: Container[str], *, on_cpu: bool) -> bool:
    return INT8_ENCODER in parts and (precision == "int8" or (precision == "auto" and on_cpu))


def answers_without_torch(precision: str, parts: Container[str], device: str | None) -> bool:
    """Tell whether a graph on the CPU is the choice, before torch is asked for a GPU, which outlasts a whole query."""
    on_cpu = device == "cpu" or (device in (None, "auto") and not shutil.which("nvidia-smi"))
    return device in (None, "auto", "cpu") and runs_in_int8(precision, parts, on_cpu=on_cpu)
