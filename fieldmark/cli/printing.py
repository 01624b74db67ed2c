"""Results as people and scripts read them."""

import json
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fieldmark.cli.options import Listing, Summary
from fieldmark.data.base.errors import listing

if TYPE_CHECKING:
    from fieldmark.pipelines.add_classes import AddReport
    from fieldmark.pipelines.build_embeddings import BuildReport
    from fieldmark.pipelines.cache import CacheReport
    from fieldmark.pipelines.neighbours import Neighbour
    from fieldmark.pipelines.shared.query_options import Answer
    from fieldmark.vision.explain.explanation import Explanation

_HEADLINES = {
    "top1": "Top-1",
    "top5": "Top-5",
    "mean_per_class": "Mean per class",
    "macro_f1": "Macro-F1",
    "ece": "Calibration error",
    "unknown": "Marked unknown",
    "zero_shot": "Zero-shot, among the classes with no photos",
    "seen": "Seen classes, among all",
    "unseen": "Unseen classes, among all",
    "harmonic": "Harmonic mean of those two",
}
_CSV_COLUMNS = (
    *("image", "rank", "class", "probability", "unknown", "error", "box"),
    *("answer", "answer_rank", "answer_probability", "group"),
)
_WEAKEST_SHOWN = 20


def plain(text: str) -> str:
    """Show control characters, so that a name cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def named(label: str, classes: Sequence[str]) -> str:
    return f"{label} ({len(classes)}): {listing(classes, most=50)}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print text to the left of its column and numbers to the right, after an empty line."""
    body = list(rows)
    if not body:
        return
    texts = [
        header,
        *([f"{c:.1f}" if isinstance(c, float) else "-" if c is None else str(c) for c in row] for row in body),
    ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    aligners = [str.ljust if isinstance(cell, str) else str.rjust for cell in body[0]]
    say()
    for row in texts:
        say("  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)).rstrip())


def built(report: "BuildReport") -> None:
    knowledge(report)
    say(f"Saved {report.out}")


def knowledge(report: "BuildReport") -> None:
    embeddings = report.embeddings
    for source in report.sources:
        say(f"{source.path} ({source.kind}): covers {len(source.covered)} of {count(len(embeddings.classes), 'class')}")
        if source.class_column:
            say(f"  Classes from {source.class_column}")
        if source.missing:
            is_fewer = len(source.covered) < len(source.missing)
            say("  " + (named("Covers", source.covered) if is_fewer else named("Lacks", source.missing)))
        if sizes := sorted(filter(None, source.triples.values())):
            say(f"  Triples of a class: {sizes[0]:,} to {sizes[-1]:,}, with a median of {sizes[len(sizes) // 2]:,}")
        alike = defaultdict(list)
        for header, column in source.columns.items():
            alike[column.describe()].append(
                f"{header.partition('::')[0]}::*" if column.value else header or "(no header)"
            )
        for reading, headers in alike.items():
            say(f"  {count(len(headers), 'column')} of {reading}: {listing(dict.fromkeys(headers), most=100)}")
    rows = ((name, space.vectors.shape[1], int(space.covered.sum())) for name, space in embeddings.spaces.items())
    table(["Space", "Size", "Classes"], rows)
    say()
    if links := report.link_prediction:
        say(
            f"TransR on {links['triples']:,} held-out triples, among {links['entities']:,} entities: filtered "
            f"Hits@1 {links['hits@1']}, Hits@10 {links['hits@10']}, MRR {links['mrr']}"
        )
    if report.matches:
        say(f"Matches: {report.matches}. To fill in or correct any, edit it and pass it as --names.")
    for stage, seconds in report.stages.items():
        say(
            f"{stage.capitalize()}: "
            + ("unchanged, from the cache" if seconds is None else f"trained in {seconds:.1f} s")
        )


def added(report: "AddReport") -> None:
    say(f"Saved {report.out}, with {count(len(report.classes), 'new class')}.")
    rows = (
        (
            name,
            "yes" if name in report.classes else "no",
            report.photo_counts.get(name, 0),
            ", ".join(report.spaces.get(name, "-")),
        )
        for name in dict.fromkeys([*report.classes, *report.photo_counts, *report.spaces])
    )
    table(["Class", "New", "Photos added", "Placed in"], rows)
    if report.already_fitted:
        say(f"\nLeft out {count(len(report.already_fitted), 'photo')} that the model had learned from already.")


def answers(found: Iterable["Answer"], style: Listing) -> list[str]:
    """Print each answer as it arrives, and give the photos that could not be read."""
    from fieldmark.data.classes.vector_files import csv_line

    unreadable, position = [], 0
    if style == Listing.CSV:
        print(csv_line(_CSV_COLUMNS), end="")
    for position, answer in enumerate(found, start=1):
        if "error" in answer:
            unreadable.append(answer["image"])
            print(plain(f"{answer['image']}: {answer['error']}"), file=sys.stderr)
        if style == Listing.JSON:
            print(("," if position > 1 else "[") + "\n  " + json.dumps(answer), end="", flush=True)
        elif style == Listing.CSV:
            rows = ([row.get(column, "") for column in _CSV_COLUMNS] for row in _csv_rows(answer))
            print("".join(map(csv_line, rows)), end="", flush=True)
        elif "error" not in answer:
            _in_words(answer)
    if style == Listing.JSON:
        print("\n]" if position else "[]")
    return unreadable


def _box(answer: "Answer") -> str:
    return " ".join(f"{edge:g}" for edge in answer.get("box", []))


def _csv_rows(answer: "Answer") -> list[dict[str, object]]:
    shared: dict[str, object] = {**answer, "box": _box(answer), "answer": ""}
    if verdict := answer.get("answer"):
        shared |= {
            "answer": verdict["name"],
            "answer_rank": verdict["rank"],
            "answer_probability": verdict["probability"],
        }
    return [
        {**shared, **item, "rank": place, "unknown": str(answer["unknown"]).lower()}
        for place, item in enumerate(answer.get("predictions", []), start=1)
    ] or [shared]


def _in_words(answer: "Answer") -> None:
    from fieldmark.data.classes.readable import readable

    box, group, verdict = _box(answer), answer.get("group"), answer["answer"]
    warning = "  UNKNOWN: it looks like none of the classes. The nearest are:" if answer["unknown"] else ""
    say(answer["image"] + (f" [{box}]" if box else "") + (f" (pooled with group {group})" if group else "") + warning)
    for item in answer["predictions"]:
        say(f"  {item['probability']:6.1%}  {item['class']}")
    if verdict and verdict["name"] != answer["predictions"][0]["class"]:
        say(f"  Doubtful. Answer: {readable(verdict['name'])} ({verdict['rank']}), {verdict['probability']:.1%}")
    elif not (verdict or answer["unknown"]):
        say("  Doubtful. No answer is sure.")
    for question in answer["ask"]:
        say(f"  Ask: {question['fact']}? {' | '.join(question['values'])}")


def detections(content: Mapping[str, Any], unreadable: Sequence[object]) -> Sequence[object]:
    print(json.dumps(content, indent=1))
    for photo in unreadable:
        print(plain(str(photo)), file=sys.stderr)
    return unreadable


def explained(explanation: "Explanation", out: object) -> None:
    for case in explanation.cases:
        say(f"{case.probability:6.1%}  {case.name}")
        for each in case.seen:
            say(f"          {each.in_words()}")
    if explanation.unknown:
        say("UNKNOWN: it looks like none of the classes.")
    if explanation.differences:
        say("What separates the first from the runner-up:")
        for difference in explanation.differences:
            say(f"  {difference.relation}: {difference.own}, against {difference.other}")
    say(f"Saved {out}")


def evaluation(figures: Mapping[str, Any], style: Summary) -> None:
    if style == Summary.JSON:
        print(json.dumps(figures, indent=2))
        return
    where = "all the data" if figures["split"] == "all" else f"the {figures['split']} split"
    say(f"{count(figures['images'], 'photo')} from {where}. Figures are in percent.")
    table(["Measure", "%"], ((label, figures[key]) for key, label in _HEADLINES.items() if key in figures))
    table(["Stream alone", "Top-1"], figures["streams"].items())
    table(["Answered by", "Photos"], figures.get("ladder", {}).items())
    table(["Rank", "Top-1"], figures["ranks"].items())
    table(["Sure answer", "Photos", "Right"], ((rank, *each.values()) for rank, each in figures["answers"].items()))
    if pooled := figures.get("pooled"):
        say(f"\nWith one pooled answer for each of {count(pooled['groups'], 'group')}, top-1 is {pooled['top1']:.1f}.")
    bands = [list(band.values()) for band in figures["by_training_photos"]]
    table(["Training photos", "Classes", "Photos", "Mean per class", "Confidence", "Unknown"], bands)
    classes = sorted(figures["classes"], key=lambda row: row["f1"])
    title = "Class" if len(classes) <= _WEAKEST_SHOWN else "Weakest classes (--format json has all)"
    table(
        [title, "Photos", "Trained on", "Precision", "Recall", "F1"],
        (list(row.values()) for row in classes[:_WEAKEST_SHOWN]),
    )
    table(["Most confused", "Taken for", "Photos"], (list(pair.values()) for pair in figures["confused"]))
    if outside := figures.get("outside"):
        say(
            f"\nNot counted above: {count(outside['images'], 'photo')} of classes that the model may not name: "
            f"{listing(outside['classes'])}"
        )
        say(f"{outside['unknown']:.1f}% of them are marked unknown (AUROC {outside['auroc']:.1f}).")


def neighbours(found: Mapping[str, list["Neighbour"]], style: Summary) -> None:
    if style == Summary.JSON:
        print(json.dumps(found, indent=2))
        return
    for space, nearest in found.items():
        say(space if nearest else f"{space}: does not cover this class")
        for neighbour in nearest:
            say(f"  {neighbour['similarity']:5.2f}  {neighbour['class']}")


def cache(report: "CacheReport") -> None:
    say(f"{report.folder}, limited to {report.limit / 1e9:g} GB")
    table(
        ["Holds", "Entries", "MB"], ((name, entries, size / 1e6) for name, (entries, size) in report.sections.items())
    )
