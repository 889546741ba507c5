"""The benchmark's connections to the service, and the means to open them to a chosen worker."""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np
import psutil
from numpy.typing import NDArray

from .. import keys
from ..service.client import AsyncClient, Batch, Code, Messages, ServiceError
from ..service.messages import Packed
from ..service.model import split_address

KEY = "bench"
_HEAD_BYTES = 4096
_PIECE_BYTES = 128 << 10
_MOST_DIALS = 1000
_CLOSED = "the server closed a connection"

Rows = NDArray[np.uint8]
C = TypeVar("C", AsyncClient, "HttpConnection")


class Target(NamedTuple):
    """A server that stores `secret_key` under the name `KEY`."""

    http: str
    grpc: str
    token: str
    ca: Path
    secret_key: keys.Key
    public_key: keys.Key
    more_keys: Sequence[bytes] = ()
    """The public keys of `KEY`-0, `KEY`-1 and so on."""
    seeds: Rows | None = None
    """The private keys of the registered ids, in the order of `device_ids`."""


def device_ids(numbers: Iterable[int]) -> list[str]:
    return [f"device-{number:07}" for number in numbers]


class Sender(Protocol):
    """Makes one request at a time."""

    async def encapsulate(self, name: str, count: int, /) -> Batch: ...
    async def decapsulate(self, name: str, ciphertexts: Rows, /) -> Batch: ...
    async def seal_to_ids(self, ids: list[str], message: bytes, scheme: str, /) -> Messages: ...
    async def open_sealed(self, name: str, sealed: Rows, /) -> Messages: ...


async def open_grpc(target: Target) -> AsyncClient:
    """The product's own client, without its retries."""
    client = AsyncClient(target.grpc, target.token, ca=target.ca, attempts=1)
    await client.get_key(KEY)
    return client


class HttpConnection(asyncio.BufferedProtocol):
    """One request at a time, read in place. A general client would cost more than the server."""

    _transport: asyncio.Transport
    _reply: asyncio.Future[tuple[int, Rows]] | None = None
    _head: bytes
    _buffer: Rows
    _filled: int

    def __init__(self, target: Target) -> None:
        self._scheme = target.secret_key.scheme
        self._headers = (
            f"Host: {target.http}\r\nAuthorization: Bearer {target.token}\r\n"
            "Content-Type: application/octet-stream\r\n"
        )
        self._writable = asyncio.Event()
        self._writable.set()
        self._expect_head()

    @classmethod
    async def open(cls, target: Target) -> Self:
        _, opened = await asyncio.get_running_loop().create_connection(
            lambda: cls(target),
            *split_address(target.http),
            ssl=ssl.create_default_context(cafile=target.ca),
        )
        return opened

    async def encapsulate(self, name: str, count: int) -> Batch:
        body = await self._post(f"keys/{name}/encapsulate?count={count}", memoryview(b""))
        split = count * (1 + self._scheme.ciphertext_bytes)
        rows = body[count:split].reshape(count, -1), body[split:].reshape(count, -1)
        return Batch(self._scheme.name, 1, body[:count], *rows)

    async def decapsulate(self, name: str, ciphertexts: Rows) -> Batch:
        body = await self._post(f"keys/{name}/decapsulate", ciphertexts.data.cast("B"))
        count = len(ciphertexts)
        secrets = body[count:].reshape(count, -1)
        return Batch(self._scheme.name, 1, body[:count], shared_secrets=secrets)

    async def seal_to_ids(self, ids: list[str], message: bytes, scheme: str) -> Messages:
        path = f"seal?to=ids&scheme={scheme}&message_bytes={len(message)}"
        body = await self._post(path, memoryview(message + "\n".join(ids).encode()))
        return self._messages("sealed", body, len(ids))

    async def open_sealed(self, name: str, sealed: Rows) -> Messages:
        body = await self._post(f"keys/{name}/open?count={len(sealed)}", sealed.data.cast("B"))
        return self._messages("messages", body, len(sealed))

    async def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, _: Exception | None) -> None:
        self._writable.set()
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError(_CLOSED))

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def get_buffer(self, _: int) -> memoryview:
        return self._buffer.data[self._filled :]

    def buffer_updated(self, size: int) -> None:
        self._filled += size
        if not self._head:
            start = self._buffer[: self._filled].tobytes()
            head, complete, rest = start.partition(b"\r\n\r\n")
            if not (complete and (length := re.search(rb"(?i)\ncontent-length: *(\d+)", head))):
                return
            self._head, self._filled = head, len(rest)
            self._buffer = np.empty(int(length[1]), np.uint8)
            self._buffer.data[: len(rest)] = rest
        if self._reply and self._filled == len(self._buffer):
            self._reply.set_result((int(self._head.split(None, 2)[1]), self._buffer))
            self._expect_head()  # At once: a transport that is given no room closes.

    def _messages(self, kind: Literal["sealed", "messages"], body: Rows, count: int) -> Messages:
        packed = Packed.of(body[count:], np.full(count, len(body) // count - 1))
        return Messages(kind, self._scheme.name, 1, body[:count], packed)

    def _expect_head(self) -> None:
        self._head, self._buffer, self._filled = b"", np.empty(_HEAD_BYTES, np.uint8), 0

    async def _post(self, path: str, body: memoryview) -> Rows:
        head = f"POST /v1/{path} HTTP/1.1\r\n{self._headers}"
        head += f"Content-Length: {len(body)}\r\n\r\n"
        if self._transport.is_closing():
            raise ConnectionError(_CLOSED)
        self._reply = asyncio.get_running_loop().create_future()
        self._transport.write(head.encode() + body[:_HEAD_BYTES])
        for start in range(_HEAD_BYTES, len(body), _PIECE_BYTES):
            await self._writable.wait()
            self._transport.write(body[start : start + _PIECE_BYTES])
        status, reply = await self._reply
        if status != 200:
            code = next((code for code in Code if code.http_status == status), Code.INTERNAL)
            raise ServiceError(code, f"the server answered {status}: {reply.tobytes().decode()}")
        return reply


async def open_to(worker: int, dial: Callable[[], Awaitable[C]], count: int) -> list[C]:
    """The system deals connections to the workers by a hash, so this dials until it hits."""

    def links(process: psutil.Process) -> list[tuple[int, int]]:
        found = process.net_connections("tcp")
        return [(c.laddr.port, c.raddr.port) for c in found if c.status == psutil.CONN_ESTABLISHED]

    kept: list[C] = []
    seen: set[tuple[int, int]] = set()
    for _ in range(_MOST_DIALS * count):
        connection = await dial()
        earlier, seen = seen, set(links(psutil.Process()))
        if (seen - earlier) & {link[::-1] for link in links(psutil.Process(worker))}:
            kept.append(connection)
        else:
            await connection.close()
        if len(kept) == count:
            return kept
    raise RuntimeError("no connection reaches one of the workers")
