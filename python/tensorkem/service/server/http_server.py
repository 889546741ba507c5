"""uvicorn, set up to carry the HTTP front."""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .core import Core
from .http_front import make_app
from .puf import Authenticator
from .telemetry import log

_LARGEST_HEAD = 64 << 10


class _Protocol(HttpToolsProtocol):
    """uvicorn's own would wait for anyone's headers, however long they grew or took."""

    head_seconds: float
    _head_bytes: int | None = None  # None while a body is being read, or nothing.
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_timer()
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > _LARGEST_HEAD and not self.transport.is_closing():
            self.send_400_response("The headers are too long.")
        elif self._head_bytes is not None:
            self._start_timer()

    def _start_timer(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(self.head_seconds, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The worker has its own handlers, which drain both fronts."""
        yield


def http_server(core: Core, puf: Authenticator) -> uvicorn.Server:
    settings = core.settings

    class Protocol(_Protocol):
        head_seconds = settings.request_seconds

    config = uvicorn.Config(
        make_app(core, puf),
        interface="asgi3",
        http=Protocol,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=60,
        timeout_graceful_shutdown=round(settings.drain_seconds),
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=settings.tls_client_ca,
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
    )
    config.load()
    if config.ssl:
        config.ssl.minimum_version = ssl.TLSVersion.TLSv1_3
        if ssl.OPENSSL_VERSION_INFO < (3, 5):
            log.warning(
                "HTTP offers no post-quantum key exchange, since this Python has %s: "
                "use gRPC, a Python with OpenSSL 3.5, or a proxy",
                ssl.OPENSSL_VERSION,
            )
    return _Server(config)
