"""One process of the server, from its known answers to its last request."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import uvloop

from ..heap import keep_freed_memory
from ..settings import Settings
from .core import Core
from .grpc_front import GrpcFront
from .http_server import http_server
from .puf import Authenticator
from .telemetry import log, log_as_json

_NOTICE_SECONDS = 1  # For balancers to see that it is not ready, and for gRPC to hand calls over.
# Above what requests in progress hold, or the collector keeps walking them.
_YOUNG_OBJECTS = 20_000


async def _serve(
    core: Core, listener: socket.socket, started: Callable[[], None], parent: int | None
) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        loop.add_signal_handler(number, stop.set)
    if parent is not None:
        loop.add_reader(parent, stop.set)
    puf = Authenticator(core)
    http, grpc = http_server(core, puf), GrpcFront(core, puf)
    await grpc.server.start()
    await grpc.set_ready(True)
    serving = asyncio.create_task(http.serve([listener]))
    while not (http.started or serving.done()):
        await asyncio.sleep(0.01)
    gc.freeze()  # Or full collections would walk all of the imported libraries, in mid-request.
    gc.set_threshold(_YOUNG_OBJECTS)
    log.info("ready on %s", " and ".join(core.engine.places()))
    started()
    while not (stop.is_set() or serving.done()):
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 1)
        await core.tidy()
        puf.drop_lapsed()
        await grpc.set_ready(not core.problem)

    log.info("draining")
    if parent is not None:
        loop.remove_reader(parent)
    core.draining = True
    await grpc.set_ready(False)
    await asyncio.sleep(min(_NOTICE_SECONDS, core.settings.drain_seconds))
    http.should_exit = True
    await asyncio.gather(serving, grpc.drain(core.settings.drain_seconds))
    await core.tidy()


def run_worker(
    settings: Settings,
    listener: socket.socket,
    started: Callable[[], None],
    parent: int | None = None,
) -> None:
    """Serves until SIGTERM, or until the descriptor `parent` becomes readable."""
    log_as_json()
    keep_freed_memory()
    uvloop.run(_serve(Core(settings), listener, started, parent))
