"""Claims the ports, and runs the workers that share them."""

import multiprocessing
import os
import shlex
import socket
import ssl
import tempfile
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection, wait

from ..model import split_address
from ..settings import Settings
from .worker import run_worker


def _bound(address: str, shared: bool) -> socket.socket:
    host, port = split_address(address)
    try:
        family, kind, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with ExitStack() as undo:
            bound = undo.enter_context(socket.socket(family, kind))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
            bound.bind(where)
            undo.pop_all()
    except OSError as error:
        raise OSError(error.errno, error.strerror, address) from None
    return bound


def _claim(address: str, stack: ExitStack) -> str:
    """Resolves port 0. Workers share a port, so first make sure that no other server has it."""
    with _bound(address, shared=False) as probe:
        address = f"{address.rpartition(':')[0]}:{probe.getsockname()[1]}"
    stack.enter_context(_bound(address, shared=True))
    return address


def _check_certificate(settings: Settings) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        if settings.tls_certificate:
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
    except ssl.SSLError as error:
        raise ValueError(
            f"the TLS files are not PEM, are encrypted, or do not match: {error}"
        ) from None


def _announce(settings: Settings, where: list[str]) -> None:
    http = f"http{'s' * bool(settings.tls_key)}://{settings.http}"
    command = shlex.join(["tensorkem", "admin", "token", "create", *where, "--tenant", "NAME"])
    print(f"HTTP: {http}\ngRPC: {settings.grpc}\nFor a token, run: {command}", flush=True)


def _child(settings: Settings, parent: Connection) -> None:
    try:
        started = partial(parent.send, None)
        run_worker(settings, _bound(settings.http, shared=True), started, parent.fileno())
    except (OSError, RuntimeError, ValueError, MemoryError) as error:
        parent.send(str(error))


def _supervise(settings: Settings, where: list[str], stack: ExitStack) -> None:
    """If one worker ends, all do: restarting is the init system's job."""
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
    context, pipes = multiprocessing.get_context("spawn"), []
    joins = stack.enter_context(ExitStack())
    for _ in range(settings.workers):
        ours, theirs = context.Pipe()
        (process := context.Process(target=_child, args=(settings, theirs))).start()
        theirs.close()
        joins.callback(process.join)
        pipes.append(stack.enter_context(ours))  # Closing it tells the worker to drain.
    try:
        for pipe in pipes:
            if problem := pipe.recv():
                raise RuntimeError(problem)
        _announce(settings, where)
        wait(pipes)
    except EOFError:
        pass
    except (SystemExit, KeyboardInterrupt):
        return
    raise RuntimeError("a worker has died")


def serve(settings: Settings, where: list[str]) -> None:
    """`where` are the options that `tensorkem admin` needs to find this server's data."""
    _check_certificate(settings)
    with ExitStack() as stack:
        addresses = {name: _claim(getattr(settings, name), stack) for name in ("http", "grpc")}
        if addresses["http"] == addresses["grpc"]:
            raise ValueError("http and grpc need different ports")
        settings = settings.model_copy(update=addresses)
        if settings.workers > 1:
            _supervise(settings, where, stack)
        else:
            listener = _bound(settings.http, shared=True)
            run_worker(settings, listener, partial(_announce, settings, where))
