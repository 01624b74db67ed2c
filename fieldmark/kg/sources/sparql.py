"""SELECT queries that give every row, from an endpoint that caps its answers and times out with the status 200."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from fieldmark.data.base.errors import InputError
from fieldmark.data.remote.client import Service, TransientError

Row = dict[str, dict[str, str]]  # Each variable's `type` and `value`.

ENDPOINTS = {"dbpedia": "https://dbpedia.org/sparql", "wikidata": "https://query.wikidata.org/sparql"}
_PAGE_ROWS = 5000
_RESULTS_TYPE = "application/sparql-results+json"


def endpoint_address(given: str) -> str:
    if given.lower() not in ENDPOINTS and "://" not in given:
        raise InputError(f"--sparql {given}: expected dbpedia, wikidata or an endpoint's URL.")
    return ENDPOINTS.get(given.lower(), given)


def iri_term(iri: str) -> str:
    """Write an IRI. Only what no IRI may hold is escaped, because endpoints match them character for character."""
    return "<" + re.sub(r'[\x00-\x20<>"{}|^`\\]', lambda found: quote(found[0]), iri) + ">"


def iri_terms(iris: Sequence[str]) -> list[str]:
    return list(map(iri_term, iris))


def text_term(text: str) -> str:
    # Some parsers read \u before anything else, so no escape makes a backslash safe.
    return '"' + re.sub(r"[\x00-\x1f\\]", " ", text).replace('"', '\\"') + '"'


class _TimedOut(Exception):
    pass


class Endpoint:
    def __init__(self, service: Service) -> None:
        self.service, self._page_rows, self._sorts_inside = service, _PAGE_ROWS, False

    def select(self, variables: Sequence[str], pattern: str, given: Sequence[str]) -> list[Row]:
        """Give every distinct row of a pattern in which ?given takes each of some terms."""
        # Paging by a key would be cheaper, but Virtuoso loses rows after keys with accents, and after hashed ones.
        names = " ".join(f"?{name}" for name in variables)
        query = f"SELECT DISTINCT {names} WHERE {{ VALUES ?given {{ {' '.join(given)} }} {pattern} }} ORDER BY {names}"
        rows: dict[str, Row] = {}
        try:
            while page := self._rows(query, len(rows), can_split=len(given) > 1):
                expected = len(rows) + len(page)
                rows |= {json.dumps(row, sort_keys=True): row for row in page}
                if len(rows) < expected:  # For each row that came twice, another never comes.
                    raise InputError(f"{self.service.name}: changed its order between pages. Run this again.")
        except _TimedOut:
            half = len(given) // 2
            return self.select(variables, pattern, given[:half]) + self.select(variables, pattern, given[half:])
        return list(rows.values())

    def count(self, pattern: str, given: Sequence[str]) -> dict[str, int]:
        """Count a pattern's rows for each ?given."""
        values = " ".join(given)
        query = f"SELECT ?given (COUNT(*) AS ?count) WHERE {{ VALUES ?given {{ {values} }} {pattern} }} GROUP BY ?given"
        with suppress(_TimedOut):
            rows = self._rows(query, 0, can_split=len(given) > 1)
            if len(rows) < self._page_rows or len(given) == 1:
                return {row["given"]["value"]: int(row["count"]["value"]) for row in rows if "given" in row}
        return self.count(pattern, given[: len(given) // 2]) | self.count(pattern, given[len(given) // 2 :])

    def _rows(self, query: str, offset: int, *, can_split: bool) -> list[Row]:
        return self.service.ask(lambda: self._send(query, offset, can_split))

    def _send(self, query: str, offset: int, can_split: bool) -> list[Row]:
        whole = f"SELECT * WHERE {{ {{ {query} }} }}" if self._sorts_inside else query
        paged = f"{whole} LIMIT {self._page_rows} OFFSET {offset}"
        status, headers, content = response = self.service.post({"query": paged}, accept=_RESULTS_TYPE)
        if status == 500:
            if b"SR353" in content and not self._sorts_inside:  # Virtuoso sorts only so many rows under a LIMIT.
                self._sorts_inside = True
                return self._send(query, offset, can_split)
            if can_split and re.search(b"time.?out|timed out|execution time", content, re.IGNORECASE):
                raise _TimedOut
            raise TransientError(response.excerpt(), headers.get("Retry-After"))
        rows = _bindings(content)
        if headers.get("X-SQL-State") or status == 206 or (rows is None and content.lstrip().startswith(b"{")):
            if can_split:
                raise _TimedOut
            raise TransientError("it timed out, and sent part of an answer")
        if rows is None:
            raise TransientError("its answer is not SPARQL's JSON")
        # The rows were cut, and perhaps before they were sorted.
        if (cap := headers.get("X-SPARQL-MaxRows", "")).isdecimal() and 1 < int(cap) <= self._page_rows:
            self._page_rows = int(cap) - 1
            return self._send(query, offset, can_split)
        return rows


def _bindings(content: bytes) -> Any:
    try:
        return list(json.loads(content)["results"]["bindings"])
    except (ValueError, LookupError, TypeError):
        return None
