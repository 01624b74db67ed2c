import json
import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Set before anything imports pykeen, which makes folders in the home folder.
_scratch = tempfile.TemporaryDirectory(prefix="fieldmark-tests-")
os.environ["PYSTOW_HOME"] = str(Path(_scratch.name) / "pystow")
os.environ["FIELDMARK_CACHE"] = str(Path(_scratch.name) / "cache")
# A mirror may ask for a wait of years, which overflows the timer of the hub's HTTP client.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("fuzz", deadline=None, max_examples=3000, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    _scratch.cleanup()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FIELDMARK_TEST_DATA"):
        pytest.skip("FIELDMARK_TEST_DATA is not set")
    return Path(os.environ["FIELDMARK_TEST_DATA"])


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FIELDMARK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for a small transformer with random weights, which tells colours apart well enough."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("backbone") / "tiny.safetensors"
    save_file(timm.create_model("test_vit3", num_classes=0, img_size=32).state_dict(), path)
    return {"backbone": "test_vit3", "backbone_weights": str(path), "image_size": 32, "precision": "fp32"}


class Swatches:
    """Synthetic classes that are each a colour, with a table of their red, green and blue."""

    def __init__(self, folder):
        levels = (50, 128, 205)
        mixes = [(r, g, b) for r in levels for g in levels for b in levels]
        self.colours = {f"{chr(97 + number % 26) * 3} {number}": mix for number, mix in enumerate(mixes)}
        self.unseen = list(self.colours)[4::9]
        self.photos, self.table, self.articles = folder / "photos", folder / "mix.csv", folder / "articles"
        self.embeddings, self.model = folder / "swatches.safetensors", folder / "model"
        self.table.write_text(self.rows(self.colours))
        self.articles.mkdir()
        amounts = dict(zip(levels, ("little", "some", "much"), strict=True))
        for name, (red, green, blue) in self.colours.items():
            text = f"It has {amounts[red]}red red, {amounts[green]}green green and {amounts[blue]}blue blue. "
            (self.articles / f"{name}.txt").write_text(text * 3)
            self.draw(self.photos / "train" / name, name, 8, seed=0)
            self.draw(self.photos / "test" / name, name, 4, seed=1)

    def rows(self, names):
        lines = ["class,mix::red,mix::green,mix::blue,family"]
        for name in names:
            mix = self.colours[name]
            lines.append(",".join([name, *(f"{level / 2.55:.0f}" for level in mix), f"red{mix[0]}"]))
        return "\n".join(lines) + "\n"

    def draw(self, folder, name, count, *, seed):
        import numpy as np
        from PIL import Image

        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(random.Random(f"{name} {seed}").getrandbits(32))
        for index in range(count):
            pixels = self.colours[name] + rng.normal(0, 6, 3) + rng.normal(0, 8, (32, 32, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{index}.png")


@pytest.fixture(scope="session")
def swatches(tmp_path_factory, tiny):
    """The swatches, their embeddings, and a model that has no photos of three of them."""
    import fieldmark

    made = Swatches(tmp_path_factory.mktemp("swatches"))
    fieldmark.build_embeddings(attributes=made.table, articles=made.articles, out=made.embeddings, dim=16)
    made.report = fieldmark.train(
        made.photos, embeddings=made.embeddings, unseen=made.unseen, out=made.model, settings=tiny
    )
    return made


class Camtrap:
    """Writes small Camtrap DP packages."""

    def __init__(self, root):
        self.root = root

    def write(self, folder, *, taxonomic=(), **tables):
        (folder := self.root / folder).mkdir(exist_ok=True)
        for name, text in tables.items():
            (folder / f"{name}.csv").write_text(text)
        resources = [{"name": name, "path": f"{name}.csv"} for name in tables]
        (folder / "datapackage.json").write_text(json.dumps({"resources": resources, "taxonomic": taxonomic}))
        return folder

    def of_events(self, name, events):
        """Each event is a site, a species and its photos, and has a deployment of its own."""
        deployments, media = ["deploymentID,locationID"], ["mediaID,deploymentID,timestamp,filePath"]
        observations = ["deploymentID,eventID,eventStart,eventEnd,observationLevel,observationType,scientificName"]
        (self.root / name).mkdir()
        for n, (site, species, photos) in enumerate(events):
            deployments.append(f"d{n},{site}")
            observations.append(f"d{n},e{n},2024-06-01T10:00:00Z,2024-06-01T10:01:00Z,event,animal,{species}")
            for frame, photo in enumerate(photos):
                shutil.copy(photo, self.root / name / f"{n}-{frame}.png")
                media.append(f"m{n}-{frame},d{n},2024-06-01T10:00:0{frame}Z,{n}-{frame}.png")
        tables = {"deployments": deployments, "media": media, "observations": observations}
        return self.write(name, **{table: "\n".join(rows) for table, rows in tables.items()})


@pytest.fixture
def camtrap(tmp_path):
    return Camtrap(tmp_path)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process, and give its exit status, stdout and stderr."""
    import logging

    from fieldmark.cli.app import main

    def run(*arguments):
        log = logging.getLogger("fieldmark")
        monkeypatch.setattr("sys.argv", ["fieldmark", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        log.handlers.clear()
        log.propagate = True
        return stop.value.code or 0, *capsys.readouterr()

    return run
