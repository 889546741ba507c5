"""Readouts that are written as text: serial logs, hex dumps, Intel HEX, bits and CSV."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from intelhex import IntelHex, IntelHexError
from numpy.typing import NDArray

# No read that can be enrolled has fewer cells, so a line with as many is a whole read.
_FEWEST_CELLS = 2048

_TIMESTAMP = re.compile(r"^\s*(\[[^\]]*\]|\d\d:\d\d:\d\d(\.\d+)?(\s*->)?(?=\s))")
_ADDRESS = re.compile(r"^\s*(?:0x)?([0-9a-f]{2,16})\s*:|^\s*(?:0x)?([0-9a-f]{4,16})(?=\s+\w\w?\s)")
_AS_CHARACTERS = re.compile(r"\s\|.{1,16}\|\s*$|(?<=\s[0-9a-f]{4})\s\s+\S.{0,15}\s*$")
_SEPARATORS = re.compile(r"[\s,;|\"'{}\x00]+")
_NUMBER = re.compile(r"(0x)?[0-9a-f]+|\d+(\.\d*)?(e[+-]\d+)?")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[a-z]")
_COMMENT = re.compile(r"(^|\s)(#|//)\s[^|]*$")
_EMPTY_CELL = re.compile(r"\w\"?[,;]\s*[,;]+\s*\"?\w")


class ReadoutError(ValueError):
    """The message names the file and the line."""


class Found(NamedTuple):
    place: str
    values: NDArray[np.uint8]
    kind: str
    """ "bytes", "bits", or "octets": bits that were written eight to a word."""


class _Line(NamedTuple):
    number: int
    address: int | None
    words: list[str]
    """Empty for a blank line or a remark."""
    remark: bool
    tabular: bool


def intel_hex_reads(lines: Sequence[str]) -> Iterator[Found]:
    """Each end-of-file record ends a read."""
    records: dict[int, str] = {}
    for number, line in enumerate([*lines, ":00000001FF"], 1):
        if (record := line.strip().upper()).startswith(":"):
            records[number] = record
        if record != ":00000001FF":
            continue
        try:
            image = IntelHex(io.StringIO("\n".join(records.values())))
        except IntelHexError as error:
            at = list(records)[getattr(error, "line", 1) - 1]
            raise ReadoutError(f"line {at}: a damaged Intel HEX record") from None
        if len(image.segments()) > 1:
            gap = image.segments()[0][1]
            raise ReadoutError(f"line {min(records)}: this read has a gap at address {gap:#x}")
        if len(image):
            yield Found(f"line {min(records)}", np.frombuffer(image.tobinstr(), np.uint8), "bytes")
        records = {}


def _parsed(number: int, text: str) -> _Line:
    text = _TIMESTAMP.sub("", _COLOUR.sub("", text.lower()))
    address = None
    if not re.search("[,;]", text[:20]) and (match := _ADDRESS.match(text)):
        address = int(match[1] or match[2], 16)
        text = _AS_CHARACTERS.sub("", text[match.end() :].rstrip("\r"))
    words = [word for word in _SEPARATORS.split(_COMMENT.sub("", text)) if word]
    if len(words) > _FEWEST_CELLS // 8 and len(words) % 8 == 1 and not _NUMBER.fullmatch(words[0]):
        del words[0]  # The row's name.
    strange = {word for word in set(words) if not _NUMBER.fullmatch(word)}
    counts_up = (
        len(words) > 2
        and words[0] in "01"
        and words[2:] == [str(int(words[0]) + i) for i in range(2, len(words))]
    )
    if counts_up or (
        strange and (len(words) < 4 or 3 * sum(w in strange for w in words) > len(words))
    ):
        return _Line(number, None, [], True, False)  # A title, a table's heading, or a prompt.
    if strange:
        place = next(i for i, word in enumerate(words, 1) if word in strange)
        raise ReadoutError(f"line {number}: value {place} is not a number")
    if _EMPTY_CELL.search(text):
        raise ReadoutError(f"line {number}: a cell is empty")
    return _Line(number, address, words, False, bool(re.search("[,;\t]", text.strip())))


def _without_row_numbers(lines: list[_Line]) -> list[_Line]:
    firsts = [line.words[0] for line in lines if line.words]
    tabular = all(line.tabular for line in lines if line.words)
    for start in 0, 1:
        if tabular and len(firsts) > 2 and firsts == [str(start + i) for i in range(len(firsts))]:
            return [line._replace(words=line.words[1:]) for line in lines]
    return lines


def _notation(words: set[str], form: str | None) -> str:
    """ "hex", "bits" or "decimal". A read has thousands of values, so it shows which."""
    if form in ("hex", "bits"):
        return form
    if all(set(word) <= set("01") for word in words):
        return "bits"
    # One garbled value must not change how the others are read.
    lettered = sum(
        bool(re.search("[a-fx]", word)) and not re.search("[.+-]", word) for word in words
    )
    if 5 * lettered > len(words):
        return "hex"
    if form is None and max(map(len, words)) == 2 and len(words) > 8:
        raise ReadoutError("the numbers could be hex or decimal: give --format hex or --format csv")
    return "decimal"


def _values(line: _Line, notation: str) -> bytes:
    words = line.words
    try:
        if notation == "decimal":
            numbers = list(map(float, words))
            return bytes(int(number) if number.is_integer() else -1 for number in numbers)
        if notation == "bits":
            return bytes(map("01".index, "".join(words)))
        words = [word.removeprefix("0x") for word in words]
        if len(words) > 1 and max(map(len, words)) > 2 and {len(w) for w in words[:-1]} != {4}:
            raise ReadoutError(
                f"line {line.number}: expected bytes; words have no known byte order"
            )
        return bytes.fromhex("".join(word.zfill(2) for word in words))
    except ReadoutError:
        raise
    except (ValueError, OverflowError):
        wanted = {"decimal": "numbers from 0 to 255", "bits": "0s and 1s", "hex": "bytes in hex"}
        raise ReadoutError(f"line {line.number}: expected {wanted[notation]}") from None


def _runs(
    lines: Sequence[_Line], values: dict[int, bytes], per_byte: int, join: bool
) -> Iterator[tuple[int, bytearray]]:
    """Each read's first line and values. A read ends where addresses go back or, without any, at a
    blank line or a remark; a long line is a read by itself."""
    fewest = _FEWEST_CELLS // 8 * per_byte
    first, run, origin, ended = 0, bytearray(), None, False
    for line in lines:
        if not line.words:
            if line.remark and 0 < len(run) < fewest and origin is None:
                raise ReadoutError(f"line {line.number}: expected numbers")
            ended |= len(run) >= fewest and not join
            continue
        own = values[line.number]
        if line.address is not None and origin is not None:
            ended, due = line.address <= origin, origin + len(run) // per_byte
            if not ended and line.address != due:
                raise ReadoutError(
                    f"line {line.number}: expected address {due:#x}, got {line.address:#x}: "
                    "a line before it is lost or damaged"
                )
        if run and (ended or (len(own) >= fewest and origin is None and not join)):
            yield first, run
            run = bytearray()
        if not run:
            first, origin, ended = line.number, line.address, False
        run += own
    if run:
        yield first, run


def text_reads(texts: Sequence[str], form: str | None, join: bool) -> Iterator[Found]:
    """With `join`, only addresses end a read, and the caller cuts the rest by length."""
    lines = _without_row_numbers([_parsed(number, text) for number, text in enumerate(texts, 1)])
    if any(line.address is not None for line in lines):  # A dump may end with its length.
        lines = [line for line in lines if line.address is not None or len(line.words) != 1]
    if not (data := [line for line in lines if line.words]):
        return
    notation = _notation({word for line in data for word in line.words}, form)
    values = {line.number: _values(line, notation) for line in data}
    kind = "bits" if notation == "bits" or max(map(max, values.values())) <= 1 else "bytes"
    width = len(values[data[0].number])

    if form == "columns":
        if ragged := [number for number, row in values.items() if len(row) != width]:
            raise ReadoutError(f"line {ragged[0]}: expected {width} values")
        table = np.frombuffer(b"".join(values.values()), np.uint8).reshape(-1, width)
        yield from (Found(f"column {i}", column, kind) for i, column in enumerate(table.T, 1))
        return
    if kind == "bits" and (width == 8 or len(data[0].words[0]) == 8) and notation == "bits":
        kind = "octets"
    elif form is None and notation != "hex" and data[0].tabular and 1 < width < _FEWEST_CELLS // 8:
        raise ReadoutError(
            f"line {data[0].number}: is each column a read, or do rows run on? "
            "Give --format columns or --format csv"
        )
    for first, run in _runs(lines, values, 1 if kind == "bytes" else 8, join):
        yield Found(f"line {first}", np.frombuffer(run, np.uint8), kind)
