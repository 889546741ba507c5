"""Other implementations, timed beside ours on one core and checked against it."""

import ctypes
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import KEM, _native
from ..bench.timing import Trial, WrongResultError
from ..bench.workload import Memory, Operation, Workload

_SUFFIXES = {Operation.KEYGEN: "keypair", Operation.ENCAPS: "enc", Operation.DECAPS: "dec"}
_ROOM_FOR_ANY_KEY = 1 << 22
_MOST_PYTHON_ITEMS = 256


def _on_one_core(work: Workload) -> Workload:
    return work._replace(device="cpu", threads=1, memory=Memory.PAGEABLE)


class SharedLibrary:
    """A library with the usual crypto_kem_keypair, _enc and _dec, given as PATH or PATH:PREFIX."""

    def __init__(self, specification: str) -> None:
        path, _, prefix = specification.partition(":")
        self.name = Path(path).name
        self._library = ctypes.CDLL(str(Path(path).resolve()))
        self._functions: dict[Operation, int] = {}
        for operation, suffix in _SUFFIXES.items():
            symbol = (prefix or "crypto_kem_") + suffix
            if not hasattr(self._library, symbol):
                raise ValueError(f"{path} has no {symbol}; name another prefix as {path}:PREFIX")
            address = ctypes.cast(getattr(self._library, symbol), ctypes.c_void_p)
            self._functions[operation] = address.value or 0

    def _bound(self, operation: Operation, *arrays: Any) -> Any:
        views = [_native.view_buffer(array, False) for array in arrays]
        third = views[2] if len(views) == 3 else None
        return partial(_native.call_on_rows, self._functions[operation], views[0], views[1], third)

    def _require_scheme(self, kem: KEM) -> None:
        """A library of a larger scheme would overrun the batch, so try one roomy item first."""
        pk, sk = np.zeros((2, _ROOM_FOR_ANY_KEY), np.uint8)
        self._bound(Operation.KEYGEN, pk, sk)()
        if pk[kem.public_key_bytes :].any() or sk[kem.secret_key_bytes :].any():
            raise WrongResultError(f"{self.name} is not {kem.name}: its keys are larger")
        if not pk[kem.public_key_bytes - 16 :].any():
            raise WrongResultError(f"{self.name} is not {kem.name}: it gives no key of that size")

    def trial(self, work: Workload) -> Trial:
        kem = KEM(work.scheme, "cpu")
        self._require_scheme(kem)
        work = _on_one_core(work)._replace(batch=min(work.batch, 4096))
        pk, sk = kem.keygen(work.batch)
        ct, ss = kem.encaps(pk)
        out = np.zeros_like(ss)
        operands = {
            Operation.KEYGEN: (pk, sk),
            Operation.ENCAPS: (ct, out, pk),
            Operation.DECAPS: (out, ct, sk),
        }[work.operation]
        operands[0].fill(0)

        def check() -> bool:
            status = np.zeros(work.batch, np.uint8)
            if work.operation == Operation.KEYGEN:
                kem.encaps(pk, out=(ct, out), status=status)
            return np.array_equal(kem.decaps(sk, ct, status=status), out)

        return Trial(work, self.name, self._bound(work.operation, *operands), check)


def cryptography_trial(work: Workload) -> Trial | None:
    """The `cryptography` package, on key objects that are already loaded."""
    try:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric import mlkem
    except ImportError:
        return None
    private_key = getattr(mlkem, work.scheme.replace("-", "") + "PrivateKey", None)
    if private_key is None:
        return None
    work = _on_one_core(work)._replace(batch=min(work.batch, _MOST_PYTHON_ITEMS))
    try:
        secret = [private_key.generate() for _ in range(work.batch)]
    except UnsupportedAlgorithm:
        return None
    public = [key.public_key() for key in secret]
    kem = KEM(work.scheme, "cpu")
    pk, sk = kem.keygen(coins=[key.private_bytes_raw() for key in secret])
    ct, ss = kem.encaps(pk)
    ciphertexts = [row.tobytes() for row in ct]
    made: list[Any] = []

    def call() -> None:
        if work.operation == Operation.KEYGEN:
            made[:] = [private_key.generate() for _ in secret]
        elif work.operation == Operation.ENCAPS:
            made[:] = [key.encapsulate() for key in public]
        else:
            made[:] = [key.decapsulate(c) for key, c in zip(secret, ciphertexts, strict=True)]

    def check() -> bool:
        if work.operation == Operation.KEYGEN:
            ours = kem.keygen(coins=[key.private_bytes_raw() for key in made]).public_key
            theirs = [key.public_key().public_bytes_raw() for key in made]
        elif work.operation == Operation.ENCAPS:
            theirs, sent = map(list, zip(*made, strict=True))
            ours = kem.decaps(sk, sent)
        else:
            ours, theirs = ss, made
        return bool(ours.tobytes() == b"".join(theirs))

    return Trial(work, "cryptography", call, check)
