import shutil

import numpy as np
import pytest

import fieldmark
from fieldmark import InputError
from fieldmark.data.classes.embeddings import Embeddings


@pytest.fixture
def build(tmp_path):
    def run(**options):
        quick = {"transr_epochs": 3, "word2vec_epochs": 3, **options.pop("settings", {})}
        return fieldmark.build_embeddings(out=tmp_path / "e.safetensors", dim=8, settings=quick, **options)

    return run


def trained(report):
    return {stage for stage, seconds in report.stages.items() if seconds is not None}


def test_only_the_stage_whose_input_changed_is_trained_again(swatches, build, empty_cache, tmp_path, write):
    articles = shutil.copytree(swatches.articles, tmp_path / "articles")
    sources = {"attributes": swatches.table, "articles": articles, "corpus": write("corpus.txt", "it has red\n" * 9)}
    assert trained(build(**sources)) == {"graph", "corpus", "text"}
    assert trained(build(**sources)) == set()
    (articles / "aaa 0.txt").write_text("It has changed.")
    assert trained(build(**sources)) == {"text"}
    reordered = write("other.csv", swatches.rows(reversed(swatches.colours)).replace(",", ";"))
    assert trained(build(**sources | {"attributes": reordered})) == set()
    assert trained(build(**sources, seed=1)) == {"graph", "corpus", "text"}


def test_the_same_seed_gives_the_same_file(swatches, build, empty_cache):
    first = build(attributes=swatches.table, articles=swatches.articles).out.read_bytes()
    fieldmark.cache(clear=True)
    again = build(attributes=swatches.table, articles=swatches.articles)
    assert trained(again) == {"graph", "text"}
    assert again.out.read_bytes() == first


def test_coverage_is_reported_per_source(cli, tmp_path, write):
    write("articles/blue jay.txt", "A blue bird.")
    write("articles/Wren.txt", "A brown bird.")
    table = write("t.csv", "class,crest,notes\n001.Blue_Jay,yes,loud\nCrow,no,\n")
    out = tmp_path / "e.safetensors"
    status, printed, _ = cli(
        "build-embeddings", "--attributes", table, "--articles", tmp_path / "articles", "--out", out
    )
    embeddings = Embeddings.load(out)
    assert status == 0
    assert "(attributes): covers 2 of 3 classes\n  Classes from the column 'class'\n  Lacks (1): Wren\n" in printed
    assert "1 column of notes, left out: notes" in printed
    assert embeddings.classes == ["001.Blue_Jay", "Crow", "Wren"]
    assert embeddings.spaces["transr"].covered.tolist() == [True, True, False]
    assert embeddings.spaces["word2vec"].covered.tolist() == [True, False, True]
    assert [source["name"] for source in embeddings.record["sources"]] == ["t.csv", "articles"]


def test_a_near_match_stops_until_names_or_a_setting_settle_it(build, tmp_path, write):
    for name in ("Arctic Tarn", "Crow"):
        write(f"articles/{name}.txt", f"The {name} is a bird.")
    sources = {"attributes": write("t.csv", "class,sea\nArctic Tern,yes\nCrow,no\n"), "articles": tmp_path / "articles"}
    with pytest.raises(InputError, match="Arctic Tern, in articles: perhaps Arctic Tarn"):
        build(**sources)
    assert build(**sources, names=write("n.csv", "Arctic Tern,Arctic Tarn\n")).embeddings.classes == [
        "Arctic Tern",
        "Crow",
    ]
    assert len(build(**sources, settings={"unmatched": "keep"}).embeddings.classes) == 3


def test_sources_that_share_no_name_stop(build, tmp_path, write):
    write("articles/Corvus corone.txt", "A black bird.")
    with pytest.raises(InputError, match="no class in common"):
        build(attributes=write("t.csv", "class,sea\nTern,yes\nCrow,no\n"), articles=tmp_path / "articles")


def test_classes_choose_and_spell(build, write):
    table = write("t.csv", "class,sea\ntern,yes\ntern 2,yes\ncrow,no\n")
    assert build(attributes=table, classes=write("c.txt", "CROW\n7.Tern\n")).embeddings.classes == ["CROW", "7.Tern"]


def test_another_file_is_not_overwritten(swatches, build, write):
    weights = write("e.safetensors", "someone's weights")
    with pytest.raises(InputError, match="fieldmark did not write it"):
        build(attributes=swatches.table)
    assert weights.read_text() == "someone's weights"


@pytest.mark.parametrize("name", ["own.csv", "own.npz"])
def test_embedded_vectors_come_back_as_a_space(swatches, build, tmp_path, name):
    written = fieldmark.embed(swatches.embeddings, out=tmp_path / name, space="transr")
    own = build(class_vectors={"own": tmp_path / name}).embeddings
    assert own.classes == written.labels
    np.testing.assert_allclose(own.spaces["own"].vectors, written.matrices["transr"], rtol=1e-6)


def test_neighbours_in_a_file_and_in_a_model(swatches, cli):
    found = fieldmark.neighbours(swatches.embeddings, "AAA_0", top=3)
    assert {item["class"] for item in found["attributes"]} == {"bbb 1", "ddd 3", "jjj 9"}
    assert all(swatches.colours[item["class"]][0] == 50 for item in found["transr"][:2])
    status, printed, _ = cli("neighbours", swatches.model, "aaa 0", "--space", "attributes", "--top", 3)
    assert status == 0
    assert sorted(line.split(maxsplit=1)[1] for line in printed.splitlines()[1:]) == ["bbb 1", "ddd 3", "jjj 9"]
