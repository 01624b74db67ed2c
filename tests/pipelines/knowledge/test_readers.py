import pytest

from fieldmark import InputError
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import Names
from fieldmark.pipelines.knowledge.content import SourceContent
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.pipelines.knowledge.readers import READERS
from fieldmark.pipelines.knowledge.reading import read_knowledge


def test_one_more_reader_is_matched_merged_and_checked_like_the_rest(write, monkeypatch, tmp_path):
    def read_checklist(options, index):
        facts = {"BLUE-JAY": [Fact("status", "common")], "Tern, Arctic": [Fact("status", "rare")]}
        yield SourceContent("checklist", "checklist", facts, articles={"BLUE-JAY": "A noisy bird."})

    monkeypatch.setattr("fieldmark.pipelines.knowledge.reading.READERS", (read_checklist, *READERS))
    options = KnowledgeOptions(attributes=write("t.csv", "class,family\nBlue Jay,Corvidae\n"), out=tmp_path / "e")
    found = read_knowledge(options, Names(), ["Blue Jay", "Wren"])
    assert found.facts_by_class({}) == {"Blue Jay": [Fact("family", "Corvidae"), Fact("status", "common")]}
    assert (found.articles, found.sources[0].missing) == ({"blue jay": "A noisy bird."}, ["Wren"])
    assert read_knowledge(options, Names(), ["Blue Jay", "Arctic tern"]).sources[0].missing == []
    with pytest.raises(InputError, match="checklist: covers none of the classes"):
        read_knowledge(options, Names(), ["Jay"])


def test_the_fallback_counts_only_where_no_source_names_a_class(write, tmp_path):
    triples, table = write("t.tsv", "Jay\teats\tnuts\nWren\teats\tflies\n"), write("t.csv", "class,crest\nWren,no\n")
    for attributes, expected in ((None, ["Jay"]), (table, ["Wren"])):
        options = KnowledgeOptions(triples=triples, attributes=attributes, out=tmp_path / "e")
        found = read_knowledge(options, Names(), known=Embeddings(["Jay"]), fallback=["Jay"])
        assert list(found.classes.values()) == expected
