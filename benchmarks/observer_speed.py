"""How `given` and `ask` grow with the knowledge. The probabilities are synthetic, so no model is needed."""

import argparse
import time
from pathlib import Path

import numpy as np
from measuring import hardware

from fieldmark.data.tables.reader import read_table
from fieldmark.kg.tables.attributes import TableCells
from fieldmark.kg.tables.class_rows import Cell
from fieldmark.pipelines.observer.guide import Guide
from fieldmark.pipelines.observer.questions import Questions
from fieldmark.pipelines.observer.statements import reweighed

PHOTOS = 200


def milliseconds(work, *arguments):
    began = time.process_time()
    return work(*arguments), 1000 * (time.process_time() - began)


def measure(table, count, given):
    rows = [table.rows[n] for n in np.linspace(0, len(table.rows) - 1, count).astype(int)]
    cells = [Cell(r.line, str(r.line), *pair) for r in rows for pair in zip(table.header, r.cells, strict=True)]
    facts = TableCells(cells).read().facts
    guide, photos = Guide(list(facts), facts), np.random.default_rng(0).dirichlet(np.full(count, 3 / count), PHOTOS)
    questions, classes = Questions(guide), np.arange(count)
    statements, reading = milliseconds(guide.statements, given)
    _, weighing = milliseconds(lambda: [reweighed(photo, statements) for photo in photos])
    _, first = milliseconds(questions.best, photos[0], classes, ())
    _, asking = milliseconds(lambda: [questions.best(photo, classes, ()) for photo in photos])
    print(
        f"{count:,} classes, {sum(map(len, facts.values())):,} facts: given {reading:.0f} ms once and "
        f"{weighing / PHOTOS:.2f} ms a photo; ask {first:.0f} ms once and {asking / PHOTOS:.2f} ms a photo"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a table with a row per class, such as AVONET")
    parser.add_argument("given", nargs="+", metavar="FACT=VALUE")
    arguments = parser.parse_args()
    table = read_table(arguments.table)
    print(hardware())
    for count in (200, 2000, len(table.rows)):
        measure(table, min(count, len(table.rows)), arguments.given)


if __name__ == "__main__":
    main()
