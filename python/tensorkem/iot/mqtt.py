"""Carries a node's messages through an MQTT 5 broker."""

import logging
import re
import select
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from .node import Node
from .policy import NEVER
from .wire import DATA_OVERHEAD, LARGEST_PAYLOAD

log = logging.getLogger("tensorkem.iot")
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MOST_UNACKNOWLEDGED = 500
_MOST_WAITING = 20_000  # Beyond it, no new work starts.
_MOST_READS = 1000  # In one step.
# More handshakes at a time than the link carries would only be repeated before their replies came.
_TIMERS_WHEN_IDLE, _TIMERS_WHEN_BUSY = 100, 1
_LONGEST_PAUSE = 15.0  # Between attempts to connect.
_SENSOR = re.compile(r"tk/1/[0-9a-f]{32}/([0-9a-f]{32})/(?:up|down)")


def clock() -> float:
    """Counts through a suspend, so that keys expire on time."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@contextmanager
def _corked(link: Any) -> Iterator[None]:
    """A step's packets leave together, and at once, instead of waking the broker one by one."""

    def cork(on: bool) -> None:
        with suppress(OSError):  # The step may have closed the socket.
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, on)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    cork(True)
    try:
        yield
    finally:
        cork(False)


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
        if tls and address.scheme != "mqtts":
            raise ValueError("broker: certificates need an mqtts:// address")
        self.node, self._host = node, address.hostname
        self.is_up = False
        """Whether the broker has accepted the connection and the subscription."""
        self._prefix = f"tk/1/{node.fleet.gateway.hex()}"
        self._window = self._unacknowledged = self._packets = 0
        self._connect_at = self._work_at = 0.0
        self._pause = 1.0
        self._has_work = True

        client = self._client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_message = self._on_message
        client.max_inflight_messages_set(0)  # The window is ours, and follows the broker's.
        if address.username:
            client.username_pw_set(unquote(address.username), password)
        if address.scheme == "mqtts":
            client.tls_set_context(tls or ssl.create_default_context())
        limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        longest = max(LARGEST_PAYLOAD, node.scheme.public_key_bytes, node.scheme.ciphertext_bytes)
        limits.MaximumPacketSize = longest + DATA_OVERHEAD + 1024
        client.connect_async(
            address.hostname, address.port or _PORTS[address.scheme], properties=limits
        )

    def step(self, seconds: float = 0.05) -> None:
        """Waits up to `seconds` for messages, then lets the node work, and sends what it has."""
        if (link := self._client.socket()) is None:
            return self._connect(seconds)
        if not (self._has_work or self._can_send):
            select.select([link], [link] * self._client.want_write(), [], seconds)
        with _corked(link):
            packets = self._read()
            self._has_work = packets >= _MOST_READS
            if self.is_up and not self.congested and clock() >= self._work_at:
                self._work(is_busy=max(packets, len(self.node.outbox)) >= self._window)
            self._write()
        return None

    @property
    def congested(self) -> bool:
        """Whether the application should hold its payloads back."""
        return len(self.node.outbox) >= _MOST_WAITING

    def close(self, seconds: float = 5) -> None:
        """Gives the broker that long to take what is still to be sent."""
        deadline = clock() + seconds
        self._work_at = NEVER
        while (self.node.outbox or self._unacknowledged) and self.is_up and clock() < deadline:
            self.step()
        if unsent := len(self.node.outbox) + self._unacknowledged:
            log.warning("the broker has not taken the last %d messages", unsent)
        self._client.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _can_send(self) -> bool:
        return self.is_up and bool(self.node.outbox) and self._unacknowledged < self._window

    def _connect(self, seconds: float) -> None:
        if clock() < self._connect_at:
            return time.sleep(seconds)
        try:
            self._client.reconnect()
        except OSError as error:
            log.warning("cannot reach the broker %s: %s", self._host, error)
        self._connect_at, self._pause = clock() + self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return None

    def _read(self) -> int:
        """Counts the messages and acknowledgements that it has read."""
        self._packets, before = 0, -1
        while before < self._packets < _MOST_READS:
            before = self._packets
            self._client.loop_read()
        return self._packets

    def _work(self, is_busy: bool) -> None:
        try:
            more = self.node.work(clock(), _TIMERS_WHEN_BUSY if is_busy else _TIMERS_WHEN_IDLE)
            self._has_work |= more and not is_busy
        except (RuntimeError, MemoryError) as error:
            log.warning("the KEM failed, and will be tried again: %s", error)
            self._work_at = clock() + 2

    def _write(self) -> None:
        direction = "down" if self.node.is_gateway else "up"
        while self._can_send:
            sensor, message = self.node.outbox.popleft()
            self._unacknowledged += 1
            self._client.publish(f"{self._prefix}/{sensor.hex()}/{direction}", message, qos=1)
        self._client.loop_write()
        self._client.loop_misc()

    def _on_connect(self, client: paho.Client, *arguments: Any) -> None:
        reason, limits = arguments[2:]
        if reason.is_failure:
            return log.warning("the broker refuses the connection: %s", reason)
        self._window = min(getattr(limits, "ReceiveMaximum", 65_535), _MOST_UNACKNOWLEDGED)
        sensors, is_gateway = self.node.fleet.sensors, self.node.is_gateway
        which = sensors[0].id.hex() if len(sensors) == 1 and not is_gateway else "+"
        client.subscribe(f"{self._prefix}/{which}/{'up' if is_gateway else 'down'}", qos=1)
        return None

    def _on_subscribe(self, *arguments: Any) -> None:
        if (reason := arguments[3][0]).is_failure:
            log.warning("the broker refuses the subscription: %s", reason)
        else:
            log.info("connected to the broker")
            self.is_up, self._pause = True, 1.0

    def _on_disconnect(self, *arguments: Any) -> None:
        self.is_up = False
        if (reason := arguments[3]).is_failure:
            log.warning("lost the broker: %s", reason)

    def _on_publish(self, *arguments: Any) -> None:
        self._packets += 1
        self._unacknowledged -= 1
        if (reason := arguments[3]).is_failure:
            if not self.node.counts["refused by the broker"]:
                log.warning("the broker refuses a message: %s", reason)
            self.node.counts["refused by the broker"] += 1

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        self._packets += 1
        named = _SENSOR.fullmatch(message.topic)
        sensor = bytes.fromhex(named[1]) if named else b""
        self.node.receive(sensor, bytes(message.payload), clock())
