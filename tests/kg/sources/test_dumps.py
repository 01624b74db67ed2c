import bz2
import gzip
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fieldmark
from fieldmark import InputError
from fieldmark.data.classes.names import Names, name_key
from fieldmark.kg.sources.dumps import read_dumps
from fieldmark.kg.sources.neighbourhood import Traversal
from fieldmark.kg.transr.link_prediction import hold_out
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.pipelines.knowledge.reading import read_knowledge
from fieldmark.pipelines.knowledge.source_settings import SourceSettings

R, O = "http://dbpedia.org/resource/", "http://dbpedia.org/ontology/"  # noqa: E741
LINKS = [
    ("Cyanocitta", "family", "Corvidae"),
    ("Corvidae", "order", "Passerine"),
    ("Blue_jay", "genus", "Cyanocitta"),
    ("Blue_jay", "kingdom", "Animal"),
    ("Animal", "domain", "Life"),
    ("Oak", "genus", "Quercus"),
    *(("Animal", "member", f"Beast{number}") for number in range(600)),
]
JAY = {("genus", "Cyanocitta"), ("family", "Corvidae"), ("kingdom", "Animal")}


@pytest.fixture(autouse=True)
def small_dumps(monkeypatch):
    monkeypatch.setattr("fieldmark.kg.sources.dumps.DUMP_BYTES", 2000)
    monkeypatch.setattr("fieldmark.kg.sources.dumps._BLOCK_BYTES", 1000)


def lines(links):
    return "".join(f"<{R}{head}> <{O}{relation}> <{R}{tail}> .\n" for head, relation, tail in links)


def facts(files, *classes, **settings):
    with TemporaryDirectory() as folder:
        options = KnowledgeOptions(triples=files, out=Path(folder, "e"), settings=SourceSettings(**settings))
        found = read_knowledge(options, Names(), classes)
    return {name: {fact[:2] for fact in stated} for name, stated in found.facts_by_class({}).items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ttl.bz2", bz2.compress(("# started\n" + lines(LINKS)).encode())),
        ("a_lang=en.ttl.bzip2", bz2.compress(lines(LINKS).encode())),
        ("a.nt", lines(LINKS).replace("\n", "\r\n")),
        ("a.tsv.gz", gzip.compress("\n".join(map("\t".join, LINKS)).encode(), mtime=0)),
        ("quoted.tsv", "".join(f'"{h}"\t"{r}"\t"{t}"\n' for h, r, t in LINKS)),
        ("padded.tsv", "".join(f" {h} \t{r}\t{t}\n" for h, r, t in LINKS)),
        ("a.ttl", f"@prefix : <{R}> .\n" + "".join(f":{h} <{O}{r}>\n  :{t} .\n" for h, r, t in LINKS)),
    ],
)
def test_only_the_neighbourhood_is_kept(write, name, content):
    assert facts(write(name, content), "001.Blue_Jay") == {"001.Blue_Jay": JAY}
    assert facts(write(name, content), "Blue Jay", depth=3) == {"Blue Jay": JAY | {("order", "Passerine")}}


def test_labels_redirects_and_escapes_across_files(write, caplog):
    more = [("Whisky_jay", "wikiPageRedirects", "Jay"), ("Jay", "wikiPageRedirects", "Blue_jay")]
    more += [("R\\u00FCppell's_vulture", "genus", "Gyps"), ("Q7", "genus", "Upupa"), ("Category:Hoopoe", "in", "Zoo")]
    labels = "".join(
        f'<{R}{e}> <http://www.w3.org/2000/01/rdf-schema#label> "Hoopoe"@en .\n' for e in ("Q7", "Category:Hoopoe")
    )
    files = [write("a.nt", f"<{R}Blue_jay> broken\n" + lines(LINKS)), write("b.nt", lines(more)), write("c.nt", labels)]
    assert facts(files, "Whisky Jay", "Rüppell's Vulture", "hoopoe") == {
        "Whisky Jay": JAY,
        "Rüppell's Vulture": {("genus", "Gyps")},
        "hoopoe": {("genus", "Upupa")},
    }
    assert "a.nt: skipped 1 lines" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ttl.zip", gzip.compress(lines(LINKS).encode(), compresslevel=0), "is not UTF-8 text"),
        ("a.tsv", "\n".join(map("\t".join, LINKS)).encode("utf-16"), "is not UTF-8 text"),
        ("a.ttl.bzip2.out", lines(LINKS), "is read as head<TAB>relation<TAB>tail, going by its name"),
        ("a.nt", "<html>Not found</html>\n" * 999, "is read as N-Triples.*<html>Not found"),
        ("a.nq", lines(LINKS), "this format is not read"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_dump_with_no_triples_names_the_cause_even_beside_a_good_one(write, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: {cause}"):
        facts([write("good.nt", lines(LINKS)), write(name, content)], "Blue Jay")


def test_a_dump_with_nothing_on_the_classes_says_so(write):
    dump = write("a.nt", lines([*LINKS, ("Robin", "wikiPageRedirects", "Erithacus")]))
    with pytest.raises(InputError, match="no entity has the name of a class"):
        facts(dump, "Hoopoe")
    with pytest.raises(InputError, match="states no facts"):
        facts(dump, "Robin")


def test_an_endless_line_is_refused(write):
    with pytest.raises(InputError, match="has a line of over"):
        facts(write("a.nt.gz", gzip.compress(b"<" * 10**6)), "Jay")


@given(st.text("aB1._-(é' ", min_size=1, max_size=8).filter(lambda name: name.strip("_-(' .")))
def test_the_quick_sieve_misses_no_name(tmp_path_factory, name):
    path, local = tmp_path_factory.getbasetemp() / "any.nt", name.replace(" ", "_")
    path.write_text(lines([(local, "genus", "X")]), encoding="utf-8")
    assert [each.value for each in read_dumps([path], {name_key(local)}, Traversal())] == [R + "X"]


@given(
    st.lists(st.sampled_from([*'<>"\\ .\n\t#_:', f"<{R}Jay>", f"<{O}label>", "Jay", "\\u00", "^^", "@"]), max_size=30)
)
def test_any_dump_gives_statements_or_none(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "odd.nt"
    path.write_text("".join(parts))
    with suppress(InputError):
        assert all("Jay" in each.subject + each.value for each in read_dumps([path], {"jay"}, Traversal()))


def test_held_out_triples_leave_every_entity_another():
    star = torch.tensor([[0, 0, tail] for tail in range(1, 2000)])
    assert not hold_out(star, torch.ones(1999, dtype=torch.bool), 0).any()
    dense = torch.cartesian_prod(torch.arange(40), torch.arange(1), torch.arange(40, 90))
    held = hold_out(dense, dense[:, 0] < 30, 0)
    assert (int(held.sum()), int(dense[held, 0].max()) < 30) == (30, True)


def test_the_build_report_has_link_prediction(write, cli, tmp_path, monkeypatch):
    monkeypatch.undo()
    rows = [f"bird {b}\ttrait {t}\tvalue {t} {b % 10}" for b in range(100) for t in range(8)]
    triples, classes = write("t.tsv", "\n".join(rows)), write("c.txt", "bird 1\nbird 2\nbird 3")
    out = tmp_path / "e.safetensors"
    links = fieldmark.build_embeddings(triples=triples, classes=classes, out=out, dim=16).link_prediction
    assert (links["triples"], links["entities"], links["hits@10"]) == (16, 180, 100)
    printed = cli("build-embeddings", "--triples", triples, "--classes", classes, "--out", out, "--dim", 16)[1]
    assert "16 held-out triples, among 180 entities" in printed
