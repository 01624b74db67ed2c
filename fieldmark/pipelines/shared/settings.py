"""What each verb takes as `settings`, for an editor to complete. docs/settings.md explains them all.

The dataclasses that check them hold their defaults and their ranges.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

from fieldmark.data.base.files import PathLike


class RecipeSettings(TypedDict, total=False):
    fine_tune: bool
    backbone: str
    backbone_weights: PathLike
    language_model: PathLike
    keep_language_model: bool
    image_size: int
    precision: Literal["auto", "int8", "fp32", "bf16", "fp16"]
    patches_kept: int
    patch_layers: str | Sequence[str]
    dense_layers: bool
    localiser: Literal["none", "features", "boxes"]
    streams: str | Sequence[str]
    spaces: str | Sequence[str]
    layers: Literal["normalised", "plain"]
    filters_per_class: int
    max_filters: int
    filter_start: Literal["kmeans", "random"]
    pooling: Literal["max", "average"]
    projection_length: Literal["unit", "free"]
    margin_loss: Literal["soft", "hinge", "printed"]
    ranking: Literal["each", "sum"]
    side_weight: float
    box_weight: float
    label_smoothing: float
    epochs: int
    batch_size: int
    optimiser: Literal["adamw", "sgd"]
    learning_rate: float
    warmup_epochs: float
    weight_decay: float
    clip: float
    tuned_blocks: int
    backbone_rate: float
    layer_decay: float
    batch_norm: Literal["train", "frozen"]
    dropout: float
    least_crop: float
    flip: bool
    compile: Literal["auto", "yes", "no"]
    checkpoint: Literal["best", "last"]
    fusion: Literal["learned", "sum"]
    test_streams: str | Sequence[str]
    held_out: float
    unknown_rate: float
    ladder: bool
    crop_to_box: Literal["auto", "yes", "no"]
    bursts: Literal["similarity", "groups"]


class QuerySettings(TypedDict, total=False):
    precision: Literal["model", "auto", "int8", "fp32", "bf16", "fp16"]
    ladder: bool


class KnowledgeSettings(TypedDict, total=False):
    unmatched: Literal["stop", "keep"]
    class_folders: Literal["auto", "innermost", "joined", "1", "2", "3", "4", "5", "6", "7"]
    class_column: str | Sequence[str]
    columns: str | Sequence[str]
    skip_columns: str | Sequence[str]
    depth: int
    hub_size: int
    predicates: str | Sequence[str]
    skip_predicates: str | Sequence[str]
    linked_articles: int
    contact: str
    timeout: int
    retries: int
    refresh: bool


class AddSettings(KnowledgeSettings, total=False):
    language_model: PathLike


class BuildSettings(KnowledgeSettings, total=False):
    dim: int
    seed: int
    transr_epochs: int
    word2vec_epochs: int
    corpus_workers: int
    preset: Literal["default", "printed"]


class TrainSettings(RecipeSettings, BuildSettings, total=False):
    """`train` makes embeddings too, if it is given knowledge."""


class ServeSettings(TypedDict, total=False):
    max_upload_mb: float
    max_megapixels: float
    max_queue: int
    upload_seconds: float
