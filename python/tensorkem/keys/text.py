"""PEM, hex and base64, as people and their editors really save them."""

import binascii
import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TextIO, TypeAlias

from .items import KeyFileError

Numbered: TypeAlias = tuple[int, str]
Record: TypeAlias = tuple[int, bytes]
"""The bytes that begin on a line."""

_LONGEST_RECORD = 1 << 24  # In characters.
_WIDEST_WRAP = 512  # No key of any scheme is this short, but for seeds.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f]")
_DASHES = r"[-\u2010-\u2015]{2,}"  # Word processors change them.
_MARKER = re.compile(rf"{_DASHES} ?(BEGIN|END) ([A-Z0-9 ]+?) ?{_DASHES}", re.IGNORECASE)
_BLANK = r"\s\ufeff\u200b\x1a"
_PEM_NOISE = re.compile(rf"\\[rn]|[{_BLANK}>\"']")
_HEX_NOISE = re.compile(rf"\b0[xX]|\\x|[-{_BLANK}:,;\"'\[\]{{}}]")
_BASE64_NOISE = re.compile(rf"[{_BLANK},;\"'\[\]]")
_URL_SAFE = str.maketrans("-_", "+/")
_PEM_LABELS = ("PUBLIC KEY", "PRIVATE KEY", "ENCRYPTED PRIVATE KEY", "CERTIFICATE")


def encoding_of(head: bytes) -> str | None:
    """The encoding of a file that begins so, or None if it is binary."""
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        text = codecs.getincrementaldecoder(encoding)("replace").decode(head[:65536])
        plain = len(text.encode("ascii", "ignore"))
        if has_pem(text) or (plain > 0.95 * len(text) - 1 > 0 and not _CONTROL.search(text)):
            return encoding
    return None


def has_pem(text: str) -> bool:
    return "--" in text.replace("\u2013", "-").replace("\u2014", "-") and bool(_MARKER.search(text))


def lines_of(stream: TextIO) -> Iterator[Numbered]:
    for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_RECORD + 1), ""), 1):
        if len(line) > _LONGEST_RECORD and not line.endswith("\n"):
            raise KeyFileError(f"line {number} is longer than 16 MiB: put each item on its own")
        yield number, line


def _decoded(number: int, text: str, is_hex: bool) -> Record:
    try:
        if is_hex:
            return number, bytes.fromhex(text)
        bare = text.rstrip("=")
        return number, binascii.a2b_base64(bare + "=" * (-len(bare) % 4), strict_mode=True)
    except ValueError:
        name = "hex" if is_hex else "base64"
        raise KeyFileError(f"line {number}: the {name} is damaged or truncated") from None


def pem_records(lines: Iterable[Numbered]) -> Iterator[Record]:
    """The DER of each block. Text around the blocks is ignored."""
    start, size = 0, 0
    body: list[str] = []
    for number, line in lines:
        pieces = [line] if line.isascii() and "--" not in line else _MARKER.split(line)
        for at in range(0, len(pieces), 3):
            if start:
                body.append(pieces[at])
                size += len(pieces[at])
            if at + 1 == len(pieces):
                break
            begins, label = pieces[at + 1].upper() == "BEGIN", pieces[at + 2].upper()
            if begins == bool(start):
                lacks = "END" if begins else "BEGIN"
                raise KeyFileError(f"line {start or number}: the PEM block lacks its {lacks} line")
            if label not in _PEM_LABELS:
                raise KeyFileError(f"line {number}: holds {label}, which is not an ML-KEM key")
            if not begins:
                yield _decoded(start, _PEM_NOISE.sub("", "".join(body)), is_hex=False)
            start, size, body = number if begins else 0, 0, []
        if size > _LONGEST_RECORD:
            raise KeyFileError(f"line {start}: the PEM block is longer than 16 MiB")
    if start:
        raise KeyFileError(f"line {start}: the PEM block is truncated: it lacks its END line")


def _mostly_hex(line: str) -> bool:
    letters = re.sub(r"\W", "", _HEX_NOISE.sub("", line))
    return len(re.findall("[0-9a-fA-F]", letters)) > 0.9 * len(letters)


def _is_title(line: str) -> bool:
    return not _mostly_hex(line) and not re.search(r"[A-Za-z0-9+/]{22}|[\w+/-]{40}", line)


def line_records(lines: Iterable[Numbered], width: int | None) -> Iterator[Record]:
    """Hex or base64: an item on each line, or wrapped over several.

    A wrapped record ends with a short line, or when it reaches `width` bytes, if that is known.
    """
    data = (each for each in lines if not each[1].lstrip(" \t\ufeff").startswith("#"))
    data_lines = itertools.dropwhile(lambda each: _is_title(each[1]), data)
    if (first := next(data_lines, None)) is None:
        raise KeyFileError("holds text, but no PEM, hex or base64")
    is_hex = _mostly_hex(first[1])
    noise = _HEX_NOISE if is_hex else _BASE64_NOISE
    complete = width and (2 * width if is_hex else -(-4 * width // 3))
    start, size = 0, 0
    parts: list[str] = []
    for number, line in itertools.chain([first], data_lines):
        text = line.rstrip()
        if not (text.isascii() and text.encode().isalnum()) or "x" in text[:2].lower():
            text = noise.sub("", text).translate(_URL_SAFE)
        if not text:
            continue
        if not parts:
            start, size = number, 0
        parts.append(text)
        size += len(text)
        if size > _LONGEST_RECORD:
            raise KeyFileError(f"line {start}: over 16 MiB of wrapped text: name the --scheme")
        ends = size == complete or text.endswith("=") or len(text) < len(parts[0])
        if ends or len(text) > _WIDEST_WRAP:
            yield _decoded(start, "".join(parts), is_hex)
            parts = []
    if parts:
        yield _decoded(start, "".join(parts), is_hex)


def pem_block(label: str, der: bytes) -> bytes:
    body = binascii.b2a_base64(der, newline=False)
    lines = b"\n".join([body[at : at + 64] for at in range(0, len(body), 64)])
    return b"-----BEGIN %s-----\n%s\n-----END %s-----\n" % (label.encode(), lines, label.encode())
