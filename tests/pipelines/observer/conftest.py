import pytest

from fieldmark.data.classes.facts import Fact
from fieldmark.kg.tables.columns import Column
from fieldmark.pipelines.observer.guide import Guide

TERNS = {
    "Arctic": {"season": "May-Aug", "length": "33-36", "bill": "red", "forked": "yes", "genus": "Sterna"},
    "Common": {"season": "Apr-Oct", "length": "31-35", "bill": "red; orange", "forked": "yes", "genus": "Sterna"},
    "Little": {"season": "Nov-Feb", "length": "21-25", "bill": "yellow", "forked": "no", "genus": "Sternula"},
    "Unstudied": {},
}
COLUMNS = [
    Column("season", "months"),
    Column.of_sizes("length", "cm", [23, 34.5]),
    Column("bill", "lists"),
    Column("forked", "strengths"),
    Column("genus", "categories"),
]


@pytest.fixture(scope="session")
def guide_of():
    def make(rows, columns=()):
        """Read cells as a table's are. A cell that has no column is one category."""
        read = {column.relation: column for column in columns}
        facts = {
            name: [
                fact
                for relation, cell in row.items()
                for fact in (read[relation].facts(cell, decimal=".") if relation in read else [Fact(relation, cell)])
            ]
            for name, row in rows.items()
        }
        return Guide(list(rows), facts)

    return make


@pytest.fixture(scope="session")
def terns(guide_of):
    return guide_of(TERNS, COLUMNS)
