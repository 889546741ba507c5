"""The messages' layouts, and the counters of an epoch."""

import struct
from collections.abc import Callable
from enum import IntEnum

from ..registry import Scheme

VERSION = 1
HEADER_BYTES = 6
RECORD_HEADER_BYTES = 10
TAG_BYTES = 32
NONCE_BYTES = 32
ASK_BYTES = 16
OFFER_START = HEADER_BYTES + 1 + ASK_BYTES
"""Of its nonce, which the public key follows."""
KEY_START = HEADER_BYTES + NONCE_BYTES
"""Of its ciphertext."""
DATA_OVERHEAD = 26
LARGEST_PAYLOAD = 16 << 10
READING_FIELDS = struct.Struct(">8sQH")
"""stream, number, behind"""
RECEIPT_FIELDS = struct.Struct(">8sQH?")
"""stream, next, window, gap"""
STREAM_BYTES = 8
READING_OVERHEAD = DATA_OVERHEAD + READING_FIELDS.size
_RECEIPT_BYTES = DATA_OVERHEAD + RECEIPT_FIELDS.size
_WINDOW = 64


class Type(IntEnum):
    ASK = 1
    OFFER = 2
    KEY = 3
    ACK = 4
    DATA = 5
    READING = 6
    RECEIPT = 7


Seal = Callable[[bytes, Type, bytes, float], bool]
"""Sends a sensor's record, of a type and plaintext, at a time. False if there is no usable key."""

RECORD_SIZES: dict[int, range] = {
    Type.DATA: range(DATA_OVERHEAD, DATA_OVERHEAD + LARGEST_PAYLOAD + 1),
    Type.READING: range(READING_OVERHEAD, READING_OVERHEAD + LARGEST_PAYLOAD + 1),
    Type.RECEIPT: range(_RECEIPT_BYTES, _RECEIPT_BYTES + 1),
}
"""Records are the messages that an epoch's keys encrypt. All types share its `seq`."""


def tagged_sizes(scheme: Scheme) -> dict[int, int]:
    """Of the messages that have a tag under the psk."""
    return {
        Type.ASK: HEADER_BYTES + ASK_BYTES + TAG_BYTES,
        Type.OFFER: OFFER_START + NONCE_BYTES + scheme.public_key_bytes + TAG_BYTES,
        Type.KEY: KEY_START + scheme.ciphertext_bytes + TAG_BYTES,
    }


def header(kind: Type, epoch: bytes) -> bytes:
    return b"%c%c%b" % (VERSION, kind, epoch)


class Epoch:
    """One handshake's keys, with their counters."""

    __slots__ = ("_window", "born", "dies", "material", "nonce", "number", "received", "sent")

    def __init__(self, key: bytes, material: bytes, born: float, dies: float) -> None:
        """`key` is the handshake's KEY message."""
        self.number, self.nonce = key[2:HEADER_BYTES], key[HEADER_BYTES:KEY_START]
        self.material, self.born, self.dies = material, born, dies
        self.sent = 0
        self.received = 0
        """One past the highest seq that has verified."""
        self._window = 0  # Bit i is set if seq `received` - 1 - i has been seen.

    def ack(self) -> bytes:
        return header(Type.ACK, self.number) + self.material[:TAG_BYTES]

    def next_header(self, kind: Type) -> bytes:
        """Of a record. No `seq` is given out twice."""
        self.sent += 1
        return header(kind, self.number) + (self.sent - 1).to_bytes(4)

    def is_new(self, seq: int) -> bool:
        """Whether it is neither too old nor repeated."""
        age = self.received - 1 - seq
        return age < 0 or (age < _WINDOW and not self._window >> age & 1)

    def mark(self, seq: int) -> None:
        """A new record has verified."""
        if (age := self.received - 1 - seq) < 0:
            self._window = self._window << min(-age, _WINDOW) & (1 << _WINDOW) - 1
            self.received = seq + 1
        self._window |= 1 << max(age, 0)
