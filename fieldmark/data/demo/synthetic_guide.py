"""A small synthetic field guide, laid out as a user's own files would be."""

import hashlib
import io
import random
from dataclasses import dataclass
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import check_writable, file_digest, is_clutter, replacing
from fieldmark.data.classes.vector_files import csv_line
from fieldmark.data.demo.synthetic_birds import COLOURS, Species, draw_bird, invent_species

_LABEL_FILE = "SYNTHETIC.txt"
_DIGESTS_FILE = ".digests"
_LABEL = "Everything here is synthetic: `fieldmark demo` invented the species and drew the photos.\n"
_PHOTOS = {"train": 6, "test": 3}
_WITHOUT_PHOTOS = (5, 11, 17)


@dataclass(frozen=True)
class Guide:
    photos: Path
    attributes: Path
    taxonomy: Path
    articles: Path
    mystery_photo: Path
    mystery_species: str


def write_guide(folder: Path, *, seed: int = 0) -> Guide:
    check_writable(folder / _LABEL_FILE)
    is_ours = (folder / _LABEL_FILE).is_file() and (folder / _LABEL_FILE).read_bytes() == _LABEL.encode()
    if folder.exists() and not is_ours and not all(is_clutter(path.name) for path in folder.iterdir()):
        raise InputError(f"{folder}: holds other files. Choose a new or empty folder as --out.")
    rng, species = random.Random(seed), invent_species()
    mystery = species[_WITHOUT_PHOTOS[1]]
    guide = Guide(
        folder / "photos",
        folder / "attributes.csv",
        folder / "taxonomy.csv",
        folder / "articles",
        folder / "mystery.jpg",
        mystery.name,
    )
    files = {
        folder / _LABEL_FILE: _LABEL.encode(),
        guide.attributes: _table([_attributes(bird, rng) for bird in species]),
        guide.taxonomy: _table([{"class": b.name, "order": b.build.order, "family": b.build.family} for b in species]),
    }
    for number, bird in enumerate(species):
        files[guide.articles / f"{bird.name}.txt"] = _article(bird).encode()
        for split in ("test",) if number in _WITHOUT_PHOTOS else _PHOTOS:
            for index in range(_PHOTOS[split]):
                draw_bird(bird, rng).save(photo := io.BytesIO(), "JPEG", quality=90)
                files[guide.photos / split / bird.name / f"{index + 1}.jpg"] = photo.getvalue()
    files[guide.mystery_photo] = files[guide.photos / "test" / mystery.name / "1.jpg"]
    _write_unless_edited(files, folder / _DIGESTS_FILE)
    return guide


def _write_unless_edited(files: dict[Path, bytes], record: Path) -> None:
    """`record` keeps the digest of all that any run wrote, since another seed draws other files."""
    digests = {hashlib.sha256(content).hexdigest() for content in files.values()}
    digests.update(record.read_text().split() if record.exists() else ())
    if edited := [path for path in files if path.exists() and file_digest(path) not in digests]:
        raise InputError(f"{listing(edited, most=3)}: changed since the demo was drawn. Choose another --out.")
    for path, content in {record: "\n".join(sorted(digests)).encode(), **files}.items():
        with replacing(path, durable=False) as file:
            file.write(content)


def _table(rows: list[dict[str, str]]) -> bytes:
    return "".join(map(csv_line, [rows[0], *(row.values() for row in rows)])).encode()


def _attributes(bird: Species, rng: random.Random) -> dict[str, str]:
    colours = {
        f"{part} colour::{colour}": str(rng.randint(88, 100) if colour == own else 0)
        for part, own in (("body", bird.body), ("wing", bird.wing))
        for colour in COLOURS
    }
    build = bird.build
    length = f"{build.length_cm - 2}-{build.length_cm + 2}"
    swims = "no" if build.legs else "yes"
    return {"class": bird.name, **colours, "bill": build.bill_shape, "length (cm)": length, "swims": swims}


def _article(bird: Species) -> str:
    build = bird.build
    return (
        f"The {bird.name.lower()} is an invented {build.noun.lower()} of the family {build.family}.\n"
        f"It has a {bird.body} body, a {bird.body} head and a {bird.body} tail, which set off its {bird.wing} wings.\n"
        f"Its bill is {build.bill_shape}, and it is about {build.length_cm} cm long.\n"
        f"Like every {build.noun.lower()}, it lives in {build.habitat}.\n"
    )
