"""The messages, and the keys that protect them."""

import hashlib
import hmac
from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .fleet import Fleet

VERSION = 1
HEADER_BYTES = 6
TAG_BYTES = 32
NONCE_BYTES = 32
ASK_BYTES = 16
DATA_OVERHEAD = 26
LARGEST_PAYLOAD = 16 << 10
_DATA_HEADER_BYTES = 10
_WINDOW = 64
_HASH = SHA256()


class Type(IntEnum):
    ASK = 1
    OFFER = 2
    KEY = 3
    ACK = 4
    DATA = 5


def header(kind: Type, epoch: bytes) -> bytes:
    return b"%c%c%b" % (VERSION, kind, epoch)


class Link:
    """What one sensor and its gateway derive from their psk."""

    __slots__ = ("_context", "_keys")

    def __init__(self, fleet: Fleet, sensor: bytes, psk: bytes) -> None:
        name = fleet.scheme.name.encode()
        ids = fleet.gateway + sensor
        self._context = b"tensorkem refresh 1" + ids + bytes([fleet.mode, len(name)]) + name
        self._keys = HKDF(_HASH, 64, None, self._context).derive(psk)  # auth, salt

    def tagged(self, body: bytes) -> bytes:
        return body + hmac.digest(self._keys[:32], body, "sha256")

    def is_authentic(self, message: bytes) -> bool:
        return hmac.compare_digest(self.tagged(message[:-TAG_BYTES]), message)

    def transcript(self, epoch: bytes, nonce: bytes, pk: bytes, ct: bytes) -> bytes:
        return hashlib.sha256(b"".join([self._context, epoch, nonce, pk, ct])).digest()

    def material(self, transcript: bytes, secret: bytes) -> bytes:
        """confirm, up key, up iv, down key, down iv"""
        return HKDF(_HASH, 120, self._keys[32:], transcript).derive(secret)


class Epoch:
    """One handshake's keys, with their counters."""

    __slots__ = (
        "_material",
        "_sends_up",
        "_window",
        "born",
        "dies",
        "nonce",
        "number",
        "received",
        "sent",
    )

    def __init__(
        self, number: bytes, nonce: bytes, material: bytes, sends_up: bool, born: float, dies: float
    ) -> None:
        self.number, self.nonce, self.born, self.dies = number, nonce, born, dies
        self._material, self._sends_up = material, sends_up
        self.sent = 0
        self.received = 0
        """One past the highest seq that has verified."""
        self._window = 0  # Bit i is set if seq `received` - 1 - i has been seen.

    def ack(self) -> bytes:
        start = header(Type.ACK, self.number)
        return start + hmac.digest(self._material[:32], start, "sha256")

    def seal(self, payload: bytes) -> bytes:
        cipher, nonce = self._cipher(self._sends_up, self.sent)
        start = header(Type.DATA, self.number) + self.sent.to_bytes(4)
        self.sent += 1
        return start + cipher.encrypt(nonce, payload, start)

    def open(self, message: bytes) -> bytes | None:
        """The payload, unless the message is forged, too old or repeated."""
        start = message[:_DATA_HEADER_BYTES]
        seq = int.from_bytes(start[HEADER_BYTES:])
        age = self.received - 1 - seq
        if age >= _WINDOW or (age >= 0 and self._window >> age & 1):
            return None
        cipher, nonce = self._cipher(not self._sends_up, seq)
        try:
            payload = cipher.decrypt(nonce, message[_DATA_HEADER_BYTES:], start)
        except InvalidTag:
            return None
        if age < 0:
            self._window = self._window << min(-age, _WINDOW) & (1 << _WINDOW) - 1
            self.received = seq + 1
        self._window |= 1 << max(age, 0)
        return payload

    def _cipher(self, up: bool, seq: int) -> tuple[AESGCM, bytes]:
        keys = self._material[32:76] if up else self._material[76:]
        return AESGCM(keys[:32]), (int.from_bytes(keys[32:]) ^ seq).to_bytes(12)
