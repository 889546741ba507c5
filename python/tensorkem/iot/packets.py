"""A TCP or TLS connection that carries MQTT packets, many to a system call, and never blocks."""

import re
import select
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress

import mqtt5

_CONNECT_SECONDS = 5
_READ_BYTES = 1 << 16
_MOST_READ_BYTES = 1 << 20  # In one call.
# Mosquitto's answer to a message over its message_size_limit has a code that no PUBACK may have.
_PUBACK_TOO_LARGE = re.compile(rb"\x40...\x95", re.DOTALL)
_TOO_LARGE = mqtt5.DisconnectReasonCode.PACKET_TOO_LARGE
_LATER = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class LinkError(Exception):
    """The stream is of no more use. In the text, "it" is the broker."""


class PacketStream:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, largest: int) -> None:
        """`largest` is the Maximum Packet Size that the broker will be told."""
        self._socket = socket.create_connection((host, port), _CONNECT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=host)
        self._socket.setblocking(False)
        self._largest, self._unread = largest, b""
        self.unsent = bytearray()
        """Add packets here, and then `flush`."""
        self.has_more = False
        """Whether the last `read` left some in the socket."""

    def wait(self, seconds: float) -> None:
        """For something to read, or for room to write."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN | select.POLLOUT * bool(self.unsent))
        poll.poll(1000 * seconds)

    def flush(self) -> None:
        """A failure is left for `read` to find, behind any packet that explains it."""
        with suppress(OSError):
            while self.unsent:
                del self.unsent[: self._socket.send(self.unsent)]

    def read(self) -> Iterator[mqtt5.Packet]:
        """What came before a failure is given first, since it may say why."""
        data, failure = self._receive()
        rest = memoryview(data)
        while rest:
            try:
                packet, size = mqtt5.read(rest)
            except IndexError:
                break
            except ValueError as error:
                if _PUBACK_TOO_LARGE.match(rest):
                    yield mqtt5.DisconnectPacket(reason_code=_TOO_LARGE)
                raise LinkError(f"it does not speak MQTT 5: {error}") from None
            rest = rest[size:]
            yield packet
        if len(rest) > self._largest:
            raise LinkError("it sent a packet that is too long")
        if failure:
            raise LinkError(failure)
        self._unread = bytes(rest)

    def close(self) -> None:
        self._socket.close()

    def _receive(self) -> tuple[bytes, str]:
        pieces, size, failure = [self._unread], 0, ""
        try:
            while size < _MOST_READ_BYTES:
                if not (piece := self._socket.recv(_READ_BYTES)):
                    raise ConnectionError("it has closed the connection")
                pieces.append(piece)
                size += len(piece)
        except _LATER:
            # A broker that uses Nagle's algorithm sends no more until TCP has acknowledged this.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)
        except OSError as error:
            failure = str(error)
        self.has_more = size >= _MOST_READ_BYTES
        return b"".join(pieces), failure
