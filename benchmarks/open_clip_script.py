"""The script that people would write to name photos with an image-text model.

open_clip_script.py MODEL_FOLDER NAMES.txt PHOTO|FOLDER
"""

import sys
from pathlib import Path

import open_clip
import torch
from PIL import Image


@torch.inference_mode()
def query(folder, listed, photos):
    device, source = "cuda" if torch.cuda.is_available() else "cpu", f"local-dir:{folder}"
    model, _, transform = open_clip.create_model_and_transforms(source, device=device)
    names = Path(listed).read_text(encoding="utf-8").splitlines()
    tokens = open_clip.get_tokenizer(source)([f"a photo of a {name}." for name in names])
    texts = model.eval().encode_text(tokens.to(device), normalize=True)
    paths = sorted(Path(photos).iterdir()) if Path(photos).is_dir() else [photos]
    for start in range(0, len(paths), 16):
        batch = paths[start : start + 16]
        pixels = torch.stack([transform(Image.open(path)) for path in batch]).to(device)
        for path, best in zip(batch, (model.encode_image(pixels) @ texts.T).argmax(dim=1).tolist(), strict=True):
            print(path, names[best])


if __name__ == "__main__":
    query(*sys.argv[1:])
