import numpy as np
import pytest

import fieldmark
from fieldmark.data.classes.fact_text import Difference, describe, differences
from fieldmark.data.model_folder import load_embeddings

TABLE = "class,length (cm),mass\nGull,43-47,0.4 kg\nTern,31-35,120 g\nSkua,50-58,1400 g\nWren,100 mm,9\n"


@pytest.fixture
def build(tmp_path):
    def built(**sources):
        return load_embeddings(fieldmark.build_embeddings(out=tmp_path / "e.safetensors", dim=4, **sources).out)

    return built


def test_sizes_are_told_as_the_table_wrote_them(build, write):
    facts = build(attributes=write("t.csv", TABLE)).facts
    assert describe(facts["Gull"]) == {"length": "43-47 cm", "mass": "0.4 kg"}
    assert describe(facts["Wren"]) == {"length": "100 mm", "mass": "9 g"}
    assert sorted(differences(facts["Gull"], facts["Tern"])) == [
        Difference("length", "43-47 cm", "31-35 cm"),
        Difference("mass", "0.4 kg", "120 g"),
    ]


def test_the_wording_moves_no_vector(build, write):
    plain = build(attributes=write("t.csv", TABLE))
    reworded = build(attributes=write("u.csv", TABLE.replace("43-47", "43 to 47 cm")))
    assert describe(reworded.facts["Gull"])["length"] == "43 to 47 cm"
    for name, space in plain.spaces.items():
        np.testing.assert_array_equal(space.vectors, reworded.spaces[name].vectors)


def test_triples_and_a_second_source_keep_their_own_values(build, write):
    triples = write("t.tsv", "Gull\tlength\t44 cm\nTern\tspan\t0.8 m\nSkua\tspan\t130 cm\n")
    facts = build(attributes=write("t.csv", TABLE), triples=triples).facts
    assert (describe(facts["Gull"])["length"], describe(facts["Tern"])["span"]) == ("43-47 cm or 44 cm", "0.8 m")


def test_an_added_class_keeps_its_size_beyond_the_tables_range(swatches, tiny, write, tmp_path):
    rows = "".join(f"{name},{10 + number}\n" for number, name in enumerate(swatches.colours))
    table, out = write("t.csv", "class,length (cm)\n" + rows), tmp_path / "e.safetensors"
    fieldmark.build_embeddings(attributes=table, out=out, dim=4)
    model = fieldmark.train(swatches.photos, embeddings=out, out=tmp_path / "m", settings=tiny).out
    added = write("new.csv", "class,length (in)\nGiant,40-45\n")
    facts = load_embeddings(fieldmark.add_classes(model, attributes=added, out=tmp_path / "n").out).facts
    assert (describe(facts["Giant"]), describe(facts["bbb 1"])) == ({"length": "40-45 in"}, {"length": "11 cm"})
