"""The device: known answers first, hot keys prepared, and the CPU if the card fails."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ... import KEM, DeviceError, PreparedKeys, machine_info, selftest
from ..model import DEFAULT_SCHEME, Batch
from ..settings import Settings
from ..store.keys import Version
from .telemetry import BATCHES, DEGRADED, KEM_SECONDS, log

Rows = NDArray[np.uint8]
T = TypeVar("T")


class Engine:
    """Its methods block, and may be called from many threads."""

    def __init__(self, settings: Settings, unseal: Callable[[Version], bytes]) -> None:
        self.device, self.fault = settings.device, ""
        # With more than its share, a worker's "auto" would find the CPU faster than it is for all.
        self.threads = settings.threads or max(len(os.sched_getaffinity(0)) // settings.workers, 1)
        self._capacity, self._unseal = settings.prepared_keys, unseal
        self._lock = threading.Lock()
        self._kems: dict[str, KEM] = {}
        self._prepared: OrderedDict[tuple[str, bool], PreparedKeys] = OrderedDict()
        self._kem(DEFAULT_SCHEME)

    def encapsulate_to(self, scheme: str, public_keys: Rows, count: int) -> Batch:
        return self._run(scheme, 0, count, lambda kem, s: kem.encaps(public_keys, count, status=s))

    def encapsulate(self, key: Version, count: int) -> Batch:
        def work(kem: KEM, status: Rows) -> Any:
            return kem.encaps(self._prepare(kem, key, secret=False), count, status=status)

        return self._run(key.scheme, key.version, count, work)

    def decapsulate(self, key: Version, ciphertexts: Rows) -> Batch:
        def work(kem: KEM, status: Rows) -> Any:
            table = self._prepare(kem, key, secret=True)
            return np.empty((0, 0), np.uint8), kem.decaps(table, ciphertexts, status=status)

        return self._run(key.scheme, key.version, len(ciphertexts), work)

    def with_fallback(self, work: Callable[[], T]) -> T:
        """If the device fails, `work` is called again, and then finds `device` to be the CPU."""
        try:
            return work()
        except (DeviceError, selftest.SelfTestError) as error:
            self._leave_card(error)
            return work()

    def places(self) -> list[str]:
        """Where its work may run."""
        if self.device != "auto":
            return [self.device]
        return ["cpu", *[card.device for card in machine_info().cards if not card.problem][:1]]

    def held(self) -> set[str]:
        """The ids of the versions that are prepared."""
        with self._lock:
            return {identifier for identifier, _ in self._prepared}

    def evict(self, identifier: str) -> None:
        with self._lock:
            for secret in False, True:
                self._prepared.pop((identifier, secret), None)

    def _run(self, scheme: str, version: int, count: int, work: Callable[..., Any]) -> Batch:
        BATCHES.inc()
        status, start = np.zeros(count, np.uint8), time.thread_time()
        results = self.with_fallback(lambda: work(self._kem(scheme), status))
        KEM_SECONDS.inc(time.thread_time() - start)
        return Batch(scheme, version, status, *results)

    def _leave_card(self, error: Exception) -> None:
        log.error("the device failed, so work moves to the CPU: %s", error)
        DEGRADED.set(1)
        with self._lock:
            self.device, self.fault = "cpu", self.fault or str(error)
            self._kems = {}
            self._prepared.clear()

    def _kem(self, scheme: str) -> KEM:
        kems, device = self._kems, self.device
        if scheme not in kems:
            for each in self.places():
                selftest.check(KEM(scheme, each))
            kems[scheme] = KEM(scheme, device, self.threads)
        return kems[scheme]

    def _prepare(self, kem: KEM, key: Version, secret: bool) -> PreparedKeys:
        with self._lock:
            table = self._prepared.get((key.id, secret))
        if table is None or table.device != kem.device:
            table = (
                kem.prepare_secret(self._unseal(key))
                if secret
                else kem.prepare_public(key.public_key)
            )
        with self._lock:
            self._prepared[key.id, secret] = table
            self._prepared.move_to_end((key.id, secret))
            if len(self._prepared) > self._capacity:
                self._prepared.popitem(last=False)
        return table
