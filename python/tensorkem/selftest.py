"""Known answers for every scheme, folded into digests that ship with the package.

A digest of n rounds reads coins from SHAKE128("tensorkem"). Each round makes a key pair,
encapsulates, flips one bit of the ciphertext and decapsulates that, and all of the bytes go into
one SHA3-256. The expected values come from each scheme's reference code. Those of the two hybrids,
Frodo-II and TensorFro come from our own models, and those of LAC from its reference code with the
repair that docs/schemes.md describes.
"""

import hashlib
import json
from pathlib import Path

import numpy as np

from . import _native, registry
from .errors import ItemStatus
from .hpke import Suite
from .kem import KEM

_LABEL = b"tensorkem"
_MESSAGE_BYTES = 150  # Several blocks of each cipher, and part of one.


class SelfTestError(RuntimeError):
    """A device gave a wrong answer."""


def known_digests(name: str) -> dict[int, str]:
    """A scheme's expected digests, by number of rounds."""
    file = Path(_native.__file__).with_name("digests") / f"{registry.scheme(name).family}.json"
    return {int(rounds): digest for rounds, digest in json.loads(file.read_bytes())[name].items()}


def accumulated_digest(kem: KEM, rounds: int) -> str:
    """Compute a digest. It covers only rejections, so the round trips are checked beside it."""
    widths = [kem.keygen_coin_bytes, kem.encaps_coin_bytes, 4]
    stream = hashlib.shake_128(_LABEL).digest(rounds * sum(widths))
    rows = np.frombuffer(stream, np.uint8).reshape(rounds, -1)
    keygen_coins, encaps_coins, places = np.hsplit(rows, np.cumsum(widths[:2]))

    pk, sk = kem.keygen(coins=keygen_coins)
    ct, ss = kem.encaps(pk, coins=encaps_coins)
    if not np.array_equal(kem.decaps(sk, ct), ss):
        raise SelfTestError(f"{kem.name} on {kem.device}: the two sides' secrets differ")
    bits = places.copy().view("<u4")[:, 0] % (8 * kem.ciphertext_bytes)
    damaged = ct.copy()
    damaged[np.arange(rounds), bits // 8] ^= (1 << bits % 8).astype(np.uint8)
    transcript = np.hstack([pk, sk, ct, ss, kem.decaps(sk, damaged)])
    return hashlib.sha3_256(transcript.data).hexdigest()


def check(kem: KEM, rounds: int = 10) -> int:
    """Check the longest known digest of at most `rounds` rounds, and return its length."""
    known = known_digests(kem.name)
    if rounds < min(known):
        raise ValueError(f"rounds: expected at least {min(known)}, got {rounds}")
    rounds = max(length for length in known if length <= rounds)
    if accumulated_digest(kem, rounds) != known[rounds]:
        raise SelfTestError(f"{kem.name} on {kem.device}: wrong digest of {rounds} rounds")
    return rounds


def check_hpke(suite: Suite) -> None:
    """Seal three messages and forge the second. The others must open, and it must not."""
    stream = hashlib.shake_128(_LABEL).digest(3 * _MESSAGE_BYTES)
    messages = np.frombuffer(stream, np.uint8).reshape(3, -1).copy()
    status = np.zeros(3, np.uint8)
    pk, sk = suite.keygen(3)
    sealed = suite.seal(pk, messages, info=_LABEL, aad=_LABEL, status=status)
    if any(message.tobytes() in sealed.tobytes() for message in messages):
        raise SelfTestError(f"{suite!r}: a message was not encrypted")
    sealed[1, -1] ^= 1
    messages[1] = 0
    opened = suite.open(sk, sealed, info=_LABEL, aad=_LABEL, status=status)
    expected = [ItemStatus.OK, ItemStatus.INVALID_CIPHERTEXT, ItemStatus.OK]
    if status.tolist() != expected or not np.array_equal(opened, messages):
        raise SelfTestError(f"{suite!r}: messages did not open as they were sealed")
