"""The device: known answers first, hot keys prepared, and the CPU if the GPU fails."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ... import KEM, DeviceError, PreparedKeys, machine_info, selftest
from ..._suites import DEFAULT_AEAD, DEFAULT_KDF
from ...hpke import Suite
from ...machine import default_threads
from ..messages import Messages, Packed
from ..model import DEFAULT_SCHEME
from ..settings import Settings
from ..store.keys import Version
from .key_table import KeyTable
from .telemetry import BATCHES, DEGRADED, KEM_SECONDS, log
from .work import Items, KeyList, Operation, Results, texts_of

T = TypeVar("T")
_LARGE_KEY_BYTES = 4096  # FrodoKEM's, whose expanded matrices take megabytes.
_LARGE_KEY_ROWS = 32


def _transform(call: Callable[..., Any], parts: Sequence[Items], results: Messages) -> None:
    """Seals or opens: in place if the items have one length, and else by way of lists."""
    given, made = Packed.joined(texts_of(parts)), results.packed
    call = partial(call, status=results.statuses, **vars(parts[0].context))
    if made.data.size and (rows := given.rows()) is not None:
        call(rows, out=made.rows())
    else:
        made.data.data[:] = b"".join(call(list(given)))


class _Device:
    """All that is lost with a GPU."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.kems: dict[str, KEM] = {}
        self.suites: dict[tuple[str, str, str], Suite] = {}
        self.tables: dict[tuple[str, str], KeyTable] = {}  # By scheme, and kind of key.
        self._lists = WeakKeyDictionary[KeyList, PreparedKeys]()
        self._lists_lock = threading.Lock()

    def table_of(self, listed: KeyList, kem: KEM) -> PreparedKeys:
        """Not expanded: a fleet's keys would take several times the room, in every worker."""
        with self._lists_lock:
            if (table := self._lists.get(listed)) is None:
                table = self._lists[listed] = kem.prepare_public(listed.keys[:1], expand=False)
            if new := listed.keys[len(table) :]:
                table.append(new)
            return table

    def places(self) -> list[str]:
        if self.name != "auto":
            return [self.name]
        return ["cpu", *[gpu.device for gpu in machine_info().cards if not gpu.problem][:1]]


class Engine:
    """Its methods block, and may be called from many threads."""

    def __init__(self, settings: Settings, unseal: Callable[[Version], bytes]) -> None:
        self.fault = ""
        # With more than its part, a worker's "auto" would find the CPU faster than it is for all.
        self.threads = settings.threads or max(default_threads() // settings.workers, 1)
        self._capacity, self._unseal = settings.prepared_keys, unseal
        self._device = _Device(settings.device)
        self._suite(self._device, (DEFAULT_SCHEME, DEFAULT_KDF, DEFAULT_AEAD))

    @property
    def device(self) -> str:
        return self._device.name

    def places(self) -> list[str]:
        """Where its work may run."""
        return self._device.places()

    def run(self, operation: Operation, parts: Sequence[Items], results: Results) -> float:
        """One call of the library, for the items of all parts in turn. Gives its processor time."""
        BATCHES.inc()
        start = time.thread_time()
        self.with_fallback(lambda: self._call(self._device, operation, parts, results))
        KEM_SECONDS.inc(seconds := time.thread_time() - start)
        return seconds

    def is_ready(self, operation: Operation, parts: Sequence[Items]) -> bool:
        """Whether `run` would have nothing to test, prepare or wait for."""
        if operation.aead and operation.suite not in self._device.suites:
            return False
        if not (kind := operation.stored_keys):
            return operation.scheme in self._device.kems and parts[0].listed is None
        table = self._device.tables.get((operation.scheme, kind))
        return table is not None and table.is_ready(part.key for part in parts)

    def with_fallback(self, work: Callable[[], T]) -> T:
        """If the device fails, `work` is called again, and then finds `device` to be the CPU."""
        try:
            return work()
        except (DeviceError, selftest.SelfTestError) as error:
            log.error("the device failed, so work moves to the CPU: %s", error)
            DEGRADED.set(1)
            self._device, self.fault = _Device("cpu"), self.fault or str(error)
            return work()

    def held(self) -> set[str]:
        """The ids of the versions that are prepared."""
        return {each for table in list(self._device.tables.values()) for each in table.held()}

    def evict(self, ids: Collection[str]) -> None:
        def wipe() -> None:
            for table in list(self._device.tables.values()):
                table.evict(ids)

        self.with_fallback(wipe)

    def _call(
        self, device: _Device, operation: Operation, parts: Sequence[Items], results: Results
    ) -> None:
        kem, status = self._kem(device, operation.scheme), results.statuses
        rows = parts[0].rows if len(parts) == 1 else np.concatenate([part.rows for part in parts])
        if (listed := parts[0].listed) and isinstance(results, Messages):
            seal = self._suite(device, operation.suite).seal
            _transform(partial(seal, device.table_of(listed, kem), index=rows), parts, results)
            return
        if not (kind := operation.stored_keys):
            keys = rows[:1] if rows.strides[0] == 0 else rows
            if isinstance(results, Messages):
                _transform(partial(self._suite(device, operation.suite).seal, keys), parts, results)
            else:
                both = results.ciphertexts, results.shared_secrets
                kem.encaps(keys, len(rows), out=both, status=status)
            return
        table = device.tables.get((kem.name, kind)) or self._new_table(device, kind, kem)
        with table.using([part.key for part in parts]) as (prepared, places):
            index = np.array(places, np.int32)
            if len(index) != len(rows):
                index = index.repeat([len(part.rows) for part in parts])
            if isinstance(results, Messages):
                suite = self._suite(device, operation.suite)
                _transform(partial(suite.open, prepared, index=index), parts, results)
            elif operation.name == "encapsulate":
                both = results.ciphertexts, results.shared_secrets
                kem.encaps(prepared, index=index, out=both, status=status)
            else:
                kem.decaps(prepared, rows, index=index, out=results.shared_secrets, status=status)

    def _suite(self, device: _Device, names: tuple[str, str, str]) -> Suite:
        if names not in device.suites:
            kem = self._kem(device, names[0])
            for each in device.places():
                selftest.check_hpke(Suite(*names, device=each))
            device.suites.setdefault(names, Suite(kem, *names[1:]))
        return device.suites[names]

    def _kem(self, device: _Device, scheme: str) -> KEM:
        if scheme not in device.kems:
            for each in device.places():
                selftest.check(KEM(scheme, each))
            device.kems.setdefault(scheme, KEM(scheme, device.name, self.threads))
        return device.kems[scheme]

    def _new_table(self, device: _Device, kind: str, kem: KEM) -> KeyTable:
        is_large = kem.public_key_bytes > _LARGE_KEY_BYTES
        capacity = max(self._capacity // _LARGE_KEY_ROWS, 1) if is_large else self._capacity
        if kind == "secret":
            table = KeyTable(kem.prepare_secret, self._unseal, capacity)
        else:
            table = KeyTable(kem.prepare_public, attrgetter("public_key"), capacity)
        return device.tables.setdefault((kem.name, kind), table)
