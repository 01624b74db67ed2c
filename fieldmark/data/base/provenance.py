"""Telling a file that fieldmark wrote, which a later run may replace, from a file of the user's."""

import re
from pathlib import Path
from zipfile import BadZipFile, ZipFile

PRODUCER = "fieldmark"

_START_BYTES = 512
_LONGEST_HEADER = 2**24
# What the start of each kind of output holds.
_MARKS = {
    ".png": f"tEXtSoftware\0{PRODUCER}",
    ".html": f'<meta name="generator" content="{PRODUCER}">',
    ".onnx": f"\x12{chr(len(PRODUCER))}{PRODUCER}",  # Protobuf's tag and length of `producer_name`.
    ".safetensors": f"{PRODUCER}-embeddings",
}
# A user's own table of vectors may have the same column names. CSV readers see no difference in the quotes
# around the last one alone, and no other writer puts them there.
_VECTOR_HEADER = re.compile(rb'(class|image),([\w.-]+_\d+,)*+"[\w.-]+_\d+"\n')


def is_own_output(path: Path) -> bool:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix == ".csv":
            return bool(_VECTOR_HEADER.fullmatch(file.readline(_LONGEST_HEADER)))
        if suffix == ".npz":
            try:
                with ZipFile(file) as archive:
                    return archive.comment == PRODUCER.encode()
            except BadZipFile:
                return False
        return _MARKS[suffix].encode() in file.read(_START_BYTES)
