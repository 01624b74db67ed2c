"""Reading a model of format version 1 as one of today's, with the same answers."""

import re
from typing import Any

import numpy as np

from fieldmark.data.base.cache import Arrays

_RENAMED = {
    r"whitening\.": "prototypes.whitening.",
    r"global_inlet\.": "streams.whole_photo.inlet.",
    r"global_stream\.": "streams.whole_photo.classifier.",
    r"banks\.": "streams.filters.banks.",
    r"projection_inlet\.": "streams.projections.inlet.",
    r"projections\.": "streams.projections.by_space.",
    r"fusion\.refiner_weights": "fusion.group_weights",
    "taught": "classifier_classes",
    "trained": "has_enough_photos",
}


def is_version_1(content: dict[str, Any]) -> bool:
    # An ensemble's members state no version of their own.
    return "record" in content


def upgraded_content(content: dict[str, Any]) -> dict[str, Any]:
    if not is_version_1(content):
        return content
    head, training = dict(content["head"]), dict(content["record"])
    head["classifier_classes"] = head.pop("taught")
    training["estimates"] = {key: training.pop(key) for key in ("held_out", "zero_shot", "spaces")}
    training["recipe"] = training["recipe"] | {
        "projection_length": "unit" if head["bounded"] else "free",
        # Its `no` only meant that training had not cropped. `query` always did.
        "crop_to_box": "yes" if training["recipe"]["crop_to_box"] == "yes" else "auto",
    }
    return content | {"head": head, "training": training}


def upgraded_head(arrays: Arrays, blank: Arrays) -> Arrays:
    """Rename a head's arrays, and leave out those of streams that it never used.

    Args:
        blank: the arrays of a new head of its shape. What version 1 lacked has no effect at these values.
    """
    renamed = {_renamed(name): array for name, array in arrays.items()}
    later = ("prototypes.sharpness", "prototypes.plain_means", "prototypes.foreignness", "novelty.least_similarities")
    return {name: blank[name] if name in later else renamed[name] for name in blank}


def space_origins(arrays: Arrays, spaces: list[str]) -> dict[str, np.ndarray]:
    """Version 1 kept each space's centre in the head."""
    return {name: arrays[f"projections.{number}.centre"] for number, name in enumerate(spaces)}


def _renamed(name: str) -> str:
    return next((re.sub(f"^{old}", new, name) for old, new in _RENAMED.items() if re.match(old, name)), name)
