"""What the ladder costs in accuracy, and how many photos it settles. docs/speed.md has the command."""

import argparse
import logging
import tempfile
from pathlib import Path

from bench import Bench, show

ROWS = {
    "every-photo": lambda bench: {},
    "zero-shot": lambda bench: {"unseen": bench.unseen},
    "shots-2": lambda bench: {"shots": 2},
    # The withheld classes are in neither the photos nor the knowledge, so the right answer for theirs is unknown.
    "absent": lambda bench: {
        "data": bench.table([sample for sample in bench.training if sample.label not in bench.unseen], []),
        "embeddings": None,
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", type=Path)
    parser.add_argument("--unseen", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    settings = dict(setting.split("=", 1) for setting in given.set)
    for row in given.rows:
        with tempfile.TemporaryDirectory() as work:
            bench = Bench(
                given.data, None, None, given.unseen, None, None, None, given.embeddings, settings, 0, Path(work)
            )
            report = bench.train(**ROWS[row](bench))
            print(f"{row}: image-text model {report.language_model}; train expects {report.ladder}")
            for ladder in (False, True)[: 1 + bool(report.ladder)]:
                figures = bench.evaluate(settings={"ladder": ladder})
                show("with the ladder" if ladder else "without", figures)
                answers, outside = figures["answers"].get("class"), figures.get("outside", {}).get("unknown")
                print(f"    sure of the class {answers}; absent and unknown {outside}; by {figures.get('ladder')}")


if __name__ == "__main__":
    main()
