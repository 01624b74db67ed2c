import json

import pytest

from fieldmark import InputError
from fieldmark.data.remote.client import Service
from fieldmark.data.remote.title_matching import match_classes
from fieldmark.text.mediawiki import Wiki, api_address


@pytest.fixture
def wiki(relay, mediawiki):
    relay.target = mediawiki
    return Wiki(Service(relay.url, contact="ann@example.org"))


def matched(wiki, *classes, **clues):
    return match_classes(classes, clues, wiki.lookup, wiki.search)


def test_names_find_their_articles(wiki):
    expected = {
        "141.Artic_Tern": "Arctic tern",
        "009.Brewer_Blackbird": "Brewer's blackbird",
        "Forsters_Tern": "Forster's tern",
        "103.Sayornis": "Phoebe (bird)",
        "BLACK FOOTED ALBATROSS": "Black-footed albatross",
        "Ruppell_Vulture": "Rüppell's vulture",
        "corvus corax": "Common raven",
    }
    found = matched(wiki, *expected)
    assert {name: match.target for name, match in found.items()} == expected
    assert "search" in found["141.Artic_Tern"].note


@pytest.mark.parametrize(
    ("classes", "note"),
    [
        (["Cardinal"], "Cardinal is a disambiguation page; perhaps Cardinal number or Northern cardinal"),
        (["Mercury"], "is a disambiguation page"),
        (["Northern_Blue_Jay"], "Blue jay has only a section on it"),
        (["Blue_Jay", "Whisky_Jay"], "Blue jay would stand for each of: Blue_Jay, Whisky_Jay"),
        (["Eastern_Grebe"], "not found; perhaps Western grebe"),
        (["Blue jay|Mallard"], "not found"),
        (["Talk:Mallard"], "not found"),
    ],
)
def test_what_is_in_doubt_is_not_taken(wiki, classes, note):
    for match in matched(wiki, *classes).values():
        assert not match.target
        assert note in match.note


def test_a_scientific_name_settles_a_doubt(wiki):
    assert (
        matched(wiki, "Cardinal", latin={"Cardinal": ["Cardinalis cardinalis"]})["Cardinal"].target
        == "Northern cardinal"
    )


def test_articles_are_whole_and_their_links_are_followed(wiki, relay):
    found = wiki.articles(["Rüppell's vulture", "House wren"])
    assert found["Rüppell's vulture"] == "Rüppell's vulture is a large brown bird of the Sahel."
    assert len(found["House wren"]) > 3500
    assert wiki.linked_articles(list(found), 5) == {"Songbird": "A songbird has a syrinx."}
    assert all("(ann@example.org)" in request.agent for request in relay.requests)


def test_an_error_with_the_status_200_is_not_cached(wiki, relay):
    lag, denied = (json.dumps({"error": {"code": code, "info": code}}).encode() for code in ("maxlag", "readapidenied"))
    relay.faults = [(200, {"Retry-After": "5"}, lag), (200, {}, denied)]
    with pytest.raises(InputError, match="readapidenied"):
        wiki.articles(["Songbird"])
    assert (wiki.articles(["Songbird"]), relay.waits) == ({"Songbird": "A songbird has a syrinx."}, [5])


@pytest.mark.parametrize(("contact", "allowed"), [("", 10), ("ann@example.org", 200)])
def test_wikimedias_rate_limits_are_kept(relay, contact, allowed):
    service = Service(api_address("en"), contact)
    for _ in range(2):
        service.ask(lambda: None)
    assert 60 / allowed < relay.waits[0] < 80 / allowed


def test_a_wiki_that_has_moved_is_followed(relay, mediawiki):
    relay.faults = [(301, {"Location": mediawiki}, b"")]
    assert Wiki(Service(relay.url)).articles(["Songbird"]) == {"Songbird": "A songbird has a syrinx."}


def test_a_refused_user_agent_says_to_set_the_contact(relay):
    relay.faults = [(403, {}, b"Please set a user-agent")]
    with pytest.raises(InputError, match=r"Please set a user-agent.*set FIELDMARK_CONTACT"):
        Wiki(Service(relay.url)).articles(["Songbird"])


def test_without_a_cache_an_article_is_still_asked_for_once(relay, mediawiki, write):
    write("cache", "a file, in which no folder can be made")
    relay.target, wiki = mediawiki, Wiki(Service(relay.url))
    assert wiki.articles(["Songbird"]) == wiki.articles(["Songbird"])
    assert len(relay.requests) == 1
