import json

import pytest

import fieldmark


@pytest.fixture(scope="session")
def boxed(swatches, tmp_path_factory):
    """A table of six of the swatches' classes, with a box in each photo."""
    table = tmp_path_factory.mktemp("boxed") / "photos.csv"
    photos = [path for name in list(swatches.colours)[:6] for path in sorted(swatches.photos.glob(f"*/{name}/*"))]
    rows = [f"{path},{path.parent.name},{path.parts[-3]},4,8,20,16" for path in photos]
    table.write_text("\n".join(["path,label,split,x,y,width,height", *rows]))
    return table


@pytest.fixture(scope="session")
def small_dfl():
    """Settings under which dfl-resnet50 trains in seconds."""
    backbone = {"backbone": "test_resnet", "backbone_weights": "random", "image_size": 32, "patch_layers": "layer2"}
    backbone["batch_norm"] = "frozen"  # Random weights come with no statistics to start from.
    return backbone | {"epochs": 10, "batch_size": 8, "filters_per_class": 2, "precision": "fp32", "bursts": "groups"}


@pytest.fixture(scope="session")
def tuned(swatches, boxed, small_dfl, tmp_path_factory):
    out = tmp_path_factory.mktemp("tuned") / "model"
    return fieldmark.train(boxed, embeddings=swatches.embeddings, recipe="dfl-resnet50", out=out, settings=small_dfl)


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """The setting for a small open_clip model with random weights."""
    import open_clip
    import torch
    from safetensors.torch import save_file

    folder, layers = tmp_path_factory.mktemp("clip") / "tiny-clip", {"width": 32, "layers": 1}
    vision, text = {"image_size": 16, "patch_size": 8, "head_width": 16}, {"context_length": 16, "heads": 2}
    config = {"embed_dim": 32, "vision_cfg": layers | vision, "text_cfg": layers | text}
    folder.mkdir()
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return {"language_model": folder}
