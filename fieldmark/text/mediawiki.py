"""The MediaWiki API: titles, search, whole articles and their links."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fieldmark.data.base.errors import InputError
from fieldmark.data.remote.client import Service, TransientError
from fieldmark.data.remote.title_matching import Hit

_TITLES_AT_ONCE = 50
_TRANSIENT_ERRORS = ("maxlag", "ratelimited", "readonly", "internal_api_error", "cirrussearch-")
# A bar would split a title in two, and # would cut it short.
_TITLE = re.compile(r"[^|#<>\[\]{}\x00-\x1f]{1,200}")
# Only a wiki with the Disambiguator extension flags such pages.
_DISAMBIGUATION = re.compile(r"[^.]{0,200}\b(may|can|often|commonly|usually)( also)? (refers? to|mean|stand for)\s*:")
_END_MATTER = re.compile(r"^== *(See also|Notes|References|Further reading|External links) *==$", re.MULTILINE)


def api_address(given: str) -> str:
    if re.fullmatch(r"[a-z]{2,3}(-[a-z]+)*|simple", given):
        return f"https://{given}.wikipedia.org/w/api.php"
    if "://" not in given:
        raise InputError(f"--wikipedia {given}: expected a language code such as en, or the URL of a wiki's api.php.")
    return given


class Wiki:
    def __init__(self, service: Service) -> None:
        self.service = service

    def lookup(self, titles: Sequence[str]) -> dict[str, list[Hit]]:
        """Give the article that each title leads to, if any."""
        pages = {title: page for title, page in self._pages(titles).items() if page}
        texts = self.articles([page["title"] for page in pages.values() if not page["doubt"]])

        def doubt(page: Mapping[str, str]) -> str:
            text = texts.get(page["title"], "")
            return page["doubt"] or (
                "is a disambiguation page" if _DISAMBIGUATION.match(text) else "" if text else "has no text"
            )

        return {title: [Hit(page["title"], doubt(page))] for title, page in pages.items()}

    def wikidata_items(self, titles: Sequence[str]) -> dict[str, str]:
        return {title: page["item"] for title, page in self._pages(titles).items() if page and page["item"]}

    def search(self, words: str) -> list[str]:
        def fetch(_: Sequence[str]) -> dict[str, list[str]]:
            found = next(self._query(list="search", srsearch=words, srwhat="text", srlimit=100, srprop=""))
            return {words: [hit["title"] for hit in found.get("search", [])]}

        return self.service.cached("search", [words], fetch, size=1)[words]

    def articles(self, titles: Sequence[str]) -> dict[str, str]:
        """Give each article's whole text, less its references. The API sends only one to a request."""

        def fetch(one: Sequence[str]) -> dict[str, str]:
            page = next(self._query(titles=one[0], prop="extracts", explaintext=1, exsectionformat="wiki"))["pages"][0]
            if "extract" not in page and not page.get("missing"):
                raise InputError(f"{self.service.name}: gives no text. The wiki needs the TextExtracts extension.")
            return {one[0]: page.get("extract", "")}

        found = self.service.cached("article", titles, fetch, size=1)
        return {title: _END_MATTER.split(text)[0].strip() for title, text in found.items()}

    def linked_articles(self, titles: Sequence[str], count: int) -> dict[str, str]:
        """Give the other articles that most of these link to from their prose, and not from a box or a citation."""

        def fetch(some: Sequence[str]) -> dict[str, list[str]]:
            links: dict[str, list[str]] = {title: [] for title in some}
            for part in self._query(titles="|".join(some), prop="links", plnamespace=0, pllimit="max"):
                for page in part["pages"]:
                    links.setdefault(page["title"], []).extend(link["title"] for link in page.get("links", []))
            return links

        if not count:
            return {}
        texts = {title: text.casefold() for title, text in self.articles(titles).items()}
        links = self.service.cached("links", titles, fetch, size=_TITLES_AT_ONCE)
        uses = Counter(link for title in titles for link in links[title] if link.casefold() in texts[title])
        likely = sorted(uses.keys() - set(titles), key=lambda link: (-uses[link], link))[: 2 * count]
        pages = [page["title"] for page in self._pages(likely).values() if page and not page["doubt"]]
        found = self.articles([title for title in dict.fromkeys(pages) if title not in texts][:count])
        return {title: text for title, text in found.items() if text}

    def _pages(self, titles: Sequence[str]) -> dict[str, dict[str, str] | None]:
        possible = [title for title in titles if _TITLE.fullmatch(title)]
        return self.service.cached("page", possible, self._fetch_pages, size=_TITLES_AT_ONCE)

    def _fetch_pages(self, titles: Sequence[str]) -> dict[str, dict[str, str]]:
        options = {"prop": "pageprops", "ppprop": "disambiguation|wikibase_item", "redirects": 1}
        parts = list(self._query(titles="|".join(titles), **options))
        spelt, redirects = (
            {step["from"]: step for part in parts for step in part.get(kind, [])}
            for kind in ("normalized", "redirects")
        )
        pages: dict[str, dict[str, str]] = {}
        for page in (page for part in parts for page in part.get("pages", [])):
            if page.get("ns") == 0 and not page.get("missing"):
                pages.setdefault(page["title"], {}).update(page.get("pageprops", {}))
        found = {}
        for asked in titles:
            title, doubt = spelt[asked]["to"] if asked in spelt else asked, ""
            for _ in redirects:  # At most that many steps, even in a loop.
                if step := redirects.get(title):
                    title, doubt = step["to"], "has only a section on it" if step.get("tofragment") else doubt
            if title in pages:
                is_list = "disambiguation" in pages[title] or title.endswith("(disambiguation)")
                doubt = "is a disambiguation page" if is_list else doubt
                found[asked] = {"title": title, "doubt": doubt, "item": pages[title].get("wikibase_item", "")}
        return found

    def _query(self, **parameters: object) -> Iterator[dict[str, Any]]:
        """Yield each part of a query's answer."""
        going_on: dict[str, object] | None = {}
        while going_on is not None:
            fields = {"action": "query", "format": "json", "formatversion": 2, "maxlag": 5, **parameters, **going_on}
            body = self.service.ask(partial(self._send, fields))
            yield body.get("query", {})
            going_on = body.get("continue") if body.get("continue") != going_on else None

    def _send(self, fields: Mapping[str, object]) -> dict[str, Any]:
        response = self.service.post(fields, accept="application/json")
        if response.status == 500:
            raise TransientError("HTTP 500", response.headers.get("Retry-After"))
        try:
            body = dict(json.loads(response.content))
        except (ValueError, TypeError):
            raise TransientError("its answer is not the API's JSON; the address should end in api.php") from None
        # An error comes with the status 200.
        if error := body.get("error"):
            if str(error.get("code")).startswith(_TRANSIENT_ERRORS):
                raise TransientError(error.get("info", ""), response.headers.get("Retry-After"))
            raise InputError(f"{self.service.name}: {error.get('info', error)}")
        return body
