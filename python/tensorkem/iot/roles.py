"""The two ends of the handshake. They do no I/O and no KEM work, and read no clock."""

import hmac
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from . import policy, symmetric
from .policy import NEVER, Policy, Repeat
from .reports import Drop
from .wire import (
    ASK_BYTES,
    DATA_OVERHEAD,
    HEADER_BYTES,
    KEY_START,
    NONCE_BYTES,
    OFFER_START,
    RECORD_HEADER_BYTES,
    RECORD_SIZES,
    TAG_BYTES,
    VERSION,
    Epoch,
    Type,
    header,
)

_NO_ASK = bytes(ASK_BYTES)

Checked = tuple[bytes, bytes | None]
"""A key, and what `symmetric.check` made of a message under it."""


class Offer(NamedTuple):
    epoch: bytes
    nonce: bytes
    public_key: bytes
    secret: Any
    """The holder's handle on the secret key."""


class Record(NamedTuple):
    kind: int
    plaintext: bytes
    key_born: float
    skipped: int
    """How many seqs it jumped over; negative if it was itself jumped over."""


class Host(Protocol):
    """What a peer needs of the node that it belongs to."""

    tagged_sizes: dict[int, int]
    is_gateway: bool
    policy: Policy
    random: Callable[[int], bytes]
    unprotected: list[tuple[bytes, bytes, bytes]]
    to_encapsulate: dict["Maker", None]
    to_decapsulate: dict["Holder", None]
    to_offer: dict["Holder", None]

    def switched(self, peer: "Peer") -> None: ...
    def opened(self, sensor: bytes, record: Record, now: float) -> None: ...


class Peer(ABC):
    """A node's state for one sensor under one psk. After any event the node calls `advance`."""

    __slots__ = ("_older", "_replied", "current", "link", "node", "sensor", "wake")

    def __init__(self, node: Host, sensor: bytes, link: bytes) -> None:
        self.node, self.sensor, self.link = node, sensor, link
        self.current: Epoch | None = None
        self.wake = NEVER
        self._older: tuple[Epoch, ...] = ()
        self._replied: dict[Type, float] | None = None

    @abstractmethod
    def advance(self, now: float) -> float:
        """Does what is due, and says when more will be."""

    @abstractmethod
    def _greeting(self) -> Repeat | None:
        """What it repeats while it has no key."""

    @abstractmethod
    def _handshake(self, message: bytes, checked: Checked, now: float) -> Drop | None: ...

    def likely_key(self, message: bytes) -> bytes:
        """So that the node can check many messages together. Empty if none is worth a try."""
        if len(message) < DATA_OVERHEAD:
            return b""
        if message[1] not in RECORD_SIZES:
            return self.link if len(message) == self.node.tagged_sizes.get(message[1]) else b""
        for epoch in self._readable():
            if epoch.number == message[2:HEADER_BYTES]:
                return epoch.material
        return b""

    def receive(self, message: bytes, checked: Checked, now: float) -> Drop | None:
        """None if the message was well formed, authentic and, for a record, new."""
        if len(message) < DATA_OVERHEAD or message[0] != VERSION:
            return Drop.MALFORMED
        if (kind := message[1]) not in RECORD_SIZES:
            return self._handshake(message, checked, now)
        own_kind = Type.RECEIPT if self.node.is_gateway else Type.READING
        if kind == own_kind or len(message) not in RECORD_SIZES[kind]:
            return Drop.MALFORMED
        drop, seq = Drop.UNKNOWN_KEY, int.from_bytes(message[HEADER_BYTES:RECORD_HEADER_BYTES])
        for epoch in self._readable():
            if epoch.number != message[2:HEADER_BYTES] or now >= epoch.dies:
                continue
            if not epoch.is_new(seq):
                drop = Drop.REPEATED
            elif (opened := self._check(epoch.material, message, checked)) is None:
                drop = Drop.FORGED
            else:
                before = epoch.received
                epoch.mark(seq)
                if not before:
                    self._first_heard(epoch, now)
                skipped = epoch.received - before - 1
                record = Record(kind, opened[RECORD_HEADER_BYTES:], epoch.born, skipped)
                self.node.opened(self.sensor, record, now)
                return None
        return drop

    def erase(self) -> None:
        """Its psk is revoked. Timers may go on naming it, so it lets go of its keys."""
        self.link, self.current, self._older = b"", None, ()

    def hurry(self, now: float) -> None:
        """The sensor is awake, and does not know that this end has lost their key."""
        if (greeting := self._greeting()) and self._may_reply(Type.READING, now):
            greeting.due = now

    def usable(self, now: float) -> bool:
        epoch = self.current
        return bool(epoch and now < epoch.dies and self._used() < self.node.policy.expiry_messages)

    def send_record(self, kind: Type, plaintext: bytes, now: float) -> bool:
        if self.current is None or not self.usable(now):
            return False
        self._send(self.current.next_header(kind) + plaintext, self.current.material)
        return True

    def _used(self) -> int:
        epoch = self.current
        return max(epoch.sent, epoch.received) if epoch else 0

    def _worn(self, now: float) -> bool:
        return not self.usable(now) or self._used() >= self.node.policy.refresh_messages

    def _readable(self) -> tuple[Epoch, ...]:
        return (self.current, *self._older) if self.current else self._older

    def _first_heard(self, epoch: Epoch, now: float) -> None:
        if epoch is self.current:
            for old in self._older:
                old.dies = min(old.dies, now + policy.OLD_EPOCH_GRACE)

    def _switch(self, epoch: Epoch) -> None:
        """The peer may lag several epochs behind, so the last that it was heard in stays too."""
        older = self._readable()
        heard = [old for old in older if old.received][:1]
        self._older = tuple(old for i, old in enumerate(older) if i < 2 or old in heard)
        self.current = epoch
        self.node.switched(self)

    def _erase_expired(self, now: float) -> float:
        if self.current and self.current.dies <= now:
            self.current = None
        if self._older:
            self._older = tuple(old for old in self._older if now < old.dies)
        epochs = self._readable()
        return min([epoch.dies for epoch in epochs]) if epochs else NEVER

    def _epoch(self, key: bytes, material: bytes, born: float) -> Epoch:
        return Epoch(key, material, born, born + self.node.policy.expiry_seconds)

    def _check(self, key: bytes, message: bytes, checked: Checked) -> bytes | None:
        if key is checked[0]:
            return checked[1]
        return symmetric.check([key], [message], self.node.is_gateway)[0]

    def _fault(self, message: bytes, checked: Checked) -> Drop | None:
        if len(message) != self.node.tagged_sizes[message[1]]:
            return Drop.MALFORMED
        return None if self._check(self.link, message, checked) else Drop.WRONG_PSK

    def _may_reply(self, kind: Type, now: float) -> bool:
        """To a message of this type."""
        self._replied = self._replied or {}
        if now < self._replied.get(kind, -NEVER) + policy.REPLY_GAP:
            return False
        self._replied[kind] = now
        return True

    def _repeat(self, repeat: Repeat | None, now: float, key: bytes = b"") -> float:
        if repeat is None:
            return NEVER
        if repeat.due <= now:
            self._send(repeat.take(now), key)
        return repeat.due

    def _send(self, message: bytes, key: bytes = b"") -> None:
        """The node will tag or encrypt it under `key`, if there is one."""
        self.node.unprotected.append((self.sensor, key, message))


class Maker(Peer):
    """Encapsulates, and decides when. A pending KEY costs no object but its bytes."""

    __slots__ = (
        "_ask",
        "_born",
        "_is_urgent",
        "_key",
        "_key_due",
        "_keys_sent",
        "_material",
        "offer",
    )

    def __init__(self, node: Host, sensor: bytes, link: bytes) -> None:
        super().__init__(node, sensor, link)
        self.offer = b""
        """The latest OFFER."""
        self._is_urgent = False
        self._ask: Repeat | None = None
        self._key = self._material = b""  # Of the pending handshake.
        self._born = self._key_due = NEVER
        self._keys_sent = 0

    def advance(self, now: float) -> float:
        wake = self._erase_expired(now)
        if (
            self._key
            and self.node.is_gateway
            and now >= self._born + self.node.policy.expiry_seconds
        ):
            self._key = self._material = b""  # A sensor that woke would take it, and wait in vain.
        if self._key:
            if self._key_due <= now:
                self._repeat_key(now)
            wake = min(wake, self._key_due)
        elif self.current and not (self._is_due(now) or (self.offer and self._is_urgent)):
            wake = min(wake, self.current.born + self.node.policy.refresh_seconds)
        elif self.offer:
            self._ask = None
            self.node.to_encapsulate[self] = None
        else:
            self._start_asking(now)
        return min(wake, self._repeat(self._ask, now, self.link))

    def receive(self, message: bytes, checked: Checked, now: float) -> Drop | None:
        drop = super().receive(message, checked, now)
        if drop is None and self.node.is_gateway and (self._key or self._ask):
            self._catch_awake(Type(message[1]), now)
        return drop

    def sent_key(self, key: bytes, material: bytes, now: float, again: float) -> None:
        """The node has answered the offer, and will call `advance` at the time `again`."""
        self.offer, self._key, self._material = b"", key, material
        self._born, self._key_due, self._keys_sent = now, again, 1

    def erase(self) -> None:
        super().erase()
        self.node.to_encapsulate.pop(self, None)
        self._material = b""

    def _catch_awake(self, heard: Type, now: float) -> None:
        """A sensor that sleeps has missed the repeats, and would sleep through the next too."""
        sent = self._keys_sent if self._key else self._ask.sent if self._ask else 0
        if sent >= policy.SENDS_BEFORE_ASLEEP and self._may_reply(heard, now):
            self._key_due = now
            if self._ask:
                self._ask.due = now

    def _repeat_key(self, now: float) -> None:
        if self._keys_sent >= policy.KEYS_BEFORE_ASK:
            self._start_asking(now)
        self._send(self._key)
        self._key_due = now + policy.pause_after(self._keys_sent)
        self._keys_sent += 1

    def _greeting(self) -> Repeat | None:
        return self._ask

    def _is_due(self, now: float) -> bool:
        born = self.current.born if self.current else -NEVER
        return self._worn(now) or now >= born + self.node.policy.refresh_seconds

    def _start_asking(self, now: float) -> None:
        if self._ask is None:
            self._ask = Repeat(header(Type.ASK, bytes(4)) + self.node.random(ASK_BYTES), now)
            if not self._may_reply(Type.OFFER, now):
                self._ask.due += policy.REPLY_GAP

    def _handshake(self, message: bytes, checked: Checked, now: float) -> Drop | None:
        if message[1] == Type.ACK:
            return self._acknowledged(message, now)
        if drop := self._fault(message, checked) if message[1] == Type.OFFER else Drop.MALFORMED:
            return drop
        nonce = message[OFFER_START : OFFER_START + NONCE_BYTES]
        if nonce == self._key[HEADER_BYTES:KEY_START]:
            return None
        if any(epoch.nonce == nonce for epoch in self._readable()):
            return None
        asked = self._ask and self._ask.message[HEADER_BYTES:]
        if self._key and message[HEADER_BYTES + 1 : OFFER_START] != asked:
            self._start_asking(now)
            return None
        self.offer, self._is_urgent = message, bool(message[HEADER_BYTES] or self._key)
        self._key = self._material = b""
        return None

    def _acknowledged(self, message: bytes, now: float) -> Drop | None:
        pending = self._key and self._epoch(self._key, self._material, self._born)
        if pending and now < pending.dies and hmac.compare_digest(pending.ack(), message):
            self._switch(pending)
            self._key, self._material, self._ask = b"", b"", None
            self.send_record(Type.DATA, b"", now)
        elif self.current and hmac.compare_digest(self.current.ack(), message):
            if self._may_reply(Type.ACK, now):
                self.send_record(Type.DATA, b"", now)
        else:
            return Drop.UNKNOWN_KEY
        return None


class Holder(Peer):
    """Has the secret key, and offers its public key."""

    __slots__ = (
        "_ack",
        "_arrived",
        "_echo",
        "_last_key",
        "_next_epoch",
        "_offering",
        "_unconfirmed",
        "offer",
    )

    def __init__(self, node: Host, sensor: bytes, link: bytes) -> None:
        super().__init__(node, sensor, link)
        self.offer: Offer | None = None
        self._next_epoch = int.from_bytes(node.random(4))
        self._echo = _NO_ASK
        self._offering: Repeat | None = None
        self._arrived = b""  # A KEY that waits for its decapsulation.
        self._last_key = b""  # The tag of the one last accepted.
        self._ack: Repeat | None = None
        self._unconfirmed: tuple[Epoch, ...] = ()  # Newest first.

    def advance(self, now: float) -> float:
        wake = self._erase_expired(now)
        self._unconfirmed = tuple(epoch for epoch in self._unconfirmed if now < epoch.dies)
        if not self._unconfirmed:
            self._ack = None
            if self._worn(now) and not (self._offering or self._arrived):
                self._send_offer(self._echo, now)
        if not self._worn(now):
            self._offering = None
        wake = min(wake, self._repeat(self._offering, now, self.link))
        return min(wake, self._repeat(self._ack, now))

    @property
    def ciphertext(self) -> bytes:
        return self._arrived[KEY_START:-TAG_BYTES]

    def open_offer(self, public_key: bytes, secret: Any, now: float) -> None:
        epoch, self._next_epoch = self._next_epoch, (self._next_epoch + 1) % 2**32
        self.offer = Offer(epoch.to_bytes(4), self.node.random(NONCE_BYTES), public_key, secret)
        self._send_offer(self._echo, now)

    def replace_offer(self, now: float) -> None:
        """The key pair has been rotated."""
        if self.offer and not self._arrived:
            self.offer = self._offering = None
            self._send_offer(_NO_ASK, now)

    def decapsulated(self, material: bytes | None, now: float) -> None:
        """None says that the ciphertext was refused, or that the secret key is gone."""
        if material:
            epoch = self._epoch(self._arrived, material, now)
            self._unconfirmed = (epoch, *self._unconfirmed[:1])
            self._last_key, self._ack = self._arrived[-TAG_BYTES:], Repeat(epoch.ack(), now)
        self.offer = self._offering = None
        self._arrived, self._echo = b"", _NO_ASK

    def erase(self) -> None:
        super().erase()
        self.node.to_decapsulate.pop(self, None)
        self.node.to_offer.pop(self, None)
        self.offer, self._unconfirmed = None, ()

    def _greeting(self) -> Repeat | None:
        return self._offering

    def _send_offer(self, echo: bytes, now: float) -> None:
        self._echo = echo
        if self.offer is None:
            self.node.to_offer[self] = None
            return
        urgent = self._worn(now)
        body = header(Type.OFFER, self.offer.epoch) + bytes([urgent]) + echo + self.offer.nonce
        repeat = Repeat(body + self.offer.public_key, now)
        self._send(repeat.take(now), self.link)
        self._offering = repeat if urgent else None

    def _readable(self) -> tuple[Epoch, ...]:
        return (*super()._readable(), *self._unconfirmed)

    def _first_heard(self, epoch: Epoch, now: float) -> None:
        if epoch not in self._unconfirmed:
            return
        # Earlier ones go, or a delayed DATA could switch back to a key that the maker has left.
        newer, self._unconfirmed = self._unconfirmed[: self._unconfirmed.index(epoch)], ()
        self._switch(epoch)
        self._unconfirmed = newer
        super()._first_heard(epoch, now)
        if not (newer or self._arrived):
            self._send_offer(_NO_ASK, now)

    def _handshake(self, message: bytes, checked: Checked, now: float) -> Drop | None:
        kind = message[1]
        if (
            drop := self._fault(message, checked)
            if kind in (Type.ASK, Type.KEY)
            else Drop.MALFORMED
        ):
            return drop
        echo = message[HEADER_BYTES:-TAG_BYTES] if kind == Type.ASK else _NO_ASK
        if kind == Type.KEY:
            if self.offer and message[2:KEY_START] == self.offer.epoch + self.offer.nonce:
                self._arrived = self._arrived or message
                self.node.to_decapsulate[self] = None
                return None
            if message[-TAG_BYTES:] == self._last_key:
                accepted = self._unconfirmed[0] if self._unconfirmed else self.current
                if accepted and self._may_reply(Type.KEY, now):
                    self._send(accepted.ack())
                return None
        # Counted by the type received: a stale KEY must not use up the reply that an ASK needs.
        if not self._arrived and self._may_reply(Type(kind), now):
            self._send_offer(echo, now)
        return None
