"""Carries a node's messages through an MQTT 5 broker."""

import itertools
import re
import secrets
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import Self
from urllib.parse import unquote, urlsplit

import mqtt5

from .node import Node
from .packets import LinkError, PacketStream
from .policy import NEVER
from .reports import log
from .wire import LARGEST_PAYLOAD, READING_OVERHEAD, RECORD_SIZES

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEP_ALIVE_SECONDS = 20  # A link that is cut without a word is noticed within twice this.
_SESSION_SECONDS = 300
_RECEIVE_MAXIMUM = 4000  # What the broker may send ahead takes no room in its queue.
_PUBLISH_OVERHEAD = 87  # Type 1, length up to 4, topic 2 + 75, packet id 2, properties up to 3.
_LARGEST_PACKET = 1 << 28
_MOST_UNACKNOWLEDGED = 500
_MOST_WAITING = 20_000  # Beyond it, no new work starts.
_TIMERS_IN_A_STEP = 500
_BATCH_SECONDS = 0.02  # While packets keep coming, the node works this often.
_GATHER_SECONDS = 0.0003  # Such a sleep costs less than waking for each packet.
_LONGEST_PAUSE = 15.0  # Between attempts to connect, or to subscribe.
_SUBSCRIPTION_ID, _MESSAGE_IDS = 1, range(2, 1 << 16)
_FAILURE = 128  # The least reason code that is one.
_SENSOR = re.compile(r"tk/1/[0-9a-f]{32}/([0-9a-f]{32})/(?:up|down)")


def clock() -> float:
    """Counts through a suspend, so that keys expire on time."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _in_words(reason: IntEnum) -> str:
    return reason.name.replace("_", " ").lower()


class Connection:
    """Call `step` in a loop, from one thread. It connects, and reconnects, by itself.

    `url` is mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS.
    """

    def __init__(
        self, node: Node, url: str, password: str | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        address = urlsplit(url if "://" in url else f"mqtt://{url}")
        if address.scheme not in _PORTS or not address.hostname:
            raise ValueError("broker: expected mqtt://HOST:PORT or mqtts://HOST:PORT")
        if address.password:
            raise ValueError(
                "broker: the password goes in TENSORKEM_MQTT_PASSWORD, not the address"
            )
        if tls and address.scheme != "mqtts":
            raise ValueError("broker: certificates need an mqtts:// address")
        self.node, self._address, self._password = node, address, password
        self._host, self._port = address.hostname, address.port or _PORTS[address.scheme]
        self._tls = (tls or ssl.create_default_context()) if address.scheme == "mqtts" else None
        self.is_up = False
        """Whether the broker has accepted the connection and the subscription."""
        self._prefix = f"tk/1/{node.fleet.gateway.hex()}"
        # The MQTT session outlasts a cut link. It need not outlast the process, as no key does.
        self._client_id = f"tensorkem{secrets.token_hex(7)}"
        self._unacknowledged: dict[int, tuple[bytes, bytes]] = {}  # By packet id.
        self._packet_ids = itertools.chain.from_iterable(itertools.repeat(_MESSAGE_IDS))
        self._window = self._largest_message = 0
        self._qos = mqtt5.QoS.AT_LEAST_ONCE
        self._longest_taken, self._longest_possible = 0, _LARGEST_PACKET
        self._connect_at = self._kem_at = 0.0
        self._subscribe_at = self._ping_at = self._give_up_at = NEVER
        self._keep_alive, self._pause = _KEEP_ALIVE_SECONDS, 1.0
        self._has_work = True
        self._stream: PacketStream | None = None
        if node.kem_work.kems.is_remote:
            node.kem_work.executor = ThreadPoolExecutor(1)

    def step(self, seconds: float = 0.05) -> None:
        """Waits up to `seconds` for messages, then lets the node work, and sends what it has."""
        if (stream := self._stream) is None:
            return self._connect(seconds)
        try:
            self._work(timers=0, with_kem=False)  # Receipts for what was taken since the last step.
            self._exchange(stream, seconds)
            self._tend(stream, clock())
            # More handshakes than the link carries would be repeated before their replies came.
            has_room = len(self.node.outbox) < _MOST_UNACKNOWLEDGED and not stream.has_more
            timers = _TIMERS_IN_A_STEP if has_room else 1
            self._has_work = self._work(timers, clock() >= self._kem_at) and has_room
            self._write(stream)
        except LinkError as error:
            self._warn("lost the broker: %s", error)
            self._hang_up()
        return None

    @property
    def congested(self) -> bool:
        """Whether the application should hold its payloads back."""
        return len(self.node.outbox) >= _MOST_WAITING

    def close(self, seconds: float = 5) -> None:
        """Waits that long for the broker to take what is left, and for the last receipts."""
        if self._kem_at == NEVER:  # It is closed already.
            return
        deadline, node = clock() + seconds, self.node
        self._kem_at = NEVER
        self._work(timers=0, with_kem=False)
        while self.is_up and clock() < deadline:
            if not (node.outbox or self._unacknowledged or node.unacknowledged):
                break
            self.step()
        if node.unacknowledged:
            log.warning("the gateway has not acknowledged %d readings", node.unacknowledged)
        elif unsent := len(node.outbox) + len(self._unacknowledged):
            log.warning("the broker has not taken the last %d messages", unsent)
        if self._stream:
            self._stream.unsent += mqtt5.DisconnectPacket(session_expiry_interval=0).write()
            self._stream.flush()
        self._hang_up()
        node.reports.log_the_rest()
        if executor := node.kem_work.executor:
            executor.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _warn(self, text: str, *values: object, sensor: bytes = b"") -> None:
        self.node.reports.warn(clock(), text, *values, sensor=sensor)

    def _next_attempt(self) -> float:
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return clock() + pause

    def _connect(self, seconds: float) -> None:
        if clock() < self._connect_at:
            return time.sleep(seconds)
        self.node.outbox.extendleft(reversed(self._unacknowledged.values()))
        self._unacknowledged.clear()
        scheme, user = self.node.scheme, self._address.username
        longest = max(LARGEST_PAYLOAD, scheme.public_key_bytes, scheme.ciphertext_bytes)
        largest_packet = longest + READING_OVERHEAD + 1024
        try:
            self._stream = PacketStream(self._host, self._port, self._tls, largest_packet)
        except OSError as error:
            self._warn("cannot reach the broker %s: %s", self._host, error)
        else:
            self._stream.unsent += mqtt5.ConnectPacket(
                self._client_id,
                username=unquote(user) if user else None,
                password=self._password.encode() if user and self._password else None,
                keep_alive=_KEEP_ALIVE_SECONDS,
                session_expiry_interval=_SESSION_SECONDS,
                receive_max=_RECEIVE_MAXIMUM,
                max_packet_size=largest_packet,
            ).write()
            self._give_up_at = clock() + _KEEP_ALIVE_SECONDS
        self._connect_at = self._next_attempt()
        return None

    def _hang_up(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream, self.is_up = None, False
        self._subscribe_at = self._ping_at = self._give_up_at = NEVER

    def _tend(self, stream: PacketStream, now: float) -> None:
        if now >= self._give_up_at:
            raise LinkError("it does not answer")
        if now >= self._ping_at:
            stream.unsent += mqtt5.PingReqPacket().write()
            self._ping_at = now + self._keep_alive
            self._give_up_at = min(self._give_up_at, now + self._keep_alive)
        if now >= self._subscribe_at:
            sensors, is_gateway = self.node.fleet.sensors, self.node.is_gateway
            which = sensors[0].id.hex() if len(sensors) == 1 and not is_gateway else "+"
            topic = f"{self._prefix}/{which}/{'up' if is_gateway else 'down'}"
            wanted = mqtt5.TopicFilter(topic, max_qos=self._qos)
            stream.unsent += mqtt5.SubscribePacket(_SUBSCRIPTION_ID, [wanted]).write()
            self._subscribe_at = now + _LONGEST_PAUSE  # Unless it is answered.

    def _exchange(self, stream: PacketStream, seconds: float) -> None:
        """A broker's window may be as small as 20, so one batch takes many round trips."""
        messages: list[tuple[bytes, bytes]] = []
        try:
            self._write(stream)
            if not self._has_work:
                stream.wait(
                    min(seconds, _BATCH_SECONDS) if self.node.kem_work.is_waiting else seconds
                )
            end = clock() + min(seconds, _BATCH_SECONDS)
            while self._read(stream, messages) and not stream.has_more and clock() < end:
                self._write(stream)
                time.sleep(_GATHER_SECONDS)
                if self._unacknowledged:
                    stream.wait(max(end - clock(), 0))
        finally:
            if messages:
                self.node.receive_many(messages, clock())

    def _read(self, stream: PacketStream, messages: list[tuple[bytes, bytes]]) -> bool:
        """Says whether there was any packet."""
        packet = None
        for packet in stream.read():
            self._give_up_at = NEVER
            match packet:
                case mqtt5.PublishPacket():
                    named = _SENSOR.fullmatch(packet.topic)
                    messages.append((bytes.fromhex(named[1]) if named else b"", packet.payload))
                    if packet.packet_id:
                        stream.unsent += mqtt5.PubAckPacket(packet.packet_id).write()
                case mqtt5.PubAckPacket():
                    self._on_published(packet)
                case mqtt5.ConnAckPacket():
                    self._on_connected(packet)
                case mqtt5.SubAckPacket():
                    self._on_subscribed(packet.reason_codes[0])
                case mqtt5.DisconnectPacket():
                    self._on_disconnected(packet.reason_code)
        return packet is not None

    def _work(self, timers: int, with_kem: bool) -> bool:
        """Says whether more is waiting."""
        if not self.is_up or self.congested:
            return False
        if not with_kem:
            self.node.work_without_kem(clock(), timers)
            return False
        try:
            return self.node.work(clock(), timers)
        except (RuntimeError, MemoryError) as error:
            self.node.counts["KEM failures"] += 1
            self._warn("the KEM failed, and will be tried again: %s", error)
            self._kem_at = clock() + 2
            return False

    def _write(self, stream: PacketStream) -> None:
        outbox, qos = self.node.outbox, self._qos
        direction = "down" if self.node.is_gateway else "up"
        has_pubacks = qos == mqtt5.QoS.AT_LEAST_ONCE
        # With no PUBACKs, only a full socket holds us back.
        room = self._window - len(self._unacknowledged) if has_pubacks or not stream.unsent else 0
        for _ in range(min(room, len(outbox)) if self.is_up else 0):
            sensor, message = entry = outbox.popleft()
            if len(message) > self._largest_message:  # The broker would hang up.
                self.node.counts["too long for the broker"] += 1
                text = "cannot send a message of %d bytes, as the broker takes at most %d"
                self._warn(text, len(message), self._largest_message, sensor=sensor)
                continue
            packet_id = None
            if has_pubacks:
                packet_id = next(id for id in self._packet_ids if id not in self._unacknowledged)
                self._unacknowledged[packet_id] = entry
            topic = f"{self._prefix}/{sensor.hex()}/{direction}"
            stream.unsent += mqtt5.PublishPacket(
                topic, message, qos=qos, packet_id=packet_id
            ).write()
        stream.flush()
        self._has_work |= bool(self.is_up and outbox and not (has_pubacks or stream.unsent))

    def _limit_messages(self, largest: int) -> None:
        self._largest_message = largest
        self.node.sender.largest_payload = min(max(largest - READING_OVERHEAD, 0), LARGEST_PAYLOAD)

    def _on_connected(self, limits: mqtt5.ConnAckPacket) -> None:
        if limits.reason_code.value >= _FAILURE:
            raise LinkError(f"it refuses the connection: {_in_words(limits.reason_code)}")
        self._window = min(limits.receive_max, _MOST_UNACKNOWLEDGED)
        self._qos = limits.max_qos if limits.max_qos.value == 0 else mqtt5.QoS.AT_LEAST_ONCE
        announced = (limits.max_packet_size or _LARGEST_PACKET) - _PUBLISH_OVERHEAD
        self._limit_messages(min(announced, self._longest_possible))
        self._keep_alive = limits.server_keep_alive or _KEEP_ALIVE_SECONDS
        self._subscribe_at, self._ping_at = clock(), clock() + self._keep_alive

    def _on_subscribed(self, reason: mqtt5.SubAckReasonCode) -> None:
        if reason.value >= _FAILURE:
            text = "the broker refuses the subscription, which will be tried again: %s"
            self._warn(text, _in_words(reason))
            self._subscribe_at = self._next_attempt()
        else:
            log.info("connected to the broker")
            self.is_up, self._pause, self._subscribe_at = True, 1.0, NEVER
            self.node.counts["connections"] += 1
            self.node.sender.start_over()

    def _on_disconnected(self, reason: mqtt5.DisconnectReasonCode) -> None:
        if reason.name in ("PACKET_TOO_LARGE", "PROTOCOL_ERROR") and self._unacknowledged:
            # Mosquitto's message_size_limit is not announced. PUBACKs come in order, so the
            # message at fault is the first without one.
            _, message = next(iter(self._unacknowledged.values()))
            if message[1] in RECORD_SIZES and len(message) > self._longest_taken:
                self._longest_possible = len(message) - 1
        raise LinkError(_in_words(reason))

    def _on_published(self, answer: mqtt5.PubAckPacket) -> None:
        sensor, message = self._unacknowledged.pop(answer.packet_id, (b"", b""))
        if answer.reason_code.value >= _FAILURE:
            self.node.counts["refused by the broker"] += 1
            text = "the broker refuses a message: %s"
            self._warn(text, _in_words(answer.reason_code), sensor=sensor)
        else:
            self._longest_taken = max(self._longest_taken, len(message))
