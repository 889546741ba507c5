"""Loads a server of its own over TLS on loopback, with stored keys and client processes."""

import itertools
import ssl
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from numpy.typing import NDArray
from prometheus_client.parser import text_string_to_metric_families

from .. import hpke, keys
from .. import scheme as find_scheme
from ..bench.workload import Operation
from ..service.client import Client
from ..service.local import LocalServer, self_signed
from .children import child, hear
from .service_connections import KEY, Target, device_ids
from .service_load import CONNECTIONS, Hpke, Load, Tally, Transport, run_client

_ONE_ITEM_IN_FLIGHT = 256
_MANY_KEYS = 1000
_WARM_UP_SECONDS = 1.0
_OVERLOAD = 10
_OVERLOAD_IN_FLIGHT = 256  # For each worker.
_QUEUED_BATCHES = 15  # So short a queue is full before the window opens.
_MEMORY_SAMPLES = 4


class Figure(NamedTuple):
    transport: Transport
    operation: Operation | Hpke
    batch: int
    in_flight: int
    keys: int
    per_second: float
    median_seconds: float
    p99_seconds: float
    kem_seconds: float
    """Processor time for each item, like the next two."""
    server_seconds: float
    """Apart from the KEM."""
    client_seconds: float


class Overload(NamedTuple):
    transport: Transport
    operation: Operation | Hpke
    batch: int
    capacity_per_second: float
    offered_per_second: float
    served_per_second: float
    p99_refusal_seconds: float
    resident_bytes: list[int]
    """Of all workers, at the end of each quarter of the time."""


class _Rig:
    """A server with stored keys, and a client process for each of its workers."""

    def __init__(
        self,
        scheme: str,
        device: str,
        workers: int,
        stack: ExitStack,
        key_count: int = 1,
        ids: int = 0,
        **more: int,
    ) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._ca, key = self_signed(folder)
        # With one thread a call, the server counts all of the KEM's processor time.
        settings = {"device": device, "workers": workers, "threads": 1, "allow_research": True}
        server = self._server = stack.enter_context(
            LocalServer(folder, None, tls_certificate=self._ca, tls_key=key, **settings, **more)
        )
        public, secret = keys.generate(scheme)
        with Client(server.grpc, server.token, ca=self._ca) as client:
            client.create_key(KEY, scheme, secret_key=secret)
            others = [
                client.create_key(f"{KEY}-{i}", scheme).public_key for i in range(key_count - 1)
            ]
            seeds = None
            if ids:
                public_keys, seeds = hpke.Suite(scheme, device="cpu").keygen(ids)
                client.register(device_ids(range(ids)), public_keys, scheme)
        http = server.http.removeprefix("https://")
        target = Target(http, server.grpc, server.token, self._ca, secret, public, others, seeds)
        self._workers = [psutil.Process(pid) for pid in server.worker_pids]
        self._pipes = [
            stack.enter_context(child(run_client, target, worker.pid)) for worker in self._workers
        ]

    def figure(self, load: Load, seconds: float) -> Figure:
        self._prepare(load)
        before = self._spent()
        self._start(seconds)
        tally = self._tally()
        items, kem, server = (self._spent() - before).tolist()
        return Figure(
            *load[:4],
            load.keys,
            len(tally.durations) * load.batch / tally.window_seconds,
            *np.quantile(tally.durations, [0.5, 0.99]).tolist(),
            *(each / items for each in (kem, server - kem, tally.processor_seconds)),
        )

    def overload(self, served: Figure, seconds: float) -> Overload:
        rate = _OVERLOAD * served.per_second / served.batch
        load = Load(*served[:3], _OVERLOAD_IN_FLIGHT * len(self._workers), rate)
        self._prepare(load)
        start, resident = self._start(seconds), []
        for moment in np.linspace(start, start + seconds, _MEMORY_SAMPLES + 1)[1:]:
            time.sleep(max(moment - time.monotonic(), 0))
            resident.append(sum(worker.memory_info().rss for worker in self._workers))
        tally = self._tally()
        answered, refused = (
            len(each) * load.batch / tally.window_seconds
            for each in (tally.durations, tally.refusals)
        )
        rates = served.per_second, answered + refused, answered
        return Overload(*served[:3], *rates, np.quantile(tally.refusals or 0, 0.99), resident)

    def _prepare(self, load: Load) -> None:
        shares = map(len, np.array_split(range(load.in_flight), len(self._pipes)))
        rate = load.requests_per_second / len(self._pipes)
        self._tell([load._replace(in_flight=each, requests_per_second=rate) for each in shares])
        for pipe in self._pipes:
            hear(pipe)

    def _start(self, seconds: float) -> float:
        """Says when the window opens."""
        start = time.monotonic() + min(_WARM_UP_SECONDS, seconds)
        self._tell([(start, start + seconds)] * len(self._pipes))
        return start

    def _tally(self) -> Tally:
        total = Tally()
        for tally in map(hear, self._pipes):
            total.durations += tally.durations
            total.refusals += tally.refusals
            total.window_seconds = max(total.window_seconds, tally.window_seconds)
            total.processor_seconds += tally.processor_seconds
        return total

    def _tell(self, messages: Sequence[object]) -> None:
        for pipe, message in zip(self._pipes, messages, strict=True):
            pipe.send(message)

    def _spent(self) -> NDArray[np.float64]:
        """The server's items so far, and the processor time of its KEM and of all of it."""
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self._ca))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        totals: dict[str, float] = defaultdict(float)
        with opener.open(f"{self._server.http}/metrics") as page:
            for family in text_string_to_metric_families(page.read().decode()):
                for sample in family.samples:
                    totals[sample.name] += sample.value
        seconds = sum(sum(worker.cpu_times()[:2]) for worker in self._workers)
        return np.array(
            [totals["tensorkem_items_total"], totals["tensorkem_kem_seconds_total"], seconds]
        )


def measure(scheme: str, device: str, workers: int, batch: int, seconds: float) -> Iterator[Figure]:
    """Rates count the items of the requests that ended in the window."""
    loads = _batch_loads(batch, workers)
    for transport, count in itertools.product(Transport, (1, _MANY_KEYS)):
        loads.append(Load(transport, Operation.DECAPS, 1, _ONE_ITEM_IN_FLIGHT, keys=count))
    loads += [Load(transport, Operation.DECAPS, 1, 1) for transport in Transport]
    with ExitStack() as stack:
        rig = _Rig(scheme, device, workers, stack, _MANY_KEYS)
        yield from (rig.figure(load, seconds) for load in loads)


def measure_hpke(
    scheme: str, device: str, workers: int, batch: int, ids: int, seconds: float
) -> Iterator[Figure]:
    """Seals 32 bytes to registered ids, and opens under one stored key. Before it is timed, each
    worker has sealed to every id once."""
    with ExitStack() as stack:
        rig = _Rig(scheme, device, workers, stack, ids=ids)
        for transport, operation in itertools.product((Transport.HTTP, Transport.GRPC), Hpke):
            count = ids if operation is Hpke.SEAL else 1
            load = Load(transport, operation, batch, CONNECTIONS * workers, keys=count)
            yield rig.figure(load, seconds)


def measure_overload(
    scheme: str, device: str, workers: int, batch: int, seconds: float
) -> Iterator[Overload]:
    """Offers ten times what has just been served. Any reply but a result or a refusal raises."""
    queue_bytes = max(_QUEUED_BATCHES * batch * find_scheme(scheme).ciphertext_bytes, 1 << 16)
    for load in _batch_loads(batch, workers):
        with ExitStack() as stack:
            rig = _Rig(scheme, device, workers, stack, queue_bytes=queue_bytes)
            yield rig.overload(rig.figure(load, seconds), seconds * _MEMORY_SAMPLES)


def _batch_loads(batch: int, workers: int) -> list[Load]:
    transports, operations = (Transport.HTTP, Transport.GRPC), (Operation.ENCAPS, Operation.DECAPS)
    kinds = itertools.product(transports, operations)
    return [Load(*kind, batch, CONNECTIONS * workers) for kind in kinds]
