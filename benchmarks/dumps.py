"""Reading dumps, and TransR on large graphs, beside the usual tools. All the data is synthetic."""

import argparse
import bz2
import logging
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
from measuring import cost, hardware

R, ONTOLOGY = "http://dbpedia.org/resource/", "http://dbpedia.org/ontology/"
READ_A_DUMP = """
import sys
from pathlib import Path
from fieldmark.data.classes.names import Names
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.pipelines.knowledge.reading import read_knowledge
options = KnowledgeOptions(triples=sys.argv[1], out=Path())
found = read_knowledge(options, Names(), [f"Species {n}" for n in range(0, 200_000, 1000)])
assert len(found.graph.facts) == 200 and len(found.graph.triples) > 2000
"""
TRAIN_A_LARGE_GRAPH = """
from fieldmark.kg import fit_transr
from transr_speed import synthetic_graph
fit_transr(synthetic_graph(1_000_000, 500, 10_000_000), epochs=1)
"""


def dump(work):
    """Ten triples for each of a million entities, one of them a label."""
    import rdflib

    rng, path = np.random.default_rng(0), work / "dump.nt"
    with path.open("w") as file:
        for number, tails in enumerate(rng.integers(10**6, size=(10**6, 9))):
            head = f"<{R}Species_{number}>"
            file.write(f'{head} <http://www.w3.org/2000/01/rdf-schema#label> "Species {number}"@en .\n')
            file.writelines(f"{head} <{ONTOLOGY}p{kind}> <{R}Species_{t}> .\n" for kind, t in enumerate(tails.tolist()))
    with path.open() as file:
        part, began = "".join(islice(file, 100_000)), time.perf_counter()
    theirs = len(rdflib.Graph().parse(data=part, format="nt")) / (time.perf_counter() - began)
    ours = cost(sys.executable, "-c", READ_A_DUMP, path, FIELDMARK_CACHE=str(work))
    rate = 1e7 / ours.seconds
    print(
        f"10 million triples: {ours}; {rate:,.0f} a second, against rdflib's {theirs:,.0f}; {rate / theirs:.1f} times"
    )


def wikipedia(work):
    from gensim.corpora import WikiCorpus

    from fieldmark.text.corpus import Corpus

    rng, path = np.random.default_rng(0), work / "wiki.xml.bz2"
    lexicon = ["".join(rng.choice(list("etaoinshrdlucm"), rng.integers(2, 10))) for _ in range(30_000)]

    def text(count):
        return " ".join(lexicon[rank % len(lexicon)] for rank in rng.zipf(1.2, count))

    def paragraph():
        citation = f"<ref>{{{{cite web |title={text(8)} |url=https://example.org/{text(1)}}}}}</ref>"
        return f"== {text(2)} ==\n{text(40)} [[{text(2)}|{text(1)}]], {text(30)} – [[{text(2)}]].{citation}\n"

    with bz2.open(path, "wt", encoding="utf-8") as file:
        file.write('<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/">')
        for number in range(4000):
            body = f"{{{{Infobox |a={text(20)}}}}}[[File:A.jpg|thumb|{text(9)}]]" + "".join(
                paragraph() for _ in range(8)
            )
            heading = f"<title>{number}</title><ns>0</ns><id>{number}</id>"
            file.write(f"<page>{heading}<revision><text>{escape(body)}</text></revision></page>")
        file.write("</mediawiki>")
    seconds = []
    for name, texts in (("WikiCorpus", WikiCorpus(path, dictionary={}).get_texts()), ("fieldmark", Corpus([path]))):
        began = time.perf_counter()
        tokens = sum(map(len, texts))
        seconds.append(time.perf_counter() - began)
        print(f"Wikipedia dump, {name}: {tokens:,} tokens in {seconds[-1]:.1f} s")
    print(f"Wikipedia dump: {seconds[0] / seconds[1]:.1f} times")


def large_graph(_):
    spent = cost(sys.executable, "-c", TRAIN_A_LARGE_GRAPH, PYTHONPATH=str(Path(__file__).parent))
    print(f"One epoch on 1 million entities and 10 million triples: {spent}")


def main():
    rows = {"dump": dump, "wikipedia": wikipedia, "large-graph": large_graph}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    print(hardware())
    for row in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as work:
            rows[row](Path(work))


if __name__ == "__main__":
    main()
