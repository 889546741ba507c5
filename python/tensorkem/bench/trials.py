"""tensorkem's own trials.

Each is checked in full by the opposite operation on the same device. So that two faults cannot
cancel, the first and the last rows are also checked by the portable CPU code.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import KEM, DeviceArray, pinned_empty
from ..hazmat import PKE
from .timing import Trial
from .workload import KEM_OPERATIONS, Keys, Memory, Operation, Workload

_REFERENCE = "cpu:baseline"
_EDGE_ROWS = 8

_Steps = tuple[Callable[[], object], Callable[[], bool]]


def _host(array: Any) -> NDArray[Any]:
    return array.numpy() if isinstance(array, DeviceArray) else np.asarray(array)


def _edges(array: Any) -> NDArray[Any]:
    if len(array) == 1:
        return _host(array)
    return np.concatenate([_host(array[:_EDGE_ROWS]), _host(array[-_EDGE_ROWS:])])


def _same(left: Any, right: Any) -> bool:
    return np.array_equal(_host(left), _host(right))


class _Builder:
    def __init__(self, work: Workload) -> None:
        self.work = work
        self.status = self.empty(work.batch)

    def empty(self, *shape: int) -> Any:
        if self.work.memory == Memory.DEVICE:
            gpu = self.work.device if self.work.device.startswith("cuda") else "cuda"
            return DeviceArray(shape, device=gpu)
        return (pinned_empty if self.work.memory == Memory.PINNED else np.empty)(shape, np.uint8)

    def placed(self, array: NDArray[Any]) -> Any:
        if isinstance(self.status, DeviceArray):
            return DeviceArray.from_numpy(array, f"cuda:{self.status.gpu}")
        if self.work.memory == Memory.PINNED:
            pinned = pinned_empty(array.shape, array.dtype)
            pinned[:] = array
            return pinned
        return array

    def rows(self, width: int) -> Any:
        return self.empty(self.work.batch, width)

    def key_pairs(self, owner: KEM | PKE) -> tuple[Any, Any]:
        count = {Keys.DISTINCT: self.work.batch, Keys.TABLE: self.work.table_rows}
        widths = owner.public_key_bytes, owner.secret_key_bytes
        return owner.keygen(
            out=[self.empty(count.get(self.work.keys, 1), width) for width in widths]
        )

    def kem_steps(self) -> _Steps:
        work, status = self.work, self.status
        kem = KEM(work.scheme, work.device, work.threads, work.method)
        reference = KEM(work.scheme, _REFERENCE)
        public, secret = pk, sk = self.key_pairs(kem)
        index = None
        if work.keys in (Keys.ONE, Keys.TABLE):
            public, secret = kem.prepare_public(pk), kem.prepare_secret(sk)
        if work.keys == Keys.TABLE:
            draws = np.random.default_rng(0).integers(0, work.table_rows, work.batch, np.int32)
            index = self.placed(draws)
        ct = self.rows(kem.ciphertext_bytes)
        sent, received = self.rows(kem.shared_secret_bytes), self.rows(kem.shared_secret_bytes)
        steps = {
            Operation.KEYGEN: partial(kem.keygen, out=(pk, sk)),
            Operation.ENCAPS: partial(
                kem.encaps, public, index=index, out=(ct, sent), status=status
            ),
            Operation.DECAPS: partial(
                kem.decaps, secret, ct, index=index, out=received, status=status
            ),
        }

        def agree() -> bool:
            if index is None:
                keys = _edges(sk)
            else:
                keys = np.concatenate([_host(sk[i : i + 1]) for i in _edges(index)])
            return _same(sent, received) and _same(reference.decaps(keys, _edges(ct)), _edges(sent))

        return self.chain(steps, agree)

    def pke_steps(self) -> _Steps:
        work, status = self.work, self.status
        pke = PKE(work.scheme, work.device, work.threads, work.method)
        reference = PKE(work.scheme, _REFERENCE)
        pk, sk = self.key_pairs(pke)
        sent = pke.random_messages(out=self.rows(pke.message_bytes))
        ct, received = self.rows(pke.ciphertext_bytes), self.rows(pke.message_bytes)
        steps = {
            Operation.PKE_KEYGEN: partial(pke.keygen, out=(pk, sk)),
            Operation.ENCRYPT: partial(pke.encrypt, pk, sent, out=ct, status=status),
            Operation.DECRYPT: partial(pke.decrypt, sk, ct, out=received, status=status),
        }

        def agree() -> bool:
            checked = reference.decrypt(_edges(sk), _edges(ct))
            return _same(sent, received) and _same(checked, _edges(sent))

        return self.chain(steps, agree)

    def chain(self, steps: dict[Operation, Any], agree: Callable[[], bool]) -> _Steps:
        """Runs the steps before the timed one now, and those after it as part of the check."""
        calls = list(steps.values())
        timed = list(steps).index(self.work.operation)
        for call in calls[1:timed]:
            call()

        def check() -> bool:
            for call in calls[timed + 1 :]:
                call()
            return not _host(self.status).any() and agree()

        return calls[timed], check


def own_trial(work: Workload) -> Trial:
    builder = _Builder(work)
    is_kem = work.operation in KEM_OPERATIONS
    call, check = builder.kem_steps() if is_kem else builder.pke_steps()
    if not isinstance(builder.status, DeviceArray):
        return Trial(work, "tensorkem", call, check)
    wait = builder.status.synchronize
    if work.queued:
        return Trial(work, "tensorkem", call, check, wait)
    return Trial(work, "tensorkem", lambda: (call(), wait()), check)
