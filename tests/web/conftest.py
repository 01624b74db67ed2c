import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import fieldmark


@dataclass
class Served:
    url: str
    model: Path
    odd_name: str


@pytest.fixture(scope="session")
def served(swatches, tiny, tmp_path_factory):
    """The real command on a free loopback port, with a model in which one class's name is markup."""
    folder, odd_name = tmp_path_factory.mktemp("served"), "<img src=x onerror=alert(1)> $a$"
    photos = shutil.copytree(swatches.photos / "train", folder / "photos")
    (photos / "aaa 0").rename(photos / odd_name)
    (folder / "names.csv").write_text(f"{odd_name},aaa 0\n")
    options = {"embeddings": swatches.embeddings, "names": folder / "names.csv", "unseen": swatches.unseen}
    model = fieldmark.train(photos, out=folder / "model", keep_patches=True, settings=tiny, **options).out
    limits = [
        "--set",
        "max_upload_mb=0.5",
        "--set",
        "max_queue=8",
        "--set",
        "max_megapixels=2",
        "--set",
        "upload_seconds=3",
    ]
    command = [sys.executable, "-m", "fieldmark", "serve", model, "--port", "0", *limits]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield Served(
                next(m[0] for line in server.stderr if (m := re.search(r"http://\S+/", line))), model, odd_name
            )
        finally:
            server.terminate()
