"""The names and limits of HPKE. Unlike hpke.py this needs no NumPy, so `--help` may use it."""

import re
from collections.abc import Collection
from functools import partial

from .registry import Scheme, schemes

KDF_IDS = {"HKDF-SHA256": 1, "HKDF-SHA384": 2, "HKDF-SHA512": 3, "SHAKE128": 16, "SHAKE256": 17}
AEAD_IDS = {"AES-128-GCM": 1, "AES-256-GCM": 2, "ChaCha20-Poly1305": 3, "export-only": 0xFFFF}
KEMS = tuple(scheme.name for scheme in schemes() if scheme.has_hpke)
KDFS = tuple(KDF_IDS)
AEADS = tuple(name for name in AEAD_IDS if name != "export-only")
DEFAULT_KDF, DEFAULT_AEAD = "HKDF-SHA256", "AES-256-GCM"

# As in hpke.h.
TAG_BYTES = 16
MAX_MESSAGE_BYTES = 1 << 24
MAX_INFO_BYTES = 65_535
MIN_PSK_BYTES = 32

_plain = partial(re.compile(r"[-_ ]").sub, "")


def known(kind: str, name: str, names: Collection[str]) -> str:
    """The usual spelling of a name."""
    for each in names:
        if isinstance(name, str) and _plain(each.lower()) == _plain(name.lower()):
            return each
    raise ValueError(f"unknown {kind} {name!r}; expected one of {', '.join(names)}")


def check_context(info: bytes, aad: bytes, psk: bytes, psk_id: bytes) -> None:
    """The library's rules, for those who must apply them before they call it."""
    for name, text in ("info", info), ("aad", aad), ("psk", psk), ("psk_id", psk_id):
        if len(text) > (most := MAX_MESSAGE_BYTES if name == "aad" else MAX_INFO_BYTES):
            raise ValueError(f"{name}: expected at most {most:,} bytes, got {len(text):,}")
    if bool(psk) != bool(psk_id):
        raise ValueError("psk and psk_id go together")
    if 0 < len(psk) < MIN_PSK_BYTES:
        raise ValueError(f"psk: expected at least {MIN_PSK_BYTES} bytes, got {len(psk)}")


def hpke_obstacle(scheme: Scheme) -> str:
    """Why a scheme cannot be a suite's KEM; empty if it can."""
    if scheme.has_hpke:
        return ""
    return f"HPKE is not defined for {scheme.name}; use {', '.join(KEMS)}"


def require_kem(scheme: Scheme) -> Scheme:
    if cause := hpke_obstacle(scheme):
        raise ValueError(cause)
    return scheme
