import csv
import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from onnx import ModelProto

import fieldmark
from fieldmark import InputError
from fieldmark.data.base.files import check_output
from fieldmark.data.classes.vector_files import read_vectors


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


USERS_FILES = {
    "traits.csv": "class,crest\nJay,yes\n",
    "own.csv": "class,word2vec_0,word2vec_1\nJay,1,2\n",
    "quoted.csv": '"class","dna_0"\n"Jay",1\n',
    "own.npz": saved(lambda file: np.savez(file, **{"class": ["Jay"], "fieldmark": [[1.0]]})),
    "damaged.npz": "notes",
    "notes.html": "<title>fieldmark</title>",
    "chart.PNG": saved(Figure(figsize=(1, 1)).savefig),
    "net.onnx": ModelProto(producer_name="pytorch", doc_string="fieldmark").SerializeToString(),
    "weights.safetensors": "weights",
}


@pytest.mark.parametrize("name", USERS_FILES)
def test_a_users_file_is_refused_and_an_empty_one_is_not(write, name):
    path = write(name, USERS_FILES[name])
    with pytest.raises(InputError, match="fieldmark did not write it"):
        check_output(path, path.suffix.lower())
    assert check_output(write(name, ""), path.suffix.lower()) == path


@pytest.mark.parametrize("name", ["v.csv", "v.npz"])
def test_embed_replaces_its_own_output_but_not_the_table_of_vectors(write, tmp_path, name):
    table, out = write("dna.csv", "class,dna_0,dna_1\nJay,1,2\nWren,3,4\n"), tmp_path / name
    built = fieldmark.build_embeddings(class_vectors={"dna": table}, out=tmp_path / "e.safetensors").out
    with pytest.raises(InputError, match="did not write"):
        fieldmark.embed(built, out=table)
    for _ in range(2):
        fieldmark.embed(built, out=out)
    assert {name: list(vector) for name, vector in read_vectors(out, prefer="dna").items()} == {
        "Jay": [1, 2],
        "Wren": [3, 4],
    }
    if name == "v.csv":
        assert list(csv.reader(out.read_text().splitlines())) == list(csv.reader(table.read_text().splitlines()))
    else:
        with np.load(out) as archive:
            assert list(archive) == ["class", "dna"]
