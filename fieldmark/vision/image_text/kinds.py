"""Broad kinds of thing. They say that a Boxer is a dog, and that a photo of a car shows none of the dogs."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.image_text.prompts import photo_of

KINDS = (
    *("bird", "dog", "cat", "horse", "farm animal", "wild mammal", "monkey", "rodent", "bat", "whale", "fish"),
    *("snake", "lizard", "turtle", "frog", "butterfly", "moth", "beetle", "insect", "spider", "crab", "snail"),
    *("sea creature", "plankton", "flower", "tree", "grass", "plant", "plant disease", "moss", "lichen", "mushroom"),
    *("seed", "fruit", "vegetable", "drink", "dairy product", "dish of food", "car", "truck", "motorcycle"),
    *("bicycle", "aircraft", "boat", "train", "building", "landscape", "rock", "fossil", "cloud", "skin condition"),
    *("tool", "machine", "electronic device", "musical instrument", "weapon", "toy", "coin", "piece of furniture"),
    *("kitchen utensil", "container", "garment", "shoe", "bag", "sport"),
)
# What else a photo may show. None of these is a kind of class.
OTHER_SUBJECTS = ("person", "room", "street", "shop", "sign", "document", "pattern", "household object")
EMPTY_FRAMES = ("a blank image.", "a black image.", "a plain colour.", "random noise.", "a blurry gradient.")


RIVALS = (*map(photo_of, (*KINDS, *OTHER_SUBJECTS)), *EMPTY_FRAMES)


def kinds_of(texts: Tensor, rivals: Tensor) -> Tensor:
    """Give the number of the kind that each text is nearest to. `rivals` holds the vectors of RIVALS."""
    return _nearness(texts, rivals).argmax(dim=1)


def common_kinds(texts: Tensor, rivals: Tensor) -> list[str]:
    """Give each text's nearest kind among those that many of them are nearest to. One alone is often misread."""
    votes = kinds_of(texts, rivals).bincount(minlength=len(KINDS))
    nearest = _nearness(texts, rivals).masked_fill(2 * votes < votes.max(), -torch.inf).argmax(dim=1)
    return [KINDS[number] for number in nearest.tolist()]


def _nearness(texts: Tensor, rivals: Tensor) -> Tensor:
    kinds = rivals[: len(KINDS)]
    return texts @ F.normalize(kinds - kinds.mean(dim=0), dim=1).T
