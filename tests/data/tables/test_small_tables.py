"""Class lists, priors, vectors, triples and tables of photos, as people save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.classes.class_lists import read_class_list
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.classes.vector_files import read_vectors, vector_columns
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.kg.sources.triple_reader import read_triples


def frequencies(path):
    weights = np.exp(log_prior(path, dict.fromkeys(["Hare", "Total", "Vole"], 0), Names()))
    return (weights / weights[-1]).tolist()


@pytest.mark.parametrize(
    ("name", "content", "classes"),
    [
        ("a.txt", "jar\nlabel\nname\nlid\n", ["jar", "label", "name", "lid"]),
        ("a.csv", "product\nMint\nTotal\n", ["Mint", "Total"]),
        ("a.csv", "product,sold\nMint,3\nTotal,9\nKids,4\n", ["Mint", "Total", "Kids"]),
        ("a.csv", "product,sold\nMint,3\nKids,4\nTotal,7\n", ["Mint", "Kids"]),
        ("a.txt", "# screws\n#6 screw\n#8 screw\n", ["#6 screw", "#8 screw"]),
        ("a.csv", "class,order,species\nInsecta,Diptera,Gnat\nInsecta,Diptera,Midge\n", ["Gnat", "Midge"]),
        ("a.txt", "SpecID\tEnglish name\n1\tGnat\n2\tMidge\n", ["Gnat", "Midge"]),
        ("a.csv", "0,Gnat\n1,Midge\n", ["Gnat", "Midge"]),
        ("a.csv", "Gnat,no\nMidge,yes\n", ["Gnat", "Midge"]),
        ("a.csv", '"","x"\n"1","Gnat"\n"2","Midge"\n', ["Gnat", "Midge"]),
    ],
)
def test_class_lists(write, name, content, classes):
    assert read_class_list(write(name, content)) == classes


def test_a_header_alone_lists_no_classes(write):
    with pytest.raises(InputError, match="lists no classes"):
        read_class_list(write("a.csv", "id,species,family\n"))


def test_a_known_class_is_no_header(write):
    assert read_class_list(write("a.txt", "label\nlid\n"), ["Label", "Jar", "Lid"]) == ["label", "lid"]


@pytest.mark.parametrize(
    "content",
    [
        "Hare,2500\nTotal,50\nVole,25\n",
        "1,Hare,2500\n2,Total,50\n3,Vole,25\n",
        "species,taxon_id,seen\nHare,7,2500\nTotal,8,50\nVole,9,25\nMole,1,?\n",
        "year,Art,Latin,count\n2020,Hare,Lepus,2500\n2020,Total,,50\n2020,Vole,Microtus,25\n",
        "Art;Anzahl\nHare;2.500\nTotal;50\nVole;25\n",
        'class,frequency\nHare,"2,500"\nTotal,50\nVole,25\n',
    ],
)
def test_priors(write, content):
    assert frequencies(write("p.csv", content)) == pytest.approx([100, 2, 1], rel=1e-4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Hare\t2.500\nTotal\t50\nVole\t25\n", r":1: '2\.500' may be a fraction or thousands"),
        ("class,spring,autumn\nHare,1,2\nTotal,3,4\nVole,5,6\n", "2 columns that could hold"),
        ("class,count\nHare,1\nTotal,few\nVole,5\n", ":3: 'few' is not a frequency"),
        ("Hare\nTotal\nVole\n", "no columns that could hold"),
    ],
)
def test_doubtful_priors(write, content, cause):
    with pytest.raises(InputError, match=cause):
        frequencies(write("p.csv", content))


@given(st.permutations(range(4)), st.sampled_from(",;\t"), st.lists(st.integers(1, 10**5), min_size=3, max_size=3))
def test_a_priors_columns_may_come_in_any_order(tmp_path_factory, order, separator, counts):
    rows = [["Species ID", "Notes", "Animal", "Count"]]
    rows += [[str(77 + n), "seen", name, str(counts[n])] for n, name in enumerate(["Hare", "Total", "Vole"])]
    path = tmp_path_factory.getbasetemp() / "prior.csv"
    path.write_text("\n".join(separator.join(row[index] for index in order) for row in rows))
    assert frequencies(path) == pytest.approx([count / counts[-1] for count in counts], rel=1e-4)


@pytest.mark.parametrize(
    "content",
    [
        ",0,1\nHare,0.5,2\nVole,1,3\n",
        ",animal,a,b\n0,Hare,0.5,2\n1,Vole,1,3\n",
        "taxon_id,Species1,PC1,PC2\n71,Hare,0.5,2\n72,Vole,1,3\n",
        "animal,0,1\nHare,0.5,2\nVole,1,3\n",
    ],
)
def test_vectors(write, content):
    path = write("v.csv", content)
    assert {name: list(v) for name, v in read_vectors(path, prefer="").items()} == {"Hare": [0.5, 2], "Vole": [1, 3]}
    assert len(set(vector_columns(path))) == 2


@pytest.mark.parametrize(
    "header",
    ["from\ttype\tto", "head_id\trelation_type\ttail_id", "animal\ttrait\tvalue", "node1\tlabel\tnode2\tweight"],
)
def test_a_header_is_no_triple(write, header):
    assert read_triples(write("t.tsv", f"{header}\nHare\tears\tlong\n")).triples == [("Hare", "ears", "long", 1)]


def test_the_columns_of_triples_go_by_their_header(write):
    path = write("t.tsv", "```\nweight\ttail\tnotes\trelation\thead\n0.5\tlong\tseen\tears\tHare\n```\n")
    assert read_triples(path).triples == [("Hare", "ears", "long", 0.5)]


def test_a_first_triple_may_sound_like_a_header(write):
    assert len(read_triples(write("t.tsv", "Ball\ttype\tobject\nHare\ttype\tanimal\n")).triples) == 2


def test_strengths_are_percentages_only_if_they_look_it(write):
    def strengths(*cells):
        path = write("t.tsv", "".join(f"Hare\tfur\tshade {n}\t{cell}\n" for n, cell in enumerate(cells)))
        return [triple.strength for triple in read_triples(path).triples]

    assert strengths("0.5", "40", "80", "") == [0.005, 0.4, 0.8, 1]
    for cells in (["0.5", "1", "40"], ["1", "0", "2", "3"]):
        with pytest.raises(InputError, match=r"t\.tsv:3: the strength \d+ is over 1"):
            strengths(*cells)


def test_a_table_of_photos_with_ranks_and_kinds(write):
    rows = ["Hare,Mammalia,Leporidae,furry", "Rabbit,Mammalia,Leporidae,furry", "Coot,Aves,Rallidae,feathered"] * 2
    lines = [f"{number}.jpg,{row},{number // 3}" for number, row in enumerate(rows)]
    dataset = read_dataset(write("p.csv", "\n".join(["path,species,class,family,group,seq_id", *lines])), Names())
    assert dataset.classes == ["Coot", "Hare", "Rabbit"]
    assert [sample.group for sample in dataset.samples] == list("000111")
    assert {rank: of["Hare"] for rank, of in dataset.ranks.items()} == {
        "class": "Mammalia",
        "family": "Leporidae",
        "group": "furry",
    }


def test_a_rank_stays_one_however_its_cells_are_typed(write):
    table = write("p.csv", "path,class,species\n1.jpg,AVES,Coot\n2.jpg,Aves.,Coot\n3.jpg,Aves,Rail\n")
    assert read_dataset(table, Names()).classes == ["Coot", "Rail"]


def test_a_label_column_is_guessed_only_if_it_is_alone(write):
    table = write("p.csv", "filepaths,animal,data set\n1.jpg,Hare,train\n2.jpg,Vole,test\n")
    assert [(s.label, s.split) for s in read_dataset(table, Names()).samples] == [("Hare", "train"), ("Vole", "test")]
    with pytest.raises(InputError, match="needs a column 'label'"):
        read_dataset(write("p.csv", "path,site,animal\n1.jpg,Fen,Hare\n2.jpg,Bog,Vole\n"), Names())


@pytest.mark.parametrize("name", ["two  spaces/a.jpg", "Shot at 9.41.07\u202fAM.png"])
def test_paths_are_as_written(write, tmp_path, name):
    (sample,) = read_dataset(write("p.csv", f"path,label\n{name} ,Brown  hare\n"), Names()).samples
    assert (sample.path, sample.label) == (tmp_path / name, "Brown hare")
