"""Writes items in any of the formats."""

import binascii
import io
import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from . import der, text
from .items import NOUNS, Chunk, Shape, is_ml_kem
from .passwords import Locksmith, Password

FORMATS = ("pem", "der", "npy", "hex", "b64", "bin")
_EXTENSIONS = {name: name for name in FORMATS} | {"pub": "pem", "priv": "pem", "key": "pem"}


def _has_der(shape: Shape) -> bool:
    return is_ml_kem(shape.scheme) and shape.kind in ("public", "secret")


def choose_format(path: str | os.PathLike[str], shape: Shape, given: str | None = None) -> str:
    """By the extension, else `given`. A pipe gets PEM where that exists, and else hex."""
    chosen = _EXTENSIONS.get(Path(path).suffix[1:].lower(), given)
    if chosen is None and os.fspath(path) in ("-", os.devnull, "/dev/stdout"):
        chosen = "pem" if _has_der(shape) else "hex"
    if chosen not in FORMATS:
        raise ValueError(f"{path}: end the name with .{', .'.join(FORMATS)}, or give --format")
    if chosen in ("pem", "der") and not _has_der(shape):
        raise ValueError(
            f"{path}: {chosen.upper()} is defined for ML-KEM keys only; "
            f"use .hex, .b64, .bin or .npy for {shape.scheme.name} {NOUNS[shape.kind]}s"
        )
    return chosen


class Writer:
    """Give it chunks, then `finish` it. A private key in PEM or DER is its seed, if it has one."""

    def __init__(self, file: BinaryIO, shape: Shape, form: str, password: Password = None) -> None:
        if password is not None and (form not in ("pem", "der") or shape.kind != "secret"):
            raise ValueError("only private keys in PEM or DER can have a password")
        self._file, self._shape, self._form = file, shape, form
        self._locksmith = None if password is None else Locksmith(password)
        self.count = 0
        self.stores_seeds = form in ("pem", "der")
        if form == "npy":
            if not file.seekable():
                raise ValueError("a .npy file states its length first, so it cannot go to a pipe")
            file.write(self._npy_header())

    def write(self, chunk: Chunk) -> None:
        rows = np.ascontiguousarray(chunk.rows)
        self.count += len(rows)
        if not len(rows):
            return
        if self._form in ("npy", "bin"):
            self._file.write(rows.data)
        elif self._form == "hex":
            self._file.write(binascii.hexlify(rows.data, "\n", rows.shape[1]))
            self._file.write(b"\n")
        elif self._form == "b64":
            self._file.writelines(binascii.b2a_base64(row.data) for row in rows)
        else:
            seeds = chunk.seeds or [None] * len(rows)
            self._file.writelines(map(self._structured, map(bytes, rows), seeds))

    def finish(self) -> None:
        if self._form == "npy":
            self._file.seek(0)
            self._file.write(self._npy_header())

    def _structured(self, key: bytes, seed: bytes | None) -> bytes:
        encoded = der.prefix(self._shape._replace(is_seed=seed is not None)) + (seed or key)
        label = "PUBLIC KEY" if self._shape.kind == "public" else "PRIVATE KEY"
        if self._locksmith:
            encoded, label = self._locksmith.encrypt(encoded), "ENCRYPTED PRIVATE KEY"
        return text.pem_block(label, encoded) if self._form == "pem" else encoded

    def _npy_header(self) -> bytes:
        """NumPy pads it so that the number of rows can grow in place."""
        header = io.BytesIO()
        fields = {"descr": "|u1", "fortran_order": False, "shape": (self.count, self._shape.width)}
        npy.write_array_header_1_0(header, fields)
        return header.getvalue()
