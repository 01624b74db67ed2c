"""Triples that give classes a number, which are read as a table's column would be."""

from collections import defaultdict
from collections.abc import Sequence

from fieldmark.data.tables.quantities import is_known_unit, read_quantity
from fieldmark.kg.graph import CLASS_MARK
from fieldmark.kg.tables.attributes import AttributeTable, TableCells
from fieldmark.kg.tables.class_rows import Cell
from fieldmark.kg.tables.columns import Column
from fieldmark.kg.triples import Triple


def split_off_numbers(triples: Sequence[Triple], *, known: Sequence[Column]) -> tuple[AttributeTable, list[Triple]]:
    """Give the measurements by class key, and the other triples. As entities, 34 and 35 would be unrelated."""
    heads = {triple.head for triple in triples}
    about_classes = defaultdict(list)
    for triple in dict.fromkeys(triples):
        if triple.head.startswith(CLASS_MARK):
            about_classes[triple.relation].append(triple)

    def is_amount(triple: Triple) -> bool:
        amount = None if triple.tail in heads else read_quantity(triple.tail, decimal=".")
        return amount is not None and triple.strength == 1 and (not amount.unit or is_known_unit(amount.unit))

    numeric = [
        triple
        for group in about_classes.values()
        if all(map(is_amount, group)) and len({triple.head for triple in group}) == len(group)
        for triple in group
    ]
    cells = [Cell(0, triple.head.removeprefix(CLASS_MARK), triple.relation, triple.tail) for triple in numeric]
    measured, taken = TableCells(cells, known=known).read(), set(numeric)
    return measured, [triple for triple in triples if triple not in taken]
