"""CSV as spreadsheets save it, and cells that stay text in them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

LONGEST_ROW = 40 << 20
"""In characters: room for a message of 16 MiB in hex."""

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value. Whole
# numbers of up to 11 digits come back as they were.
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = f"(?:{_MONTHS})[a-z]{{0,6}}"
_NOT_TEXT = re.compile(
    r"'*+(?:\s*+[-=+@#]|[\t\r]|(?!(?:0|[1-9]\d{0,10})\Z)\s*+[$(.]?\d[-+\d.,:/ e%)]*+(?:[ap]m)?\Z"
    rf"|(?:true|false|{_MONTH}[-/ ]?\d[-/, \d]*+|\d\d?[-/ ]?{_MONTH}[-/ \d]*+)\Z)",
    re.IGNORECASE,
)
_MAY_NOT_BE_TEXT = re.compile(rf"\0(?i:[^a-z]|true|false|{_MONTHS})")  # By how it starts.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def separator_of(line: str) -> str:
    return max(",;\t|", key=line.count)


def cells(line: str, separator: str) -> list[str]:
    """Of a row on one line, without the spaces around them."""
    parsed = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(parsed, [])]


def column_names(line: str, separator: str) -> list[str]:
    """Reads "Public Key" and "public-key" as public_key."""
    return [re.sub(r"[-\s]+", "_", cell.lower()) for cell in cells(line, separator)]


def rows(
    lines: Iterator[tuple[int, str]], separator: str, padded: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row, after its first line's number. If `padded`, spaces follow the separators."""
    csv.field_size_limit(LONGEST_ROW)
    for number, line in lines:
        if not padded and '"' not in line:  # On rows as long as a key, several times faster.
            yield number, line.removesuffix("\n").split(separator)
            continue
        rest = itertools.chain([line], (more for _, more in lines))
        try:
            row = next(csv.reader(rest, delimiter=separator, skipinitialspace=padded, strict=True))
        except csv.Error:
            raise ValueError(f"line {number}: a quotation mark is stray or not closed") from None
        yield number, row


def text_cell(text: str) -> str:
    """As it is written: after an apostrophe, if a spreadsheet would not take it as text."""
    if _NOT_TEXT.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def text_cells(texts: Sequence[str]) -> Iterable[str]:
    """As `text_cell` of each. One look at them all shows when none needs a change."""
    column = "\0".join(["", *texts])
    needs_care = _MAY_NOT_BE_TEXT.search(column) or _NEEDS_QUOTES.search(column)
    return map(text_cell, texts) if needs_care else texts


def text_of(cell: str) -> str:
    """Takes off the apostrophe of `text_cell`, and no other."""
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.match(cell) else cell
