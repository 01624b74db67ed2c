"""The script that people would write in place of fieldmark: timm, a DataLoader and a logistic regression.

timm_script.py train LIST.tsv HEAD.npz    LIST has a path and a label on each line
timm_script.py query HEAD.npz PHOTO|FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, paths, config):
        self.paths = paths
        self.transform = timm.data.create_transform(224, interpolation="bicubic", mean=config.mean, std=config.std)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


@torch.inference_mode()
def features(paths):
    name, device = "vit_small_patch14_reg4_dinov2.lvd142m", "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(name, pretrained=True, img_size=224, num_classes=0).eval().to(device)
    workers = torch.get_num_threads() if len(paths) > 1 else 0
    photos = Photos(paths, timm.models.get_pretrained_cfg(name))
    loader = DataLoader(photos, 64 if device == "cuda" else 8, num_workers=workers, pin_memory=device == "cuda")
    return torch.cat([model(batch.to(device)).cpu() for batch in loader]).numpy()


def train(listed, head):
    from sklearn.linear_model import LogisticRegression

    paths, labels = zip(*(line.split("\t") for line in Path(listed).read_text().splitlines()), strict=True)
    fitted = LogisticRegression(C=0.1, max_iter=300).fit(features(paths), labels)
    np.savez(head, weights=fitted.coef_, biases=fitted.intercept_, classes=fitted.classes_)


def query(head, photos):
    paths, head = sorted(Path(photos).iterdir()) if Path(photos).is_dir() else [photos], np.load(head)
    scores = features(paths) @ head["weights"].T + head["biases"]
    for path, name in zip(paths, head["classes"][scores.argmax(axis=1)], strict=True):
        print(path, name)


if __name__ == "__main__":
    {"train": train, "query": query}[sys.argv[1]](*sys.argv[2:])
