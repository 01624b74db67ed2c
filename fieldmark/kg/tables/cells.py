"""What a cell of an attribute table says in words: unknown, yes or no, months, or a list."""

import re

_UNKNOWN = {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "nan", "nd", "no data", "null", "unknown"}
_MISSING_CODE = re.compile(r"[-−]9{3,}([.,][09]*)?")
_SPREADSHEET_ERROR = re.compile(r"#(div/0!|value!|ref!|name\?|num!|null!|spill!|calc!|#+)|err:\d+|[-+]?inf")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"(\d{{4}}-\d\d-\d\d|\d\d?([/.-])\d\d?\2\d\d(\d\d)?)([ t]\d\d?:.*)?|\d\d?-{_MONTH}(-\d+)?|{_MONTH}-\d\d"
)
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "x", "✓", "✔", "present"), 1.0),
    **dict.fromkeys(("no", "n", "false", "✗", "absent"), 0.0),
}
MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)


def is_unknown(cell: str) -> bool:
    return cell.casefold() in _UNKNOWN or bool(_MISSING_CODE.fullmatch(cell))


def is_error(cell: str) -> bool:
    return bool(_SPREADSHEET_ERROR.fullmatch(cell.casefold()))


def is_date(cell: str) -> bool:
    """Tell a date, which is also what a spreadsheet makes of a range such as `9-12`."""
    return bool(_DATE.fullmatch(cell.casefold()))


def is_blank(cell: str) -> bool:
    """Tell a cell that was left alone. R writes one as `NA`."""
    return cell in ("", "NA")


def read_answer(cell: str) -> float | None:
    return _ANSWERS.get(cell.casefold())


def read_months(cell: str) -> set[int] | None:
    """Read `May–Aug` or `Nov to Feb; June` as month numbers from 0."""
    months: set[int] = set()
    for part in read_list(cell.casefold()):
        words = [word.strip(" .") for word in re.split("[-–—]| to ", part)]
        ends = [n for word in words for n, name in enumerate(MONTHS) if len(word) > 2 and name.startswith(word)]
        if len(ends) != len(words) or len(ends) > 2:
            return None
        months |= {(ends[0] + step) % 12 for step in range((ends[-1] - ends[0]) % 12 + 1)}
    return months or None


def read_list(cell: str) -> list[str]:
    """Split at semicolons, bars and commas, but not at the comma of an authority: `(Linnaeus, 1758)`."""
    return [item.strip() for item in re.split(r"[;|]|,(?! ?\d)", cell) if item.strip()]
