import csv
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from sample_knowledge import birds, title_of

import fieldmark
from fieldmark import InputError
from fieldmark.kg.sources.remote_graph import dbpedia_iri

QUICK = {"word2vec_epochs": 3, "transr_epochs": 20}


def rows(table):
    with table.open(encoding="utf-8-sig") as file:
        return {row["class"]: row for row in csv.DictReader(file)}


def test_all_of_cub_goes_from_folder_names_to_embeddings(real_data, virtuoso, mediawiki, tmp_path, caplog):
    classes = [bird["class"] for bird in birds(real_data)]
    for name in classes:
        (tmp_path / "photos" / name).mkdir(parents=True)
    common = {
        "classes": tmp_path / "photos",
        "out": tmp_path / "birds.safetensors",
        "settings": {"word2vec_epochs": 12},
    }
    first = fieldmark.build_embeddings(sparql=virtuoso, wikipedia=mediawiki, **common)
    assert [source.missing for source in first.sources] == [["017.Cardinal"]] * 2
    assert "017.Cardinal: took nothing (article: Cardinal is a disambiguation page" in caplog.text

    corrected = first.matches.read_text(encoding="utf-8").replace("017.Cardinal,,", "017.Cardinal,Northern cardinal,")
    first.matches.write_text(corrected, encoding="utf-8")
    options = {"names": first.matches, "save_knowledge": tmp_path / "saved"}
    built = fieldmark.build_embeddings(sparql=virtuoso, wikipedia=mediawiki, **options, **common)
    assert first.matches.read_text(encoding="utf-8") == corrected
    found = {name: (row["title"], row["iri"]) for name, row in rows(built.matches).items()}
    assert found == {name: (title_of(name), dbpedia_iri(title_of(name))) for name in classes}
    assert all(built.embeddings.spaces[name].covered.all() for name in ("transr", "word2vec"))
    facts = {fact.relation: fact.value for fact in built.embeddings.facts["141.Artic_Tern"]}
    assert facts == {"family": "Laridae", "genus": "Sterna_(genus)", "kingdom": "Animal", "order": "Charadriiformes"}
    for space in ("transr", "word2vec"):
        assert "Tern" in fieldmark.neighbours(built.out, "Artic Tern", space=space)[space][0]["class"]

    plain = fieldmark.build_embeddings(
        triples=tmp_path / "saved/triples.tsv", articles=tmp_path / "saved/articles", **common
    )
    for name, space in built.embeddings.spaces.items():
        np.testing.assert_array_equal(plain.embeddings.spaces[name].vectors, space.vectors)


@pytest.mark.parametrize("option", ["sparql", "wikipedia"])
def test_a_run_resumes_and_then_needs_no_network(option, virtuoso, mediawiki, relay, write, tmp_path):
    relay.target = virtuoso if option == "sparql" else mediawiki
    classes = write("classes.txt", "Blue_Jay\nBrewer_Blackbird\nMallard\nFish_Crow\n")

    def build(**changes):
        settings = QUICK | {"retries": 0, "contact": "ann@example.org"} | changes
        return fieldmark.build_embeddings(
            classes=classes, out=tmp_path / "e.safetensors", settings=settings, **{option: relay.url}
        )

    relay.faults = [None] * 4 + ["drop"]
    with pytest.raises(InputError, match="what has been fetched is kept"):
        build()
    first = relay.requests[0].body
    whole = build().out.read_bytes()
    assert [request.body for request in relay.requests].count(first) == 1
    assert b"ann@example.org" not in whole
    relay.faults = ["drop"]
    assert build().out.read_bytes() == whole
    with pytest.raises(InputError, match="no usable answer"):
        build(refresh=True)


def test_the_docs_whole_system_runs_as_written(real_data, virtuoso, mediawiki, cli, tmp_path, monkeypatch):
    docs = (Path(__file__).parents[2] / "docs" / "papers.md").read_text(encoding="utf-8")
    script = re.search(r"## The whole system.*?```sh\n(.*?)```", docs, re.DOTALL)[1].replace("\\\n", "")
    for folder in sorted((real_data / "birds20").glob("*/01[2-6]*")):
        shutil.copytree(folder, tmp_path / "photos" / folder.parent.name / folder.name, copy_function=shutil.copyfile)
    shutil.copy(min((real_data / "birds20/test/014.Indigo_Bunting").iterdir()), tmp_path / "bird.jpg")
    monkeypatch.chdir(tmp_path)
    nearby = {"dbpedia": virtuoso, "en": mediawiki, "CUB_200_2011": real_data / "cub"}
    small = {
        "build-embeddings": ["word2vec_epochs=3", "transr_epochs=10"],
        "train": ["backbone=resnet18.a1_in1k", "image_size=96", "epochs=2"],
    }
    for line in script.splitlines():
        _, verb, *words = (nearby.get(word, word) for word in shlex.split(line))
        changes = [word for setting in small.get(verb, []) for word in ("--set", setting)]
        status, printed, complaint = cli(verb, *words, *changes)
        assert status == 0, complaint
    assert "Bunting" in printed.splitlines()[1]
    figures = json.loads(cli("evaluate", "model", "photos", "--format", "json")[1])
    assert min(figures["streams"][name] for name in ("patch", "projection:transr", "projection:word2vec")) > 35

    Path("new.txt").write_text("Blue Grosbeak\n")
    added = fieldmark.add_classes("model", classes="new.txt", sparql=virtuoso, wikipedia=mediawiki, out="more")
    assert added.spaces == {"Blue Grosbeak": ["transr", "word2vec"]}


@pytest.mark.skipif(not os.environ.get("FIELDMARK_TEST_LIVE"), reason="asks the public services")
@pytest.mark.parametrize("endpoint", ["dbpedia", "wikidata"])
def test_the_public_services(endpoint, write, tmp_path, empty_cache):
    classes = write("classes.txt", "Artic_Tern\nBrewer_Blackbird\nBlue_Jay\nSayornis\n")
    options = {"sparql": endpoint, "wikipedia": "en", "settings": {"linked_articles": 2}}
    built = fieldmark.build_embeddings(classes=classes, out=tmp_path / "e.safetensors", **options)
    assert rows(built.matches)["Artic_Tern"]["title"] == "Arctic tern"
    assert [source.missing for source in built.sources] == [[], []]
