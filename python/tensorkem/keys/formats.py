"""The formats of key files, and which one a file is in."""

import os
import re
from pathlib import Path

from numpy.lib import format as npy

from .. import _containers, _text
from ..files import Name, descriptor_named
from . import der, pem
from .items import NOUNS, KeyFileError, Shape, is_ml_kem

WRITTEN = ("pem", "der", "npy", "hex", "b64", "bin")
READ = (*WRITTEN, "jwk")

_PEM_EXTENSIONS = ("pub", "priv", "key")  # Of outputs only: other programs put anything in these.
_JWK = re.compile(r'\s*\{.*"kty"', re.DOTALL)
_DIGITS = re.compile(r"[A-Za-z0-9+/]{32}")  # Raw bytes have such a run once in 2^64 places.


def _extension(name: Name) -> str:
    return Path(name).suffix[1:].lower()


def of_input(name: str, head: bytes) -> str:
    """One of `READ`, or "lines" where the first line of data must tell hex from base64.

    PEM, DER, .npy and JWK bear a signature. Among the others, the extension decides.
    """
    if head.startswith(npy.MAGIC_PREFIX):
        return "npy"
    if cause := _containers.obstacle(name, head):
        raise KeyFileError(cause)
    if der.looks_like_der(head):
        return "der"
    text = _text.preview(head)
    if pem.has_marker(text):
        return "pem"
    if _JWK.match(text):
        return "jwk"
    if _extension(name) in READ:
        return _extension(name)
    return "lines" if _text.is_plain(text) or _DIGITS.search(text) else "bin"


def of_output(path: Name, shape: Shape, given: str | None = None) -> str:
    """By the extension, else `given`. A pipe gets PEM for ML-KEM's keys, and else hex."""
    extension = "pem" if _extension(path) in _PEM_EXTENSIONS else _extension(path)
    chosen = extension if extension in WRITTEN else given
    if chosen is None and (os.fspath(path) == os.devnull or descriptor_named(path) is not None):
        chosen = "pem" if is_ml_kem(shape.scheme) and der.holds(shape) else "hex"
    if chosen not in WRITTEN:
        raise ValueError(f"{path}: end the name with .{', .'.join(WRITTEN)}, or give --format")
    if chosen in ("pem", "der") and not der.holds(shape):
        raise ValueError(
            f"{path}: {chosen.upper()} is defined for {der.SCHEMES_IN_WORDS} keys only; "
            f"use .hex, .b64, .bin or .npy for {shape.scheme.name} {NOUNS[shape.kind]}s"
        )
    return chosen
