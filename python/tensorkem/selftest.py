"""Known answers for every scheme, folded into digests that ship with the package.

A digest of n rounds reads coins from SHAKE128("tensorkem"). Each round makes a key pair,
encapsulates, flips one bit of the ciphertext and decapsulates that, and all of the bytes go into
one SHA3-256. The expected values come from each scheme's reference code. Those of the two hybrids,
Frodo-II and TensorFro come from our own models, and those of LAC from its reference code with the
repair that docs/schemes.md describes. HPKE has a digest for each suite, from our model of it.
"""

import hashlib
import itertools
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from . import _native, registry
from ._call import Array
from .errors import ItemStatus
from .hpke import AEADS, KDFS, Suite
from .kem import KEM

_LABEL = b"tensorkem"
_MESSAGE_BYTES = 150  # Several blocks of each cipher, and part of one.


class SelfTestError(RuntimeError):
    """A device gave a wrong answer."""


@cache
def _digests(family: str) -> Any:
    return json.loads(Path(_native.__file__).parent.joinpath(f"digests/{family}.json").read_bytes())


def _columns(count: int, *widths: int) -> list[Array]:
    """Fixed inputs of these widths, with a row for each item."""
    stream = hashlib.shake_128(_LABEL).digest(count * sum(widths))
    return np.hsplit(np.frombuffer(stream, np.uint8).reshape(count, -1), np.cumsum(widths[:-1]))


def known_digests(name: str) -> dict[int, str]:
    """A scheme's expected digests, by number of rounds."""
    known = _digests(registry.scheme(name).family)[name]
    return {int(rounds): digest for rounds, digest in known.items()}


def accumulated_digest(kem: KEM, rounds: int) -> str:
    """Compute a digest. It covers only rejections, so the round trips are checked beside it."""
    widths = kem.keygen_coin_bytes, kem.encaps_coin_bytes, 4
    keygen_coins, encaps_coins, places = _columns(rounds, *widths)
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
    """Seal three known messages and forge the second. The others must open, and it must not."""
    kem, status = suite.kem, np.zeros(3, np.uint8)
    widths = kem.keygen_coin_bytes, kem.encaps_coin_bytes, _MESSAGE_BYTES
    seeds, coins, messages = _columns(3, *widths)
    pk, sk = suite.keygen(coins=seeds)
    sealed = suite.seal(pk, messages, info=_LABEL, aad=_LABEL, coins=coins, status=status)
    if hashlib.sha3_256(sealed).hexdigest() != _digests("hpke")[kem.name][suite.kdf][suite.aead]:
        raise SelfTestError(f"{suite!r}: wrong digest of the sealed messages")
    sealed[1, -1] ^= 1
    opened = suite.open(sk, sealed, info=_LABEL, aad=_LABEL, status=status)
    expected = [ItemStatus.OK, ItemStatus.INVALID_CIPHERTEXT, ItemStatus.OK]
    if status.tolist() != expected or not np.array_equal(opened, messages * [[1], [0], [1]]):
        raise SelfTestError(f"{suite!r}: messages did not open as they were sealed")


def check_with_hpke(kem: KEM, rounds: int = 10) -> int:
    """As `check`, and then every suite of HPKE that has this KEM."""
    rounds = check(kem, rounds)
    for kdf, aead in itertools.product(KDFS, AEADS) if kem.scheme.has_hpke else ():
        check_hpke(Suite(kem, kdf, aead))
    return rounds
