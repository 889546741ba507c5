"""Reads of a PUF, from the files in which people save them. Nothing is ever unpickled."""

import io
import os
import pickletools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np

from .. import _containers, _text
from .listings import Found, TruncatedError, intel_hex_reads, is_intel_hex, text_reads
from .reads import Bits, ReadoutError, Reads

FORMATS = ("auto", "bin", "npy", "pickle", "ihex", "hex", "bits", "csv", "columns")
_EXTENSIONS = {
    ".bin": "bin",
    ".npy": "npy",
    **dict.fromkeys([".pickle", ".pkl"], "pickle"),
    **dict.fromkeys([".ihex", ".ihx"], "ihex"),
    **dict.fromkeys([".txt", ".log", ".hex", ".csv", ".tsv"], "text"),
}
_LARGEST_FILE = 64 << 20
_HEAD_BYTES = 1 << 14
# A serial line that is powered up with its device gives a few such bytes before the first words.
_POWER_UP_NOISE = re.compile(rb"\A[\x00\x80-\xff]++(?=[ -~\r\n]{4})")
_NOT_TEXT = re.compile(r"[\x00-\x08\udc80-\udcff]")  # A serial log may have some noise.


class _Options(NamedTuple):
    format: str
    bit_order: str | None
    byte_order: str | None
    length: int | None


def _npy_reads(data: bytes) -> Iterator[Found]:
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, OSError, SyntaxError, TypeError, TokenError):
        raise ReadoutError("not a whole .npy file of numbers") from None
    if not isinstance(array, np.ndarray):
        raise ReadoutError("an archive of arrays: save one of them as .npy")
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise ReadoutError(
            f"expected a row of numbers for each read, got {array.dtype} {array.shape}"
        )
    if not ((array >= 0) & (array <= 255) & (array % 1 == 0)).all():
        raise ReadoutError("expected only bits or only bytes, from 0 to 255")
    rows, is_bits = np.atleast_2d(array).astype(np.uint8), array.max() <= 1
    if len(rows) > rows.shape[1]:
        raise ReadoutError(f"expected a row for each read, got shape {array.shape}: transpose it")
    return (Found(f"row {i}", row, "bits" if is_bits else "bytes") for i, row in enumerate(rows, 1))


def _pickled_reads(data: bytes) -> Iterator[Found]:
    """The byte strings in a run of pickles. The opcodes are only listed, and never run."""
    stream, count = io.BytesIO(data), 0
    try:
        while stream.tell() < len(data):
            for _, argument, _ in pickletools.genops(stream):
                if isinstance(argument, bytes | bytearray):
                    count += 1
                    yield Found(f"read {count}", np.frombuffer(argument, np.uint8), "bytes")
    except (ValueError, MemoryError, OverflowError):
        raise ReadoutError(f"the pickle is damaged near byte {stream.tell()}") from None


def _format_of(path: Path, data: bytes) -> str:
    """By the extension, else by a signature, else by whether it is text."""
    if known := _EXTENSIONS.get(path.suffix.lower()):
        return known
    if data.startswith(b"\x93NUMPY"):
        return "npy"
    if data[:3] in (b"\x80\x04\x95", b"\x80\x05\x95"):
        return "pickle"
    if data.startswith(_containers.SIGNATURES):
        raise ReadoutError("an archive or a spreadsheet: unpack it, or save it as CSV")
    return (
        "text"
        if _text.is_plain(_text.preview(_POWER_UP_NOISE.sub(b"", data[:_HEAD_BYTES])))
        else "bin"
    )


def _found_in(path: Path, data: bytes, options: _Options) -> Iterable[Found]:
    format = _format_of(path, data) if options.format == "auto" else options.format
    if format == "bin":
        return [Found("", np.frombuffer(data, np.uint8), "bytes")]
    if format in ("npy", "pickle"):
        return (_npy_reads if format == "npy" else _pickled_reads)(data)
    try:
        text = _text.decode(_POWER_UP_NOISE.sub(b"", data), str(path))
    except ValueError:
        raise ReadoutError(_text.DAMAGED) from None
    if 4 * len(_NOT_TEXT.findall(text[:_HEAD_BYTES])) > len(text[:_HEAD_BYTES]):
        raise ReadoutError("is not text: if it is a memory dump, give --format bin")
    lines = text.split("\n" if "\n" in text.strip() else "\r")
    if format == "ihex" or (format == "text" and any(map(is_intel_hex, lines[:256]))):
        return intel_hex_reads(lines)
    listed = None if format == "text" else format
    return text_reads(lines, listed, options.byte_order, options.length)


def _cells(found: Found, bit_order: str | None) -> Bits:
    cells = (
        np.unpackbits(found.values, bitorder="little") if found.kind == "bytes" else found.values
    )
    highest_first = bit_order == "msb" or (bit_order is None and found.kind == "octets")
    whole_bytes = len(cells) % 8 == 0  # If not, it is left out or refused.
    return cells.reshape(-1, 8)[:, ::-1].ravel() if highest_first and whole_bytes else cells


def _file_reads(
    path: Path, options: _Options, alone: bool
) -> Iterator[tuple[str, Bits | ReadoutError]]:
    """A file that is empty or cut short need not stop the others."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    try:
        if len(data) > _LARGEST_FILE:
            raise ReadoutError("the file passes the limit of 64 MiB")
        if not data:
            raise TruncatedError("the file is empty")
        if not (found := list(_found_in(path, data, options))):
            raise TruncatedError("it holds no readout")
    except ReadoutError as error:
        if alone or not isinstance(error, TruncatedError):
            raise ReadoutError(f"{path}: {error}") from None
        yield str(path), error
        return
    for each in found:
        origin = f"{path} ({each.place})" if each.place else str(path)
        cells = _cells(each, options.bit_order)
        size = 8 * options.length if options.length else len(cells)
        if len(cells) in (0, size):
            yield origin, cells
            continue
        for i, start in enumerate(range(0, len(cells), size), 1):
            part = cells[start : start + size]
            short = TruncatedError(f"has {len(part) // 8} bytes, and not {options.length}")
            yield f"{origin} (read {i})", part if len(part) == size else short


def load_reads(
    *paths: str | os.PathLike[str],
    format: str = "auto",
    bit_order: str | None = None,
    byte_order: str | None = None,
    length: int | None = None,
) -> Reads:
    """Read files, or the files in folders, each with one read or many.

    `length` is the bytes in a read, for files that do not show where one ends. `bit_order` is "lsb"
    or "msb": which bit of a byte comes first. By default it is the lowest, except where each byte
    is written out as eight 0s and 1s. `byte_order` is "little" or "big", for listings of words.

    A read of another length than most is left out, with a `ReadoutWarning`.
    """
    if format not in FORMATS:
        raise ValueError(f"format: expected one of {', '.join(FORMATS)}, got {format!r}")
    if bit_order not in (None, "lsb", "msb"):
        raise ValueError(f"bit_order: expected 'lsb' or 'msb', got {bit_order!r}")
    if byte_order not in (None, "little", "big"):
        raise ValueError(f"byte_order: expected 'little' or 'big', got {byte_order!r}")
    if length is not None and length < 1:
        raise ValueError(f"length: expected a positive number of bytes, got {length}")
    files: list[Path] = []
    for path in map(Path, paths):
        inside = (each for each in path.glob("[!.]*") if each.is_file())
        files += sorted(inside, key=lambda f: (len(f.name), f.name)) if path.is_dir() else [path]
    options, alone = _Options(format, bit_order, byte_order, length), len(files) == 1
    return Reads.gathered(read for file in files for read in _file_reads(file, options, alone))
