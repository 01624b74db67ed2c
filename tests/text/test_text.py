import math

import numpy as np
import pytest

from fieldmark import InputError
from fieldmark.data.classes.embeddings import unit_rows, unpack
from fieldmark.text.articles import read_articles
from fieldmark.text.marks import marks
from fieldmark.text.spaces import fit_spaces, place_classes
from fieldmark.text.terms import Terms
from fieldmark.text.tokens import chunks, words
from fieldmark.text.word2vec import fine_tune, pretrain, read_vectors

SEA = "dives for fish over the open ocean and nests on white cliffs by the sea"
WOOD = "eats seeds and berries in the green forest and nests in oak trees"
ARTICLES = [f"The gull {SEA}.", f"The tern {SEA} too.", f"The finch {WOOD}.", f"The jay {WOOD} too."]


def test_words_keep_digits_and_other_scripts():
    assert words("Boeing 737-300's Mésange_bleue 大山雀 पक्षी") == [
        "boeing",
        "737",
        "300",
        "s",
        "mésange",
        "bleue",
        "大",
        "山",
        "雀",
        "पक्षी",
    ]


def test_a_long_article_is_cut_up_whole():
    assert [len(piece) for piece in chunks(["a"] * 2500)] == [1000, 1000, 500]


def test_marks():
    assert marks("A reddish wing bar. Gray. Bill long") == ["red", "red wing", "red bar", "grey"]


def test_hand_worked_tfidf():
    terms = Terms.shared([["a", "b"], ["a", "b"], ["a", "c"]], most=10)
    ((numbers, weights),) = terms.weigh([["b", "a", "a", "c"]], damped=True)
    assert (terms.terms, numbers.tolist()) == (["a", "b"], [0, 1])
    assert weights == pytest.approx([1 + math.log(2), 1 + math.log(4 / 3)])


def test_every_space_pairs_the_similar_articles():
    for name, space in fit_spaces(ARTICLES, dim=16, epochs=0, seed=0).items():
        directions = unit_rows(space.vectors - space.vectors.mean(axis=0))
        assert (directions @ directions.T - 9 * np.eye(4)).argmax(axis=1).tolist() == [1, 0, 3, 2], name


def test_an_article_of_one_rare_word_still_gets_a_vector():
    assert fit_spaces([*ARTICLES, "Kiwi"], dim=8, epochs=2, seed=0)["word2vec"].covered.all()


def test_placing_again_gives_the_same_vectors():
    spaces = fit_spaces(ARTICLES, dim=8, epochs=2, seed=0)
    for name, placed in place_classes(ARTICLES[2:3], {name: s.placement for name, s in spaces.items()}).items():
        np.testing.assert_allclose(placed.vectors[0], spaces[name].vectors[2], atol=1e-6)


@pytest.mark.parametrize("header", ["2 3\n", ""])
def test_fine_tuning_starts_from_given_vectors(write, header):
    start = read_vectors(write("v.txt", f"{header}Ocean 9 0 0\nforest 0 9 0\n"))
    terms, vectors = fine_tune([words(article) for article in ARTICLES], dim=120, epochs=1, seed=0, start=start)
    assert vectors[[terms.index("ocean"), terms.index("forest")]] == pytest.approx(4.5 * np.eye(2, 3), abs=0.5)


def test_pretraining_learns_words_that_the_articles_lack(write):
    corpus = write("wiki_00", '<doc id="1" title="Sea">\n' + "whales swim far\n" * 20 + "</doc>\n" * 20)
    assert sorted(unpack(pretrain([corpus], dim=4, seed=0)["words"])) == ["far", "swim", "whales"]


def test_bad_vectors_get_a_message(write):
    with pytest.raises(InputError, match="not a file of word vectors"):
        read_vectors(write("v.txt", "These are my notes\n"))


def test_articles_as_people_save_them(tmp_path, write):
    write("Jay.TXT", "café".encode("cp1252"))
    write("St. Helena Plover.txt.txt", "café".encode("utf-16"))
    for clutter in ("._Jay.txt", "README.md", "Crow.docx"):
        write(clutter, "words")
    write("Rook.txt", " \n")
    assert read_articles(tmp_path) == {"Jay": "café", "St. Helena Plover": "café"}
