"""One client process of the service's benchmark. It loads one worker, and checks the replies."""

import asyncio
import gc
import itertools
import random
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple, TypeAlias

import numpy as np
import uvloop

from .. import KEM, hpke
from .._heap import keep_freed_memory
from ..bench.timing import WrongResultError
from ..bench.workload import Operation
from ..service.client import Code, ServiceError
from .service_connections import KEY, HttpConnection, Sender, Target, device_ids, open_grpc, open_to

CONNECTIONS = 3
"""To its own worker. HTTP needs one for each request in flight, and the rest go anywhere."""
_CHECKED_SENDERS = 32
_MESSAGE = bytes(range(32))
_Check: TypeAlias = Callable[[], bool]
"""Of what is too costly to check in every reply."""


class Transport(StrEnum):
    HTTP = "http"
    GRPC = "grpc"
    GRPC_STREAM = "grpc stream"


class Hpke(StrEnum):
    SEAL = "seal"
    OPEN = "open"


class Load(NamedTuple):
    transport: Transport
    operation: Operation | Hpke
    batch: int
    in_flight: int
    requests_per_second: float = 0
    """If given, requests follow this schedule, and may be refused. Else each follows a reply."""
    keys: int = 1
    """Decapsulations go to so many keys, and sealing to so many ids, in a random order."""


@dataclass
class Tally:
    """The times are of the requests that ended within the window."""

    durations: list[float] = field(default_factory=list)
    refusals: list[float] = field(default_factory=list)
    window_seconds: float = 0
    processor_seconds: float = 0


def _require(is_right: bool, load: Load) -> None:
    if not is_right:
        raise WrongResultError(f"the service gave a wrong result for {load.operation}")


class _KemRequests:
    def __init__(self, target: Target, load: Load) -> None:
        self._kem = KEM(target.secret_key.scheme, "cpu", threads=1)
        self._secret_key, self._load = target.secret_key, load
        more = enumerate(target.more_keys[: load.keys - 1])
        stored = {KEY: target.public_key} | {f"{KEY}-{i}": key for i, key in more}
        cases = [(name, *self._kem.encaps(key, load.batch)) for name, key in stored.items()]
        self._cases = itertools.cycle(random.sample(cases, len(cases)))
        self.in_a_round = len(cases)

    async def make(self, sender: Sender) -> _Check | None:
        if self._load.operation is Operation.DECAPS:
            name, ciphertexts, secrets = next(self._cases)
            batch = await sender.decapsulate(name, ciphertexts)
            _require(batch.shared_secrets.tobytes() == secrets.tobytes(), self._load)
            _require(batch.statuses.tobytes() == bytes(self._load.batch), self._load)
            return None
        batch = await sender.encapsulate(KEY, self._load.batch)
        _require(batch.statuses.tobytes() == bytes(self._load.batch), self._load)
        opened = partial(self._kem.decaps, self._secret_key, batch.ciphertexts)
        return lambda: np.array_equal(opened(), batch.shared_secrets)


class _HpkeRequests:
    def __init__(self, target: Target, load: Load) -> None:
        assert target.seeds is not None
        self._suite = hpke.Suite(target.secret_key.scheme, device="cpu", threads=1)
        self._seeds, self._load = target.seeds, load
        self._sealed = self._suite.seal(target.public_key, _MESSAGE, load.batch)
        self.in_a_round = -(-load.keys // load.batch)
        order = np.resize(
            np.random.default_rng().permutation(load.keys), (self.in_a_round, load.batch)
        )
        self._cases = itertools.cycle([(row, device_ids(row.tolist())) for row in order])

    async def make(self, sender: Sender) -> _Check | None:
        count, suite = self._load.batch, self._suite
        if self._load.operation is Hpke.OPEN:
            opened = await sender.open_sealed(KEY, self._sealed)
            _require(opened.packed.data.tobytes() == _MESSAGE * count, self._load)
            _require(opened.statuses.tobytes() == bytes(count), self._load)
            return None
        numbers, ids = next(self._cases)
        made = await sender.seal_to_ids(ids, _MESSAGE, suite.kem.name)
        _require(made.statuses.tobytes() == bytes(count), self._load)
        return lambda: suite.open(self._seeds[numbers], list(made)) == [_MESSAGE] * count


class _Run:
    """Every status, secret and message is checked, and what each sender last had made."""

    def __init__(self, target: Target, load: Load) -> None:
        kind = _HpkeRequests if isinstance(load.operation, Hpke) else _KemRequests
        requests: _HpkeRequests | _KemRequests = kind(target, load)
        self._request, self._in_a_round = requests.make, requests.in_a_round
        self._load, self._tally = load, Tally()

    async def open(self, senders: Sequence[Sender]) -> None:
        """A stream starts with its first request, and a key is prepared with its first."""
        for _ in range(self._in_a_round if self._load.keys > 1 else 0):
            await self._request(senders[0])
        if self._load.transport is Transport.GRPC_STREAM:
            await asyncio.gather(*map(self._request, senders))

    async def tally(self, senders: Sequence[Sender], start: float, end: float) -> Tally:
        rate = self._load.requests_per_second
        self._turns = itertools.count(time.monotonic(), 1 / rate) if rate else None
        before = time.process_time()
        lasts = await asyncio.gather(*(self._drive(sender, start, end) for sender in senders))
        self._tally.processor_seconds = time.process_time() - before
        _require(all(check() for check in lasts[:_CHECKED_SENDERS] if check), self._load)
        return self._tally

    async def _drive(self, sender: Sender, start: float, end: float) -> _Check | None:
        last, now = None, time.monotonic()
        while now < end or not self._tally.durations:  # The window stretches to hold one.
            if self._turns:
                await asyncio.sleep(min(next(self._turns), end) - now)
            began, kept = time.monotonic(), self._tally.durations
            try:
                last = await self._request(sender)
            except ServiceError as error:
                if not (self._turns and error.code is Code.RESOURCE_EXHAUSTED):
                    raise
                kept = self._tally.refusals
            if start <= (now := time.monotonic()) and (now < end or not self._tally.durations):
                kept.append(now - began)
                self._tally.window_seconds = max(now, end) - start
        return last


async def _obey(parent: Connection, target: Target, worker: int) -> None:
    web = await open_to(worker, partial(HttpConnection.open, target), CONNECTIONS)
    clients = await open_to(worker, partial(open_grpc, target), CONNECTIONS)
    gc.freeze()
    while load := parent.recv():
        # Small requests of gRPC share one connection, and so share their system calls.
        used = itertools.cycle(clients if load.batch > 1 else clients[:1])
        senders: Sequence[Sender]
        with ExitStack() as streams:
            if load.transport is Transport.HTTP:
                web += [await HttpConnection.open(target) for _ in range(load.in_flight - len(web))]
                senders = web[: load.in_flight]
            elif load.transport is Transport.GRPC:
                senders = [next(used) for _ in range(load.in_flight)]
            else:
                senders = [
                    streams.enter_context(next(used).stream()) for _ in range(load.in_flight)
                ]
            run = _Run(target, load)
            await run.open(senders)
            parent.send(None)
            tally = await run.tally(senders, *parent.recv())
        parent.send(tally)


def run_client(parent: Connection, target: Target, worker: int) -> None:
    """Answers a `Load` with None when it is ready, and then a window of time with a `Tally`."""
    keep_freed_memory()
    uvloop.run(_obey(parent, target, worker))
