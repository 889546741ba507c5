"""One process of the server, from its known answers to its last request."""

import asyncio
import gc
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

import uvloop

from ..._heap import keep_freed_memory
from ..settings import Settings
from .certificates import Certificates
from .core import Core
from .grpc_front import GrpcFront
from .http_front import HttpFront
from .http_server import HttpServer
from .pages import make_pages
from .routes import routes
from .telemetry import log, log_as_json
from .upkeep import Upkeep

_NOTICE_SECONDS = 1  # For balancers to see that it is not ready, and for gRPC to hand calls over.
_LAST_ROUND_SECONDS = 2
# Above what requests in progress hold, or the collector keeps walking them.
_YOUNG_OBJECTS = 20_000
# The event loop waits this long for the GIL after each system call, while a thread parses.
_SWITCH_SECONDS = 0.001


class _Worker:
    """Make it in the event loop that will run it."""

    def __init__(self, core: Core) -> None:
        self._core, served = core, routes(core)
        self._certificates = certificates = Certificates.of(core.settings)
        self._upkeep = Upkeep(core, certificates)
        front = HttpFront(core, served, make_pages(self._upkeep, served))
        self._http = HttpServer(front, core, certificates)
        self._grpc = GrpcFront(core, served, certificates)

    async def serve(
        self, listener: socket.socket, started: Callable[[], None], parent: int | None
    ) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, stop.set)
        if self._certificates:
            loop.add_signal_handler(signal.SIGHUP, self._certificates.reload)
        if parent is not None:
            loop.add_reader(parent, stop.set)
        rounds = self._core.connections.watch(), self._keep_time(), self._keep_tidy()
        background = list(map(asyncio.create_task, rounds))
        await self._grpc.server.start()
        serving = asyncio.create_task(self._http.serve_on(listener))
        while not (self._http.started or serving.done()):
            await asyncio.sleep(0.01)
        gc.freeze()  # Or full collections would walk all of the imported libraries, in mid-request.
        gc.set_threshold(_YOUNG_OBJECTS)
        log.info("ready on %s", " and ".join(self._core.engine.places()))
        started()
        ends = [asyncio.create_task(stop.wait()), serving, *background]
        ended, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        if parent is not None:
            loop.remove_reader(parent)
        await self._drain(serving)
        for task in ended:
            task.result()

    async def _keep_time(self) -> None:
        """Apart from tidying, which a database can block."""
        while True:
            if self._certificates:
                self._certificates.reload_if_changed()
            self._grpc.public.set_ready(not self._upkeep.problem)
            self._http.end_overdue_connections()
            self._upkeep.publish_queue()
            await asyncio.sleep(0.5)

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._upkeep.tidy()

    async def _drain(self, serving: asyncio.Task[None]) -> None:
        log.info("draining")
        seconds = self._core.settings.drain_seconds
        self._upkeep.draining = True
        self._grpc.public.set_ready(False)
        await asyncio.sleep(min(_NOTICE_SECONDS, seconds))
        self._http.should_exit = True
        await asyncio.gather(serving, self._grpc.drain(seconds))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._upkeep.tidy(), _LAST_ROUND_SECONDS)


def run_worker(
    settings: Settings,
    listener: socket.socket,
    started: Callable[[], None],
    parent: int | None = None,
) -> None:
    """Serves until SIGTERM, or until the descriptor `parent` becomes readable."""

    async def serve() -> None:
        await _Worker(core).serve(listener, started, parent)

    log_as_json()
    keep_freed_memory()
    sys.setswitchinterval(_SWITCH_SECONDS)
    core = Core(settings)
    uvloop.run(serve())
    if core.is_querying:  # Python would wait for that thread, perhaps for ever.
        log.warning("stopping without the database's answer")
        os._exit(os.EX_OK)
