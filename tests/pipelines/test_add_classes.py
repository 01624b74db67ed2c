import shutil

import pytest
import torch

import fieldmark
from fieldmark import InputError


@pytest.fixture(scope="module")
def smaller(swatches, tiny, tmp_path_factory):
    """A model that has heard nothing of the unseen swatches, and whose sources are gone."""
    folder = tmp_path_factory.mktemp("smaller")
    sources = shutil.copytree(
        swatches.articles, folder / "sources", ignore=lambda *_: [f"{n}.txt" for n in swatches.unseen]
    )
    (sources / "t.csv").write_text(swatches.rows(name for name in swatches.colours if name not in swatches.unseen))
    built = fieldmark.build_embeddings(
        attributes=sources / "t.csv", articles=sources, out=sources / "e.safetensors", dim=16
    )
    fieldmark.train(swatches.photos, embeddings=built.out, unseen=swatches.unseen, out=folder / "model", settings=tiny)
    shutil.rmtree(sources)
    return folder / "model"


def test_from_knowledge(swatches, smaller, tmp_path, write, cli):
    before = {path.name: path.read_bytes() for path in smaller.iterdir()}
    table = write("new.csv", swatches.rows(swatches.unseen))
    status, printed, _ = cli(
        "add-classes", smaller, "--attributes", table, "--articles", swatches.articles, "--out", tmp_path / "m"
    )
    added, known = (fieldmark.evaluate(model, swatches.photos) for model in (tmp_path / "m", swatches.model))
    assert status == 0
    assert "3 new classes" in printed
    assert "transr, attributes, categories, word2vec" in printed
    assert added["zero_shot"] == pytest.approx(known["zero_shot"], abs=10)
    assert added["unseen"] > 50
    assert {path.name: path.read_bytes() for path in smaller.iterdir()} == before


def test_from_photos_alone(swatches, smaller, tmp_path):
    swatches.draw(tmp_path / "new" / swatches.unseen[0], swatches.unseen[0], 3, seed=5)
    report = fieldmark.add_classes(smaller, photos=tmp_path / "new", out=tmp_path / "m")
    recalls = {row["class"]: row["recall"] for row in fieldmark.evaluate(report.out, swatches.photos)["classes"]}
    assert (report.classes, report.photo_counts) == ([swatches.unseen[0]], {swatches.unseen[0]: 3})
    assert recalls[swatches.unseen[0]] >= 75
    with pytest.raises(InputError, match="fitted on all 3"):
        fieldmark.evaluate(report.out, tmp_path / "new")


def test_photos_added_in_two_steps_equal_those_added_at_once(swatches, tmp_path):
    name, model = swatches.unseen[0], swatches.model
    for count in (1, 4):
        swatches.draw(tmp_path / "new" / name.upper(), name, count, seed=5)
        model = fieldmark.add_classes(model, photos=tmp_path / "new", out=tmp_path / f"step-{count}").out
    at_once = fieldmark.add_classes(swatches.model, photos=tmp_path / "new", out=tmp_path / "at-once")
    first, second = (fieldmark.load(folder).model.head.prototypes for folder in (model, at_once.out))
    assert (at_once.classes, at_once.photo_counts) == ([], {name: 4})
    torch.testing.assert_close(first.prototypes, second.prototypes, atol=1e-3, rtol=0)


def test_classes_with_the_same_knowledge_tie(swatches, tmp_path, write):
    name = swatches.unseen[1]
    table = write("twin.csv", swatches.rows([name]).replace(name, "Twin"))
    article = write("articles/Twin.txt", (swatches.articles / f"{name}.txt").read_text())
    model = fieldmark.add_classes(swatches.model, attributes=table, articles=article.parent, out=tmp_path / "m").out
    for answer in fieldmark.query(model, swatches.photos / "test" / name, among=[name, "Twin"]):
        assert [item["probability"] for item in answer["predictions"]] == pytest.approx([0.5, 0.5], abs=1e-3)


def test_from_triples(swatches, smaller, tmp_path, write):
    triples, classes = write("t.tsv", "Ruby\tfamily\tred205\n"), write("c.txt", "Ruby\n")
    report = fieldmark.add_classes(smaller, triples=triples, classes=classes, out=tmp_path / "m")
    nearest = fieldmark.neighbours(report.out, "Ruby", space="transr")["transr"]
    assert report.spaces == {"Ruby": ["transr", "categories"]}
    assert {swatches.colours[item["class"]][0] for item in nearest} == {205}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("class,mix::red\naaa 0,20\n", "already has all"),
        ("class,mix::red\naaaa 0,20\n", "aaa 0, in t.csv: perhaps aaaa 0"),
        ("class,song\nLark,long\n", "Cannot place Lark"),
    ],
)
def test_mistakes(smaller, tmp_path, write, content, message):
    with pytest.raises(InputError, match=message):
        fieldmark.add_classes(smaller, attributes=write("t.csv", content), out=tmp_path / "m")


def test_two_near_names_in_one_table_are_two_classes(smaller, tmp_path, write):
    table = write("t.csv", "class,mix::red\naaa 0,20\naaaa 0,80\n")
    assert fieldmark.add_classes(smaller, attributes=table, out=tmp_path / "m").classes == ["aaaa 0"]


def test_a_table_tells_a_new_folder_from_a_near_name_in_the_model(swatches, smaller, tmp_path, write):
    swatches.draw(tmp_path / "new" / "aaaa 0", swatches.unseen[0], 2, seed=5)
    table = write("t.csv", "class,mix::red\naaa 0,20\naaaa 0,80\n")
    report = fieldmark.add_classes(smaller, photos=tmp_path / "new", attributes=table, out=tmp_path / "m")
    assert (report.classes, report.photo_counts) == (["aaaa 0"], {"aaaa 0": 2})


def test_a_folder_does_not_join_a_class_that_the_table_tells_it_from(swatches, smaller, tmp_path, write):
    swatches.draw(tmp_path / "new" / "aaas 0", swatches.unseen[0], 2, seed=5)
    given = {"photos": tmp_path / "new", "attributes": write("t.csv", "class,mix::red\naaa 0,20\naaas 0,80\n")}
    with pytest.raises(InputError, match="'aaas 0' was taken for 'aaa 0' in the model"):
        fieldmark.add_classes(smaller, **given, out=tmp_path / "m")
    names = tmp_path / "m-names.csv"
    names.write_bytes(names.read_bytes().replace(b"aaas 0,aaa 0", b"aaas 0,"))
    assert fieldmark.add_classes(smaller, **given, names=names, out=tmp_path / "m").classes == ["aaas 0"]


def test_a_name_that_holds_one_of_the_models_is_a_new_class(swatches, smaller, tmp_path):
    swatches.draw(tmp_path / "new" / "Lesser aaa 0", swatches.unseen[0], 2, seed=5)
    assert fieldmark.add_classes(smaller, photos=tmp_path / "new", out=tmp_path / "m").classes == ["Lesser aaa 0"]


def test_the_model_itself_is_no_output(swatches, smaller):
    with pytest.raises(InputError, match="stays as it is"):
        fieldmark.add_classes(smaller, attributes=swatches.table, out=smaller)


def test_class_vectors_may_come_with_their_columns_in_another_order(swatches, tiny, boxed, write, tmp_path):
    rows = "".join(f"{name},{r},{g},{b}\n" for name, (r, g, b) in list(swatches.colours.items())[:6])
    own = {"mix": write("first.csv", "class,red,green,blue\n" + rows)}
    built = fieldmark.build_embeddings(class_vectors=own, out=tmp_path / "e.safetensors").out
    model = fieldmark.train(boxed, embeddings=built, out=tmp_path / "m", settings=tiny).out
    more = {"mix": write("more.csv", "Blue,Class,red,green\n3,Pink,1,2\n")}
    grown = fieldmark.add_classes(model, class_vectors=more, out=tmp_path / "more").out
    assert fieldmark.embed(grown).matrices["mix"][-1].tolist() == [1, 2, 3]


def test_photos_that_trained_another_class_are_named(swatches, smaller, tmp_path, cli):
    swatches.draw(tmp_path / "new" / "Mine", swatches.unseen[0], 1, seed=5)
    moved = shutil.copy(swatches.photos / "train" / "aaa 0" / "3.png", tmp_path / "new" / "Mine")
    status, printed, errors = cli("add-classes", smaller, "--photos", tmp_path / "new", "--out", tmp_path / "m")
    assert status == 0
    assert f"Left out {moved}: the model has learned it as aaa 0. To make it count for Mine, train again." in errors
    assert "Left out 1 photo" in printed
    assert fieldmark.load(tmp_path / "m").photo_counts["Mine"] == 1


def test_added_classes_leave_the_others_as_alike_as_the_model_learned_them(swatches, smaller, tmp_path, write):
    table = write("new.csv", swatches.rows(swatches.unseen))
    grown = fieldmark.add_classes(smaller, attributes=table, out=tmp_path / "m").out
    before, after = (fieldmark.neighbours(model, "aaa 0", top=99)["attributes"] for model in (smaller, grown))
    assert [each for each in after if each["class"] not in swatches.unseen] == before
