"""A gateway, or any number of sensors: their peers, their timers and their batches. No I/O."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..kem import KEM
from . import symmetric
from .fleet import ID_BYTES, PSK_BYTES, Fleet, Sensor
from .kem_work import BATCH, KemWork
from .kems import Kems, LocalKems
from .policy import NEVER, Policy
from .receiving import Receiver
from .reports import Drop, Reports
from .roles import Checked, Holder, Maker, Peer, Record
from .sending import Sender
from .timers import Timers
from .wire import Type, tagged_sizes


class Node:
    """Feed it with `receive`, call `work` often, and carry its `outbox` to the other side.

    Messages and payloads are pairs of a sensor's id and bytes. Times are seconds on any clock that
    never goes back.

    Taking a reading from the front of `inbox` acknowledges it at the next `work`: store it first.
    """

    def __init__(
        self,
        fleet: Fleet,
        is_gateway: bool,
        now: float,
        kems: Kems | None = None,
        policy: Policy | None = None,
        random: Callable[[int], bytes] = os.urandom,
    ) -> None:
        self.fleet, self.scheme, self.is_gateway = fleet, fleet.scheme, is_gateway
        self.policy, self.random = policy or Policy(), random
        self.outbox: deque[tuple[bytes, bytes]] = deque()
        self.unprotected: list[tuple[bytes, bytes, bytes]] = []
        """Sensor, key and message. Each public method ends by moving them to the outbox."""
        self.tagged_sizes = tagged_sizes(fleet.scheme)
        self.reports = Reports()
        self.counts = self.reports.counts
        self.sender = Sender(self._seal, random, self.reports)
        self._receiver = Receiver(self._seal, self.reports, counts_gaps=is_gateway)
        self.inbox = self._receiver.inbox
        self.retired: deque[Sensor] = deque()
        """Those whose `previous_psk` has stopped working. Leave it out of the next run's fleet."""
        self._retired: set[Sensor] = set()
        # Dictionaries, as queues without repeats.
        self.to_encapsulate: dict[Maker, None] = {}
        self.to_decapsulate: dict[Holder, None] = {}
        self.to_offer: dict[Holder, None] = {}
        kems = kems or LocalKems(KEM(fleet.scheme), random)
        rotate_at = now if is_gateway and fleet.mode == 2 else NEVER
        self.kem_work = KemWork(self, kems, self._advance, self._all_peers, rotate_at)
        self.timers = Timers(self.policy.starts_per_second)
        self._role = Maker if is_gateway == (fleet.mode == 1) else Holder
        self._peers: dict[bytes, tuple[Peer, ...]] = {}  # Under the psk, and the previous psk.
        self._sensors: dict[bytes, Sensor] = {}
        self.provision(fleet, now)

    def provision(self, fleet: Fleet, now: float) -> None:
        """Adds, changes and revokes sensors. Those whose psk stays keep their keys."""
        if replace(fleet, sensors=[]) != replace(self.fleet, sensors=[]):
            raise ValueError("the gateway, mode and scheme of a running fleet cannot change")
        for each in fleet.sensors:
            sizes = len(each.id), len(each.psk), len(each.previous_psk) or PSK_BYTES
            if sizes != (ID_BYTES, PSK_BYTES, PSK_BYTES):
                raise ValueError(f"expected ids of {ID_BYTES} bytes, and psks of {PSK_BYTES}")
        before, self._peers = self._peers, {}
        for first in range(0, len(fleet.sensors), BATCH):
            self._provision(fleet.sensors[first : first + BATCH], before, now)
        for sensor, peers in before.items():
            self._forget(set(peers) - set(self._peers.get(sensor, ())))
        self.fleet, self._sensors = fleet, {sensor.id: sensor for sensor in fleet.sensors}
        self.sender.keep_only(self._peers.__contains__)
        self._receiver.keep_only(self._peers.__contains__)

    def receive(self, sensor: bytes, message: bytes, now: float) -> None:
        self.receive_many([(sensor, message)], now)

    def receive_many(self, messages: Sequence[tuple[bytes, bytes]], now: float) -> None:
        """Like `receive` for each in turn, but faster: all are verified and decrypted together."""
        keys = [
            peers[0].likely_key(message) if (peers := self._peers.get(sensor)) else b""
            for sensor, message in messages
        ]
        results = symmetric.check(keys, [message for _, message in messages], self.is_gateway)
        for (sensor, message), key, result in zip(messages, keys, results, strict=True):
            self._receive(sensor, message, (key, result), now)
        self._post()

    def send(self, sensor: bytes, payload: bytes, now: float, acknowledged: bool = True) -> bool:
        """Takes a payload, unless `can_send` is false: then try again later.

        A sensor's payload is kept and repeated until its receipt comes. A gateway's, or one that
        is not to be `acknowledged`, is sent once.
        """
        if not 0 < len(payload) <= (largest := self.sender.largest_payload):
            raise ValueError(f"expected 1 to {largest} bytes, got {len(payload)}")
        if self.is_gateway or not acknowledged:
            is_taken = self._seal(sensor, Type.DATA, bytes(payload), now)
        elif is_taken := self.can_send(sensor, now):
            self.sender.add(sensor, payload, now)
        self._post()
        return is_taken

    def can_send(self, sensor: bytes, now: float) -> bool:
        """Whether there is a usable key, and room among the readings that await a receipt."""
        return self.has_key(sensor, now) and self.sender.has_room(sensor)

    @property
    def unacknowledged(self) -> int:
        """Readings that `send` has taken, and that still await their receipts."""
        return self.sender.unacknowledged

    def has_key(self, sensor: bytes, now: float) -> bool:
        return any(peer.usable(now) for peer in self._peers.get(sensor, ()))

    def work(self, now: float, timers: int = BATCH) -> bool:
        """Does a bounded amount of what is due, and says whether more is waiting.

        Up to `timers` peers start or repeat something: give few while the link is busy.
        If the KEM fails, this raises and loses nothing: call it again later.
        """
        self.work_without_kem(now, timers)
        try:
            self.kem_work.advance(now)
        finally:
            self._post()
        queued = self.to_encapsulate or self.to_decapsulate or self.to_offer
        return bool(queued and not self.kem_work.is_waiting) or self.timers.are_due(now)

    def work_without_kem(self, now: float, timers: int = BATCH) -> None:
        """The part of `work` that cannot fail. It keeps readings flowing under the keys in hand."""
        for peer in itertools.islice(self.timers.take(now), timers):
            before = self._begun()
            self._advance(peer, now)
            if self._begun() > before:
                self.timers.started(peer, now)
        self._receiver.work(now)
        self.sender.work(now)
        self.reports.tick(now)
        self._post()

    def opened(self, sensor: bytes, record: Record, now: float) -> None:
        """For peers: a record has verified."""
        if record.kind == Type.DATA:
            self._receiver.data(sensor, record.plaintext, record.skipped, now)
        elif record.kind == Type.READING:
            self._receiver.reading(sensor, record.plaintext, record.key_born, now)
        elif not self.sender.receipt(sensor, record.plaintext, now):
            self.reports.drop(sensor, Drop.REPEATED, now)

    def switched(self, peer: Peer) -> None:
        """For peers: a handshake has finished. Under a new psk, that retires the previous one."""
        self.counts["refreshes"] += 1
        self.sender.start_over(peer.sensor)
        self.timers.answered(peer)
        if peer is (peers := self._peers[peer.sensor])[0]:
            self._forget(peers[1:])
            self._peers[peer.sensor] = (peer,)
            self._retire_previous_psk(self._sensors[peer.sensor])

    def _retire_previous_psk(self, sensor: Sensor) -> None:
        if sensor.previous_psk and sensor not in self._retired:
            self._retired.add(sensor)
            self.retired.append(sensor)

    def _seal(self, sensor: bytes, kind: Type, plaintext: bytes, now: float) -> bool:
        for peer in self._peers.get(sensor, ()):
            if peer.send_record(kind, plaintext, now):
                self._advance(peer, now)
                return True
        return False

    def _provision(
        self, sensors: list[Sensor], before: dict[bytes, tuple[Peer, ...]], now: float
    ) -> None:
        """Each peer is the one from `before` that has its psk, or else a new one."""
        wanted: list[tuple[bytes, bytes, Peer | None]] = []
        for sensor in sensors:
            known = {}
            if old := self._sensors.get(sensor.id):
                known = dict(zip((old.psk, old.previous_psk), before[sensor.id], strict=False))
            wanted.append((sensor.id, sensor.psk, kept := known.get(sensor.psk)))
            if kept and kept.current:
                self._retire_previous_psk(sensor)
            elif (previous := sensor.previous_psk) and sensor not in self._retired:
                wanted.append((sensor.id, previous, known.get(previous)))
        ids, psks, kept_peers = zip(*wanted, strict=True)
        links = symmetric.links(self.fleet, ids, psks)
        for id, link, peer in zip(ids, links, kept_peers, strict=True):
            if peer is None:
                self.timers.set(peer := self._role(self, id, link), now)
            self._peers[id] = (*self._peers.get(id, ()), peer)

    def _forget(self, peers: Iterable[Peer]) -> None:
        for peer in peers:
            self.timers.set(peer, NEVER)
            peer.erase()

    def _receive(self, sensor: bytes, message: bytes, checked: Checked, now: float) -> None:
        reason = Drop.UNKNOWN_SENSOR
        for peer in self._peers.get(sensor, ()):
            if (drop := peer.receive(message, checked, now)) is None:
                return self._advance(peer, now)
            if reason in (Drop.UNKNOWN_SENSOR, Drop.UNKNOWN_KEY):
                reason = drop
        if reason is Drop.UNKNOWN_KEY and message[1] == Type.READING:
            for peer in () if self.has_key(sensor, now) else self._peers[sensor]:
                peer.hurry(now)
                self._advance(peer, now)
        return self.reports.drop(sensor, reason, now)

    def _begun(self) -> int:
        """Grows when a peer sends something, or joins a queue in order to."""
        return len(self.unprotected) + len(self.to_encapsulate) + len(self.to_offer)

    def _all_peers(self) -> Iterable[Peer]:
        return itertools.chain.from_iterable(self._peers.values())

    def _advance(self, peer: Peer, now: float) -> None:
        self.timers.set(peer, peer.advance(now))

    def _post(self) -> None:
        if self.unprotected:
            sensors, keys, messages = zip(*self.unprotected, strict=True)
            protected = symmetric.protect(keys, messages, not self.is_gateway)
            self.unprotected.clear()
            self.outbox.extend(zip(sensors, protected, strict=True))
